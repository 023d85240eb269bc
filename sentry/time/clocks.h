/* The clocks that a guest can name. Its monotonic and boot clocks count from the sandbox's start. */
#pragma once

#include "platform/base/clock.h"

struct process;
struct task;

enum clock_kind {
	CLOCK_KIND_MONOTONIC,
	CLOCK_KIND_REALTIME,
	CLOCK_KIND_CPU,
};

/* Both pointers are borrowed, unless guest_clock_hold() was called. */
struct guest_clock {
	enum clock_kind kind;
	struct process *process; /* whose processor time it counts */
	struct task *task; /* NULL for all of the process's */
};

/* The clock that `t` means by `id`, or -EINVAL. */
MUST_USE int guest_clock_find(struct task *t, int32_t id, struct guest_clock *clock);
/* The same for a sleep or a timer, which some clocks do not support. */
MUST_USE int guest_clock_find_for_wait(struct task *t, int32_t id, struct guest_clock *clock);
void guest_clock_hold(const struct guest_clock *clock);
void guest_clock_release(const struct guest_clock *clock);

nanos guest_clock_read(const struct guest_clock *clock);
/* The time on clock_monotonic() at which a clock that is not a CPU clock will show `time`. */
nanos guest_clock_deadline(const struct guest_clock *clock, nanos time);

/* A time that is relative must not move when the host's realtime clock is set. */
static inline struct guest_clock guest_clock_for(const struct guest_clock *clock, bool absolute)
{
	return clock->kind == CLOCK_KIND_REALTIME && !absolute ? (struct guest_clock){ .kind = CLOCK_KIND_MONOTONIC }
							       : *clock;
}
