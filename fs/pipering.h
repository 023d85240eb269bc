/* The bytes of a pipe: a ring of slots that each hold part of one frame. Capacity is counted in
 * slots, as on Linux, so programs see the same amounts fit. An empty ring holds no frame, and
 * rings can share frames, which makes tee() and splice() between pipes free of copies. */
#pragma once

#include "platform/base/iter.h"

struct pipe_slot {
	frame_t frame; /* owns a reference */
	uint16_t offset, length;
	bool packet; /* read alone and whole */
};

/* Zeroed is empty, with no capacity. */
struct pipe_ring {
	struct pipe_slot *slots;
	uint32_t capacity; /* a power of two */
	uint32_t first, used;
};

/* -EBUSY if the contents would not fit. */
MUST_USE int ring_resize(struct pipe_ring *ring, uint32_t capacity);
void ring_free(struct pipe_ring *ring);

static inline bool ring_is_full(const struct pipe_ring *ring)
{
	return ring->used == ring->capacity;
}

/* Counted from the oldest. */
static inline struct pipe_slot *ring_slot(const struct pipe_ring *ring, uint32_t index)
{
	return &ring->slots[(ring->first + index) & (ring->capacity - 1)];
}

size_t ring_bytes(const struct pipe_ring *ring);

/* Both give -EAGAIN if they can move nothing. A write of up to a page goes in whole or not at all. */
MUST_USE int64_t ring_read(struct pipe_ring *ring, struct iter *to);
MUST_USE int64_t ring_write(struct pipe_ring *ring, struct iter *from, bool packets);

/* Appends up to `length` of the first bytes of `from`, which keeps them. Returns how many. */
size_t ring_share(struct pipe_ring *to, const struct pipe_ring *from, size_t length);
void ring_discard(struct pipe_ring *ring, size_t length);

#define RING_BATCH_SLOTS 16

/* Some slots as an iter, for a transfer with another file. The ring must be left alone meanwhile. */
struct ring_batch {
	struct iter iter;
	struct span spans[RING_BATCH_SLOTS];
	uint32_t count;
};

/* Up to `length` of the first bytes; follow it with ring_discard(). */
void ring_peek(const struct pipe_ring *ring, size_t length, struct ring_batch *batch);
/* Room for up to `length` bytes: none if the ring is full or memory is short. Follow it with
 * ring_commit(), which appends the `filled` bytes and frees the rest. */
void ring_reserve(const struct pipe_ring *ring, size_t length, struct ring_batch *batch);
void ring_commit(struct pipe_ring *ring, const struct ring_batch *batch, size_t filled);
