/* The head of an HTTP/1 message on its way to or from a guest's port. All of it is hostile. */
#pragma once

#include "cli/serve/serve.h"

#define LARGEST_HEAD (32 * KIB)

struct head {
	char bytes[LARGEST_HEAD];
	size_t length; /* of the head, with its empty line */
	size_t filled; /* of all that has been read, which may go on past it */
};

/* Drops the head before, and reads the next. -ETIMEDOUT, -E2BIG, -EBADMSG, or -EPIPE if the stream ends first. */
MUST_USE int head_read(struct head *head, int socket, nanos deadline);
/* The first value of that header, or NULL. The caller frees it. */
char *head_value(const struct head *head, const char *name);
/* Sends the head without the headers for which `drops` is true, and with `added`, whose lines end in CRLF. */
MUST_USE bool head_send(const struct head *head, int socket, bool (*drops)(const char *name, const char *value),
			const char *added);

MUST_USE bool send_all(int socket, const void *bytes, size_t length);
