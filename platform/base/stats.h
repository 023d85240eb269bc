/* Counts of what makes a sandbox slow, for `kordon debug --stats` and the end of a --debug run. */
#pragma once

#include "platform/base/base.h"

/* The name, which is also the key in JSON, and the label. A name that ends in _ns is a time.
 * They travel in this order between versions, so add new ones at the end. */
#define STATS(X)                                            \
	X(uptime_ns, "time since the sentry started")       \
	X(handoffs, "hand-offs")                            \
	X(doorbells, "  by doorbell")                       \
	X(core_moves, "moves to another core")              \
	X(spin_backoffs, "bans on spinning")                \
	X(sleeps, "sleeps")                                 \
	X(faults, "faults")                                 \
	X(fresh_pages, "fresh host pages")                  \
	X(mapping_batches, "mapping batches")               \
	X(mapping_changes, "  changes in them")             \
	X(stubs, "stubs started")                           \
	X(guest_threads, "host threads started for guests") \
	X(host_calls, "host calls")                         \
	X(lock_holds, "holds of the kernel lock")           \
	X(lock_held_ns, "  time under it")                  \
	X(lock_longest_ns, "  longest hold")                \
	X(lock_waits, "waits for the kernel lock")          \
	X(lock_waited_ns, "  time in them, over all threads")

struct stats {
	uint64_t handoffs, handoffs_rung, splits, backoffs, sleeps;
	uint64_t faults, batches, mapping_ops, cold_frames;
	uint64_t stubs, host_threads;
};

extern struct stats stats;

struct stats_figures {
#define X(name, label) uint64_t name;
	STATS(X)
#undef X
};

/* Starts the clock. */
void stats_start(void);
struct stats_figures stats_read(void);
void stats_log(void);
