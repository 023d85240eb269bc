/* Calls about a file's storage: flushing it, reserving it, and hints on its use. */
#include "generated/calls/storage.h"

#include "fs/notify.h"
#include "fs/transfer.h"

#define SYNC_RANGE_FLAGS (SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER)

static int sync_descriptor(struct task *t, uint32_t fd, bool data_only)
{
	AUTO(file) *file = fdtable_get(t->fds, fd);
	return file ? file_sync(file, data_only) : -EBADF;
}

int64_t sys_fsync(struct task *t, uint32_t fd)
{
	return sync_descriptor(t, fd, false);
}

int64_t sys_fdatasync(struct task *t, uint32_t fd)
{
	return sync_descriptor(t, fd, true);
}

/* The sentry holds back no writes, and a guest may not make the host flush all its disks. */
int64_t sys_sync(UNUSED struct task *t)
{
	return 0;
}

int64_t sys_syncfs(struct task *t, uint32_t fd)
{
	AUTO(file) *file = fdtable_get(t->fds, fd);
	if (!file)
		return -EBADF;
	return file->ops->sync ? file->ops->sync(file, false) : 0;
}

int64_t sys_sync_file_range(struct task *t, uint32_t fd, int64_t offset, int64_t length, uint32_t flags)
{
	AUTO(file) *file = fdtable_get(t->fds, fd);
	if (!file)
		return -EBADF;
	if (flags & ~SYNC_RANGE_FLAGS || offset < 0 || length < 0 || length > INT64_MAX - offset)
		return -EINVAL;
	if (!S_ISREG(file->inode->mode) && !S_ISDIR(file->inode->mode))
		return -ESPIPE;
	return flags & SYNC_FILE_RANGE_WAIT_AFTER ? file_sync(file, true) : 0;
}

static bool is_allocation_mode(uint32_t mode)
{
	bool keep_size = mode & FALLOC_FL_KEEP_SIZE;
	switch (mode & ~FALLOC_FL_KEEP_SIZE) {
	case 0:
	case FALLOC_FL_ZERO_RANGE:
	case FALLOC_FL_UNSHARE_RANGE:
		return true;
	case FALLOC_FL_PUNCH_HOLE:
		return keep_size;
	case FALLOC_FL_COLLAPSE_RANGE:
	case FALLOC_FL_INSERT_RANGE:
		return !keep_size;
	default:
		return false;
	}
}

int64_t sys_fallocate(struct task *t, uint32_t fd, uint32_t mode, int64_t offset, int64_t length)
{
	AUTO(file) *file = fdtable_get(t->fds, fd);
	if (!file)
		return -EBADF;
	if (offset < 0 || length <= 0)
		return -EINVAL;
	if (!is_allocation_mode(mode))
		return -EOPNOTSUPP;
	if (!(file->mode & FILE_WRITABLE))
		return -EBADF;
	if (!S_ISREG(file->inode->mode))
		return S_ISFIFO(file->inode->mode) ? -ESPIPE : -ENODEV;
	if (length > INT64_MAX - offset)
		return -EFBIG;
	if (!file->ops->allocate)
		return -EOPNOTSUPP;
	int64_t end = offset + length;
	if (!(mode & FALLOC_FL_KEEP_SIZE) && (uint64_t)end > caller_ops->limit(RLIMIT_FSIZE) && end > file_size(file)) {
		caller_ops->raise(SIGXFSZ);
		return -EFBIG;
	}
	inode_drop_privileges(file->inode);
	int err = file->ops->allocate(file, mode, offset, length);
	if (err == 0)
		notify_path(&file->path, IN_MODIFY);
	return err;
}

/* Hints are checked and then dropped: data is in memory already, or in the host's page cache. */

int64_t sys_fadvise64(struct task *t, uint32_t fd, UNUSED int64_t offset, int64_t length, int32_t advice)
{
	AUTO(file) *file = fdtable_get(t->fds, fd);
	if (!file)
		return -EBADF;
	if (S_ISFIFO(file->inode->mode))
		return -ESPIPE;
	return length < 0 || advice < POSIX_FADV_NORMAL || advice > POSIX_FADV_NOREUSE ? -EINVAL : 0;
}

int64_t sys_readahead(struct task *t, uint32_t fd, UNUSED int64_t offset, uint64_t length)
{
	AUTO(file) *file = fdtable_get(t->fds, fd);
	if (!file || !(file->mode & FILE_READABLE))
		return -EBADF;
	return S_ISREG(file->inode->mode) && length <= INT64_MAX ? 0 : -EINVAL;
}
