/* The kernel lock. All sentry code runs with it held, and so needs no other lock.
 * It is dropped only by calls whose comment says that they sleep or block. Across one of those,
 * hold references to what you use and check your conditions again. */
#pragma once

#include "platform/base/base.h"

void kernel_lock(void);
/* Also carries out the wake-ups that were made while it was held. */
void kernel_unlock(void);

/* Times are in ticks of the processor's counter. A thread's host calls are added when it next takes the lock. */
struct lock_usage {
	uint64_t holds, held_ticks, longest_ticks, waits, waited_ticks, host_calls;
};

const struct lock_usage *kernel_lock_usage(void);

/* Evaluates a host call that may block with the lock dropped. */
#define UNLOCKED(call)                          \
	({                                      \
		kernel_unlock();                \
		__auto_type unlocked_ = (call); \
		kernel_lock();                  \
		unlocked_;                      \
	})

/* The platform's hook: runs under the lock, on a caller's own thread, before and after each sleep. */
extern void (*sleep_observer)(bool asleep);
/* The timers' hook: runs once, when the lock is about to be dropped. */
extern void (*before_unlock)(void);
