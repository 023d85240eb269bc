/* Parses flags by table, and numbers with their units. */
#include "cli/flags.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#define HELP_COLUMN 32
#define DIGITS "0123456789"

static const struct flag *find_flag(const struct flag *const tables[], const char *name, size_t length)
{
	for (; *tables; tables++)
		for (const struct flag *flag = *tables; flag->name; flag++)
			if (length == 1 ? flag->letter == name[0]
					: strlen(flag->name) == length && memcmp(flag->name, name, length) == 0)
				return flag;
	return NULL;
}

static bool is_planned(const struct flag *flag)
{
	return !flag->on && !flag->value && !flag->values;
}

static void store(const struct flag *flag, const char *value)
{
	if (flag->values)
		strings_add(flag->values, flag->tag ? format_string("%c%s", flag->tag, value) : value);
	else if (flag->value)
		*flag->value = value ?: "";
	else if (!value || strcmp(value, "true") == 0 || strcmp(value, "false") == 0)
		*flag->on = !value || value[0] == 't';
	else
		die("--%s takes no value, but was given '%s'", flag->name, value);
}

char **flags_parse(char **arguments, const struct flag *const tables[], const char *command)
{
	while (*arguments && (*arguments)[0] == '-' && (*arguments)[1]) {
		const char *word = *arguments++;
		if (strcmp(word, "--") == 0)
			break;
		const char *name = word + (word[1] == '-' ? 2 : 1);
		size_t length = strcspn(name, "=");
		const char *value = name[length] ? name + length + 1 : NULL;
		const struct flag *flag = name[0] ? find_flag(tables, name, length) : NULL;
		int shown = (int)(name + length - word);
		if (!flag)
			die("unknown flag %.*s; see %s --help", shown, word, command);
		if (is_planned(flag))
			die("%.*s is not supported yet; see %s --help for the flags that are", shown, word, command);
		if (flag->form == FLAG_VALUE && !value && !(value = *arguments++))
			die("%s needs a value: %s %s", word, word, flag->value_name);
		store(flag, value);
	}
	return arguments;
}

void flags_print(const struct flag *table)
{
	for (const struct flag *flag = table; flag->name; flag++) {
		if (is_planned(flag))
			continue;
		int width = flag->letter ? printf("  -%c, ", flag->letter) : printf("      ");
		width += printf("--%s", flag->name);
		if (flag->form != FLAG_SWITCH)
			width += printf(flag->form == FLAG_VALUE ? " %s" : "[=%s]", flag->value_name);
		printf("%*s%s\n", max(HELP_COLUMN - width, 2), "", flag->help);
	}
}

bool parse_number(const char *text, uint64_t highest, uint64_t *number)
{
	if (!text[0] || text[strspn(text, DIGITS)])
		return false;
	errno = 0;
	uint64_t value = strtoull(text, NULL, 10);
	if (errno || value > highest)
		return false;
	*number = value;
	return true;
}

struct unit {
	const char *name;
	uint64_t scale;
};

/* A decimal number, perhaps with a fraction, and one of `units`, which ends with a row of zeroes. */
static bool parse_scaled(const char *text, const struct unit *units, uint64_t *result)
{
	const char *suffix = text + strspn(text, DIGITS ".");
	char *end;
	double value = strtod(text, &end);
	if (end == text || end != suffix)
		return false;
	for (; units->name; units++) {
		double scaled = value * (double)units->scale;
		if (strcasecmp(suffix, units->name) == 0 && scaled < (double)INT64_MAX) {
			*result = (uint64_t)scaled;
			return true;
		}
	}
	return false;
}

bool parse_size(const char *text, uint64_t *bytes)
{
	static const struct unit units[] = {
		{ "", 1 },	{ "b", 1 },	    { "k", KIB },	 { "kb", KIB },	       { "kib", KIB },
		{ "m", MIB },	{ "mb", MIB },	    { "mib", MIB },	 { "g", GIB },	       { "gb", GIB },
		{ "gib", GIB }, { "t", KIB * GIB }, { "tb", KIB * GIB }, { "tib", KIB * GIB }, { 0 },
	};
	return parse_scaled(text, units, bytes);
}

bool parse_duration(const char *text, nanos *duration)
{
	static const struct unit units[] = {
		{ "", SECOND },		{ "ms", MILLISECOND },	 { "s", SECOND }, { "m", 60 * SECOND },
		{ "h", 3600 * SECOND }, { "d", 86400 * SECOND }, { 0 },
	};
	uint64_t value;
	if (!parse_scaled(text, units, &value))
		return false;
	*duration = (nanos)value;
	return true;
}

const char *size_text(uint64_t bytes)
{
	const char *unit = " kmgt";
	for (; bytes >= KIB && bytes % KIB == 0 && unit[1]; unit++)
		bytes /= KIB;
	return format_string("%" PRIu64 "%.*s", bytes, *unit != ' ', unit);
}

const char *duration_text(nanos duration)
{
	const nanos minute = 60 * SECOND, hour = 60 * minute;
	if (duration && duration % minute == 0)
		return duration % hour ? format_string("%" PRId64 "m", duration / minute)
				       : format_string("%" PRId64 "h", duration / hour);
	return format_string("%.15gs", (double)duration / SECOND);
}
