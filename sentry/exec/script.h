/* The `#!` line of a script, read as Linux reads it. */
#pragma once

#include "platform/base/cursor.h"

/* How much of a file Linux looks at. */
#define SCRIPT_LINE_SIZE 256

struct script_line {
	char interpreter[SCRIPT_LINE_SIZE];
	char argument[SCRIPT_LINE_SIZE]; /* the rest of the line, as one word; may be empty */
};

/* `head` is the start of the file. False unless it names an interpreter in full. */
MUST_USE bool script_parse(struct cursor head, struct script_line *out);
