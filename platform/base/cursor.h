/* The one way to parse untrusted bytes. They must lie in memory that the sender cannot change.
 * A failed call leaves the cursor as it was. */
#pragma once

#include <string.h>

#include "platform/base/base.h"

struct cursor {
	const uint8_t *pos;
	size_t left;
};

MUST_USE static inline bool cursor_take(struct cursor *c, size_t n, struct cursor *head)
{
	if (n > c->left)
		return false;
	*head = (struct cursor){ c->pos, n };
	*c = (struct cursor){ c->pos + n, c->left - n };
	return true;
}

MUST_USE static inline bool cursor_skip(struct cursor *c, size_t n)
{
	struct cursor head;
	return cursor_take(c, n, &head);
}

MUST_USE static inline bool cursor_read(struct cursor *c, void *to, size_t n)
{
	struct cursor head;
	if (!cursor_take(c, n, &head))
		return false;
	if (n)
		memcpy(to, head.pos, n);
	return true;
}

/* A string that ends within the cursor. It points into the cursor's memory. */
MUST_USE static inline bool cursor_string(struct cursor *c, const char **string)
{
	const uint8_t *start = c->pos;
	const uint8_t *end = c->left ? memchr(start, 0, c->left) : NULL;
	if (!end || !cursor_skip(c, (size_t)(end - start) + 1))
		return false;
	*string = (const char *)start;
	return true;
}
