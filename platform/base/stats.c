/* The counters. */
#include "platform/base/stats.h"

#include "platform/base/alloc.h"
#include "platform/base/log.h"

struct stats stats;

void stats_log(void)
{
	log_debug("hand-offs: %lu, of which %lu by doorbell; spinning began %lu times and backed off %lu; %lu sleeps",
		  stats.handoffs, stats.handoffs_rung, stats.splits, stats.backoffs, stats.sleeps);
	log_debug("memory: %lu faults, %lu mapping changes in %lu batches, %lu fresh pages, peak %lu KiB", stats.faults,
		  stats.mapping_ops, stats.batches, stats.cold_frames, charge_peak() / KIB);
	log_debug("host tasks: %lu stubs, %lu guest threads", stats.stubs, stats.host_threads);
}
