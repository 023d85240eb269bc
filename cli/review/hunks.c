/* Myers's "An O(ND) Difference Algorithm and Its Variations", in linear space. Lines are numbered first, and
 * those that only one text has are set aside, so that a file that was written anew costs little. */
#include "cli/review/hunks.h"

#include <stdlib.h>

#include "cli/util.h"
#include "platform/base/hash.h"

#define CONTEXT_LINES ((size_t)3)
/* The work that one pair of texts may take. What is left after it is taken as replaced whole. */
#define STEPS_AT_LEAST (64 * MIB)
#define STEPS_PER_LINE 256

enum {
	OLD,
	NEW,
	SIDES
};

struct kind {
	struct cursor text;
	bool is_in[SIDES];
};

/* The lines that both texts have. */
struct sequence {
	struct lines *lines;
	uint32_t *kinds, *indexes;
	long count;
};

struct range {
	long first[SIDES], end[SIDES];
};

struct search {
	struct sequence side[SIDES];
	long *forward, *backward; /* for each diagonal, how many old lines its best path has passed */
	long steps_left;
};

size_t lines_count(struct cursor text)
{
	size_t count = text.left && text.pos[text.left - 1] != '\n';
	for (size_t i = 0; i < text.left; i++)
		count += text.pos[i] == '\n';
	return count;
}

static void *zeroed_array(size_t count, size_t size)
{
	return memset(resize_array(NULL, count, size), 0, count * size);
}

static struct lines split(struct cursor text)
{
	struct lines lines = { lines_count(text), NULL, NULL };
	const uint8_t *end = text.pos + text.left;
	lines.starts = resize_array(NULL, lines.count + 1, sizeof(*lines.starts));
	lines.is_changed = zeroed_array(lines.count + 1, sizeof(bool));
	lines.starts[0] = text.pos;
	for (size_t i = 0; i < lines.count; i++) {
		const uint8_t *newline = memchr(lines.starts[i], '\n', (size_t)(end - lines.starts[i]));
		lines.starts[i + 1] = newline ? newline + 1 : end;
	}
	return lines;
}

void lines_free(struct lines *lines)
{
	free(lines->starts);
	free(lines->is_changed);
}

static uint32_t find_kind(struct kind *table, size_t size, struct cursor line)
{
	size_t slot = hash_bytes(line.pos, line.left, 0) % size;
	while (table[slot].text.pos &&
	       (table[slot].text.left != line.left || memcmp(table[slot].text.pos, line.pos, line.left) != 0))
		slot = (slot + 1) % size;
	table[slot].text = line;
	return (uint32_t)slot;
}

static void number_lines(struct search *search)
{
	size_t size = 2 * (search->side[OLD].lines->count + search->side[NEW].lines->count) + 1;
	struct kind *table = zeroed_array(size, sizeof(*table));
	for (int side = OLD; side < SIDES; side++) {
		struct sequence *sequence = &search->side[side];
		sequence->kinds = resize_array(NULL, sequence->lines->count + 1, sizeof(uint32_t));
		sequence->indexes = resize_array(NULL, sequence->lines->count + 1, sizeof(uint32_t));
		for (size_t i = 0; i < sequence->lines->count; i++) {
			sequence->kinds[i] = find_kind(table, size, line_at(sequence->lines, i));
			table[sequence->kinds[i]].is_in[side] = true;
		}
	}
	for (int side = OLD; side < SIDES; side++) {
		struct sequence *sequence = &search->side[side];
		for (size_t i = 0; i < sequence->lines->count; i++) {
			sequence->lines->is_changed[i] = !table[sequence->kinds[i]].is_in[!side];
			sequence->kinds[sequence->count] = sequence->kinds[i];
			sequence->indexes[sequence->count] = (uint32_t)i;
			sequence->count += !sequence->lines->is_changed[i];
		}
	}
	free(table);
}

static long length_of(const struct range *range, int side)
{
	return range->end[side] - range->first[side];
}

/* Passes the lines that are alike after `x` old and `y` new ones from either end, and returns the new `x`. */
static long slide(struct search *search, const struct range *range, bool backward, long x, long y)
{
	const uint32_t *old = search->side[OLD].kinds, *new = search->side[NEW].kinds;
	for (; x < length_of(range, OLD) && y < length_of(range, NEW); x++, y++, search->steps_left--)
		if (backward ? old[range->end[OLD] - 1 - x] != new[range->end[NEW] - 1 - y]
			     : old[range->first[OLD] + x] != new[range->first[NEW] + y])
			break;
	return x;
}

/* Lets the paths from one end have `edits` edits. True, with a point on a shortest path, once one of them meets
 * a path from the other end. */
