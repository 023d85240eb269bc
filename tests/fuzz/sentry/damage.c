/* Changes single fields of a saved state, and keeps its encoding whole, so that the loaders see the damage. */
#include <sys/mman.h>
#include <unistd.h>

#include "platform/base/saved/format.h"
#include "tests/fuzz/sentry/harness.h"

#define BYTE_BITS 8

struct field {
	size_t start, value, end; /* places in the stream */
	enum item_kind kind;
	uint64_t name, number;
	size_t names_seen;
};

static uint8_t *state;
static size_t size;
static const char *name_texts[NAMES_MAX];

static uint64_t take_varint(size_t *at)
{
	uint64_t value = 0;
	for (unsigned shift = 0;; shift += VARINT_BITS) {
		uint8_t byte = state[(*at)++];
		value |= (uint64_t)(byte & ~VARINT_MORE) << shift;
		if (!(byte & VARINT_MORE))
			return value;
	}
}

static bool next_field(struct field *field)
{
	do {
		if (field->end == size)
			return false;
		field->start = field->end;
		uint64_t key = take_varint(&field->end);
		field->kind = key % (1 << ITEM_KIND_BITS);
		field->name = key >> ITEM_KIND_BITS;
		field->value = field->end;
		if (field->kind != ITEM_BEGIN && field->kind != ITEM_END)
			field->number = take_varint(&field->end);
		if (field->kind == ITEM_NAME)
			name_texts[field->names_seen++] = (const char *)state + field->end;
		if (field->kind == ITEM_BYTES || field->kind == ITEM_NAME)
			field->end += field->number + 1;
	} while (field->kind >= ITEM_BEGIN);
	return true;
}

#define for_each_field(field) for (struct field field = { .end = STATE_MAGIC_BYTES + 1 }; next_field(&(field));)

/* First by name, so that a rare field has the chance of a common one. Only `wanted` counts, unless it is empty. */
static struct field choose(const char *wanted, uint64_t where)
{
	uint64_t counts[NAMES_MAX] = { 0 }, names[NAMES_MAX], name_count = 0;
	for_each_field(field)
		if ((!wanted[0] || strcmp(name_texts[field.name], wanted) == 0) && counts[field.name]++ == 0)
			names[name_count++] = field.name;
	REQUIRE(name_count > 0);
	uint64_t name = names[where % name_count], skipped = where / name_count % counts[name];
	for_each_field(field)
		if (field.name == name && skipped-- == 0)
			return field;
	abort();
}

static void replace(size_t start, size_t end, const uint8_t *bytes, size_t length)
{
	memmove(state + start + length, state + end, size - end);
	memcpy(state + start, bytes, length);
	size += length - (end - start);
}

/* 0 removes the field. Bytes get one changed; a link moves to a neighbour of its object; a number is replaced. */
static void damage(struct field field, uint64_t how)
{
	uint8_t varint[VARINT_MAX_BYTES];
	size_t length = 0;
	if (is_traced)
		fprintf(stderr, "damage: %s, which was %lu\n", name_texts[field.name], field.number);
	if (how == 0 || (field.kind == ITEM_BYTES && field.number == 0)) {
		replace(field.start, field.end, varint, 0);
	} else if (field.kind == ITEM_BYTES) {
		state[field.end - 1 - field.number + (how >> BYTE_BITS) % field.number] ^= (uint8_t)how;
	} else {
		uint64_t value = field.kind == ITEM_NEEDED || field.kind == ITEM_LINK ? field.number + how : how;
		for (; value >= VARINT_MORE; value >>= VARINT_BITS)
			varint[length++] = (uint8_t)value | VARINT_MORE;
		varint[length++] = (uint8_t)value;
		replace(field.value, field.end, varint, length);
	}
}

int damage_state(int state_fd, const char *pairs)
{
	size = (size_t)lseek(state_fd, 0, SEEK_END);
	state = malloc(size + VARINT_MAX_BYTES * strlen(pairs));
	REQUIRE(state && pread(state_fd, state, size, 0) == (ssize_t)size);
	for (char *end;; pairs = end) {
		char wanted[LINE_BYTES] = "";
		int length = 0;
		sscanf(pairs, " %[a-z-]:%n", wanted, &length);
		wanted[length ? strlen(wanted) : 0] = '\0';
		pairs += length;
		uint64_t where = strtoull(pairs, &end, 0);
		if (end == pairs)
			break;
		damage(choose(wanted, where), strtoull(end, &end, 0));
	}
	int copy = memfd_create("damaged", 0);
	REQUIRE(write(copy, state, size) == (ssize_t)size);
	free(state);
	return copy;
}
