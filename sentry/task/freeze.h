/* Freezing: brings every task to a point from which plain data says how it goes on.
 *
 * A task that runs stops before its next run. One that sleeps in a call stays as it is, so a sandbox that runs on
 * has noticed nothing; restored, it makes the call again with the progress that its caller has noted. */
#pragma once

#include "sentry/task.h"

enum frozen_place {
	FROZEN_BEFORE_RUN,
	FROZEN_IN_CALL,
	FROZEN_IN_GROUP_STOP,
	FROZEN_IN_VFORK,
	FROZEN_PLACES,
};

extern bool tasks_are_frozen;

/* Sleeps until all have settled, and returns NULL; they stay so until the kernel lock is next dropped, and run no
 * guest code until tasks_thaw(). Otherwise it has thawed them, and returns why it failed. */
const char *tasks_freeze(void);
void tasks_thaw(void);
/* For a task that has settled. */
enum frozen_place task_frozen_place(const struct task *task);

/* Keeps one task from guest code, once it is no longer `in_guest`. A call that it is in goes on. Holds add up. */
void task_hold(struct task *task);
void task_let_go(struct task *task);
/* For `restore --hold`. Tasks that come later run. */
void tasks_hold_for_good(void);

/* For the task loop, and for caller_ops. The first sleeps and the second blocks. */
void task_park(struct task *task);
void task_settle(struct task *task);

/* Gives every loaded task its thread, and leaves them frozen. Those that slept go back to sleep first, in their
 * old order, so that no wake-up misses them. Sleeps. */
MUST_USE int tasks_resume(void);
/* On the task's own thread: makes its call again, or whatever else it was in. */
void task_go_on(struct task *task);
