/* Advisory locks: byte ranges, owned by a descriptor table (POSIX) or by an open file (OFD), and
 * flock()'s whole files. Where a file has a `lock_fd` op, host processes see them and are seen. */
#pragma once

#include "fs/file.h"

#define LOCK_END_OF_FILE INT64_MAX

enum lock_kind {
	LOCK_KIND_POSIX,
	LOCK_KIND_OFD,
	LOCK_KIND_FLOCK, /* meets only its own kind, and covers the whole file */
};

struct file_lock {
	enum lock_kind kind;
	const void *owner; /* the descriptor table for a POSIX lock, else the file; only compared */
	int32_t pid; /* as F_GETLK shows it */
	int type; /* F_RDLCK, F_WRLCK or F_UNLCK */
	int64_t start, last;
};

/* Replaces what the owner holds in the range. A conflict gives -EAGAIN, or with `wait` a sleep. */
MUST_USE int locks_set(struct file *file, const struct file_lock *request, bool wait);
/* Overwrites the request with a lock that stands in its way, or else sets its type to F_UNLCK. */
MUST_USE int locks_test(struct file *file, struct file_lock *request);
/* Drops all of an owner's locks on the file's inode. Does not sleep. */
void locks_release(struct file *file, const void *owner);
/* Lists the locks that are held and those that are waited for, as /proc/locks does. */
void locks_describe(struct text *out);
