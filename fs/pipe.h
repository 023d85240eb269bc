/* Pipes and FIFOs. */
#pragma once

#include "fs/file.h"

/* The largest capacity that needs no privilege. */
#define PIPE_MAX_SIZE MIB

/* `flags` may hold O_NONBLOCK and O_DIRECT. ends[0] reads and ends[1] writes. */
MUST_USE int pipe_new(uint32_t flags, struct file *ends[2]);

/* The open op of every S_IFIFO inode, an anonymous pipe's too. May sleep until the other end opens. */
MUST_USE int fifo_open(struct inode *inode, struct file *file);

bool file_is_pipe(const struct file *file);

/* One try at a splice of up to `length` bytes, with -EAGAIN if either side is not ready. `offset` is
 * as for file_read(). What the destination does not take stays in the source. All three may block. */
MUST_USE int64_t pipe_to_file(struct file *from, struct file *to, int64_t *offset, size_t length);
MUST_USE int64_t pipe_from_file(struct file *to, struct file *from, int64_t *offset, size_t length);
/* The two pipes must differ. With `keep` it is a tee. */
MUST_USE int64_t pipe_to_pipe(struct file *from, struct file *to, size_t length, bool keep);
