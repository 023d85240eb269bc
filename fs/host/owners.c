/* Reads an image's table of owners. It says only what the guest sees, so any contents are harmless. */
#include "fs/host/owners.h"

#include "fs/host/entry.h"
#include "platform/base/alloc.h"
#include "platform/base/host.h"

int owners_load(int root, struct owners **out)
{
	struct statx status;
	if (host_stat(root, OWNERS_FILE, &status) < 0 || !S_ISREG(status.stx_mode))
		return 0;
	int opened = (int)host_call(openat, root, OWNERS_FILE, O_RDONLY | HOST_OPEN_FLAGS);
	int err = host_check_regular(opened, &status);
	if (err < 0)
		return err;
	AUTO_CLOSE int fd = opened;
	size_t size = min(status.stx_size, OWNERS_MAX * sizeof(struct owner_row));
	AUTO_FREE struct owners *owners = kalloc(sizeof(*owners) + size);
	int64_t length = owners ? host_read(fd, owners->rows, size) : -ENOMEM;
	if (length < 0)
		return (int)length;
	owners->count = (uint32_t)((size_t)length / sizeof(struct owner_row));
	*out = TAKE(owners);
	return 0;
}

void owners_apply(const struct owners *owners, struct inode *inode)
{
	uint32_t number = inode->mtime.nsec / NANOSECONDS_PER_ROW;
	if (number == 0 || number > owners->count)
		return;
	const struct owner_row *row = &owners->rows[number - 1];
	inode->uid = row->uid;
	inode->gid = row->gid;
	inode->mode = (inode->mode & S_IFMT) | (row->permissions & ALLPERMS);
	inode->mtime.nsec = 0;
}
