/* A process's interval timers, POSIX timers and CPU time limit. Zeroed is none. */
#pragma once

#include "sentry/signal.h"
#include "sentry/time/countdown.h"

#define INTERVAL_TIMER_COUNT 3

struct interval_timer {
	struct countdown countdown;
	struct queued_signal signal;
	struct process *process;
};

struct process_timers {
	struct interval_timer interval[INTERVAL_TIMER_COUNT]; /* by ITIMER_* */
	struct tree posix; /* by id */
	int32_t next_id;
	struct countdown cpu_limit;
	struct list dormant; /* countdowns on this process's CPU clocks, while none of its tasks runs */
};

/* Deletes the POSIX timers. */
void timers_exec(struct process *process);
/* Deletes all, when the last task exits. */
void timers_exit(struct process *process);
/* After RLIMIT_CPU was set or inherited. */
void timers_cpu_limit_changed(struct process *process);

/* Call before each run of a task's context. */
static inline void timers_before_run(struct process_timers *timers)
{
	if (unlikely(!list_empty(&timers->dormant)))
		countdowns_rouse(&timers->dormant);
}
