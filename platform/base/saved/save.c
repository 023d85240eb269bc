/* Saves a graph of objects, breadth first. An object's id is its place in the stream, counted from 1. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "platform/base/hash.h"
#include "platform/base/saved/engine.h"
#include "platform/base/saved/format.h"

#define FAILURE_SIZE 512
#define FIRST_INDEX_SIZE 1024
#define NAME_SLOTS ((size_t)2 * NAMES_MAX)

struct object {
	const struct saved_type *type;
	const void *address;
};

static struct {
	struct object *objects;
	size_t count, capacity;
	uint32_t *index; /* ids, by the hash of an object; open addressing */
	size_t index_size;
	struct name {
		const char *text;
		uint32_t number;
	} * names; /* likewise, by the hash of the text */
	uint32_t name_count, depth;
} saver;

static char failure[FAILURE_SIZE];

bool save_has_failed(void)
{
	return failure[0] != '\0';
}

void save_refuse(const char *format, ...)
{
	if (save_has_failed())
		return;
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(failure, sizeof(failure), format, arguments);
	va_end(arguments);
}

static void put_text(const void *bytes, size_t length)
{
	output_varint(length);
	output_bytes(bytes, length);
	output_bytes("", 1);
}

static void put_key(const char *name, enum item_kind kind)
{
	if (save_has_failed())
		return;
	size_t length = strlen(name), slot = hash_bytes(name, length, 0) % NAME_SLOTS;
	while (saver.names[slot].text && strcmp(saver.names[slot].text, name) != 0)
		slot = (slot + 1) % NAME_SLOTS;
	if (!saver.names[slot].text) {
		ASSERT(saver.name_count < NAMES_MAX);
		saver.names[slot] = (struct name){ name, saver.name_count++ };
		output_varint(ITEM_NAME);
		put_text(name, length);
	}
	output_varint((uint64_t)saver.names[slot].number << ITEM_KIND_BITS | kind);
}

void save_uint(const char *name, uint64_t value)
{
	put_key(name, ITEM_UINT);
	output_varint(value);
}

void save_int(const char *name, int64_t value)
{
	put_key(name, ITEM_INT);
	output_varint(value < 0 ? ~((uint64_t)value << 1) : (uint64_t)value << 1);
}

void save_bytes(const char *name, const void *bytes, size_t length)
{
	put_key(name, ITEM_BYTES);
	put_text(bytes, length);
}

void save_string(const char *name, const char *string)
{
	if (string)
		save_bytes(name, string, strlen(string));
}

void save_begin(const char *name)
{
	ASSERT(saver.depth++ <= SAVED_DEPTH_MAX);
	put_key(name, ITEM_BEGIN);
}

void save_end(void)
{
	ASSERT(saver.depth-- > 0);
	output_varint(ITEM_END);
}

static uint32_t *slot_of(struct object wanted)
{
	size_t mask = saver.index_size - 1, slot = hash_pair((uint64_t)wanted.type, (uint64_t)wanted.address) & mask;
	for (;; slot = (slot + 1) & mask) {
		uint32_t id = saver.index[slot];
		if (!id ||
		    (saver.objects[id - 1].type == wanted.type && saver.objects[id - 1].address == wanted.address))
			return &saver.index[slot];
	}
}

static bool make_room(void)
{
	struct object *objects = scratch_grow(saver.objects, &saver.capacity, saver.count + 1, sizeof(*objects));
	if (!objects)
		return false;
	saver.objects = objects;
	if (saver.count < saver.index_size / 2)
		return true;
	free(saver.index);
	saver.index_size = 2 * saver.index_size ?: FIRST_INDEX_SIZE;
	saver.index = calloc(saver.index_size, sizeof(*saver.index));
	for (size_t i = 0; saver.index && i < saver.count; i++)
		*slot_of(objects[i]) = (uint32_t)i + 1;
	return saver.index != NULL;
}

static uint32_t id_of(struct object object)
{
	if (save_has_failed() || !make_room()) {
		save_refuse("the host is out of memory");
		return 0;
	}
	uint32_t *slot = slot_of(object);
	if (!*slot) {
		saver.objects[saver.count++] = object;
		*slot = (uint32_t)saver.count;
	}
	return *slot;
}

static void refer(const char *name, enum item_kind kind, struct object object)
{
	if (!object.address)
		return;
	put_key(name, kind);
	output_varint(id_of(object));
}

void save_needed(const char *name, const struct saved_type *type, const void *object)
{
	refer(name, ITEM_NEEDED, (struct object){ type, object });
}

void save_link(const char *name, const struct saved_type *type, const void *object)
{
	refer(name, ITEM_LINK, (struct object){ type, object });
}

void save_pages_end(struct page_run *run)
{
	if (!run->count)
		return;
	save_begin("pages");
	save_uint("at", run->at);
	save_uint("from", run->from);
	save_uint("count", run->count);
	save_end();
	run->count = 0;
}

void save_page(struct page_run *run, uint64_t at, frame_t frame)
{
	uint32_t place = output_page(frame);
	if (at != run->at + run->count || place != run->from + run->count)
		save_pages_end(run);
	if (!run->count)
		*run = (struct page_run){ at, place, 0 };
	run->count++;
}

const char *save_all(const struct saved_type *root, int state_fd, int pages_fd)
{
	failure[0] = '\0';
	saver.names = calloc(NAME_SLOTS, sizeof(*saver.names));
	if (!saver.names)
		save_refuse("the host is out of memory");
	output_begin(state_fd, pages_fd);
	output_bytes(STATE_MAGIC, STATE_MAGIC_BYTES);
	output_varint(STATE_VERSION);
	id_of((struct object){ root, root });
	for (size_t i = 0; i < saver.count && !save_has_failed(); i++) {
		struct object object = saver.objects[i];
		save_begin(object.type->name);
		object.type->save((void *)object.address);
		save_end();
		ASSERT(saver.depth == 0);
	}
	output_varint(ITEM_END);
	output_end();
	free(saver.objects);
	free(saver.index);
	free(saver.names);
	memset(&saver, 0, sizeof(saver));
	return save_has_failed() ? failure : NULL;
}
