/* Vets the escape sequences that a guest sends to the user's terminal. Some make a terminal answer, and
 * an answer that Kordon does not read would reach the caller's shell as if the user had typed it. */
#pragma once

#include "platform/base/base.h"

/* Longer sequences are dropped. */
#define LONGEST_ESCAPE 256

/* The cli's own question and its answer, which mark the end of all answers. A guest cannot ask it. */
#define STATUS_QUESTION "\033[5n"
#define STATUS_ANSWER "\033[0n"

/* Zeroed is ready. */
struct escape_filter {
	bool allow_questions; /* otherwise only what draws gets through */
	bool asked; /* set when anything else got through */
	enum {
		IN_TEXT,
		IN_ESCAPE,
		IN_CONTROL_SEQUENCE,
		IN_DROPPED_STRING
	} state;
	bool doubled; /* another ESC came just before the held one */
	int continuations; /* that the present UTF-8 character still lacks */
	size_t held_length;
	uint8_t held[LONGEST_ESCAPE];
};

/* Returns the length of the output, for which `out` needs `length` + LONGEST_ESCAPE bytes. */
size_t escapes_filter(struct escape_filter *filter, const uint8_t *in, size_t length, uint8_t *out);
