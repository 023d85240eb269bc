/* A timer on any guest clock, under every kind of timer that a guest can set.
 * It fires once. A periodic one fires again only after countdown_consume(), so one that nobody
 * consumes costs nothing, and the periods that it missed are counted by division. */
#pragma once

#include "platform/base/events.h"
#include "platform/base/list.h"
#include "sentry/time/clocks.h"

/* Zeroed is disarmed. */
struct countdown {
	struct timer timer;
	struct list dormant_node;
	struct guest_clock clock; /* its owner keeps the clock alive */
	nanos expiry; /* on that clock; 0 while disarmed */
	nanos interval;
	nanos poll_delay; /* of a CPU clock */
	void (*expired)(struct countdown *countdown); /* must not sleep */
};

/* A `value` of 0 stands for a disarmed timer, and an `interval` of 0 for one that is not periodic. */
struct timer_setting {
	nanos value, interval;
};

/* `expired` may be NULL, for a timer that is only ever read. It runs at once for a time that is past. */
void countdown_set(struct countdown *countdown, const struct guest_clock *clock, struct timer_setting setting,
		   bool absolute, void (*expired)(struct countdown *countdown));
void countdown_stop(struct countdown *countdown);
/* The time until the next expiry. */
struct timer_setting countdown_get(const struct countdown *countdown);
/* How often it has expired since it was set or consumed. */
uint64_t countdown_expirations(const struct countdown *countdown);
/* Returns the same, starts the count anew, and lets a periodic countdown fire again. */
uint64_t countdown_consume(struct countdown *countdown);

/* Restarts countdowns that were put aside while their CPU clock stood still. */
void countdowns_rouse(struct list *dormant);
