/* The life of a task: made, run on a worker thread, ended and reaped. */
#pragma once

#include <linux/sched.h>

#include "sentry/task.h"

/* A task that nothing else knows of yet, with a context and `cred`. It belongs to `process`, or
 * to a new one if that is NULL. */
MUST_USE struct task *task_new(struct process *process, struct cred *cred);
/* The same, in a new process that inherits nothing. */
MUST_USE struct task *task_new_orphan(struct cred *cred, const struct limit *limits);
/* Numbers it and adds it to its process, which it leads if it is the first. */
void task_publish(struct task *task);
/* Makes a process the child of `parent`, and takes it from any other. */
void process_set_parent(struct process *process, struct task *parent);
/* Gives up its address space, files and context. Also undoes a task that was never published. */
void task_release(struct task *task);
/* Gives up the address space alone, and lets a vfork parent go on. */
void task_leave_mm(struct task *task);

/* Between these two the task is this thread's current caller, and held by a reference. */
void task_begin_serving(struct task *task);
void task_end_serving(void);
/* Runs the current task until it is told to exit, and then ends it. */
void task_loop(struct task *task);
void task_exit(struct task *task);
/* Tells the parent, if it is a zombie whose tracers have seen all its exits. It may be freed. */
void process_announce_exit(struct process *process);
/* Forgets a zombie. It is freed unless the caller holds a reference. */
void process_reap(struct process *process);
/* Tells whoever started it, if it is a command. May block. */
void command_process_ended(struct process *process);

/* Call it after a change to any id that the platform may answer for the task. */
void task_update_answers(struct task *task);
/* Takes its own reference. A task that gains privilege can no longer be inspected. */
void task_set_cred(struct task *task, struct cred *cred);
void task_set_name(struct task *task, const char *name);

/* Whether the real, effective and saved ids are all these, so that no other user's rights are in play. */
static inline bool cred_is_only(const struct cred *cred, uint32_t uid, uint32_t gid)
{
	return cred->uid == uid && cred->euid == uid && cred->suid == uid && cred->gid == gid && cred->egid == gid &&
	       cred->sgid == gid;
}

void usage_add(struct usage *total, const struct usage *part);
struct record;
void save_usage(const char *name, const struct usage *usage);
void load_usage(const struct record *record, const char *name, struct usage *usage);

struct clone_request {
	uint64_t flags; /* CLONE_*, without the signal */
	int exit_signal;
	uint64_t stack, tls; /* a `stack` of 0 keeps the parent's */
	uint64_t parent_tid, child_tid, pidfd; /* guest addresses */
};

/* Returns the child's id. May block, and for CLONE_VFORK sleeps. */
MUST_USE int64_t task_clone(struct task *parent, const struct clone_request *request);
/* Sleeps until parent->vfork_child has left the address space. */
void task_await_vfork_child(struct task *parent);
