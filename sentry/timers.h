/* A process's interval timers, POSIX timers and CPU time limit. Zeroed is none. */
#pragma once

#include "platform/base/list.h"

struct process;

struct process_timers {
	struct list posix;
};

/* Deletes the POSIX timers. */
void timers_exec(struct process *process);
/* Deletes all, when the last task exits. */
void timers_exit(struct process *process);
/* After RLIMIT_CPU was set or inherited. */
void timers_cpu_limit_changed(struct process *process);
