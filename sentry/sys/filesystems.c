/* The seldom used calls that ask about file systems: sysfs, ustat and name_to_handle_at. */
#include "generated/calls/filesystems.h"

#include <string.h>

#include "fs/mount_tree.h"
#include "sentry/pseudofs.h"
#include "sentry/sys/at.h"

enum {
	INDEX_OF_NAME = 1,
	NAME_OF_INDEX,
	COUNT_OF_TYPES
};

/* Linux's numbers, which older headers lack. */
#define HANDLE_CONNECTABLE 0x2
#define HANDLE_ONLY_TO_COMPARE 0x200
#define HANDLE_TYPE_INODE_64 0x81
#define HANDLE_TYPE_INVALID 0xff

struct abi_ustat {
	int32_t free_blocks, padding;
	uint64_t free_files;
	char unused[16];
};
_Static_assert(sizeof(struct abi_ustat) == 32, "ustat");

struct abi_handle_header {
	uint32_t size;
	int32_t type;
};

struct handle {
	struct abi_handle_header header;
	uint64_t ino;
	uint32_t generation;
};
#define HANDLE_SIZE (sizeof(uint64_t) + sizeof(uint32_t))

static int64_t index_of_type(struct task *t, gptr_str p)
{
	char name[PATH_MAX];
	int64_t length = get_string(t, p, name, sizeof(name));
	for (uint32_t i = 0; length >= 0 && i < filesystem_type_count; i++)
		if (strcmp(name, filesystem_types[i]) == 0)
			return i;
	return length < 0 ? length : -EINVAL;
}

int64_t sys_sysfs(struct task *t, int32_t option, uint64_t first, uint64_t second)
{
	uint32_t index = (uint32_t)first;
	if (option == INDEX_OF_NAME)
		return index_of_type(t, (gptr_str){ first });
	if (option == NAME_OF_INDEX && index < filesystem_type_count)
		return guest_write(t, second, filesystem_types[index], strlen(filesystem_types[index]) + 1);
	return option == COUNT_OF_TYPES ? (int64_t)filesystem_type_count : -EINVAL;
}

int64_t sys_ustat(struct task *t, uint32_t device, uint64_t out)
{
	list_for_each(&all_mounts, struct mount, mount, node) {
		struct superblock *sb = path_inode(&(struct path){ mount, mount->root })->sb;
		if (sb->dev != device)
			continue;
		struct fs_usage usage = { 0 };
		if (sb->ops->usage)
			sb->ops->usage(sb, &usage);
		const struct abi_ustat status = { .free_blocks = (int32_t)min(usage.free_blocks, (uint64_t)INT32_MAX),
						  .free_files = usage.free_files };
		return guest_write(t, out, &status, sizeof(status));
	}
	return -EINVAL;
}

int64_t sys_name_to_handle_at(struct task *t, int32_t dirfd, gptr_str name, uint64_t out, gptr_u32 mount,
			      uint32_t flags)
{
	if ((flags & ~(AT_SYMLINK_FOLLOW | AT_EMPTY_PATH | HANDLE_ONLY_TO_COMPARE | HANDLE_CONNECTABLE)) ||
	    ((flags & HANDLE_CONNECTABLE) && (flags & (HANDLE_ONLY_TO_COMPARE | AT_EMPTY_PATH))))
		return -EINVAL;
	AUTO_PATH path = { 0 };
	struct abi_handle_header room;
	uint32_t lookup = (flags & AT_SYMLINK_FOLLOW ? LOOKUP_FOLLOW : 0) | (flags & AT_EMPTY_PATH ? LOOKUP_EMPTY : 0);
	int err = at_lookup(t, dirfd, name, lookup, &path) ?: guest_read(t, out, &room, sizeof(room));
	if (err != 0)
		return err;
	if (flags & HANDLE_CONNECTABLE)
		return -EOPNOTSUPP;
	if (room.size > MAX_HANDLE_SZ)
		return -EINVAL;
	bool fits = room.size >= HANDLE_SIZE;
	const struct handle handle = { .header = { HANDLE_SIZE, fits ? HANDLE_TYPE_INODE_64 : HANDLE_TYPE_INVALID },
				       .ino = path_inode(&path)->ino };
	err = put_u32(t, mount, &path.mount->id)
		      ?: guest_write(t, out, &handle, sizeof(room) + (fits ? HANDLE_SIZE : 0));
	return err ?: fits ? 0 : -EOVERFLOW;
}
