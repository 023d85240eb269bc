/* Moving bytes from one file to another without passing them through the guest.
 * Whatever the destination does not take is still in the source afterwards. All of these sleep. */
#pragma once

#include "fs/file.h"

struct splice_end {
	struct file *file;
	int64_t *offset; /* as for file_read() */
};

/* One end at least is a pipe, and they are not the same one. Waits only until it can move something;
 * with `nonblocking`, it does not wait for a pipe. With `keep` both are pipes, and it is a tee. */
MUST_USE int64_t splice_pipes(struct splice_end from, struct splice_end to, size_t length, bool nonblocking, bool keep);

/* `from` must take offsets. Goes on until `length`, the end, a signal or a short write. */
MUST_USE int64_t splice_files(struct splice_end from, struct splice_end to, size_t length);
