/* Command-line flags as tables, and the values that they take. Bad input ends the program. */
#pragma once

#include "cli/util.h"

enum flag_form {
	FLAG_SWITCH, /* no value, or =true or =false */
	FLAG_VALUE,
	FLAG_OPTIONAL, /* a value only after '='; without one it is "" */
};

/* A table ends with a row that has no name. */
struct flag {
	const char *name;
	char letter;
	enum flag_form form;
	const char *value_name, *help;
	/* One of these three receives it. A flag with none is planned, and refused for now. */
	bool *on;
	const char **value;
	struct strings *values;
	char tag; /* goes before each of `values`, where two flags share a list */
};

/* Takes flags from the front of `arguments`, up to "--" or the first word that is none, and returns
 * the rest. `tables` ends with NULL. One dash or two make no difference. */
char **flags_parse(char **arguments, const struct flag *const tables[], const char *command);
void flags_print(const struct flag *table);

/* Each is false for bad text or overflow. Sizes are binary: 1k is 1024 bytes. */
MUST_USE bool parse_number(const char *text, uint64_t highest, uint64_t *number);
MUST_USE bool parse_size(const char *text, uint64_t *bytes);
MUST_USE bool parse_duration(const char *text, nanos *duration);
/* Text that those two read back. */
const char *size_text(uint64_t bytes);
const char *duration_text(nanos duration);
