/* The saved forms of the sentry's objects, as platform/base/saved.h has them. Each is loaded by the name beside it. */
#pragma once

#include "fs/saved.h"
#include "platform/base/namespace.h"

struct countdown;
struct guest_clock;
struct process;
struct queued_signal;
struct task;

extern const struct saved_type saved_task; /* "task" */
extern const struct saved_type saved_process; /* "process" */
extern const struct saved_type saved_process_group; /* "process-group" */
extern const struct saved_type saved_container; /* "container" */
extern const struct saved_type saved_mm; /* "address-space" */
extern const struct saved_type saved_pid_namespace; /* "pid-namespace" */
extern const struct saved_type saved_ipc_namespace; /* "ipc-namespace" */
extern const struct saved_type saved_undo_list; /* "semaphore-undos" */
extern const struct saved_type saved_seccomp_filter; /* "seccomp-filter" */

/* Each of these stands for all of a part's own state, and is its own object. */
extern const struct saved_type saved_pid_numbers, saved_first_ipc_namespace;

/* A link, named for the kind. The second gives a reference, or NULL for the sandbox's first namespace. */
void save_namespace(const struct namespace_base *base, enum namespace_kind kind);
struct namespace_base *load_namespace(const struct record *record, enum namespace_kind kind);

/* The parts that have no record of their own. Each adds fields to its owner's. */

/* In the root's `create` step, before any address space. */
void save_layout(void);
void load_layout(const struct record *record);
void save_vdso(void);
void load_vdso(const struct record *record);
/* In the root's `link` step. */
void save_id_totals(void);
void load_id_totals(const struct record *record);

/* The registers and the extended state, of a frozen task. The second may block. */
void save_processor(const struct task *task);
void load_processor(const struct record *record, struct task *task);
/* Fails unless this processor has all that the saved one had. */
void save_processor_features(void);
void load_processor_features(const struct record *record);

/* Timers are loaded in the `link` step, and signals, which may be theirs, in the next. */
void save_timers(const struct process *process);
void load_timers(const struct record *record, struct process *process);
void save_process_signals(const struct process *process);
void load_process_signals(const struct record *record, struct process *process);
void save_task_signals(const struct task *task);
void load_task_signals(const struct record *record, struct task *task);
/* Every process has these from its `create` step on. */
void load_signal_actions(const struct record *record, struct process *process);

/* As a group. `clock` is its owner's, and `expired` is as for countdown_set(). */
void save_countdown(const char *name, const struct countdown *countdown);
void load_countdown(const struct record *group, struct countdown *countdown, const struct guest_clock *clock,
		    void (*expired)(struct countdown *countdown));
