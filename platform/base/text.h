/* A growing, charged string. Zeroed is empty. After a failed allocation it ignores further
 * additions and `failed` stays set, so one check at the end is enough. */
#pragma once

#include "platform/base/base.h"

struct text {
	char *bytes; /* terminated, once anything was added */
	size_t length, capacity;
	bool failed;
};

void text_add(struct text *text, const void *bytes, size_t length);
void text_puts(struct text *text, const char *string);
PRINTF(2, 3) void text_printf(struct text *text, const char *format, ...);
void text_free(struct text *text);
#define AUTO_TEXT __attribute__((cleanup(text_free))) struct text
