/* The rules that hide host entries. Every host name is matched, so rules are first sifted by the
 * name's first and last bytes, which leaves none for most names. */
#include "fs/host/hidden.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "fs/filesystems.h"
#include "fs/host/backward_path.h"
#include "platform/base/alloc.h"

#define SIEVE_BITS 64
#define ASCII_END 0x80

struct rule {
	bool hide, absolute;
	uint32_t count;
	char **parts;
	char *text; /* holds the parts */
};

static struct rule *rules;
static uint32_t rule_count;
/* Bit N % SIEVE_BITS is set if a part of rule N can start, or end, with that byte, in lower case. */
static uint64_t may_start_with[UCHAR_MAX + 1], may_end_with[UCHAR_MAX + 1];
static bool rules_go_beyond_ascii;
static uint64_t refusals;
static char first_refused[PATH_MAX];

static char fold(char c, bool ignore_case)
{
	return ignore_case && c >= 'A' && c <= 'Z' ? (char)(c - 'A' + 'a') : c;
}

static bool is_continuation_byte(char c)
{
	return ((uint8_t)c & 0xc0) == ASCII_END;
}

static bool glob_matches(const char *glob, const char *name, bool ignore_case)
{
	const char *after_star = NULL, *retry = NULL;
	while (*name) {
		if (*glob == '*') {
			after_star = ++glob;
			retry = name;
		} else if (*glob == '?') {
			glob++;
			while (is_continuation_byte(*++name))
				;
		} else if (fold(*glob, ignore_case) == fold(*name, ignore_case)) {
			glob++;
			name++;
		} else if (after_star) {
			glob = after_star;
			name = ++retry;
		} else {
			return false;
		}
	}
	return glob[strspn(glob, "*")] == '\0';
}

/* Whether the rule's first `count` parts match the end of the trail. */
static bool parts_match(const struct rule *rule, uint32_t count, const struct trail *trail)
{
	for (; count > 0; count--, trail = trail->parent)
		if (!trail->parent || !glob_matches(rule->parts[count - 1], trail->name, false))
			return false;
	return !rule->absolute || !trail->parent;
}

/* Whether the rule has begun to match, and could end below this folder. */
static bool leads_through(const struct rule *rule, const struct trail *trail)
{
	for (uint32_t count = rule->absolute ? 0 : 1; count < rule->count; count++)
		if (parts_match(rule, count, trail))
			return true;
	return false;
}

static uint64_t sift(const char *name)
{
	return may_start_with[(uint8_t)fold(name[0], true)] & may_end_with[(uint8_t)fold(name[strlen(name) - 1], true)];
}

struct trail trail_step(const struct trail *folder, const char *name)
{
	struct trail trail = { folder, name, folder->rule };
	for (uint64_t sifted = sift(name); sifted; sifted &= sifted - 1)
		for (uint32_t i = __builtin_ctzll(sifted); i < rule_count; i += SIEVE_BITS)
			if (i >= trail.rule && parts_match(&rules[i], rules[i].count, &trail))
				trail.rule = i + 1;
	return trail;
}

enum visibility trail_visibility(const struct trail *trail)
{
	if (!trail->rule || !rules[trail->rule - 1].hide)
		return VISIBLE;
	for (uint32_t i = trail->rule; i < rule_count; i++)
		if (!rules[i].hide && leads_through(&rules[i], trail))
			return VISIBLE_IF_FOLDER;
	return HIDDEN;
}

const char *trail_path(const struct trail *trail, char *buffer, size_t capacity)
{
	struct backward_path path = backward_path_in(buffer, capacity);
	while (trail && backward_path_prepend(&path, trail->parent ? trail->name : ""))
		trail = trail->parent;
	return *path.start ? path.start : "/";
}

void hidden_set_refusals(uint64_t count, const char *first)
{
	refusals = count;
	snprintf(first_refused, sizeof(first_refused), "%s", first);
}

static struct {
	char paths[HIDDEN_LIST_BYTES];
	size_t length;
} refused;

static void list_refused(const char *path)
{
	size_t size = strlen(path) + 1;
	for (const char *known = refused.paths; known < refused.paths + refused.length; known += strlen(known) + 1)
		if (strcmp(known, path) == 0)
			return;
	if (size >= sizeof(refused.paths) - refused.length)
		return;
	memcpy(refused.paths + refused.length, path, size);
	refused.length += size;
}

