/* Pipes and FIFOs: their ends, who is woken when, and splicing. The bytes are in pipering.c.
 * A pipe hangs from its inode for as long as a file is open, or being opened, on it. */
#include "fs/pipe.h"

#include <signal.h>
#include <sys/ioctl.h>

#include "fs/pipe_sides.h"
#include "fs/ready.h"
#include "fs/saved/types.h"
#include "fs/transfer.h"
#include "platform/base/alloc.h"
#include "platform/base/caller.h"

#define DEFAULT_SLOTS 16

static struct pipe *pipe_of(const struct file *file)
{
	return file->inode->fifo;
}

/* Sleeps until no splice is using the ring. */
static int await_splices(struct pipe *pipe)
{
	if (likely(!pipe->splicing.held))
		return 0;
	int err = sleeplock_take(&pipe->splicing);
	if (err == 0)
		sleeplock_release(&pipe->splicing);
	return err;
}

static int check_for_data(const struct pipe *pipe)
{
	return pipe->ring.used || !pipe->writers.files ? 0 : -EAGAIN;
}

static int check_for_readers(const struct pipe *pipe)
{
	if (pipe->readers.files)
		return 0;
	caller_ops->raise(SIGPIPE);
	return -EPIPE;
}

static int check_for_room(const struct pipe *pipe)
{
	return check_for_readers(pipe) ?: ring_is_full(&pipe->ring) ? -EAGAIN : 0;
}

/* Writers wait only for a free slot, so nothing else is worth waking them for. */
static void announce_room(struct pipe *pipe, bool was_full)
{
	if (was_full && !ring_is_full(&pipe->ring))
		waitq_wake(&pipe->queue, POLL_WRITABLE);
}

/* Every write counts, since edge-triggered watchers rely on it. */
static int64_t announce_data(struct pipe *pipe, int64_t count)
{
	if (count > 0)
		waitq_wake(&pipe->queue, POLL_READABLE);
	return count;
}

static void discard(struct pipe *pipe, size_t length)
{
	bool was_full = ring_is_full(&pipe->ring);
	ring_discard(&pipe->ring, length);
	announce_room(pipe, was_full);
}

static int64_t pipe_read(struct file *file, struct iter *to, UNUSED int64_t *offset)
{
	struct pipe *pipe = pipe_of(file);
	int err = await_splices(pipe) ?: check_for_data(pipe);
	if (err < 0 || !pipe->ring.used)
		return err;
	bool was_full = ring_is_full(&pipe->ring);
	int64_t count = ring_read(&pipe->ring, to);
	announce_room(pipe, was_full);
	return count;
}

static int64_t pipe_write(struct file *file, struct iter *from, UNUSED int64_t *offset, UNUSED bool append)
{
	struct pipe *pipe = pipe_of(file);
	if (!from->left)
		return 0;
	int err = await_splices(pipe) ?: check_for_readers(pipe);
	return err < 0 ? err : announce_data(pipe, ring_write(&pipe->ring, from, file->flags & O_DIRECT));
}

/* A FIFO's reader sees no hang-up before its first writer has come. Its data is the count of
 * write opens that must be passed for that. */
static bool has_met_a_writer(const struct file *file)
{
	return pipe_of(file)->writers.opens > (uintptr_t)file->data;
}

static uint32_t pipe_poll(struct file *file)
{
	const struct pipe *pipe = pipe_of(file);
	uint32_t events = 0;
	if (file->mode & FILE_READABLE) {
		events |= pipe->ring.used ? POLL_READABLE : 0;
		events |= !pipe->writers.files && has_met_a_writer(file) ? POLLHUP : 0;
	}
	if (file->mode & FILE_WRITABLE) {
		events |= ring_is_full(&pipe->ring) ? 0 : POLL_WRITABLE;
		events |= pipe->readers.files ? 0 : POLLERR;
	}
	return events;
}

static int64_t pipe_ioctl(struct file *file, uint32_t command, const struct ioctl_arg *arg)
{
	if (command != FIONREAD)
		return -ENOTTY;
	uint32_t bytes = ring_bytes(&pipe_of(file)->ring);
	return ioctl_put(arg, &bytes, sizeof(bytes));
}

