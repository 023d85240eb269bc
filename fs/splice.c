/* With a pipe at one end, the other file reads or writes the pipe's own frames. Between other
 * files, bytes pass through a buffer, and the source is wound back over what was not written. */
#include "fs/splice.h"

#include <unistd.h>

#include "fs/pipe.h"
#include "fs/ready.h"
#include "fs/transfer.h"
#include "platform/base/alloc.h"
#include "platform/base/caller.h"
#include "platform/base/lock.h"

#define BUFFER_BYTES (64 * KIB)

struct pipe_splice {
	struct transfer transfer;
	struct splice_end from, to;
	size_t length;
	bool nonblocking, keep;
};

static int64_t move_once(const struct pipe_splice *splice)
{
	struct splice_end from = splice->from, to = splice->to;
	if (!file_is_pipe(to.file))
		return pipe_to_file(from.file, to.file, to.offset, splice->length);
	if (!file_is_pipe(from.file))
		return pipe_from_file(to.file, from.file, from.offset, splice->length);
	return pipe_to_pipe(from.file, to.file, splice->length, splice->keep);
}

/* Which end gave EAGAIN. A pipe's state is certain, so that is the one to ask. */
static bool destination_is_stuck(const struct pipe_splice *splice)
{
	if (file_is_pipe(splice->from.file))
		return file_poll(splice->from.file) & POLLIN;
	return !(file_poll(splice->to.file) & POLLOUT);
}

static int64_t attempt_splice(struct transfer *transfer)
{
	const struct pipe_splice *splice = container_of(transfer, struct pipe_splice, transfer);
	int64_t count = move_once(splice);
	if (count == -EAGAIN) {
		transfer->write = destination_is_stuck(splice);
		transfer->file = transfer->write ? splice->to.file : splice->from.file;
		transfer->nonblocking = splice->nonblocking && file_is_pipe(transfer->file);
	}
	return count;
}

static bool is_nonblocking_pipe(const struct file *file)
{
	return file_is_pipe(file) && file->flags & O_NONBLOCK;
}

int64_t splice_pipes(struct splice_end from, struct splice_end to, size_t length, bool nonblocking, bool keep)
{
	struct pipe_splice splice = {
		.transfer = { .attempt = attempt_splice, .file = from.file },
		.from = from,
		.to = to,
		.length = length,
		.nonblocking = nonblocking || is_nonblocking_pipe(from.file) || is_nonblocking_pipe(to.file),
		.keep = keep,
	};
	return transfer_run(&splice.transfer);
}

static void wind_back(struct splice_end from, int64_t length)
{
	if (from.offset)
		*from.offset = max(*from.offset - length, 0);
	else
		file_seek(from.file, -length, SEEK_CUR);
}

/* Sets `*stuck` if the destination took less than it was given. */
static int64_t copy_buffer(struct splice_end from, struct splice_end to, void *buffer, size_t length, bool *stuck)
{
	struct iter iter = iter_of_buffer(buffer, length);
	int64_t got = file_read(from.file, &iter, from.offset, 0);
	if (got <= 0)
		return got;
	iter = iter_of_buffer(buffer, got);
	int64_t written = file_write(to.file, &iter, to.offset, 0);
	*stuck = written < got;
	if (*stuck)
		wind_back(from, got - max(written, 0));
	return written;
}

int64_t splice_files(struct splice_end from, struct splice_end to, size_t length)
{
	if (!length)
		return 0;
	AUTO_FREE void *buffer = kalloc_buffer(min(length, BUFFER_BYTES));
	if (!buffer)
		return -ENOMEM;
	for (int64_t done = 0;;) {
		bool stuck = false;
		int64_t count = copy_buffer(from, to, buffer, min(length - done, BUFFER_BYTES), &stuck);
		if (count <= 0)
			return done ?: count;
		done += count;
		if (stuck || (size_t)done == length || current->interrupted)
			return done;
		/* Lets other tasks in during a long copy. */
		kernel_unlock();
		kernel_lock();
	}
}
