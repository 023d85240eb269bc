/* Host streams. The descriptor may block, and its flags are not ours to change, yet a guest must
 * never be stuck in a host call. So transfers ask the host not to wait, a call at a time, and the
 * guest sleeps in the sentry until the event loop reports a change. Nothing is buffered here:
 * input that the guest did not ask for stays for the next host process. */
#include "fs/hoststream.h"

#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/sysmacros.h>

#include "fs/counters.h"
#include "fs/hoststream_inode.h"
#include "fs/ready.h"
#include "fs/saved/types.h"
#include "platform/base/alloc.h"
#include "platform/base/caller.h"
#include "platform/base/events.h"
#include "platform/base/host.h"

#define PIPEFS_MAGIC 0x50495045
#define WATCHED_EVENTS (POLL_READABLE | POLL_WRITABLE | POLLRDHUP)
#define KEPT_FLAGS (O_ACCMODE | O_APPEND | O_NONBLOCK)
/* More than a pipe or a socket usually holds. Pinning gives frames to all of the window. */
#define WINDOW_BYTES (256 * KIB)

static uint32_t ask_host(const struct hoststream *stream, uint32_t events)
{
	struct pollfd request = { .fd = stream->fd, .events = (short)events };
	struct timespec no_wait = { 0 };
	return host_call(ppoll, &request, 1, &no_wait) > 0 ? (uint16_t)request.revents : 0;
}

static int64_t host_transfer_now(int fd, const struct iovec *vec, int count, bool write)
{
	return host_syscall6(write ? SYS_pwritev2 : SYS_preadv2, fd, (uintptr_t)vec, count, HOST_POSITION, 0,
			     RWF_NOWAIT);
}

/* For memory that cannot be pinned. A read fetches the buffer too, which finds a bad address
 * before any input is taken. */
static int64_t bounce_now(int fd, struct iter *iter, bool write)
{
	NOT_ZEROED uint8_t buffer[PIPE_BUF];
	struct iter ahead = *iter;
	int64_t count = iter_get(&ahead, buffer, sizeof(buffer));
	if (count > 0)
		count = host_transfer_now(fd, &(struct iovec){ buffer, count }, 1, write);
	if (count > 0 && !write)
		return iter_put(iter, buffer, count);
	iter_skip(iter, max(count, 0));
	return count;
}

/* Keeps the kernel lock, so that no report of a change can fall between an EAGAIN and the sleep. */
static int64_t transfer_now(int fd, struct iter *iter, bool write)
{
	struct iter_window window;
	if (!iter_pin(iter, WINDOW_BYTES, !write, &window))
		return bounce_now(fd, iter, write);
	int64_t count = host_transfer_now(fd, window.vec, window.count, write);
	iter_unpin(iter, &window, max(count, 0));
	return count;
}

/* A stream that polls as ready gives some input, or takes PIPE_BUF bytes, without waiting. Only a
 * host process that gets in between can make this block, and then only this task. */
static int64_t transfer_if_ready(struct hoststream *stream, struct iter *iter, bool write)
{
	int64_t count = sleeplock_take(&stream->turn);
	if (count < 0)
		return count;
	struct iter part = *iter;
	if (!ask_host(stream, write ? POLLOUT : POLLIN)) {
		count = -EAGAIN;
	} else if (write) {
		part.left = min(part.left, (size_t)PIPE_BUF);
		count = host_write_iter(stream->fd, HOST_POSITION, &part);
	} else {
		count = host_read_iter(stream->fd, HOST_POSITION, &part);
	}
	sleeplock_release(&stream->turn);
	iter_skip(iter, max(count, 0));
	return count;
}

static int64_t transfer(struct hoststream *stream, struct iter *iter, bool write)
{
	if (!iter->left)
		return 0;
	int64_t count = stream->lacks_nowait ? -EOPNOTSUPP : transfer_now(stream->fd, iter, write);
	if (count != -EOPNOTSUPP)
		return count;
	stream->lacks_nowait = true;
	return transfer_if_ready(stream, iter, write);
}

static int64_t stream_read(struct file *file, struct iter *to, UNUSED int64_t *offset)
{
	return transfer(stream_of(file->inode), to, false);
}

