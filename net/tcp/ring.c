/* Rings of bytes, and the cache of their blocks. A block's size is a power of two. */
#include "net/tcp/ring.h"

#include <string.h>

#include "platform/base/alloc.h"

#define BLOCK_MIN 512U
#define CACHE_MAX (16 * MIB)
#define ORDERS 32
/* Bulk copies from and to aligned buffers run several times slower if this side is a few bytes off. */
#define BLOCK_ALIGNMENT 64

struct spare_block {
	struct spare_block *next;
};

static struct spare_block *spares[ORDERS];
static size_t spare_bytes;

static void *take_spare(uint32_t size)
{
	struct spare_block **first = &spares[__builtin_ctz(size)], *block = *first;
	if (block) {
		*first = block->next;
		spare_bytes -= size;
	}
	return block;
}

static void free_spares(void)
{
	for (uint32_t size = BLOCK_MIN; spare_bytes; size *= 2)
		for (void *block; (block = take_spare(size));)
			kfree(block);
}

static void give_back(void *memory, uint32_t size)
{
	static struct reclaimer reclaimer = { .shrink = free_spares };
	if (!memory || size > CACHE_MAX / 2) {
		kfree(memory);
		return;
	}
	/* Sizes that nobody wants any more must not keep out those in use. */
	if (spare_bytes + size > CACHE_MAX)
		free_spares();
	reclaimer_register(&reclaimer);
	struct spare_block **first = &spares[__builtin_ctz(size)], *block = memory;
	block->next = *first;
	*first = block;
	spare_bytes += size;
}

static uint32_t block_size(uint32_t bytes)
{
	return bytes <= BLOCK_MIN ? BLOCK_MIN : 1U << (ORDERS - __builtin_clz(bytes - 1));
}

static uint8_t *bytes_of(void *block)
{
	return (uint8_t *)align_up((uint64_t)block, BLOCK_ALIGNMENT);
}

void byte_ring_view(const struct byte_ring *ring, uint32_t offset, uint32_t length, struct iovec pieces[2])
{
	uint32_t at = (ring->start + offset) & (ring->capacity - 1), first = min(length, ring->capacity - at);
	pieces[0] = (struct iovec){ length ? bytes_of(ring->block) + at : NULL, first };
	pieces[1] = (struct iovec){ bytes_of(ring->block), length - first };
}

static bool grow(struct byte_ring *ring, uint32_t extent)
{
	if (extent > BYTE_RING_MAX)
		return false;
	/* A stream that fills the ring again and again should not climb through all sizes each time. */
	uint32_t size = block_size(max(extent, ring->peak));
	void *block = take_spare(size);
	if (!block) {
		size = block_size(extent);
		block = take_spare(size) ?: kalloc_buffer(size + BLOCK_ALIGNMENT);
	}
	if (!block)
		return false;
	if (ring->extent) {
		struct iovec old[2];
		byte_ring_view(ring, 0, ring->extent, old);
		memcpy(mempcpy(bytes_of(block), old[0].iov_base, old[0].iov_len), old[1].iov_base, old[1].iov_len);
		give_back(ring->block, ring->capacity);
	}
	*ring = (struct byte_ring){ block, size, 0, ring->length, ring->extent, ring->extent };
	return true;
}

static int64_t copy(const struct byte_ring *ring, uint32_t offset, struct iter *iter, uint32_t length, bool store)
{
	struct iovec pieces[2];
	byte_ring_view(ring, offset, length, pieces);
	int64_t done = 0;
	for (const struct iovec *piece = pieces; piece < pieces + 2 && piece->iov_len; piece++) {
		int64_t count = store ? iter_get(iter, piece->iov_base, piece->iov_len)
				      : iter_put(iter, piece->iov_base, piece->iov_len);
		if (count != (int64_t)piece->iov_len)
			return count < 0 ? done ?: count : done + count;
		done += count;
	}
	return done;
}

int64_t byte_ring_store(struct byte_ring *ring, uint32_t offset, struct iter *from, uint32_t length)
{
	if (offset + length > ring->capacity && !grow(ring, offset + length))
		return -ENOMEM;
	int64_t count = copy(ring, offset, from, length, true);
	if (count > 0)
		ring->extent = max(ring->extent, offset + (uint32_t)count);
	else if (!ring->extent)
		byte_ring_clear(ring);
	ring->peak = max(ring->peak, ring->extent);
	return count;
}

int64_t byte_ring_append(struct byte_ring *ring, struct iter *from, uint32_t length)
{
	int64_t count = byte_ring_store(ring, ring->length, from, length);
	if (count > 0)
		ring->length += count;
	return count;
}

int64_t byte_ring_load(const struct byte_ring *ring, uint32_t offset, struct iter *to, uint32_t length)
{
	return copy(ring, offset, to, length, false);
}

void byte_ring_drop(struct byte_ring *ring, uint32_t length)
{
	ring->start += length;
	ring->length -= length;
	ring->extent -= length;
	if (!ring->extent)
		byte_ring_clear(ring);
}

void byte_ring_clear(struct byte_ring *ring)
{
	give_back(ring->block, ring->capacity);
	*ring = (struct byte_ring){ .peak = ring->peak };
}
