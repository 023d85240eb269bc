/* The inspection service: how `kordon debug --stacks` sees guest threads. The sentry parses nothing for it.
 *
 * It runs on a SOCK_SEQPACKET socket that COMMAND_INSPECT hands in. Each request gets one packet back: an errno or 0,
 * as a uint64_t, and then data. A session holds one thread at a time, which runs no guest code meanwhile. */
#pragma once

#include <linux/limits.h>

#include "platform/platform.h"

#define INSPECT_DATA_MAX (32 * KIB)
#define INSPECT_NAME_SIZE 16
/* How long a thread gets to stop, and how long it stays held without a request. */
#define INSPECT_PATIENCE (5 * SECOND)

enum inspect_operation {
	INSPECT_THREAD = 1, /* holds the thread whose id is next above `addr`; ESRCH if there is none */
	/* These concern the held thread, and give ESRCH once it has gone or is no longer held. */
	INSPECT_MAPPING, /* the one that holds `addr` */
	INSPECT_MEMORY, /* `length` bytes at `addr`, or up to the end of the page */
	INSPECT_FILE, /* `length` bytes at `offset` of the file that is mapped at `addr` */
};

struct inspect_request {
	uint32_t operation, length;
	uint64_t addr, offset;
};

enum inspect_state {
	INSPECT_RUNNING,
	INSPECT_SLEEPING,
	INSPECT_STOPPED,
	INSPECT_TRACED,
	INSPECT_ZOMBIE,
	INSPECT_HELD, /* since it was restored */
	INSPECT_STATES,
};

struct inspect_thread {
	int32_t id; /* for the next INSPECT_THREAD */
	int32_t pid, tid, ppid; /* as its container numbers them */
	uint32_t state, has_registers;
	int64_t call; /* or -1 */
	struct regs regs;
	char name[INSPECT_NAME_SIZE];
};

struct inspect_mapping {
	uint64_t start, end, offset;
	uint64_t device, inode, file_size; /* all 0 without a file */
	uint32_t prot, padding;
	char name[PATH_MAX]; /* the file's path, or a label such as "[vdso]", or empty */
};

struct inspect_reply {
	uint64_t error;
	union {
		struct inspect_thread thread;
		struct inspect_mapping mapping;
		uint8_t bytes[INSPECT_DATA_MAX];
	};
};
