/* Growing strings. */
#include "platform/base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "platform/base/alloc.h"

#define FIRST_CAPACITY ((size_t)256)

/* Makes room for `length` more bytes and a terminator. */
static bool reserve(struct text *text, size_t length)
{
	if (text->failed || length < text->capacity - text->length)
		return !text->failed;
	size_t capacity = max(2 * (text->length + length + 1), FIRST_CAPACITY);
	char *bytes = length < PTRDIFF_MAX / 4 ? krealloc(text->bytes, text->capacity, capacity) : NULL;
	if (!bytes) {
		text->failed = true;
		return false;
	}
	text->bytes = bytes;
	text->capacity = capacity;
	return true;
}

void text_add(struct text *text, const void *bytes, size_t length)
{
	if (!reserve(text, length))
		return;
	if (length)
		memcpy(text->bytes + text->length, bytes, length);
	text->length += length;
	text->bytes[text->length] = '\0';
}

void text_puts(struct text *text, const char *string)
{
	text_add(text, string, strlen(string));
}

void text_printf(struct text *text, const char *format, ...)
{
	for (size_t needed = 0; reserve(text, needed);) {
		size_t room = text->capacity - text->length;
		va_list arguments;
		va_start(arguments, format);
		needed = (size_t)max(vsnprintf(text->bytes + text->length, room, format, arguments), 0);
		va_end(arguments);
		if (needed < room) {
			text->length += needed;
			return;
		}
		text->bytes[text->length] = '\0';
	}
}

void text_free(struct text *text)
{
	kfree(text->bytes);
	*text = (struct text){ 0 };
}
