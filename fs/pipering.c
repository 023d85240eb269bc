/* The ring of a pipe. Frames are not zeroed, so a slot covers only bytes that were written. */
#include "fs/pipering.h"

#include "platform/base/alloc.h"

static uint8_t *slot_bytes(const struct pipe_slot *slot)
{
	return frame_bytes(slot->frame) + slot->offset;
}

static void push(struct pipe_ring *ring, struct pipe_slot slot)
{
	ASSERT(!ring_is_full(ring));
	*ring_slot(ring, ring->used++) = slot;
}

static frame_t frame_new(void)
{
	uint32_t count = 1;
	return frames_new(&count, false);
}

int ring_resize(struct pipe_ring *ring, uint32_t capacity)
{
	if (capacity < ring->used)
		return -EBUSY;
	struct pipe_slot *slots = kalloc_array(capacity, sizeof(*slots));
	if (!slots)
		return -ENOMEM;
	for (uint32_t i = 0; i < ring->used; i++)
		slots[i] = *ring_slot(ring, i);
	kfree(ring->slots);
	*ring = (struct pipe_ring){ .slots = slots, .capacity = capacity, .used = ring->used };
	return 0;
}

void ring_free(struct pipe_ring *ring)
{
	ring_discard(ring, SIZE_MAX);
	kfree(ring->slots);
	*ring = (struct pipe_ring){ 0 };
}

size_t ring_bytes(const struct pipe_ring *ring)
{
	size_t bytes = 0;
	for (uint32_t i = 0; i < ring->used; i++)
		bytes += ring_slot(ring, i)->length;
	return bytes;
}

void ring_discard(struct pipe_ring *ring, size_t length)
{
	while (length && ring->used) {
		struct pipe_slot *slot = ring_slot(ring, 0);
		if (length < slot->length) {
			slot->offset += length;
			slot->length -= length;
			return;
		}
		length -= slot->length;
		frames_unref(slot->frame, 1);
		ring->first++;
		ring->used--;
	}
}

int64_t ring_read(struct pipe_ring *ring, struct iter *to)
{
	int64_t done = 0;
	while (to->left && ring->used) {
		const struct pipe_slot slot = *ring_slot(ring, 0);
		size_t length = min(to->left, (size_t)slot.length);
		if (iter_put_all(to, slot_bytes(&slot), length) < 0)
			return done ?: -EFAULT;
		done += (int64_t)length;
		ring_discard(ring, slot.packet ? slot.length : length);
		if (slot.packet)
			break;
	}
	return done ?: -EAGAIN;
}

/* Takes all of `length` bytes, or leaves the iter as it was. */
static int take(struct iter *from, void *to, size_t length)
{
	struct iter ahead = *from;
	int err = iter_get_all(&ahead, to, length);
	if (err == 0)
		*from = ahead;
	return err;
}

/* Adds what is left over from whole pages to the last slot, if all of that fits there. */
static int64_t top_up(struct pipe_ring *ring, struct iter *from)
{
	size_t length = from->left % PAGE_BYTES;
	if (!ring->used || !length)
		return 0;
	struct pipe_slot *last = ring_slot(ring, ring->used - 1);
	if (last->packet || last->offset + last->length + length > PAGE_BYTES || frame_refs(last->frame) > 1)
		return 0;
	if (take(from, slot_bytes(last) + last->length, length) < 0)
		return -EFAULT;
	last->length += length;
	return (int64_t)length;
}

int64_t ring_write(struct pipe_ring *ring, struct iter *from, bool packets)
{
	int64_t done = top_up(ring, from);
	while (done >= 0 && from->left && !ring_is_full(ring)) {
		struct pipe_slot slot = { frame_new(), .length = min(from->left, PAGE_BYTES), .packet = packets };
		if (!slot.frame)
			return done ?: -ENOMEM;
		if (take(from, slot_bytes(&slot), slot.length) < 0) {
			frames_unref(slot.frame, 1);
			return done ?: -EFAULT;
		}
		push(ring, slot);
		done += slot.length;
	}
	return done ?: -EAGAIN;
}

size_t ring_share(struct pipe_ring *to, const struct pipe_ring *from, size_t length)
{
	size_t done = 0;
	for (uint32_t i = 0; i < from->used && done < length && !ring_is_full(to); i++) {
		struct pipe_slot slot = *ring_slot(from, i);
		slot.length = min((size_t)slot.length, length - done);
		frames_ref(slot.frame, 1);
		push(to, slot);
		done += slot.length;
	}
	return done;
}

static void batch_start(struct ring_batch *batch)
{
	batch->iter = (struct iter){ .rest = batch->spans + 1 };
	batch->count = 0;
}

static bool batch_wants_more(const struct ring_batch *batch, size_t length)
{
	return batch->count < RING_BATCH_SLOTS && batch->iter.left < length;
}

static void batch_add(struct ring_batch *batch, const uint8_t *bytes, size_t available, size_t length)
{
	struct span *span = &batch->spans[batch->count++];
	*span = (struct span){ (uintptr_t)bytes, min(available, length - batch->iter.left) };
	batch->iter.head = batch->spans[0];
	batch->iter.left += span->length;
}

void ring_peek(const struct pipe_ring *ring, size_t length, struct ring_batch *batch)
{
	for (batch_start(batch); batch_wants_more(batch, length) && batch->count < ring->used;) {
		const struct pipe_slot *slot = ring_slot(ring, batch->count);
		batch_add(batch, slot_bytes(slot), slot->length, length);
	}
}

void ring_reserve(const struct pipe_ring *ring, size_t length, struct ring_batch *batch)
{
	for (batch_start(batch); batch_wants_more(batch, length) && ring->used + batch->count < ring->capacity;) {
		frame_t frame = frame_new();
		if (!frame)
			return;
		batch_add(batch, frame_bytes(frame), PAGE_BYTES, length);
	}
}

void ring_commit(struct pipe_ring *ring, const struct ring_batch *batch, size_t filled)
{
	for (const struct span *span = batch->spans; span < batch->spans + batch->count; span++) {
		struct pipe_slot slot = { frame_of((const void *)span->addr), .length = min(filled, span->length) };
		if (slot.length)
			push(ring, slot);
		else
			frames_unref(slot.frame, 1);
		filled -= slot.length;
	}
}
