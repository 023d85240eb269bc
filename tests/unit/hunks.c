/* The difference between two texts, against the plain table of longest common subsequences. */
#include "cli/review/hunks.h"

#include <stdlib.h>

#include "tests/unit/unit.h"

#define LINES_MAX 40

static struct cursor random_text(uint8_t *bytes, size_t lines, int kinds, unsigned *seed)
{
	for (size_t i = 0; i < lines; i++) {
		bytes[2 * i] = (uint8_t)('a' + rand_r(seed) % kinds);
		bytes[2 * i + 1] = '\n';
	}
	return (struct cursor){ bytes, 2 * lines };
}

static size_t longest_common(struct cursor old, struct cursor new)
{
	size_t table[LINES_MAX + 1][LINES_MAX + 1] = { 0 };
	for (size_t x = 0; x < old.left / 2; x++)
		for (size_t y = 0; y < new.left / 2; y++)
			table[x + 1][y + 1] = old.pos[2 * x] == new.pos[2 * y] ? table[x][y] + 1
									       : max(table[x][y + 1], table[x + 1][y]);
	return table[old.left / 2][new.left / 2];
}

/* How many lines stay, or -1 if those of the two texts are not the same. */
static long count_staying(struct cursor old_text, struct cursor new_text)
{
	struct lines old, new;
	lines_compare(old_text, new_text, &old, &new);
	long count = 0;
	for (size_t x = 0, y = 0; count >= 0 && (x < old.count || y < new.count);) {
		if (old.is_changed[x])
			x++;
		else if (new.is_changed[y])
			y++;
		else
			count = x < old.count && y < new.count &&*old.starts[x++] == *new.starts[y++] ? count + 1 : -1;
	}
	lines_free(&old);
	lines_free(&new);
	return count;
}

UNIT_TEST(no_fewer_lines_would_do)
{
	uint8_t old_bytes[2 * LINES_MAX], new_bytes[2 * LINES_MAX];
	unsigned seed = 1;
	for (int round = 0; round < 20000; round++) {
		int kinds = 2 + round % 7;
		struct cursor old = random_text(old_bytes, (size_t)rand_r(&seed) % LINES_MAX, kinds, &seed);
		struct cursor new =
			random_text(new_bytes, (size_t)rand_r(&seed) % (round % 2 ? LINES_MAX : 6), kinds, &seed);
		if (count_staying(old, new) != (long)longest_common(old, new))
			ck_abort_msg("round %d", round);
	}
}

UNIT_TEST(texts_that_would_take_hours_get_a_coarse_answer)
{
	const size_t lines = 400000;
	uint8_t *bytes = malloc(4 * lines);
	unsigned seed = 1;
	struct cursor old = random_text(bytes, lines, 20, &seed),
		      new = random_text(bytes + 2 * lines, lines, 20, &seed);
	ck_assert_int_ge(count_staying(old, new), 0);
	free(bytes);
}
