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
	size_t given; /* how many of them have been given out */
	size_t settled; /* how many can be part of no value that is yet to come */
};

/* Gives all that may go on, which lasts until the next call. It holds back only an end that may be a value's start. */
struct cursor scrub_more(struct scrubber *scrubber, const void *bytes, size_t length);
/* For when no more is coming just now. Gives what was held back if that is too little to matter. */
struct cursor scrub_pause(struct scrubber *scrubber);
/* Gives what was held back, at the end. */
struct cursor scrub_rest(struct scrubber *scrubber);
void scrubber_free(struct scrubber *scrubber);

/* Newly allocated. */
char *base64_of(const void *bytes, size_t length);
