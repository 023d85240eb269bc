/* Finds the secrets' values in what a server sends, and puts as many asterisks in their place, so lengths hold. */
#pragma once

#include "cli/util.h"

/* From now on finds the value as it is, in base64 at any offset, percent-encoded and escaped for JSON. */
void scrub_add(const char *value);
void scrub_text(char *text);

/* For bytes that come in pieces. Zeroed is ready. */
struct scrubber {
	uint8_t *raw, *clean; /* the same bytes, as they came and as they will go */
	size_t length, capacity;
	size_t given; /* how many of them the last call gave out */
};

/* Gives all that may go on, which lasts until the next call. It holds back only an end that may be a value's start. */
struct cursor scrub_more(struct scrubber *scrubber, const void *bytes, size_t length);
/* Gives what was held back. */
struct cursor scrub_rest(struct scrubber *scrubber);
void scrubber_free(struct scrubber *scrubber);

/* Newly allocated. */
char *base64_of(const void *bytes, size_t length);
