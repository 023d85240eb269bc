/* Descriptors that refer to a process. */
#pragma once

#include "sentry/task.h"

/* Returns a new close-on-exec descriptor of `t`. `flags` may hold O_NONBLOCK. */
MUST_USE int pidfd_add(struct task *t, struct process *process, uint32_t flags);
/* Borrowed, or NULL if `file` is NULL or no pidfd. The process may have been reaped. */
struct process *pidfd_process(const struct file *file);
