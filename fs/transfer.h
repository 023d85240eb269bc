/* Reading and writing open files. File ops never wait, so the one loop here does the waiting for
 * every kind of file and every kind of call. */
#pragma once

#include "fs/file.h"

#ifndef RWF_NOAPPEND
#define RWF_NOAPPEND 0x20
#endif

/* A call that may have to wait for a file. Embed it beside what `attempt` needs. */
struct transfer {
	/* Tries once: a count, or -EAGAIN to wait for `file`. It may change the fields below. */
	int64_t (*attempt)(struct transfer *transfer);
	struct file *file;
	bool write;
	bool nonblocking; /* for this call alone; the file's O_NONBLOCK counts too */
	/* If set, attempts go on until this is used up, as for a blocking write or MSG_WAITALL. */
	struct iter *until_empty;
};

/* Skips and returns what the current call had moved when its task was saved. At least a byte was left. */
int64_t transfer_skip_done(struct iter *iter);

/* The sum of the counts if there were any, whatever ended the call, and otherwise the error: the
 * attempt's, that of the file's patience, or a restart result. Sleeps. */
MUST_USE int64_t transfer_run(struct transfer *transfer);

/* As preadv2() and pwritev2(), with all their checks. `offset` is advanced; NULL stands for the
 * file's own, and the op is then given `&file->offset` itself. `flags` are RWF_*. Both sleep. */
MUST_USE int64_t file_read(struct file *file, struct iter *to, int64_t *offset, uint32_t flags);
MUST_USE int64_t file_write(struct file *file, struct iter *from, int64_t *offset, uint32_t flags)
	__attribute__((nonnull(2)));

static inline bool file_takes_offsets(const struct file *file)
{
	return file->mode & FILE_SEEKABLE;
}

/* As lseek() and fsync(). Both may block. */
int64_t file_seek(struct file *file, int64_t offset, uint32_t whence);
MUST_USE int file_sync(struct file *file, bool data_only);
/* The size as fstat() would show it. */
int64_t file_size(struct file *file);
