/* The socket of a keeper, such as a container's monitor. A client sends commands as sentry/boot/wire.h does, so each
 * carries CONTROL_VERSION. Those of the sentry are passed on to it and get no reply; these get one. */
#pragma once

#include "sentry/boot/wire.h"

enum {
	REQUEST_STATUS = COMMAND_FOR_MONITOR,
	REQUEST_START,
	REQUEST_PAUSE,
	REQUEST_RESUME,
	REQUEST_KILL, /* works even if the sentry is paused, or does not obey */
	REQUEST_DELETE, /* the same, and keeps no changes */
	REQUEST_KEEP_AND_END, /* the same, with a reply that says whether the changes were kept */
	REQUEST_UPDATE, /* BOOT_FD_MESSAGE holds the flags of `kordon update` as JSON */
	REQUEST_TAKE_OUTPUT, /* BOOT_FD_MESSAGE is a pipe, to be read into STATE_OUTPUT */
	REQUEST_DENIALS, /* BOOT_FD_MESSAGE is a file in memory, which gets the `denied` of --report so far */
	REQUEST_HOLD, /* keeps the descriptors open, in place of those under the same `ticket`; there may be none */
	REQUEST_HELD, /* BOOT_FD_CONTROL is a socket, which gets a command for each ticket, with its descriptors */
};

/* Tickets that a keeper holds: as many as fit in a socket's buffer. */
#define MOST_HELD 128

enum container_status {
	STATUS_STOPPED,
	STATUS_CREATING,
	STATUS_CREATED,
	STATUS_RUNNING,
	STATUS_PAUSED,
	STATUS_COUNT,
};

#define REPLY_TEXT_SIZE 256

struct monitor_reply {
	uint32_t version; /* first in every version */
	uint32_t status;
	int32_t sentry_pid; /* 0 for a pod's member */
	bool takes_members;
	char failure[REPLY_TEXT_SIZE]; /* empty on success */
	/* Older monitors send none of the rest. */
	int64_t deadline, idle_deadline; /* in nanoseconds since 1970, or 0 */
};
