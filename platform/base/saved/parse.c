/* Reads an image's stream into an array of items, and finds fields in it. */
#include <stdlib.h>

#include "platform/base/cursor.h"
#include "platform/base/saved/format.h"

#define KNOWN_NAMES 2039 /* a prime */

static struct {
	struct record *items;
	size_t count, capacity;
	const char *names[NAMES_MAX];
	uint32_t name_count;
	/* Which of them each name in the code is, by its address. */
	struct known_name {
		const char *literal;
		uint32_t index;
	} known[KNOWN_NAMES];
} image;

static uint64_t take_varint(struct cursor *in)
{
	uint64_t value = 0;
	uint8_t byte = VARINT_MORE;
	for (unsigned shift = 0; byte & VARINT_MORE; shift += VARINT_BITS) {
		if (shift >= VARINT_MAX_BYTES * VARINT_BITS || !cursor_read(in, &byte, 1))
			load_damaged("it is cut short");
		value |= (uint64_t)(byte & ~VARINT_MORE) << shift;
	}
	return value;
}

static const uint8_t *take_text(struct cursor *in, uint32_t *length)
{
	struct cursor text;
	uint64_t claimed = take_varint(in);
	if (claimed >= UINT32_MAX || !cursor_take(in, claimed + 1, &text) || text.pos[claimed] != 0)
		load_damaged("it is cut short");
	*length = (uint32_t)claimed;
	return text.pos;
}

static void add(struct record item)
{
	LOAD_CHECK(image.count < UINT32_MAX);
	image.items = load_allocated(scratch_grow(image.items, &image.capacity, image.count + 1, sizeof(item)));
	image.items[image.count++] = item;
}

static void take_field(struct cursor *in, enum item_kind kind, uint64_t name)
{
	LOAD_CHECK(name < image.name_count);
	struct record item = { .name = (uint16_t)name, .kind = kind };
	if (kind == ITEM_BYTES)
		item.bytes = take_text(in, &item.span);
	else if (kind != ITEM_BEGIN)
		item.number = take_varint(in);
	add(item);
}

static void take_header(struct cursor *in)
{
	char magic[STATE_MAGIC_BYTES];
	if (!cursor_read(in, magic, sizeof(magic)) || memcmp(magic, STATE_MAGIC, sizeof(magic)) != 0)
		load_damaged("it does not begin as a sandbox's state does");
	uint64_t version = take_varint(in);
	if (version != STATE_VERSION)
		load_fail("its state has format %lu, and this Kordon reads format %d; upgrade Kordon", version,
			  STATE_VERSION);
}

const struct record *records_parse(const void *bytes, size_t length)
{
	struct cursor in = { bytes, length };
	take_header(&in);
	/* The whole stream and each record are groups too. */
	size_t open[SAVED_DEPTH_MAX + 2] = { 0 }, depth = 1;
	add((struct record){ .kind = ITEM_BEGIN });
	while (depth > 0) {
		uint64_t key = take_varint(&in);
		enum item_kind kind = key % (1 << ITEM_KIND_BITS);
		uint32_t name_length;
		if (kind == ITEM_NAME) {
			LOAD_CHECK(image.name_count < NAMES_MAX);
			image.names[image.name_count++] = (const char *)take_text(&in, &name_length);
		} else if (kind == ITEM_END) {
			depth--;
			image.items[open[depth]].span = (uint32_t)(image.count - open[depth] - 1);
		} else {
			LOAD_CHECK(kind == ITEM_BEGIN ? depth < ARRAY_SIZE(open) : depth > 1);
			if (kind == ITEM_BEGIN)
				open[depth++] = image.count;
			take_field(&in, kind, key >> ITEM_KIND_BITS);
		}
	}
	LOAD_CHECK(in.left == 0 && image.count > 1);
	return image.items;
}

void records_free(void)
{
	free(TAKE(image.items));
	image.count = image.capacity = image.name_count = 0;
	memset(image.known, 0, sizeof(image.known));
}

const char *record_name(const struct record *record)
{
	return image.names[record->name];
}

/* The count of names, for one that the image lacks. */
static uint32_t index_of(const char *name)
{
	struct known_name *known = &image.known[(uintptr_t)name % KNOWN_NAMES];
	if (known->literal == name)
		return known->index;
	uint32_t index = 0;
	while (index < image.name_count && (image.names[index][0] != name[0] || strcmp(image.names[index], name) != 0))
		index++;
	*known = (struct known_name){ name, index };
	return index;
}

const struct record *load_field(const struct record *record, const char *name)
{
	if (!record || !name)
		return record;
	uint32_t index = index_of(name);
	for (const struct record *field = record + 1; field < record_after(record); field = record_after(field))
		if (field->name == index)
			return field;
	return NULL;
}

const struct record *load_next(const struct record *record, const struct record *field)
{
	ASSERT(record && field);
	for (const struct record *next = record_after(field); next < record_after(record); next = record_after(next))
		if (next->name == field->name)
			return next;
	return NULL;
}

size_t load_count(const struct record *record, const char *name)
{
	size_t count = 0;
	load_each(record, name, field)
		count++;
	return count;
}

const struct record *record_field(const struct record *record, const char *name, enum item_kind kind)
{
	const struct record *field = load_field(record, name);
	if (field && field->kind != kind)
		load_damaged(record_name(field));
	return field;
}

static const struct record *number_field(const struct record *record, const char *name)
{
	const struct record *field = load_field(record, name);
	return field && field->kind == ITEM_INT ? field : record_field(field, NULL, ITEM_UINT);
}

static int64_t unzigzag(uint64_t number)
{
	return (int64_t)(number & 1 ? ~(number >> 1) : number >> 1);
}

/* Either kind of number serves if it fits, so a member may change its type. */
uint64_t load_uint(const struct record *record, const char *name, uint64_t highest)
{
	const struct record *field = number_field(record, name);
	if (!field)
		return 0;
	uint64_t value = field->kind == ITEM_INT ? field->number >> 1 : field->number;
	if (value > highest || (field->kind == ITEM_INT && unzigzag(field->number) < 0))
		load_damaged(record_name(field));
	return value;
}

int64_t load_int(const struct record *record, const char *name, int64_t lowest, int64_t highest)
{
	const struct record *field = number_field(record, name);
	int64_t value =
		field && field->kind == ITEM_INT ? unzigzag(field->number) : (int64_t)load_uint(field, NULL, INT64_MAX);
	if (value < lowest || value > highest)
		load_damaged(field ? record_name(field) : name);
	return value;
}

const void *load_bytes(const struct record *record, const char *name, size_t longest, size_t *length)
{
	const struct record *field = record_field(record, name, ITEM_BYTES);
	if (field && field->span > longest)
		load_damaged(record_name(field));
	*length = field ? field->span : 0;
	return field ? field->bytes : NULL;
}

const char *load_string(const struct record *record, const char *name, size_t longest)
{
	size_t length;
	const char *string = load_bytes(record, name, longest, &length);
	LOAD_CHECK(!string || strlen(string) == length);
	return string;
}

void load_exactly(const struct record *record, const char *name, void *to, size_t length)
{
	size_t found;
	const void *bytes = load_bytes(record, name, length, &found);
	if (!bytes || found != length)
		load_damaged(name);
	memcpy(to, bytes, length);
}
