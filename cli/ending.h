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
	struct strings unsupported; /* names of system calls */
	uint32_t memory_kills; /* processes that the memory limit has killed */
	bool has_own_root; /* so the current folder is at PROJECT_IN_ROOTFS */
	/* The sentry's own word, for when `changed` or `denied` does not list the files. */
	struct report_tally changed_files;
	struct strings hidden;
};

/* As cli.md spells it. */
const char *end_reason_name(enum end_reason reason);
const char *denial_kind_name(enum denial_kind kind);
/* Copies it, or counts it if it is there already. */
void ending_add_denial(struct ending *ending, const struct denial *denial);
/* Takes what a checked report says. REPORT_ENDED gives the reason and the exit code too, unless there is a reason
 * already. REPORT_USAGE gives only the figures. */
void ending_take_report(struct ending *ending, const struct control_report *report);
/* The object of --report. */
struct json_object *ending_to_json(const struct ending *ending);
/* Says on stderr what ended the sandbox, and on a terminal what was changed or denied. */
void ending_say(const struct ending *ending, bool changes_are_kept);

/* Dies if `path` cannot be written. From then on die(), or a signal that ends this process, writes the report too.
 * policy_from_flags() calls it; a later call takes its place, and one for NULL does nothing. */
void ending_open_report(const char *path);
/* Call it once the sandbox is dead. Does nothing without --report. False, having said why, if it failed. */
bool ending_write_report(const struct ending *ending);