static int64_t stream_write(struct file *file, struct iter *from, UNUSED int64_t *offset, UNUSED bool append)
{
	int64_t count = transfer(stream_of(file->inode), from, true);
	if (count == -EPIPE)
		caller_ops->raise(SIGPIPE);
	return count;
}

static uint32_t stream_poll(struct file *file)
{
	return ask_host(stream_of(file->inode), WATCHED_EVENTS);
}

static void stream_changed(struct host_watch *watch, uint32_t events)
{
	waitq_wake(&container_of(watch, struct hoststream, watch)->queue, events);
}

static const struct file_ops stream_ops = {
	.read = stream_read,
	.write = stream_write,
	.poll = stream_poll,
	.saved = &saved_stream_file,
};

/* Regular files, and devices such as /dev/null, are always ready. A file's own offset is the one
 * on the host, which other processes share; `file->offset` only follows it. */

static int64_t host_offset(const struct file *file, const int64_t *offset)
{
	return offset == &file->offset ? HOST_POSITION : *offset;
}

static int64_t advance(int64_t *offset, int64_t count)
{
	*offset += max(count, 0);
	return count;
}

/* Programs take a short read of a regular file for its end. */
static int64_t plain_read(struct file *file, struct iter *to, int64_t *offset)
{
	int64_t done = 0, count;
	do {
		count = advance(offset, host_read_iter(stream_of(file->inode)->fd, host_offset(file, offset), to));
		done += max(count, 0);
	} while (count > 0 && to->left && S_ISREG(file->inode->mode));
	return done ?: count;
}

static int64_t plain_seek(struct file *file, int64_t offset, int whence)
{
	int64_t result = host_call(lseek, stream_of(file->inode)->fd, offset, whence);
	if (result >= 0)
		file->offset = result;
	return result;
}

static int64_t plain_write(struct file *file, struct iter *from, int64_t *offset, bool append)
{
	const struct hoststream *stream = stream_of(file->inode);
	int64_t at = host_offset(file, offset);
	if (append && !stream->appends) {
		plain_seek(file, 0, SEEK_END);
		at = HOST_POSITION;
	}
	return advance(offset, host_write_iter(stream->fd, at, from));
}

static const struct file_ops plain_ops = {
	.read = plain_read,
	.write = plain_write,
	.seek = plain_seek,
	.saved = &saved_stream_file,
};

/* A regular file that is opened again for reading starts over, with an offset of its own. */

static int64_t reopened_read(struct file *file, struct iter *to, int64_t *offset)
{
	return advance(offset, host_read_iter(stream_of(file->inode)->fd, *offset, to));
}

static const struct file_ops reopened_ops = {
	.read = reopened_read,
	.seek = file_seek_by_size,
	.saved = &saved_stream_file,
};

static int64_t relayed_read(struct file *file, struct iter *to, UNUSED int64_t *offset)
{
	return relay_read(&stream_of(file->inode)->relay, to);
}

static int64_t relayed_write(struct file *file, struct iter *from, UNUSED int64_t *offset, UNUSED bool append)
{
	return relay_write(&stream_of(file->inode)->relay, from);
}

static uint32_t relayed_poll(struct file *file)
{
	return relay_poll(&stream_of(file->inode)->relay);
}

static const struct file_ops relayed_ops = {
	.read = relayed_read,
	.write = relayed_write,
	.poll = relayed_poll,
	.saved = &saved_stream_file,
};

void hoststream_attach(struct file *file, bool own_offset)
{
	struct hoststream *stream = stream_of(file->inode);
	if (stream->may_block || stream->fd < 0) {
		file->ops = stream->fd < 0 ? &relayed_ops : &stream_ops;
		file->queue = &stream->queue;
		file->mode &= ~FILE_SEEKABLE;
	} else {
		bool reads_regular = S_ISREG(file->inode->mode) && (file->flags & O_ACCMODE) == O_RDONLY;
		file->ops = own_offset && reads_regular ? &reopened_ops : &plain_ops;
		file->mode |= FILE_SEEKABLE;
	}
	stream->opened = true;
}

bool hoststream_has_own_offset(const struct file *file)
{
	return file->ops == &reopened_ops;
}

static int stream_open(struct inode *inode, struct file *file)
{
	struct hoststream *stream = stream_of(inode);
	uint32_t access = file->flags & O_ACCMODE;
	if (access != stream->access && access != O_RDWR && stream->access != O_RDWR)
		return -EACCES;
	hoststream_attach(file, stream->opened);
	return 0;
}

