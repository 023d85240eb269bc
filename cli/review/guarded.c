/* Tells guarded paths in all their spellings. */
#include "cli/review/guarded.h"

#include <ctype.h>
#include <linux/limits.h>
#include <string.h>

#include "fs/host/entry.h"

#define UTF8_INVISIBLE_LENGTH 3

/* HFS+ passes over U+200C to U+200F, U+202A to U+202E, U+206A to U+206F and U+FEFF. */
static bool is_invisible(const char *text)
{
	static const char *const ranges[][2] = {
		{ "\xe2\x80\x8c", "\xe2\x80\x8f" },
		{ "\xe2\x80\xaa", "\xe2\x80\xae" },
		{ "\xe2\x81\xaa", "\xe2\x81\xaf" },
		{ "\xef\xbb\xbf", "\xef\xbb\xbf" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(ranges); i++)
		if (strncmp(text, ranges[i][0], UTF8_INVISIBLE_LENGTH) >= 0 &&
		    strncmp(text, ranges[i][1], UTF8_INVISIBLE_LENGTH) <= 0)
			return true;
	return false;
}

/* Windows drops dots and spaces at the end, and a colon starts the name of a stream. */
static bool is_spelling_of(const char *name, const char *wanted)
{
	for (;; name++, wanted++) {
		while (is_invisible(name))
			name += UTF8_INVISIBLE_LENGTH;
		if (!*wanted)
			return strchr(":\\", name[strspn(name, ". ")]) != NULL;
		if (tolower((uint8_t)*name) != *wanted)
			return false;
	}
}

static bool has_part(const char *name, const char *wanted, const char *short_form)
{
	for (const char *part = name; part; part = strchr(part, '\\')) {
		part += *part == '\\';
		if (is_spelling_of(part, wanted) || is_spelling_of(part, short_form))
			return true;
	}
	return false;
}

bool is_git_name(const char *name)
{
	return has_part(name, ".git", "git~1");
}

bool is_gitmodules_name(const char *name)
{
	return has_part(name, ".gitmodules", "gitmod~1");
}

bool place_is_visible(const struct place *place, bool is_folder)
{
	enum visibility visibility = trail_visibility(&place->trail);
	return visibility == VISIBLE || (visibility == VISIBLE_IF_FOLDER && is_folder);
}

enum guard place_guard(const struct place *place, bool is_folder)
{
	if (is_git_name(place->trail.name))
		return GUARDED_GIT;
	bool goes_on = place->trail.rule == place->parent->trail.rule && !place_is_visible(place->parent, true);
	return place_is_visible(place, is_folder) || goes_on ? UNGUARDED : GUARDED_HIDDEN;
}

static bool may_fold_case(int fd, const char *name)
{
	char swapped[NAME_MAX + 1] = { 0 };
	for (size_t i = 0; name[i]; i++)
		swapped[i] = (char)(isupper((uint8_t)name[i]) ? tolower((uint8_t)name[i]) : toupper((uint8_t)name[i]));
	struct statx status;
	return host_stat(fd, swapped, &status) != -ENOENT;
}

bool place_is_alias(struct host_folder *folder, const struct place *place)
{
	const char *name = place->trail.name;
	if (!hidden_may_alias(name) || !may_fold_case(place_enter(folder, place->parent), name))
		return false;
	struct strings names = { 0 };
	bool is_listed = false;
	if (place_list(folder, place->parent, &names) == 0)
		for (uint32_t i = 0; i < names.count; i++)
			is_listed |= strcmp(names.items[i], name) == 0;
	names_free(&names);
	return !is_listed;
}
