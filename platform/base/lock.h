/* The kernel lock. All sentry code runs with it held, and so needs no other lock.
 * It is dropped only by calls whose comment says that they sleep or block. Across one of those,
 * hold references to what you use and check your conditions again. */
#pragma once

#include "platform/base/base.h"

void kernel_lock(void);
/* Also carries out the wake-ups that were made while it was held. */
void kernel_unlock(void);
/* Leaves them to wakes_pay() or the next kernel_unlock(). This thread must not block before one of those. */
void kernel_unlock_owing_wakes(void);
bool wakes_are_owed(void);
void wakes_pay(void);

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
/* And the sleep itself, without the lock: it may end early, and must once `*word` has changed and been woken. */
extern void (*sleep_method)(const uint32_t *word, uint32_t value, int64_t timeout);
/* The timers' hook: runs once, when the lock is about to be dropped. */
extern void (*before_unlock)(void);
