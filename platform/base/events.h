/* Timers and readiness of host descriptors. Their callbacks run with no caller and with the kernel lock
 * held, so once a stop call returns its callback will not run. Callbacks must not sleep. */
#pragma once

#include "platform/base/clock.h"
#include "platform/base/lock.h"
#include "platform/base/tree.h"

/* Zeroed, with `fire` set, is a stopped timer. */
struct timer {
	struct tree_node node;
	void (*fire)(struct timer *timer);
};

/* Fires once at `deadline` on the monotonic clock. Moves a timer that is already started. */
void timer_start(struct timer *timer, nanos deadline);
/* Fires as soon as can be: on this thread, if it calls timers_fire_soon() before it drops the lock. That saves waking
 * the event thread. */
void timer_start_soon(struct timer *timer);
void timer_stop(struct timer *timer);

/* For a thread that is in the middle of nothing. */
static inline bool timers_are_waiting(void)
{
	return before_unlock != NULL;
}
void timers_fire_soon(void);

static inline bool timer_started(const struct timer *timer)
{
	return tree_linked(&timer->node);
}

/* Edge-triggered: `ready` runs when the host reports a change, with POLL* bits. */
struct host_watch {
	struct tree_node node;
	int fd;
	void (*ready)(struct host_watch *watch, uint32_t events);
};

/* -EPERM for a descriptor that is always ready, such as a regular file. */
MUST_USE int host_watch_start(struct host_watch *watch, int fd, uint32_t events);
/* Call it before closing the descriptor. Does nothing to a watch that is not started. */
void host_watch_stop(struct host_watch *watch);

/* Opens what the loop needs; called before the sentry's filter is in place. */
MUST_USE int events_init(void);
/* Turns this thread, which holds the kernel lock, into the event loop. */
_Noreturn void events_run(void);
