/* The bytes of one direction of a connection. An empty ring holds no memory: its block goes back
 * to a cache, from which the next busy ring takes it without a call to the allocator. */
#pragma once

#include "platform/base/iter.h"

#define BYTE_RING_MAX ((uint32_t)GIB)

/* Zeroed is empty. Offsets count from the oldest byte. */
struct byte_ring {
	void *block;
	uint32_t capacity, start;
	uint32_t length; /* bytes with no gap before them; the owner raises it */
	uint32_t extent; /* the end of all that was stored, gaps included */
	uint32_t peak; /* the greatest extent since it was last empty, which sizes the next block */
};

/* Where these bytes lie, within the extent. The second piece may be empty. */
void byte_ring_view(const struct byte_ring *ring, uint32_t offset, uint32_t length, struct iovec pieces[2]);
/* Both copy up to `length` bytes, which is not 0, and give the count or -EFAULT. Storing may give -ENOMEM. */
MUST_USE int64_t byte_ring_store(struct byte_ring *ring, uint32_t offset, struct iter *from, uint32_t length);
MUST_USE int64_t byte_ring_load(const struct byte_ring *ring, uint32_t offset, struct iter *to, uint32_t length);
/* Stores at the end of the length, and raises that. */
MUST_USE int64_t byte_ring_append(struct byte_ring *ring, struct iter *from, uint32_t length);
/* Forgets the oldest `length` bytes. */
void byte_ring_drop(struct byte_ring *ring, uint32_t length);
void byte_ring_clear(struct byte_ring *ring);
