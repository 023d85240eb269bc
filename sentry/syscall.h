/* System call dispatch, generated from syscall-tables/calls. */
#pragma once

#include "sentry/task.h"

/* Runs the handler of `number` with the arguments in the task's registers. -ENOSYS if there is none. */
int64_t syscall_dispatch(struct task *t, uint64_t number);

/* --strace. `calls` is a comma-separated list of names, or "" for all; -EINVAL for an unknown name. */
MUST_USE int strace_enable(const char *calls);
extern bool strace_enabled;

/* The parts of syscall_dispatch(): with a trace, without one, and for a number that has no handler. */
int64_t strace_call(struct task *t, uint64_t number);
int64_t syscall_run(struct task *t, uint64_t number);
int64_t syscall_unimplemented(uint64_t number);
/* Whether a guest has made that call, and it has no handler. */
bool syscall_was_missed(uint64_t number);
