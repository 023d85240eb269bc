/* Saves pipes and FIFOs slot by slot, so that packets and the room that is left stay as they are. */
#include <string.h>

#include "fs/pipe_sides.h"
#include "fs/saved/types.h"
#include "platform/base/alloc.h"

static const struct saved_member pipe_members[] = {
	SAVED_NUMBER("read-opens", struct pipe, readers.opens),
	SAVED_NUMBER("write-opens", struct pipe, writers.opens),
	SAVED_NUMBER("anonymous", struct pipe, anonymous),
	{ 0 },
};

/* A pipe is known by its inode. */
static void pipe_save(void *object)
{
	const struct inode *inode = object;
	const struct pipe_ring *ring = &inode->fifo->ring;
	save_inode("inode", inode);
	save_members(pipe_members, inode->fifo);
	save_uint("slots", ring->capacity);
	for (uint32_t i = 0; i < ring->used; i++) {
		const struct pipe_slot *slot = ring_slot(ring, i);
		save_begin("slot");
		save_uint("offset", slot->offset);
		save_bytes("bytes", frame_bytes(slot->frame) + slot->offset, slot->length);
		save_uint("packet", slot->packet);
		save_end();
	}
}

static void load_slot(const struct record *group, struct pipe_ring *ring)
{
	size_t offset = load_uint(group, "offset", PAGE_BYTES - 1), length = 0;
	const void *bytes = load_bytes(group, "bytes", PAGE_BYTES - offset, &length);
	LOAD_CHECK(bytes && length > 0 && !ring_is_full(ring));
	uint32_t count = 1;
	frame_t frame = frames_new(&count, false);
	load_must(frame ? 0 : -ENOMEM);
	memcpy(frame_bytes(frame) + offset, bytes, length);
	*ring_slot(ring, ring->used++) = (struct pipe_slot){ frame, offset, length, load_uint(group, "packet", true) };
}

static void *pipe_create(const struct record *record)
{
	struct inode *inode = load_object(record, "inode", "inode");
	uint32_t slots = load_uint(record, "slots", PIPE_LARGEST_SIZE / PAGE_BYTES);
	LOAD_CHECK(S_ISFIFO(inode->mode) && !inode->fifo && __builtin_popcount(slots) == 1);
	struct pipe *pipe = load_allocated(kalloc(sizeof(*pipe)));
	load_members(record, pipe_members, pipe);
	load_must(ring_resize(&pipe->ring, slots));
	load_each(record, "slot", group)
		load_slot(group, &pipe->ring);
	inode->fifo = pipe;
	return pipe;
}

SAVED_TYPE(saved_pipe, .name = "pipe", .save = pipe_save, .create = pipe_create);

static void end_save(void *object)
{
	const struct file *file = object;
	save_file_common(file);
	save_needed("pipe", &saved_pipe, file->inode);
	save_uint("writers-before", (uintptr_t)file->data);
}

static void *end_create(const struct record *record)
{
	struct pipe *pipe = load_object(record, "pipe", "pipe");
	uintptr_t writers_before = load_uint(record, "writers-before", UINTPTR_MAX);
	struct file *file = load_file_common(record, &pipe_ops, (void *)writers_before);
	LOAD_CHECK(file->inode->fifo == pipe && file->mode & (FILE_READABLE | FILE_WRITABLE));
	file->queue = &pipe->queue;
	if (file->mode & FILE_READABLE)
		COUNT_UP(pipe->readers.files);
	if (file->mode & FILE_WRITABLE)
		COUNT_UP(pipe->writers.files);
	return file;
}

SAVED_FILE_TYPE(saved_pipe_end, "pipe-end", .save = end_save, .create = end_create);