static struct file_time time_of(struct timespec time)
{
	return (struct file_time){ time.tv_sec, time.tv_nsec };
}

static int stream_refresh(struct inode *inode)
{
	struct stat status = { 0 };
	if (!S_ISREG(inode->mode))
		return 0;
	int err = (int)host_fstat(stream_of(inode)->fd, &status);
	if (err < 0)
		return err;
	inode->size = status.st_size;
	inode->blocks = status.st_blocks;
	inode->atime = time_of(status.st_atim);
	inode->mtime = time_of(status.st_mtim);
	inode->ctime = time_of(status.st_ctim);
	return 0;
}

/* The user's file is never cut. `> /dev/stdout` asks for that only in passing, and adds to it. */
static int stream_setattr(struct inode *inode, const struct attr_change *change)
{
	if (!(change->which & ATTR_SIZE))
		return inode_apply_attrs(inode, change);
	return change->file && change->file->flags & O_TRUNC ? 0 : -EPERM;
}

static void stream_release(struct inode *inode)
{
	struct hoststream *stream = stream_of(inode);
	relay_stop(&stream->relay);
	host_watch_stop(&stream->watch);
	host_close(stream->fd);
	kfree(stream);
}

static const struct inode_ops stream_inode_ops = {
	.open = stream_open,
	.refresh = stream_refresh,
	.setattr = stream_setattr,
	.release = stream_release,
	.saved = &saved_stream,
};

static struct superblock *stream_superblock(void)
{
	static const struct superblock_ops ops = { .type = "pipefs", .magic = PIPEFS_MAGIC };
	static struct superblock sb;
	if (!sb.ops) {
		superblock_init(&sb, &ops);
		sb.dev = makedev(0, HOST_STREAM_MINOR);
	}
	return &sb;
}

/* No socket call works on a host socket, and programs that see one try them: Node then throws its
 * output away. So it shows as the pipe that it acts like. */
static uint32_t shown_type(const struct stat *status)
{
	return S_ISREG(status->st_mode) || S_ISCHR(status->st_mode) ? status->st_mode & S_IFMT : S_IFIFO;
}

static int stream_new(int fd, uint32_t flags, struct inode **out)
{
	struct stat status = { 0 };
	int err = fd < 0 ? 0 : (int)host_fstat(fd, &status);
	struct hoststream *stream = err < 0 ? NULL : kalloc(sizeof(*stream));
	if (!stream) {
		host_close(fd);
		return err < 0 ? err : -ENOMEM;
	}
	stream->fd = fd;
	stream->standard = -1;
	stream->access = flags & O_ACCMODE;
	stream->appends = flags & O_APPEND;
	stream->watch.ready = stream_changed;
	const struct inode_spec spec = {
		.mode = shown_type(&status) | S_IRUSR | S_IWUSR,
		.uid = current->cred->fsuid,
		.gid = current->cred->fsgid,
		.rdev = status.st_rdev,
	};
	/* Streams on one host file get one number, so that programs can tell. */
	inode_init(&stream->inode, stream_superblock(), &stream_inode_ops, status.st_ino ^ status.st_dev << 32, &spec);
	*out = &stream->inode;
	return 0;
}

int hoststream_inode_new(int fd, uint32_t flags, struct inode **out)
{
	AUTO(inode) *inode = NULL;
	int err = stream_new(fd, flags, &inode);
	if (err < 0)
		return err;
	struct hoststream *stream = stream_of(inode);
	err = fd < 0 || S_ISREG(inode->mode) ? -EPERM : host_watch_start(&stream->watch, fd, WATCHED_EVENTS);
	if (err < 0 && err != -EPERM)
		return err;
	stream->may_block = err == 0;
	*out = TAKE(inode);
	return 0;
}

int hoststream_new(int fd, uint32_t flags, struct file **out)
{
	AUTO(inode) *inode = NULL;
	int err = fd < 0 ? -EBADF : hoststream_inode_new(fd, flags, &inode);
	if (err < 0)
		return err;
	char name[32];
	snprintf(name, sizeof(name), "%s:[%lu]", S_ISFIFO(inode->mode) ? "pipe" : "host", inode->ino);
	return file_open_detached(inode, name, flags & KEPT_FLAGS, out);
}
