/* An open regular file of the host that guests may map. Keep one per host inode and share it:
 * pooled address spaces and patched text are found again by its identity. */
#pragma once

#include "platform/base/iter.h"
#include "platform/base/ref.h"

struct hostfile {
	struct ref ref;
	int fd; /* owned */
	uint64_t id; /* never reused */
	bool stable; /* the guest cannot change it, so its size and contents may be cached */
	uint64_t size; /* see hostfile_size() */
	/* The sentry's own mapping, made on demand. */
	uint8_t *view;
	uint64_t view_size;
	bool view_writable;
	/* What the memory manager derived from the contents; freed with the file. */
	void *derived;
	void (*free_derived)(void *derived);
};

/* Takes `fd`, even when it fails. */
MUST_USE struct hostfile *hostfile_new(int fd, uint64_t size, bool stable);
struct hostfile *hostfile_ref(struct hostfile *file);
void hostfile_unref(struct hostfile *file);
DEFINE_AUTO(hostfile, hostfile_unref)

/* Asks the host again unless the file is stable. */
uint64_t hostfile_size(struct hostfile *file);

/* pread and pwrite on any descriptor, or read and write if `offset` is -1.
 * They block: the kernel lock is dropped around all but small transfers at an offset. */
MUST_USE int64_t host_read_iter(int fd, int64_t offset, struct iter *to);
MUST_USE int64_t host_write_iter(int fd, int64_t offset, struct iter *from);

/* The file's page at `offset` in the sentry's own mapping, or NULL if it cannot be mapped. The address
 * lasts until the next call for this file. Touch it only through the guarded calls below. */
uint8_t *hostfile_view(struct hostfile *file, uint64_t offset, bool write);

/* The host can truncate a file at any time. These give false where a plain access would raise SIGBUS. */
MUST_USE bool guarded_copy(void *to, const void *from, size_t length);
MUST_USE bool guarded_load32(const uint32_t *word, uint32_t *value);
/* Leaves the word's earlier value in `*expected`. */
MUST_USE bool guarded_compare_exchange32(uint32_t *word, uint32_t *expected, uint32_t value);
/* Installs the SIGBUS handler that they need. */
void guarded_access_init(void);
