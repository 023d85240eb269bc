/* The calls that list a folder, and those on the working folder, the root and the umask. */
#include "generated/calls/folders.h"

#include <string.h>

#include "fs/notify.h"
#include "sentry/abi/files.h"
#include "sentry/sys/at.h"

/* What glibc asks for. A larger request just gets a short answer. */
#define LISTING_BYTES (32 * KIB)

/* Entries are gathered here, and reach the guest in one copy. */
struct listing {
	struct dir_sink sink;
	bool old_format;
	bool full;
	size_t length, capacity;
	uint8_t *bytes;
};

static bool add_entry(struct dir_sink *sink, const char *name, uint64_t ino, uint8_t type, int64_t next)
{
	struct listing *listing = container_of(sink, struct listing, sink);
	struct abi_dirent_head head = { .ino = ino, .next = next };
	size_t name_size = strlen(name) + 1;
	size_t size = align_up(sizeof(head) + sizeof(type) + name_size, sizeof(uint64_t));
	if (size > listing->capacity - listing->length) {
		listing->full = true;
		return false;
	}
	head.record_length = size;
	uint8_t *record = memset(listing->bytes + listing->length, 0, size);
	memcpy(record, &head, sizeof(head));
	record[listing->old_format ? size - 1 : sizeof(head)] = type;
	memcpy(record + sizeof(head) + (listing->old_format ? 0 : sizeof(type)), name, name_size);
	listing->length += size;
	return true;
}

static int64_t read_entries(struct task *t, uint32_t fd, struct file *file, gptr_bytes out, uint32_t size,
			    bool old_format)
{
	NOT_ZEROED uint8_t bytes[LISTING_BYTES];
	struct listing listing = {
		.sink.emit = add_entry,
		.old_format = old_format,
		.capacity = min(size, sizeof(bytes)),
		.bytes = bytes,
	};
	int64_t offset = file->offset;
	int err = file->ops->readdir(file, &listing.sink);
	bool is_whole = err == 0;
	notify_path(&file->path, IN_ACCESS);
	if (listing.length == 0)
		return listing.full ? -EINVAL : err;
	err = guest_write(t, out.addr, bytes, listing.length);
	if (err < 0)
		file->offset = offset;
	else if (is_whole && !listing.full)
		offers_note_end(t, fd, OFFER_AT_END_OF_FOLDER);
	return err < 0 ? err : (int64_t)listing.length;
}

static int64_t list_folder(struct task *t, uint32_t fd, gptr_bytes out, uint32_t size, bool old_format)
{
	AUTO(file) *file = fdtable_get(t->fds, fd);
	if (!file)
		return -EBADF;
	if (!S_ISDIR(file->inode->mode) || !file->ops->readdir)
		return -ENOTDIR;
	if (path_is_dead(&file->path))
		return -ENOENT;
	int err = sleeplock_take(&file->offset_lock);
	if (err < 0)
		return err;
	int64_t result = read_entries(t, fd, file, out, size, old_format);
	sleeplock_release(&file->offset_lock);
	return result;
}

int64_t sys_getdents(struct task *t, uint32_t fd, gptr_bytes out, uint32_t size)
{
	return list_folder(t, fd, out, size, true);
}

int64_t sys_getdents64(struct task *t, uint32_t fd, gptr_bytes out, uint32_t size)
{
	return list_folder(t, fd, out, size, false);
}

int64_t sys_getcwd(struct task *t, gptr_bytes out, uint64_t size)
{
	char name[PATH_MAX];
	int length = path_describe_folder(&t->fs->cwd, &t->fs->root, name, sizeof(name));
	if (length < 0)
		return length;
	if ((uint64_t)length >= size)
		return -ERANGE;
	return guest_write(t, out.addr, name, length + 1) ?: length + 1;
}

int64_t sys_chdir(struct task *t, gptr_str name)
{
	AUTO_PATH path = { 0 };
	return at_lookup(t, AT_FDCWD, name, LOOKUP_FOLLOW, &path) ?: vfs_chdir(t->fs, &path);
}

int64_t sys_fchdir(struct task *t, uint32_t fd)
{
	AUTO(file) *file = fdtable_get_any(t->fds, fd);
	return file ? vfs_chdir(t->fs, &file->path) : -EBADF;
}

int64_t sys_chroot(struct task *t, gptr_str name)
{
	AUTO_PATH path = { 0 };
	return at_lookup(t, AT_FDCWD, name, LOOKUP_FOLLOW, &path) ?: vfs_chroot(t->fs, &path);
}

int64_t sys_umask(struct task *t, uint32_t mask)
{
	uint32_t old = t->fs->umask;
	t->fs->umask = mask & ACCESSPERMS;
	return old;
}
