/* A path that is put together from its last name to its first, at the end of a buffer. */
#pragma once

#include <string.h>

#include "platform/base/base.h"

struct backward_path {
	char *buffer, *start;
};

static inline struct backward_path backward_path_in(char *buffer, size_t capacity)
{
	buffer[capacity - 1] = '\0';
	return (struct backward_path){ buffer, buffer + capacity - 1 };
}

/* False, with the path unchanged, if there is no room. */
MUST_USE static inline bool backward_path_prepend(struct backward_path *path, const char *name)
{
	size_t length = strlen(name);
	if (length >= (size_t)(path->start - path->buffer))
		return false;
	if (*path->start)
		*--path->start = '/';
	path->start -= length;
	memcpy(path->start, name, length);
	return true;
}