static bool extend(struct search *search, const struct range *range, bool backward, long edits, long point[SIDES])
{
	long *own = backward ? search->backward : search->forward,
	     *other = backward ? search->forward : search->backward;
	long old = length_of(range, OLD), new = length_of(range, NEW), other_edits = backward ? edits : edits - 1;
	bool may_meet = (old - new + edits + other_edits) % 2 == 0;
	for (long k = -edits; k <= edits; k += 2, search->steps_left--) {
		long x = edits == 0						  ? 0
			 : k == -edits || (k != edits && own[k - 1] < own[k + 1]) ? own[k + 1]
										  : own[k - 1] + 1;
		x = own[k] = slide(search, range, backward, x, x - k);
		long facing = old - new - k;
		if (!may_meet || x > old || x - k > new || labs(facing) > other_edits || x + other[facing] < old)
			continue;
		point[OLD] = backward ? range->end[OLD] - x : range->first[OLD] + x;
		point[NEW] = backward ? range->end[NEW] - (x - k) : range->first[NEW] + (x - k);
		return true;
	}
	return false;
}

static bool find_middle(struct search *search, const struct range *range, long point[SIDES])
{
	for (long edits = 0; search->steps_left > 0; edits++)
		if (extend(search, range, false, edits, point) || extend(search, range, true, edits, point))
			return true;
	return false;
}

static void trim(struct search *search, struct range *range)
{
	long alike = slide(search, range, false, 0, 0);
	range->first[OLD] += alike;
	range->first[NEW] += alike;
	alike = slide(search, range, true, 0, 0);
	range->end[OLD] -= alike;
	range->end[NEW] -= alike;
}

static void mark_changes(struct search *search)
{
	struct range *stack = NULL;
	size_t depth = 0;
	APPEND(stack, depth) = (struct range){ .end = { search->side[OLD].count, search->side[NEW].count } };
	while (depth > 0) {
		struct range range = stack[--depth];
		long point[SIDES];
		trim(search, &range);
		if (length_of(&range, OLD) && length_of(&range, NEW) && find_middle(search, &range, point)) {
			APPEND(stack, depth) =
				(struct range){ { range.first[OLD], range.first[NEW] }, { point[OLD], point[NEW] } };
			APPEND(stack, depth) =
				(struct range){ { point[OLD], point[NEW] }, { range.end[OLD], range.end[NEW] } };
			continue;
		}
		for (int side = OLD; side < SIDES; side++)
			for (long i = range.first[side]; i < range.end[side]; i++)
				search->side[side].lines->is_changed[search->side[side].indexes[i]] = true;
	}
	free(stack);
}

void lines_compare(struct cursor old_text, struct cursor new_text, struct lines *old, struct lines *new)
{
	*old = split(old_text);
	*new = split(new_text);
	struct search search = { .side = { { .lines = old }, { .lines = new } } };
	number_lines(&search);
	size_t reach = (size_t)(search.side[OLD].count + search.side[NEW].count) / 2 + 2;
	long *diagonals = resize_array(NULL, 4 * reach, sizeof(long));
	search.forward = diagonals + reach;
	search.backward = diagonals + 3 * reach;
	search.steps_left = (long)(STEPS_AT_LEAST + STEPS_PER_LINE * 2 * reach);
	mark_changes(&search);
	free(diagonals);
	for (int side = OLD; side < SIDES; side++) {
		free(search.side[side].kinds);
		free(search.side[side].indexes);
	}
}

/* How many lines are unchanged from there on. `*to_the_end` tells whether no change follows them. */
static size_t count_alike(const struct lines *old, const struct lines *new, size_t x, size_t y, bool *to_the_end)
{
	size_t count = 0;
	while (x + count < old->count && y + count < new->count && !old->is_changed[x + count] &&
	       !new->is_changed[y + count])
		count++;
	*to_the_end = x + count == old->count && y + count == new->count;
	return count;
}

bool hunk_next(const struct lines *old, const struct lines *new, struct hunk *hunk)
{
	bool to_the_end;
	size_t x = hunk->old_end, y = hunk->new_end, alike = count_alike(old, new, x, y, &to_the_end);
	if (to_the_end)
		return false;
	hunk->old_first = x + alike - min(alike, CONTEXT_LINES);
	hunk->new_first = y + alike - min(alike, CONTEXT_LINES);
	do {
		for (x += alike; old->is_changed[x];)
			x++;
		for (y += alike; new->is_changed[y];)
			y++;
		alike = count_alike(old, new, x, y, &to_the_end);
	} while (!to_the_end && alike <= 2 * CONTEXT_LINES);
	hunk->old_end = x + min(alike, CONTEXT_LINES);
	hunk->new_end = y + min(alike, CONTEXT_LINES);
	return true;
}
