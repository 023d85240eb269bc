/* Core dumps. Each thread leaves its registers as it exits, and the last one writes the file. */
#pragma once

#include "sentry/task.h"

/* Whether dying of this signal would leave a core. */
bool core_is_due(const struct task *task, int signo);
/* The current task is about to kill its process for `info`. If that leaves a core, prepares it. */
void core_begin(struct task *task, const struct abi_siginfo *info);
/* For each exiting task of a process that has a `core`, while it still has its memory. May sleep. */
void core_task_exits(struct task *task);
