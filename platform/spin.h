/* When a guest thread and the sentry thread that serves it should each have a core and spin on their slot.
 * That takes a whole core to save a hand-off for each stop, so it is for threads that stop often while one is free. */
#pragma once

#include "platform/base/clock.h"

#define CPU_UNKNOWN UINT32_MAX

/* One for each guest thread. Only its sentry thread touches it, which needs no lock. */
struct spinner {
	bool spinning;
	nanos resumed_at, interval; /* the latter is a moving average of the time between stops */
	nanos saved; /* by spinning, less what it has lost */
};

/* `handoff` is about what a stop costs without spinning. All other times follow from it. */
void spin_init(unsigned cpus, nanos handoff);
/* Counts contexts that start or stop wanting a processor. */
void spin_count_runnable(int change);

/* Call as the guest resumes. Decides whether to spin for its next stop. */
bool spin_decide(struct spinner *spinner);
void spin_end(struct spinner *spinner);
/* Spins for a bounded time, and returns whether `*turn` has left TURN_GUEST. `*guest_cpu` is where the guest runs. */
bool spin_for_turn(struct spinner *spinner, const uint32_t *turn, const uint32_t *guest_cpu);

uint32_t this_cpu(void);
