/* Runs a sandbox in the foreground: relays its terminal, signals and log until its command ends. */
#pragma once

#include "cli/launch.h"

enum ending {
	ENDED_ITSELF, /* `report` is the sentry's REPORT_ENDED */
	ENDED_UNLOADED, /* the command could not be loaded; report.value is the errno */
	ENDED_BY_TIMEOUT,
	ENDED_IN_FAILURE, /* report.text says why, unless the log on stderr has said so */
};

struct outcome {
	enum ending ending;
	struct control_report report; /* checked, and with its text terminated, but the sentry's word */
};

/* Hands the standard streams to a sentry that runs `program`. `timeout` is 0 for none.
 * On return the sandbox has been killed, and the terminal is as it was. */
struct outcome supervise(int program, struct boot_message *message, nanos timeout);
