/* When a guest thread and the sentry thread that serves it should each have a core and spin on their slot.
 * That takes a whole core to save a hand-off for each stop, so it is for threads that stop often while one is free. */
#pragma once

#include "platform/cores.h"

/* One for each guest thread. Only its sentry thread touches it, which needs no lock. */
struct spinner {
	bool spinning;
	nanos resumed_at, interval; /* the latter is a moving average of the time between stops */
	uint32_t stops, usual_stops; /* in this spell of spinning, and a moving average over spells */
};

/* `handoff` is about what a stop costs without spinning. All other times follow from it. */
void spin_init(unsigned cpus, nanos handoff);

/* Call as the guest resumes. Decides whether to spin for its next stop. */
bool spin_decide(struct spinner *spinner);
/* Call after that. Pays the wake-ups that this thread owes, unless they would end a spin that is worth more. */
void spin_pay_wakes(const struct spinner *spinner);
void spin_end(struct spinner *spinner);
/* Spins for a bounded time, and returns whether `*turn` has left TURN_GUEST. `*guest_cpu` is where the guest runs. */
bool spin_for_turn(struct spinner *spinner, const uint32_t *turn, const uint32_t *guest_cpu);

/* The sleep_method. A core that has gone idle is slow to wake, so a thread whose sleeps are short polls first. */
void spin_sleep(const uint32_t *word, uint32_t value, nanos timeout);
