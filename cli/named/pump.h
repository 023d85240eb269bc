/* Copies from one descriptor to another inside a poll loop. It never waits for the second, whose flags it leaves
 * alone, since other processes share them. */
#pragma once

#include <poll.h>

#include "cli/util.h"

#define PUMP_BYTES (64 * KIB)

struct pump {
	int from, to; /* each is -1 once it has ended; the pump closes neither */
	uint64_t *allowance; /* how much more it may pass on, or NULL; pumps may share one */
	bool has_overflowed;
	size_t start, end;
	char bytes[PUMP_BYTES];
};

struct pollfd pump_watch(const struct pump *pump);
/* Takes one step. Call it when the poll has reported something. */
void pump_serve(struct pump *pump);
/* Passes on what it holds and what is waiting now, but nothing that comes later. False if `patience_ms` went by
 * without progress. */
bool pump_flush(struct pump *pump, int patience_ms);
