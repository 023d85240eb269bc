/* Indexes into a circular buffer whose size is a power of two. Both only grow, and wrap together. */
#pragma once

#include "platform/base/iter.h"

struct ring {
	uint32_t head, tail; /* where the next byte goes, and where the oldest one is */
};

static inline uint32_t ring_used(const struct ring *ring)
{
	return ring->head - ring->tail;
}

static inline void ring_clear(struct ring *ring)
{
	ring->tail = ring->head;
}

/* Copies `length` bytes from `index` on, with the results of iter_put(). */
static inline int64_t ring_copy_out(const uint8_t *bytes, uint32_t size, uint32_t index, uint32_t length,
				    struct iter *to)
{
	uint32_t start = index % size, first = min(length, size - start);
	int64_t done = first ? iter_put(to, bytes + start, first) : 0;
	if (done < first || first == length)
		return done;
	return done + max(iter_put(to, bytes, length - first), 0);
}