static int set_size(struct pipe *pipe, uint32_t size)
{
	if (size > PIPE_LARGEST_SIZE)
		return -EINVAL;
	uint32_t slots = 1;
	while (slots * PAGE_BYTES < size)
		slots *= 2;
	if (slots > pipe->ring.capacity && size > PIPE_MAX_SIZE && !cred_capable(current->cred, CAP_SYS_RESOURCE))
		return -EPERM;
	int err = await_splices(pipe);
	if (err < 0)
		return err;
	bool was_full = ring_is_full(&pipe->ring);
	err = ring_resize(&pipe->ring, slots);
	announce_room(pipe, was_full);
	return err;
}

static int64_t pipe_fcntl(struct file *file, uint32_t command, uint64_t value)
{
	struct pipe *pipe = pipe_of(file);
	if (command != F_SETPIPE_SZ && command != F_GETPIPE_SZ)
		return -EINVAL;
	int err = command == F_SETPIPE_SZ ? set_size(pipe, value) : 0;
	return err < 0 ? err : (int64_t)(pipe->ring.capacity * PAGE_BYTES);
}

static int create_pipe(struct inode *inode)
{
	struct pipe *pipe = kalloc(sizeof(*pipe));
	if (!pipe || ring_resize(&pipe->ring, DEFAULT_SLOTS) < 0) {
		kfree(pipe);
		return -ENOMEM;
	}
	inode->fifo = pipe;
	return 0;
}

static void free_if_unused(struct inode *inode)
{
	struct pipe *pipe = inode->fifo;
	if (pipe->readers.files || pipe->writers.files)
		return;
	ring_free(&pipe->ring);
	kfree(pipe);
	inode->fifo = NULL;
}

static void join(struct pipe *pipe, struct pipe_side *side)
{
	side->opens++;
	if (COUNT_UP(side->files) == 0)
		waitq_wake(&pipe->openers, ANY_EVENT);
}

static void attach(struct file *file)
{
	struct pipe *pipe = pipe_of(file);
	file->queue = &pipe->queue;
	if (file->mode & FILE_READABLE)
		join(pipe, &pipe->readers);
	if (file->mode & FILE_WRITABLE)
		join(pipe, &pipe->writers);
}

static void detach(struct file *file)
{
	struct pipe *pipe = pipe_of(file);
	if (!file->queue)
		return;
	file->queue = NULL;
	if (file->mode & FILE_READABLE && COUNT_DOWN(pipe->readers.files) == 0)
		waitq_wake(&pipe->queue, POLLERR | POLL_WRITABLE);
	if (file->mode & FILE_WRITABLE && COUNT_DOWN(pipe->writers.files) == 0)
		waitq_wake(&pipe->queue, POLLHUP | POLL_READABLE);
	free_if_unused(file->inode);
}

const struct file_ops pipe_ops = {
	.read = pipe_read,
	.write = pipe_write,
	.poll = pipe_poll,
	.ioctl = pipe_ioctl,
	.fcntl = pipe_fcntl,
	.release = detach,
	.saved = &saved_pipe_end,
};

bool file_is_pipe(const struct file *file)
{
	return file->ops == &pipe_ops;
}

int pipe_new(uint32_t flags, struct file *ends[2])
{
	AUTO(file) *reader = file_new_anonymous(S_IFIFO, "pipe", &pipe_ops, NULL, O_RDONLY | (flags & O_NONBLOCK));
	AUTO(file) *writer = reader ? file_new_sibling(reader, &pipe_ops, NULL, O_WRONLY | flags) : NULL;
	if (!writer || create_pipe(reader->inode) < 0)
		return -ENOMEM;
	pipe_of(reader)->anonymous = true;
	attach(reader);
	attach(writer);
	ends[0] = TAKE(reader);
	ends[1] = TAKE(writer);
	return 0;
}

