/* libevent's buffers, for code that dies for want of memory. */
#pragma once

#include <event2/buffer.h>

#include "cli/warden/warden.h"

static inline struct evbuffer *buffer_new(void)
{
	struct evbuffer *buffer = evbuffer_new();
	if (!buffer)
		die("the warden is out of memory");
	return buffer;
}

static inline void buffer_add(struct evbuffer *buffer, const void *bytes, size_t length)
{
	if (length > 0 && evbuffer_add(buffer, bytes, length) < 0)
		die("the warden is out of memory");
}

static inline void buffer_add_text(struct evbuffer *buffer, const char *text)
{
	buffer_add(buffer, text, strlen(text));
}

static inline void buffer_clear(struct evbuffer *buffer)
{
	evbuffer_drain(buffer, evbuffer_get_length(buffer));
}
