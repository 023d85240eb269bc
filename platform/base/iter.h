/* A bounded cursor over the buffers of one I/O call, in guest or sentry memory.
 * Copies never sleep and never drop the kernel lock. An iter is a plain value: copy it to come
 * back to a position. */
#pragma once

#include <sys/uio.h>

#include "platform/base/memfile.h"

/* Laid out as the guest's iovec. */
struct span {
	uint64_t addr, length;
};

#define ITER_WINDOW_RUNS 16

/* Buffers as host memory, for a host call that is made with the lock dropped. */
struct iter_window {
	struct iovec vec[ITER_WINDOW_RUNS];
	int count;
	size_t bytes;
};

/* How to reach one kind of memory. Copies return the bytes done before any bad address. */
struct iter_memory_ops {
	size_t (*read)(void *memory, uint64_t addr, void *to, size_t length);
	size_t (*write)(void *memory, uint64_t addr, const void *from, size_t length);
	/* The first contiguous piece, if it lies in frames, with a reference on each; else 0. */
	size_t (*pin)(void *memory, uint64_t addr, size_t length, bool write, void **host);
};

struct iter {
	const struct iter_memory_ops *ops; /* NULL for sentry memory */
	void *memory;
	struct span head; /* what is left of the current buffer */
	const struct span *rest; /* borrowed */
	size_t left; /* bytes in all; lower it to cut the transfer short */
};

struct iter iter_of_buffer(void *buffer, size_t length);

/* Each moves up to `length` bytes and advances. It returns the count, which is short at the end of
 * the buffers or at a bad address, or -EFAULT if the first byte was bad. */
MUST_USE int64_t iter_put(struct iter *iter, const void *from, size_t length); /* as read() does */
MUST_USE int64_t iter_get(struct iter *iter, void *to, size_t length); /* as write() does */
MUST_USE int64_t iter_put_zeroes(struct iter *iter, size_t length);

/* All of `length` bytes, or -EFAULT. */
MUST_USE int iter_put_all(struct iter *iter, const void *from, size_t length);
MUST_USE int iter_get_all(struct iter *iter, void *to, size_t length);

void iter_skip(struct iter *iter, size_t length);

/* Pins up to `length` bytes ahead, without advancing. If it returns false, nothing is pinned: go
 * through a buffer of your own with iter_put or iter_get, which also finds any bad address. */
MUST_USE bool iter_pin(const struct iter *iter, size_t length, bool put, struct iter_window *window);
/* Unpins, and advances by `done`. */
void iter_unpin(struct iter *iter, struct iter_window *window, size_t done);
