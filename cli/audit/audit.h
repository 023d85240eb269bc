/* The audit log, as the rest of the warden sees it. docs/audit.md has the format.
 * Every call does nothing if there is no log. Texts may hold any byte but zero. */
#pragma once

#include "cli/ending.h"
#include "sentry/boot/wire.h"

/* The arguments of these three are those of the orders in cli/warden/orders.h. */
void audit_start(struct field plan, struct descriptors *fds);
void audit_order(struct field order);
void audit_finish(struct field ending);

/* Each of the rest has written its record when it returns, after those of all that the sentry has told so far. */

void audit_lookup(const char *name, struct strings addresses);

struct audited_connection {
	const char *protocol; /* "tcp" or "udp" */
	const char *host; /* the name that the guest asked for, or NULL */
	const char *address; /* of the other end */
	uint16_t port;
	bool inbound; /* to a published port */
};

/* Returns a number by which the log knows the connection. */
uint64_t audit_connect(const struct audited_connection *connection);
/* `sent` is what came from the guest. `error` is NULL, or why it failed. */
void audit_disconnect(uint64_t number, const struct audited_connection *connection, uint64_t sent, uint64_t received,
		      const char *error);

/* A request that is about to carry the values of the secrets that `names` lists. */
void audit_secret_use(struct strings names, const char *host, uint16_t port, const char *method, const char *path);

/* One that the warden itself decided. */
void audit_denial(const struct denial *denial);
