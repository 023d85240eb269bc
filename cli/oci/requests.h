/* The monitor's socket. A client sends commands as sentry/boot/wire.h does, so each carries
 * CONTROL_VERSION. Those of the sentry are passed on to it and get no reply; these get one. */
#pragma once

#include "sentry/boot/wire.h"

enum {
	REQUEST_STATUS = COMMAND_FOR_MONITOR,
	REQUEST_START,
	REQUEST_PAUSE,
	REQUEST_RESUME,
	REQUEST_KILL, /* works even if the sentry is paused, or does not obey */
};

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
};
