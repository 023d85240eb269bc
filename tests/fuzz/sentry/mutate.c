/* Changes programs by whole steps and by single values. */
#include <ctype.h>

#include "tests/fuzz/sentry/harness.h"

#define STEPS_MAX 300
/* A run costs far more than a step, so most try several changes. */
#define CHANGES_BITS 7
#define SNAPSHOT_CHANGES_MAX 6

const char *required_step;
unsigned required_count;
static char lines[STEPS_MAX][LINE_BYTES];
static char *steps[STEPS_MAX]; /* those from `count` on are free */
static size_t count;

static char *insert_step(size_t at)
{
	count = min(count, (size_t)STEPS_MAX - 1);
	at = min(at, count);
	char *step = steps[count] ?: lines[count];
	memmove(steps + at + 1, steps + at, (count++ - at) * sizeof(*steps));
	step[0] = '\0';
	return steps[at] = step;
}

static void remove_step(size_t at)
{
	char *step = steps[at];
	memmove(steps + at, steps + at + 1, (--count - at) * sizeof(*steps));
	steps[count] = step;
}

static void insert_steps(size_t at, const uint8_t *data, size_t size)
{
	static char text[PROGRAM_BYTES];
	snprintf(text, sizeof(text), "%.*s", (int)size, size ? (const char *)data : "");
	for (const char *next = text; *next;)
		next = *next == '#'    ? strchrnul(next, '\n')
		       : *next == '\n' ? next + 1
				       : take_line(next, insert_step(at++));
}

static void change_value(char *step)
{
	char *word = strchr(step + random_below(strlen(step) + 1), ' '), changed[LINE_BYTES];
	if (!word || !word[1])
		return;
	word += word[2] == ':' ? strlen(" d:") : 1;
	if (!isdigit((uint8_t)*word) && !strchr("-\"@$", *word))
		return;
	snprintf(changed, sizeof(changed), "%.*s", (int)(word - step), step);
	char nearby[LINE_BYTES];
	uint64_t old = strtoull(word, NULL, 0);
	snprintf(nearby, sizeof(nearby), "%ld",
		 (int64_t)(random_below(2) ? old + random_below(5) - 2 : old ^ (uint64_t)1 << random_below(32)));
	grammar_expand(*word == '"' ? "%gptr_str" : random_below(2) ? nearby : "%number", changed);
	size_t used = strlen(changed);
	snprintf(changed + used, sizeof(changed) - used, "%s", strchrnul(word, ' '));
	memcpy(step, changed, LINE_BYTES);
}

/* Later steps find more to work on. */
static size_t late_place(void)
{
	size_t one = random_below(count + 1), other = random_below(count + 1);
	return max(one, other);
}

/* Another step of the same call, with new values. */
static void add_similar(size_t at)
{
	char pattern[LINE_BYTES] = "%task %call.", *rule = strrchr(pattern, '%') + 1;
	sscanf(steps[at], "%*u %64s", pattern + strlen(pattern));
	if (grammar_has(rule))
		grammar_expand(pattern, insert_step(at + random_below(2)));
}

static void change(void)
{
	size_t at = random_below(count + 1);
	uint64_t kind = at == count ? UINT64_MAX : random_below(12);
	if (kind == 0) {
		remove_step(at);
	} else if (kind == 1) {
		char copy[LINE_BYTES];
		memcpy(copy, steps[at], LINE_BYTES);
		memcpy(insert_step(random_below(count + 1)), copy, LINE_BYTES);
	} else if (kind < 5) {
		change_value(steps[at]);
	} else if (kind == 5) {
		add_similar(at);
	} else if (kind == 6 && isdigit((uint8_t)steps[at][0])) {
		steps[at][0] = (char)('0' + random_below(3));
	} else {
		grammar_expand("%step", insert_step(late_place()));
	}
}

static void renew_required_step(void)
{
	char pattern[LINE_BYTES];
	for (size_t i = count; i-- > 0;)
		if (starts_with(steps[i], required_step))
			remove_step(i);
	snprintf(pattern, sizeof(pattern), "%%%s", required_step);
	for (unsigned i = 0; i < required_count; i++)
		grammar_expand(pattern, insert_step(late_place()));
}

static size_t finish(uint8_t *out, size_t capacity)
{
	if (required_step)
		renew_required_step();
	size_t used = 0;
	for (size_t i = 0; i < count && used + strlen(steps[i]) < capacity; i++) {
		used = (size_t)((uint8_t *)mempcpy(out + used, steps[i], strlen(steps[i])) - out);
		out[used++] = '\n';
	}
	count = 0;
	return used;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
	bool is_for_snapshots = required_step && strcmp(required_step, "snapshot") == 0;
	srandom(seed);
	insert_steps(0, data, size);
	uint64_t most = is_for_snapshots ? SNAPSHOT_CHANGES_MAX : 2U << random_below(CHANGES_BITS);
	for (uint64_t left = random_below(most) + 1; left > 0; left--)
		change();
	return finish(data, capacity);
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size, const uint8_t *second, size_t second_size,
				 uint8_t *out, size_t capacity, unsigned seed)
{
	srandom(seed);
	insert_steps(0, first, first_size);
	insert_steps(random_below(count + 1), second, second_size);
	return finish(out, capacity);
}
