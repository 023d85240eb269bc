/* What joins the cli and the sentry: the descriptors that the sentry starts with, and the messages
 * on its control socket. The sentry trusts the cli. The cli trusts nothing that it receives. */
#pragma once

#include "net/link/plan.h"
#include "platform/base/stats.h"

/* Of the commands and reports. A running sandbox may be older than the cli that calls on it. */
#define CONTROL_VERSION 1

#define STREAM_COUNT 3
#define STREAM_LIMIT 19 /* with those of --preserve-fds */
#define EXIT_KORDON_FAILED 125

/* Numbers 0 to 2 all lead to the log, so that a stray message from libc cannot reach a guest's file. */
enum {
	BOOT_FD_LOG = 2,
	BOOT_FD_CONTROL,
	BOOT_FD_MESSAGE, /* a file that holds the boot message */
	BOOT_FD_CAPTURE,
	BOOT_FD_LINKS, /* the first of LINKS_MAX */
	BOOT_FD_CONSOLE = BOOT_FD_LINKS + LINKS_MAX,
	BOOT_FD_BROKER,
	BOOT_FD_RESOLVER, /* only with COMMAND_START */
	BOOT_FD_EGRESS = BOOT_FD_RESOLVER, /* at the start or with COMMAND_EGRESS: the link to the warden */
	BOOT_FD_STREAMS, /* the first of them */
	BOOT_FD_PASSABLE = BOOT_FD_STREAMS + STREAM_LIMIT, /* no command carries those from here on */
	BOOT_FD_STATE = BOOT_FD_PASSABLE - 2, /* an image's two files, for a job that has only the standard streams */
	BOOT_FD_PAGES,
	BOOT_FD_NOTES = BOOT_FD_PASSABLE,
	BOOT_FD_CHANGES, /* the changes file of `has_changes` */
	BOOT_FD_PLATFORM, /* its device, if it has one */
	BOOT_FD_COUNT,
};

enum command_kind {
	COMMAND_SIGNAL = 1, /* for the job's process */
	COMMAND_SIGNAL_GROUP, /* for the foreground group, as from a terminal */
	COMMAND_RESIZE,
	COMMAND_SIGNAL_ALL, /* for every process of the job's container */
	COMMAND_START, /* lets a container's command run; BOOT_FD_MESSAGE may hold a network_plan for BOOT_FD_LINKS */
	COMMAND_SPAWN, /* another job, with descriptors like those that the sentry starts with */
	COMMAND_MEASURE, /* asks for a REPORT_USAGE on the BOOT_FD_CONTROL that comes along */
	COMMAND_LIMIT,
	COMMAND_FORWARD_PORTS, /* asks for each new port_list on the BOOT_FD_CONTROL that comes along */
	COMMAND_TUNNEL, /* also on that socket: BOOT_FD_CONTROL is a connection for the guest's `port` */
	COMMAND_EGRESS, /* gives a link to the warden to a sandbox that has none */
	COMMAND_CHANGES, /* asks for the body of a changes file on the BOOT_FD_CONTROL that comes along */
	COMMAND_FILES, /* serves sentry/files/protocol.h on the BOOT_FD_CONTROL that comes along */
	COMMAND_KILL_SESSION, /* kills every process in the session that the job leads */
	COMMAND_LIMIT_DISK,
	COMMAND_WATCH_CHANGES, /* asks for another REPORT_CHANGED */
	/* Writes an image to BOOT_FD_STATE and BOOT_FD_PAGES, which block, and replies REPORT_SAVED or REPORT_FAILED on
	 * the BOOT_FD_CONTROL that comes along. No guest code runs until that socket is closed. */
	COMMAND_CHECKPOINT,
	COMMAND_STATS, /* asks for a REPORT_STATS on the BOOT_FD_CONTROL that comes along */
	COMMAND_INSPECT, /* serves sentry/inspect/protocol.h on the BOOT_FD_CONTROL that comes along */
	COMMAND_FOR_MONITOR = 0x100, /* kinds from here on never reach the sentry */
};

/* From the cli. */
struct control_command {
	uint32_t version, descriptor_mask; /* command_send() fills these in */
	uint32_t kind;
	union {
		int32_t signo;
		uint16_t port;
		uint32_t ticket;
		struct {
			uint16_t mount; /* the number of the only one, or 0 */
			bool digests_only, settles;
		} changes;
	};
	uint16_t rows, columns, width, height;
	uint32_t upstream_resolver;
	uint32_t max_tasks; /* for either limit, 0 leaves it as it is */
	union {
		uint64_t memory_limit;
		uint64_t disk_limit;
	};
};

#define FORWARDED_PORTS_MAX 64

/* From the sentry: the TCP ports at which the guest's loopback takes connections. */
struct port_list {
	uint16_t count;
	uint16_t ports[FORWARDED_PORTS_MAX];
};

static inline bool port_list_has(const struct port_list *list, uint16_t port)
{
	for (uint16_t i = 0; i < list->count; i++)
		if (list->ports[i] == port)
			return true;
	return false;
}

enum report_kind {
	REPORT_FAILED = 1, /* the sandbox could not be set up, and `text` says why */
	REPORT_STARTED, /* `value` is 0, or the errno that kept the command from being loaded */
	REPORT_STOPPED, /* the command has stopped, as for Ctrl-Z */
	REPORT_ENDED, /* `value` is the wait() status */
	REPORT_USAGE,
	REPORT_CHANGED, /* a file has, for the first time since the start or COMMAND_WATCH_CHANGES */
	REPORT_SAVED,
	REPORT_STATS,
};

#define REPORT_TEXT_SIZE 1024
#define REPORT_PATH_SIZE 256

/* A count of paths, and the first of them. */
struct report_tally {
	uint64_t count;
	char first[REPORT_PATH_SIZE];
};

struct report_usage {
	uint64_t cpu_time, memory, peak_memory, memory_limit, tasks, task_limit;
};

#define REPORT_CALL_LIMIT 512

/* What has happened in the sandbox so far. */
struct report_events {
	uint64_t unsupported[REPORT_CALL_LIMIT / 64]; /* a bit for each call that was made and is lacking */
	uint32_t memory_kills;
	uint32_t command_was_victim;
	char hidden[896]; /* paths that were refused, each ending in a zero byte */
	uint64_t disk, disk_limit; /* only in REPORT_USAGE */
};

/* From the sentry. */
struct control_report {
	uint32_t kind;
	int32_t value;
	struct report_tally changed; /* in the current folder */
	struct report_tally hidden; /* that the guest asked for */
	struct report_usage usage;
	union {
		char text[REPORT_TEXT_SIZE];
		struct report_events events; /* of REPORT_ENDED and REPORT_USAGE */
		struct stats_figures stats;
		int32_t pid; /* of REPORT_STARTED; 0 with no command */
	};
};
