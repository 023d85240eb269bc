/* The counters. */
#include "platform/base/stats.h"

#include "platform/base/alloc.h"
#include "platform/base/clock.h"
#include "platform/base/host.h"
#include "platform/base/lock.h"
#include "platform/base/log.h"

struct stats stats;

static nanos started_at;
static uint64_t first_tick;

void stats_start(void)
{
	started_at = host_monotonic();
	first_tick = __builtin_ia32_rdtsc();
}

struct stats_figures stats_read(void)
{
	nanos uptime = host_monotonic() - started_at;
	double tick = (double)uptime / (double)(__builtin_ia32_rdtsc() - first_tick + 1);
	const struct lock_usage *lock = kernel_lock_usage();
	return (struct stats_figures){
		.uptime_ns = (uint64_t)uptime,
		.handoffs = stats.handoffs,
		.doorbells = stats.handoffs_rung,
		.core_moves = READ_ONCE(stats.splits),
		.spin_backoffs = READ_ONCE(stats.backoffs),
		.sleeps = stats.sleeps,
		.faults = stats.faults,
		.fresh_pages = stats.cold_frames,
		.mapping_batches = stats.batches,
		.mapping_changes = stats.mapping_ops,
		.stubs = stats.stubs,
		.guest_threads = stats.host_threads,
		.host_calls = lock->host_calls,
		.lock_holds = lock->holds,
		.lock_held_ns = (uint64_t)((double)lock->held_ticks * tick),
		.lock_longest_ns = (uint64_t)((double)lock->longest_ticks * tick),
		.lock_waits = lock->waits,
		.lock_waited_ns = (uint64_t)((double)lock->waited_ticks * tick),
	};
}

void stats_log(void)
{
	log_debug(
		"hand-offs: %lu, of which %lu by doorbell; %lu moves to another core, %lu bans on spinning; %lu sleeps",
		stats.handoffs, stats.handoffs_rung, stats.splits, stats.backoffs, stats.sleeps);
	log_debug("memory: %lu faults, %lu mapping changes in %lu batches, %lu fresh pages, peak %lu KiB", stats.faults,
		  stats.mapping_ops, stats.batches, stats.cold_frames, charge_peak() / KIB);
	log_debug("host tasks: %lu stubs, %lu guest threads", stats.stubs, stats.host_threads);
	struct stats_figures now = stats_read();
	log_debug("%lu host calls; the kernel lock was held %lu times, for %lu of %lu us, and awaited %lu times, for "
		  "%lu us",
		  now.host_calls, now.lock_holds, now.lock_held_ns / MICROSECOND, now.uptime_ns / MICROSECOND,
		  now.lock_waits, now.lock_waited_ns / MICROSECOND);
}
