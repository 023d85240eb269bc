/* The secrets that a warden holds, and the connections on which it uses them. docs/secrets.md has the rules. */
#pragma once

#include <event2/buffer.h>

#include "cli/oci/field.h"
#include "sentry/boot/wire.h"

/* The arguments are those of ORDER_PLAN. */
void secrets_start(struct field plan, struct descriptors *fds, struct json_object *answer);

/* `server` is a new TCP connection that does not block; `host` is its name, or its address if it has none.
 * Returns `server` if no secret is for that host. Otherwise takes it, and returns a socket that stands in for the
 * server, or -1. In intercept.c. */
int secrets_intercept(int server, const char *host, uint16_t port);

/* The rest is for the files that serve such a connection. */

struct secret_route {
	const char *host;
	uint16_t port;
	bool is_plain; /* without TLS */
};

/* Whether a secret may be used on it. */
bool secrets_cover(const struct secret_route *route);
/* Adds a request header's value to `out`, with the route's secrets in place of their placeholders, and adds the names
 * of those that it used to `used`. */
void secrets_fill_header(const struct secret_route *route, const char *name, const char *value, struct evbuffer *out,
			 struct strings *used);
