/* Counts of what makes a sandbox slow, which --debug logs at the end. */
#pragma once

#include "platform/base/base.h"

struct stats {
	uint64_t handoffs, handoffs_rung, splits, backoffs, sleeps;
	uint64_t faults, batches, mapping_ops, cold_frames;
	uint64_t stubs, host_threads;
};

extern struct stats stats;

void stats_log(void);
