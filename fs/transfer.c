/* The blocking loop, and the checks that surround the read and write ops. */
#include "fs/transfer.h"

#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "fs/notify.h"
#include "fs/ready.h"
#include "platform/base/caller.h"

/* How long one call may wait in all, and what it gives after that. */
struct patience {
	nanos deadline;
	int result;
};

static bool may_wait(const struct transfer *transfer)
{
	return !transfer->nonblocking && !(transfer->file->flags & O_NONBLOCK) && transfer->file->queue;
}

/* True to try again. Otherwise the call ends with `patience->result`. */
static bool wait_for_file(const struct transfer *transfer, int64_t done, struct patience *patience)
{
	struct file *file = transfer->file;
	if (patience->deadline == FOREVER && file->ops->patience) {
		nanos duration = file->ops->patience(file, transfer->write, &patience->result);
		if (duration != FOREVER)
			patience->deadline = call_deadline(duration);
	}
	current->progress.bytes = (uint64_t)done;
	int err = file_wait(file, transfer->write ? POLL_WRITABLE : POLL_READABLE, patience->deadline);
	current->progress.bytes = 0;
	if (err == -ERESTARTSYS) {
		/* A socket's time limit would start over, so Linux never restarts such a call. */
		bool timed = patience->deadline != FOREVER && patience->result < 0;
		patience->result = timed ? -EINTR : err;
	}
	return err == 0;
}

int64_t transfer_skip_done(struct iter *iter)
{
	size_t done = iter->left ? min(current->progress.bytes, iter->left - 1) : 0;
	current->progress.bytes = 0;
	if (done)
		iter_skip(iter, done);
	return (int64_t)done;
}

int64_t transfer_run(struct transfer *transfer)
{
	struct patience patience = { FOREVER, -EAGAIN };
	int64_t done = unlikely(current->progress.bytes) && transfer->until_empty
			       ? transfer_skip_done(transfer->until_empty)
			       : 0;
	for (;;) {
		int64_t count = transfer->attempt(transfer);
		if (likely(count > 0)) {
			done += count;
			if (!transfer->until_empty || !transfer->until_empty->left || !may_wait(transfer))
				return done;
		} else if (count != -EAGAIN || !may_wait(transfer)) {
			return done ?: count;
		} else if (!wait_for_file(transfer, done, &patience)) {
			return done ?: patience.result;
		}
	}
}

struct file_io {
	struct transfer transfer;
	struct iter *iter;
	int64_t *offset; /* NULL for the file's own */
	bool append;
};

int64_t file_size(struct file *file)
{
	return inode_refresh(file->inode) < 0 ? 0 : file->inode->size;
}

/* Cuts a write short at RLIMIT_FSIZE or the largest offset. */
static int limit_size(const struct file_io *io, int64_t offset)
{
	struct file *file = io->transfer.file;
	uint64_t limit = caller_ops->limit(RLIMIT_FSIZE);
	bool limited = limit <= INT64_MAX;
	if (io->append)
		offset = limited ? file_size(file) : file->inode->size;
	int64_t room = (limited ? (int64_t)limit : INT64_MAX) - offset;
	if (room <= 0) {
		if (limited)
			caller_ops->raise(SIGXFSZ);
		return -EFBIG;
	}
	io->iter->left = min(io->iter->left, (size_t)room);
	return 0;
}

static int64_t write_regular(const struct file_io *io, int64_t *offset)
{
	struct file *file = io->transfer.file;
	if (!io->iter->left)
		return 0;
	int err = limit_size(io, *offset);
	if (err < 0)
		return err;
	if (unlikely(file->inode->mode & (S_ISUID | S_ISGID)))
		inode_drop_privileges(file->inode);
	return file->ops->write(file, io->iter, offset, io->append);
}

static inline int64_t call_op(const struct file_io *io, int64_t *offset)
{
	struct file *file = io->transfer.file;
	if (unlikely(io->iter->left > (uint64_t)INT64_MAX - *offset))
		return -EINVAL;
	if (!io->transfer.write)
		return file->ops->read(file, io->iter, offset);
	if (S_ISREG(file->inode->mode))
		return write_regular(io, offset);
	return file->ops->write(file, io->iter, offset, io->append);
}

static int64_t attempt_io(struct transfer *transfer)
{
	const struct file_io *io = container_of(transfer, struct file_io, transfer);
	struct file *file = transfer->file;
	if (io->offset || !file_takes_offsets(file))
		return call_op(io, io->offset ?: &file->offset);
	int err = sleeplock_take(&file->offset_lock);
	if (err < 0)
		return err;
	int64_t count = call_op(io, &file->offset);
	sleeplock_release(&file->offset_lock);
	return count;
}

static inline int check_access(const struct file *file, const int64_t *offset, uint32_t mode)
{
	if (offset && !file_takes_offsets(file))
		return -ESPIPE;
	if (!(file->mode & mode))
		return -EBADF;
	return offset && *offset < 0 ? -EINVAL : 0;
}

int64_t file_read(struct file *file, struct iter *to, int64_t *offset, uint32_t flags)
{
	int err = check_access(file, offset, FILE_READABLE);
	if (unlikely(err < 0))
		return err;
	if (unlikely(!file->ops->read))
		return S_ISDIR(file->inode->mode) ? -EISDIR : -EINVAL;
	bool empty = !to->left;
	struct file_io io = {
		.transfer = { .attempt = attempt_io, .file = file, .nonblocking = empty || flags & RWF_NOWAIT },
		.iter = to,
		.offset = offset,
	};
	int64_t count = transfer_run(&io.transfer);
	if (count > 0)
		notify_path(&file->path, IN_ACCESS);
	return empty && count == -EAGAIN ? 0 : count;
}

int64_t file_write(struct file *file, struct iter *from, int64_t *offset, uint32_t flags)
{
	int err = check_access(file, offset, FILE_WRITABLE);
	if (unlikely(err < 0))
		return err;
	if (unlikely(!file->ops->write))
		return -EINVAL;
	struct file_io io = {
		.transfer = { attempt_io, file, .write = true, .nonblocking = flags & RWF_NOWAIT, .until_empty = from },
		.iter = from,
		.offset = offset,
		.append = (file->flags & O_APPEND || flags & RWF_APPEND) && !(flags & RWF_NOAPPEND),
	};
	int64_t count = transfer_run(&io.transfer);
	if (count <= 0)
		return count;
	notify_path(&file->path, IN_MODIFY);
	if (unlikely(file->flags & O_DSYNC || flags & (RWF_DSYNC | RWF_SYNC)) && file->ops->sync)
		err = file->ops->sync(file, (file->flags & O_SYNC) != O_SYNC && !(flags & RWF_SYNC));
	return err < 0 ? err : count;
}

int64_t file_seek(struct file *file, int64_t offset, uint32_t whence)
{
	if (whence > SEEK_HOLE)
		return -EINVAL;
	if (!file->ops->seek)
		return -ESPIPE;
	int err = sleeplock_take(&file->offset_lock);
	if (err < 0)
		return err;
	int64_t result = file->ops->seek(file, offset, (int)whence);
	sleeplock_release(&file->offset_lock);
	return result;
}

int file_sync(struct file *file, bool data_only)
{
	if (file->ops->sync)
		return file->ops->sync(file, data_only);
	/* A file or folder without the op lives in memory alone. */
	return S_ISREG(file->inode->mode) || S_ISDIR(file->inode->mode) ? 0 : -EINVAL;
}