/* Sleeps until the other side of a FIFO has been opened. */
static int await_partner(struct file *file)
{
	struct pipe *pipe = pipe_of(file);
	const struct pipe_side *partner = file->mode & FILE_READABLE ? &pipe->writers : &pipe->readers;
	uint64_t opens = partner->opens;
	if (partner->files || pipe->anonymous)
		return 0;
	if (file->flags & O_NONBLOCK) {
		file->data = (void *)(uintptr_t)opens;
		return 0;
	}
	int err = 0;
	while (partner->opens == opens && err == 0)
		err = waitq_wait(&pipe->openers, ANY_EVENT, FOREVER);
	return partner->opens == opens ? err : 0;
}

int fifo_open(struct inode *inode, struct file *file)
{
	if (!(file->mode & (FILE_READABLE | FILE_WRITABLE)))
		return -EINVAL;
	bool has_reader = inode->fifo && (inode->fifo->readers.files || inode->fifo->anonymous);
	if (!(file->mode & FILE_READABLE) && file->flags & O_NONBLOCK && !has_reader)
		return -ENXIO;
	if (!inode->fifo && create_pipe(inode) < 0)
		return -ENOMEM;
	attach(file);
	int err = await_partner(file);
	if (err < 0)
		detach(file);
	else
		file->ops = &pipe_ops;
	return err;
}

/* One batch each. They set `*whole` if the other file did all that it was offered. */
typedef int64_t splice_step(struct pipe *pipe, struct file *file, int64_t *offset, size_t length, bool *whole);

static int64_t drain_batch(struct pipe *pipe, struct file *file, int64_t *offset, size_t length, bool *whole)
{
	if (!pipe->ring.used)
		return check_for_data(pipe);
	struct ring_batch batch;
	ring_peek(&pipe->ring, length, &batch);
	size_t offered = batch.iter.left;
	int64_t count = file_write(file, &batch.iter, offset, RWF_NOWAIT);
	if (count > 0)
		discard(pipe, count);
	*whole = count == (int64_t)offered;
	return count;
}

static int64_t fill_batch(struct pipe *pipe, struct file *file, int64_t *offset, size_t length, bool *whole)
{
	int err = check_for_room(pipe);
	if (err < 0)
		return err;
	struct ring_batch batch;
	ring_reserve(&pipe->ring, length, &batch);
	size_t offered = batch.iter.left;
	int64_t count = offered ? file_read(file, &batch.iter, offset, RWF_NOWAIT) : -ENOMEM;
	ring_commit(&pipe->ring, &batch, max(count, 0));
	*whole = count == (int64_t)offered;
	return announce_data(pipe, count);
}

static int64_t splice_batches(struct pipe *pipe, splice_step *step, struct file *file, int64_t *offset, size_t length)
{
	int64_t done = 0, count = sleeplock_take(&pipe->splicing);
	if (count < 0)
		return count;
	for (bool whole = true; whole && (size_t)done < length; done += max(count, 0)) {
		whole = false;
		count = step(pipe, file, offset, length - done, &whole);
	}
	sleeplock_release(&pipe->splicing);
	return done ?: count;
}

int64_t pipe_to_file(struct file *from, struct file *to, int64_t *offset, size_t length)
{
	return splice_batches(pipe_of(from), drain_batch, to, offset, length);
}

int64_t pipe_from_file(struct file *to, struct file *from, int64_t *offset, size_t length)
{
	return splice_batches(pipe_of(to), fill_batch, from, offset, length);
}

int64_t pipe_to_pipe(struct file *from, struct file *to, size_t length, bool keep)
{
	struct pipe *source = pipe_of(from), *sink = pipe_of(to);
	int err = 0;
	while (err == 0 && (source->splicing.held || sink->splicing.held))
		err = await_splices(source) ?: await_splices(sink);
	err = err ?: check_for_data(source) ?: check_for_room(sink);
	if (err < 0)
		return err;
	size_t count = ring_share(&sink->ring, &source->ring, length);
	if (!keep)
		discard(source, count);
	return announce_data(sink, (int64_t)count);
}
