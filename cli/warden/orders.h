/* What the process that keeps a sandbox and its warden say to each other.
 *
 * An order is a command of sentry/boot/wire.h, whose BOOT_FD_MESSAGE is a file with one JSON object. News is one JSON
 * object in a packet, with one of these keys:
 *   "answer"  an object, for each order but ORDER_RECORD
 *   "denied"  an object with the members of a struct denial, whose count is of those since the last news
 *   "stop"    why the sandbox has to stop, though the warden goes on
 *   "fatal"   why the warden is about to exit */
#pragma once

#include "sentry/boot/wire.h"

/* The warden starts with this descriptor alone. */
#define WARDEN_FD_KEEPER 3
#define LONGEST_NEWS (64 * KIB)

/* What comes with ORDER_PLAN for an audit log, and for secrets. */
enum {
	PLAN_FD_AUDIT_LOG = BOOT_FD_STREAMS,
	PLAN_FD_AUDIT_KEY,
	PLAN_FD_NOTES,
	PLAN_FD_SEED, /* of the certificate authority */
};

enum order_kind {
	ORDER_PLAN = 1, /* the first. BOOT_FD_EGRESS is the link to the sentry. Answer: "published", "certificate" */
	ORDER_RULES, /* "allow" and "deny" */
	ORDER_GUARD, /* BOOT_FD_LINKS + 0 is a veth's packet socket, and + 1 leads to the sentry in its place */
	ORDER_RECORD, /* "event" and "fields" */
	ORDER_FINISH, /* the object of --report. The warden exits after its answer */
};