void trail_note_refusal(const struct trail *trail)
{
	char buffer[PATH_MAX];
	const char *path = trail_path(trail, buffer, sizeof(buffer));
	if (refusals++ == 0)
		hidden_set_refusals(1, path);
	list_refused(path);
}

void hidden_list_refused(char paths[HIDDEN_LIST_BYTES])
{
	memcpy(paths, refused.paths, sizeof(refused.paths));
}

uint64_t hidden_refusals(const char **first)
{
	*first = refusals ? first_refused : NULL;
	return refusals;
}

bool trails_hide_alike(const struct trail *a, const struct trail *b)
{
	if (a->rule != b->rule)
		return false;
	for (uint32_t i = a->rule; i < rule_count; i++)
		if (leads_through(&rules[i], a) || leads_through(&rules[i], b))
			return false;
	return true;
}

static bool goes_beyond_ascii(const char *text)
{
	while (*text && (uint8_t)*text < ASCII_END)
		text++;
	return *text != '\0';
}

static bool has_ascii_letter(const char *text)
{
	while (*text && (fold(*text, true) < 'a' || fold(*text, true) > 'z'))
		text++;
	return *text != '\0';
}

static bool differs_only_in_case(const struct rule *rule, const char *name)
{
	for (uint32_t i = 0; i < rule->count; i++)
		if (glob_matches(rule->parts[i], name, true) && !glob_matches(rule->parts[i], name, false))
			return true;
	return false;
}

bool hidden_may_alias(const char *name)
{
	if (!rule_count)
		return false;
	/* Some letters fold into ASCII ones, such as the long s. */
	if (goes_beyond_ascii(name))
		return rules_go_beyond_ascii || has_ascii_letter(name);
	if (strchr(name, '~') || strchr(". ", name[strlen(name) - 1]))
		return true;
	for (uint64_t sifted = sift(name); sifted; sifted &= sifted - 1)
		for (uint32_t i = __builtin_ctzll(sifted); i < rule_count; i += SIEVE_BITS)
			if (differs_only_in_case(&rules[i], name))
				return true;
	return false;
}

static bool is_wildcard(char c)
{
	return c == '*' || c == '?';
}

static void add_to_sieve(uint64_t *sieve, char c, uint32_t index)
{
	uint64_t bit = (uint64_t)1 << index % SIEVE_BITS;
	for (int byte = 0; is_wildcard(c) && byte <= UCHAR_MAX; byte++)
		sieve[byte] |= bit;
	sieve[(uint8_t)fold(c, true)] |= bit;
}

static int split_parts(struct rule *rule)
{
	char *rest = NULL;
	for (char *part = strtok_r(rule->text, "/", &rest); part; part = strtok_r(NULL, "/", &rest)) {
		if (strcmp(part, "..") == 0)
			return -EINVAL;
		if (strcmp(part, ".") != 0)
			rule->parts[rule->count++] = part;
	}
	return rule->count ? 0 : -EINVAL;
}

int hidden_add(const char *pattern, bool hide)
{
	AUTO_FREE char *text = kstrdup(pattern);
	AUTO_FREE char **parts = kalloc_array(strlen(pattern) / 2 + 1, sizeof(*parts));
	if (!text || !parts)
		return -ENOMEM;
	struct rule rule = { .hide = hide, .absolute = pattern[0] == '/', .parts = parts, .text = text };
	int err = split_parts(&rule);
	if (err < 0)
		return err;
	struct rule *grown = krealloc(rules, rule_count * sizeof(rule), (rule_count + 1) * sizeof(rule));
	if (!grown)
		return -ENOMEM;

	for (uint32_t i = 0; i < rule.count; i++) {
		add_to_sieve(may_start_with, parts[i][0], rule_count);
		add_to_sieve(may_end_with, parts[i][strlen(parts[i]) - 1], rule_count);
	}
	rules_go_beyond_ascii |= goes_beyond_ascii(pattern);
	rule.text = TAKE(text);
	rule.parts = TAKE(parts);
	rules = grown;
	rules[rule_count++] = rule;
	return 0;
}
