/* Builds trampolines. */
#include "sentry/patch/rewrite.h"

#include "sentry/patch/decode.h"

#define LEAD_MAX 8 /* instructions that one trampoline moves */
#define TRAMPOLINE_MAX (LEAD_MAX * 15 + 32)
#define JUMP 0xe9
#define JUMP_LENGTH 5
#define SHORT_JUMP 0xeb
#define SHORT_JUMP_LENGTH 2
#define SYSCALL_LENGTH 2
#define INT3 0xcc

/* The movable instructions that lead up to the one being decoded, oldest first. */
struct lead {
	struct placed {
		uint32_t at;
		struct instruction instruction;
	} items[LEAD_MAX];
	unsigned count;
};

static uint32_t next_address(const struct rewrite *r)
{
	return TRAMPOLINE_DISTANCE + r->trampolines_length;
}

static void note_origin(struct rewrite *r, uint32_t moved, uint32_t original)
{
	r->origins[r->origin_count++] = (struct origin){ moved, original };
}

static void emit(struct rewrite *r, const void *bytes, size_t length, uint32_t original)
{
	note_origin(r, next_address(r), original);
	memcpy(r->trampolines + r->trampolines_length, bytes, length);
	r->trampolines_length += (uint32_t)length;
}

/* Makes the field at `field` of the last instruction point to `target`. */
static bool aim(struct rewrite *r, uint32_t field, int64_t target)
{
	int64_t distance = target - next_address(r);
	int32_t narrow = (int32_t)distance;
	memcpy(r->trampolines + field, &narrow, sizeof(narrow));
	return narrow == distance;
}

static bool emit_moved(struct rewrite *r, const struct placed *item)
{
	const struct instruction *instruction = &item->instruction;
	uint32_t start = r->trampolines_length;
	int64_t end = item->at + instruction->length;
	if (instruction->kind == INSTRUCTION_BRANCH) {
		const uint8_t branch[6] = { 0x0f, 0x80 | instruction->condition };
		emit(r, branch, sizeof(branch), item->at);
		return aim(r, start + 2, end + instruction->distance);
	}
	emit(r, r->code + item->at, instruction->length, item->at);
	if (!instruction->relative_at)
		return true;
	int32_t distance;
	memcpy(&distance, r->code + item->at + instruction->relative_at, sizeof(distance));
	return aim(r, start + instruction->relative_at, end + distance);
}

static bool emit_trampoline(struct rewrite *r, const struct lead *lead, unsigned first, uint32_t site)
{
	static const uint8_t load_rcx[7] = { 0x48, 0x8d, 0x0d };
	for (unsigned i = first; i < lead->count; i++)
		if (!emit_moved(r, &lead->items[i]))
			return false;
	emit(r, load_rcx, sizeof(load_rcx), site);
	bool reaches = aim(r, r->trampolines_length - sizeof(int32_t), site + SYSCALL_LENGTH);
	emit(r, r->call_jump.pos, r->call_jump.left, site);
	return reaches;
}

static void change_code(struct rewrite *r, uint32_t at, const uint8_t *bytes, uint32_t length)
{
	memcpy(r->code + at, bytes, length);
	r->changed = true;
}

static void write_jump(struct rewrite *r, uint32_t at, uint32_t target)
{
	uint8_t jump[JUMP_LENGTH] = { JUMP };
	uint32_t distance = target - (at + JUMP_LENGTH);
	memcpy(jump + 1, &distance, sizeof(distance));
	change_code(r, at, jump, sizeof(jump));
}

/* Room for a jump in the int3 padding that follows a return, within a short jump's reach; or 0. */
static uint32_t find_padding(const struct rewrite *r, uint32_t site, uint32_t from)
{
	static const uint8_t return_and_padding[1 + JUMP_LENGTH] = { 0xc3, INT3, INT3, INT3, INT3, INT3 };
	struct cursor code = { r->code + site, r->length - site };
	for (struct instruction skipped; code.left >= sizeof(return_and_padding);) {
		uint32_t padding = (uint32_t)(code.pos - r->code) + 1;
		if (padding - (from + SHORT_JUMP_LENGTH) > INT8_MAX)
			break;
		if (memcmp(code.pos, return_and_padding, sizeof(return_and_padding)) == 0)
			return padding;
		if (!decode_instruction(&code, &skipped))
			break;
	}
	return 0;
}

/* The last instruction of the lead that is at least this long, or -1. */
static int last_with_room(const struct lead *lead, unsigned length)
{
	int index = (int)lead->count - 1;
	while (index >= 0 && lead->items[index].instruction.length < length)
		index--;
	return index;
}

static void rewrite_site(struct rewrite *r, const struct lead *lead, uint32_t site)
{
	int first = last_with_room(lead, JUMP_LENGTH);
	bool needs_padding = first < 0;
	if (needs_padding)
		first = last_with_room(lead, SHORT_JUMP_LENGTH);
	if (first < 0 || r->trampolines_capacity - r->trampolines_length < TRAMPOLINE_MAX ||
	    r->origin_capacity - r->origin_count < LEAD_MAX + 3)
		return;
	uint32_t from = lead->items[first].at, trampoline = next_address(r);
	uint32_t padding = needs_padding ? find_padding(r, site, from) : 0;
	if ((needs_padding && !padding) || !emit_trampoline(r, lead, (unsigned)first, site))
		return;
	write_jump(r, padding ?: from, trampoline);
	if (padding) {
		const uint8_t jump[] = { SHORT_JUMP, (uint8_t)(padding - (from + SHORT_JUMP_LENGTH)) };
		change_code(r, from, jump, sizeof(jump));
		note_origin(r, padding, from);
	}
}

static void lead_add(struct lead *lead, uint32_t at, const struct instruction *instruction)
{
	if (lead->count == LEAD_MAX)
		memmove(lead->items, lead->items + 1, --lead->count * sizeof(*lead->items));
	lead->items[lead->count++] = (struct placed){ at, *instruction };
}

/* The end of the last pair of bytes that could be a `syscall`; 0 if there is none. */
static uint32_t last_candidate(const uint8_t *code, uint32_t length)
{
	for (const uint8_t *at; length > 1 && (at = memrchr(code + 1, 0x05, length - 1));) {
		length = (uint32_t)(at - code);
		if (at[-1] == 0x0f)
			return length + 1;
	}
	return 0;
}

void rewrite_function(struct rewrite *r, uint32_t start, uint32_t length)
{
	struct cursor code = { r->code + start, last_candidate(r->code + start, length) };
	struct lead lead;
	lead.count = 0;
	for (;;) {
		uint32_t at = (uint32_t)(code.pos - r->code);
		struct instruction instruction;
		if (!decode_instruction(&code, &instruction))
			return;
		if (instruction.kind == INSTRUCTION_SYSCALL)
			rewrite_site(r, &lead, at);
		if (instruction.kind == INSTRUCTION_PLAIN || instruction.kind == INSTRUCTION_BRANCH)
			lead_add(&lead, at, &instruction);
		else
			lead.count = 0;
	}
}
