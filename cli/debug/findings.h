/* What kordon-unwind writes to the cli: findings of one size, on a pipe. The helper parses what guests wrote, so the
 * cli takes them as hostile. */
#pragma once

#include "sentry/inspect/protocol.h"

#define FRAMES_MAX 256
#define FINDING_TEXT_SIZE 1024

enum finding_kind {
	FINDING_THREAD = 1, /* the next three are about this thread */
	FINDING_CALL, /* in `text` */
	FINDING_FRAME, /* `text` is the function, or empty */
	FINDING_CUT, /* `text` says why the frames end early */
	FINDING_END, /* `text` is empty, or says why the threads end early */
};

struct finding {
	uint32_t kind;
	union {
		struct inspect_thread thread;
		struct {
			uint64_t addr;
			uint64_t in_function, in_file; /* the second is an address as the file counts them */
			uint32_t is_in_file, was_interrupted, is_guess;
			char place[FINDING_TEXT_SIZE]; /* the mapping's name */
		} frame;
	};
	char text[FINDING_TEXT_SIZE];
};
