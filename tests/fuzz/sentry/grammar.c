/* Makes up steps, from the system call tables and from the values that grammar.txt has for their arguments. */
#include <ctype.h>
#include <glob.h>

#include "tests/fuzz/sentry/harness.h"

#define CHOICES_MAX 4096
#define DEPTH_MAX 12
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyz0123456789_."

/* A rule is all the choices of one name. */
static struct choice {
	const char *name, *pattern;
} choices[CHOICES_MAX]; /* in the order of their names */
static size_t choice_count;

uint64_t random_below(uint64_t limit)
{
	return ((uint64_t)random() << 31 | (uint64_t)random()) % limit;
}

/* The first choice whose name compares with this one as `order` or above. */
static size_t place_of(const char *name, int order)
{
	size_t low = 0;
	for (size_t high = choice_count; low < high;) {
		size_t middle = (low + high) / 2;
		if (strcmp(choices[middle].name, name) < order)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static void add_choice(const char *name, const char *pattern)
{
	REQUIRE(choice_count < CHOICES_MAX);
	size_t at = place_of(name, 1);
	memmove(choices + at + 1, choices + at, (choice_count++ - at) * sizeof(*choices));
	choices[at] = (struct choice){ strdup(name), strdup(pattern) };
}

/* NULL if there is no such rule. */
static const char *choose(const char *name)
{
	size_t first = place_of(name, 0), end = place_of(name, 1);
	return first < end ? choices[first + random_below(end - first)].pattern : NULL;
}

bool grammar_has(const char *name)
{
	return choose(name);
}

static void append(char line[LINE_BYTES], const char *text, size_t length)
{
	size_t used = strlen(line);
	snprintf(line + used, LINE_BYTES - used, "%.*s", (int)length, text);
}

/* NAME... = CHOICE | CHOICE ... */
static void read_rule(char *row)
{
	char *patterns = strstr(row, " = "), *names;
	if (row[0] == '#' || !patterns)
		return;
	*patterns = '\0';
	patterns += strlen(" = ");
	for (const char *name = strtok_r(row, " ", &names); name; name = strtok_r(NULL, " ", &names)) {
		char copy[LINE_BYTES], *rest;
		snprintf(copy, sizeof(copy), "%s", patterns);
		for (char *pattern = strtok_r(copy, "|\n", &rest); pattern; pattern = strtok_r(NULL, "|\n", &rest)) {
			pattern += pattern[0] == ' ';
			if (pattern[0] && pattern[strlen(pattern) - 1] == ' ')
				pattern[strlen(pattern) - 1] = '\0';
			add_choice(name, pattern);
		}
	}
}

/* An argument follows the first rule of CALL.ARGUMENT, ARGUMENT.TYPE and TYPE that there is. */
static void add_argument(char pattern[LINE_BYTES], const char *call, char *argument)
{
	char exact[LINE_BYTES], *colon = strchr(argument, ':');
	snprintf(exact, sizeof(exact), "%s.%.*s", call, (int)(colon - argument), argument);
	*colon = '.';
	const char *rule = choose(exact) ? exact : choose(argument) ? argument : choose(colon + 1) ? colon + 1 : "gptr";
	append(pattern, " %", 2);
	append(pattern, rule, strlen(rule));
}

static void read_call(char *row)
{
	char *rest, pattern[LINE_BYTES];
	if (!isdigit((uint8_t)row[0]) || !strtok_r(row, " ", &rest))
		return;
	const char *name = strtok_r(NULL, " ", &rest);
	if (strcmp(strtok_r(NULL, " \n", &rest), "none") == 0)
		return;
	snprintf(pattern, sizeof(pattern), "%s", name);
	for (char *argument; (argument = strtok_r(NULL, " \n", &rest)) && strchr(argument, ':');)
		add_argument(pattern, name, argument);
	char rule[LINE_BYTES];
	snprintf(rule, sizeof(rule), "call.%s", name);
	add_choice(rule, pattern);
	add_choice("call", pattern);
}

static void read_rows(const char *top, const char *files, void (*read_row)(char *row))
{
	char row[LINE_BYTES];
	glob_t found;
	snprintf(row, sizeof(row), "%s/%s", top, files);
	if (glob(row, 0, NULL, &found) != 0) {
		fprintf(stderr, "cannot find %s; set FUZZ_SOURCE to the checkout\n", row);
		exit(EXIT_FAILURE);
	}
	for (size_t i = 0; i < found.gl_pathc; i++) {
		FILE *file = fopen(found.gl_pathv[i], "r");
		REQUIRE(file);
		while (fgets(row, sizeof(row), file))
			read_row(row);
		fclose(file);
	}
	globfree(&found);
}

void grammar_load(const char *top)
{
	read_rows(top, "tests/fuzz/sentry/grammar.txt", read_rule);
	read_rows(top, "syscall-tables/calls/*.tbl", read_call);
}

/* %NAME is a choice of that rule, and %N, %^N and %&N are a number below N, one of N bits, and a few of them. */
static void expand_name(const char *name, char mark, char line[LINE_BYTES], unsigned depth);

static void expand(const char *pattern, char line[LINE_BYTES], unsigned depth)
{
	REQUIRE(depth < DEPTH_MAX);
	for (;;) {
		size_t length = strcspn(pattern, "%");
		append(line, pattern, length);
		if (!pattern[length])
			return;
		pattern += length + 1;
		char mark = *pattern == '^' || *pattern == '&' ? *pattern++ : '\0', name[LINE_BYTES];
		length = strspn(pattern, NAME_LETTERS);
		snprintf(name, sizeof(name), "%.*s", (int)length, pattern);
		pattern += length;
		expand_name(name, mark, line, depth);
	}
}

static void expand_name(const char *name, char mark, char line[LINE_BYTES], unsigned depth)
{
	if (!isdigit((uint8_t)name[0])) {
		const char *pattern = choose(name);
		if (!pattern)
			fprintf(stderr, "the grammar has no rule %s\n", name);
		REQUIRE(pattern);
		expand(pattern, line, depth + 1);
		return;
	}
	uint64_t limit = strtoull(name, NULL, 0), value = random_below(limit);
	if (mark)
		value = (uint64_t)1 << value;
	while (mark == '&' && random_below(2))
		value |= (uint64_t)1 << random_below(limit);
	char digits[sizeof("18446744073709551615")];
	append(line, digits, (size_t)snprintf(digits, sizeof(digits), "%lu", value));
}

void grammar_expand(const char *pattern, char line[LINE_BYTES])
{
	expand(pattern, line, 0);
}
