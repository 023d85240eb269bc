/* What joins the cli and the sentry: the descriptors that the sentry starts with, and the messages
 * on its control socket. The sentry trusts the cli. The cli trusts nothing that it receives. */
#pragma once

#include "net/link/plan.h"

#define STREAM_COUNT 3
#define EXIT_KORDON_FAILED 125

/* Numbers 0 to 2 all lead to the log, so that a stray message from libc cannot reach a guest's file. */
enum {
	BOOT_FD_LOG = 2,
	BOOT_FD_CONTROL,
	BOOT_FD_MESSAGE, /* a file that holds the boot message */
	BOOT_FD_CAPTURE,
	BOOT_FD_LINKS, /* the first of LINKS_MAX */
	BOOT_FD_CONSOLE = BOOT_FD_LINKS + LINKS_MAX,
	BOOT_FD_WARDEN,
	BOOT_FD_STREAMS, /* the first of three */
	BOOT_FD_COUNT = BOOT_FD_STREAMS + STREAM_COUNT,
};

enum command_kind {
	COMMAND_SIGNAL = 1, /* for the first process */
	COMMAND_SIGNAL_GROUP, /* for the foreground group, as from a terminal */
	COMMAND_RESIZE,
};

/* From the cli. */
struct control_command {
	uint32_t kind;
	int32_t signo;
	uint16_t rows, columns, width, height;
};

enum report_kind {
	REPORT_FAILED = 1, /* the sandbox could not be set up, and `text` says why */
	REPORT_STARTED, /* `value` is 0, or the errno that kept the command from being loaded */
	REPORT_STOPPED, /* the command has stopped, as for Ctrl-Z */
	REPORT_ENDED, /* `value` is the wait() status */
};

#define REPORT_TEXT_SIZE 1024
#define REPORT_PATH_SIZE 256

/* A count of paths, and the first of them. */
struct report_tally {
	uint64_t count;
	char first[REPORT_PATH_SIZE];
};

/* From the sentry. */
struct control_report {
	uint32_t kind;
	int32_t value;
	struct report_tally changed; /* in the current folder */
	struct report_tally hidden; /* that the guest asked for */
	char text[REPORT_TEXT_SIZE];
};
