/* Who may change how a task is scheduled. */
#pragma once

#include "sentry/task.h"

#define NICE_MIN (-20)
#define NICE_MAX 19

/* Whether `t` has the same user as `target`, and no fewer capabilities, or else CAP_SYS_NICE. */
bool may_reschedule(const struct task *t, const struct task *target);
/* Whether RLIMIT_NICE lets `target` be this favoured. */
bool nice_is_within_limit(const struct task *target, int nice);
