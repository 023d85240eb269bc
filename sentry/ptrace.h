/* Tracing, as the rest of the sentry meets it. The host's ptrace has no part in it: a traced task
 * parks its own sentry thread, and the tracer works on the state that the sentry holds.
 * Unless a comment says otherwise, these are for the current task, only if it has a tracer, and may sleep. */
#pragma once

#include <linux/ptrace.h>

#include "sentry/task.h"

/* For any process. Its parent then hears of its stops as a tracer, and not again as a parent. */
static inline bool process_is_traced_by_parent(const struct process *process)
{
	return process->leader->tracer && process->leader->tracer->process == process->parent;
}

/* Around a system call, whose number is in task->call. The first says whether to make it. */
MUST_USE bool ptrace_call_begins(struct task *task);
void ptrace_call_ends(struct task *task);

/* Whether any task has a tracer who asked for this PTRACE_EVENT_*. */
bool ptrace_wants(const struct task *task, int event);
/* Stops for the event, if that is so. */
void ptrace_event(struct task *task, int event, uint64_t message);

/* Lets the tracer see and change a signal. False if nothing is left to deliver. */
MUST_USE bool ptrace_signal(struct task *task, struct abi_siginfo *info);
/* Stops for a group stop, or for what signals.traps_due holds. */
void ptrace_trap(struct task *task);
/* Before and after a handler's frame is built. */
void ptrace_clear_step(struct task *task);
void ptrace_handler_entered(struct task *task);
/* For any traced task: its process was continued. Does not sleep. */
void ptrace_continued(struct task *task);

/* The event that a clone is, or 0. */
int ptrace_clone_event(const struct task *parent, uint64_t flags, int exit_signal);
/* Before and after the child is published. Neither sleeps. */
MUST_USE int ptrace_prepare_child(struct task *child, const struct task *parent);
void ptrace_adopt_child(struct task *child, const struct task *parent, uint64_t flags, int event);

/* Whether the tracer may keep a task that gains privileges. */
bool ptrace_is_privileged(const struct task *task);
void ptrace_executed(struct task *task, int32_t former_tid);

/* The first step of an exit, and the last. The second keeps the task listed until its tracer has seen it. */
void ptrace_exiting(struct task *task);
void ptrace_exited(struct task *task);
/* For any process, on SIGKILL: ends the stops of tasks that were exiting already. Does not sleep. */
void ptrace_hasten_exit(struct process *process);
/* For a zombie with exits unseen: tells its leader's tracer once the leader's is the only one. */
void ptrace_offer_exit(struct process *process);

/* Neither sleeps. A task that has exited may be freed. */
void ptrace_detach(struct task *task);
void ptrace_detach_all(struct task *tracer);

/* For any task. */
bool ptrace_is_stopped(const struct task *task);
/* For wait(): the status that a traced task has to report, or -1. */
int ptrace_status(const struct task *task, bool with_exits);
/* The tracer has seen that. The task may be freed. */
void ptrace_status_taken(struct task *task);
