/* How a sandbox went: what its report, its closing line and the last record of its audit log say. */
#pragma once

#include "cli/oci/field.h"

enum end_reason {
	REASON_NONE, /* it goes on */
	REASON_EXITED,
	REASON_SIGNAL,
	REASON_TIMEOUT,
	REASON_CPU_TIME,
	REASON_MEMORY,
	REASON_OUTPUT,
	REASON_VIOLATION,
	REASON_ERROR,
};

enum denial_kind {
	DENIED_LOOKUP,
	DENIED_CONNECTION,
	DENIED_REQUEST, /* for its TLS server name or Host header */
	DENIED_FILE, /* a hidden one */
};

/* Its texts are the guest's, and may hold any byte but zero. */
struct denial {
	enum denial_kind kind;
	const char *target; /* HOST, HOST:PORT or a path */
	const char *why;
	uint64_t count;
};

struct ending {
	enum end_reason reason;
	int exit_code;
	const char *detail; /* one line for the user, or NULL */
	nanos wall_time, cpu_time;
	uint64_t peak_memory;
	struct denial *denied; /* each once, up to a bound */
	uint32_t denied_count;
	struct strings changed; /* below the current folder */
};

/* As cli.md spells it. */
const char *end_reason_name(enum end_reason reason);
/* Copies it, or counts it if it is there already. */
void ending_add_denial(struct ending *ending, const struct denial *denial);
/* The object of --report. */
struct json_object *ending_to_json(const struct ending *ending);
/* Says on stderr what ended the sandbox, and on a terminal what was changed or denied. */
void ending_say(const struct ending *ending, bool changes_are_kept);
