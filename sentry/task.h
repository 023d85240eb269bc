/* Tasks (guest threads) and the processes that they form.
 * A reference keeps the structure, not the thread: after exit, `mm`, `fds`, `fs` and `context` are NULL. */
#pragma once

#include <sys/resource.h>

#include "fs/fdtable.h"
#include "fs/vfs.h"
#include "platform/base/caller.h"
#include "platform/platform.h"
#include "sentry/futex.h"
#include "sentry/ns/pids.h"
#include "sentry/seccomp.h"
#include "sentry/signal.h"
#include "sentry/task/offers.h"
#include "sentry/timers.h"

#define TASK_NAME_SIZE 16
#define TASK_ID_LIMIT 4194304 /* ids lie below it */
#define CPU_LIMIT 1024

struct command;
struct container;

struct limit {
	uint64_t soft, hard;
};

struct transfers {
	uint64_t calls, bytes;
};

struct usage {
	nanos cpu_time;
	uint64_t faults, sleeps;
	struct transfers read, written; /* by the read and write families */
	uint64_t peak_resident; /* in bytes */
};

struct cpu_mask {
	uint64_t words[CPU_LIMIT / 64];
};

/* Kept and reported as on Linux. The host schedules guest threads, and heeds none of it. */
struct scheduling {
	uint32_t policy, priority; /* SCHED_*, and the real-time priority */
	bool reset_on_fork;
	uint16_t io_priority;
	uint64_t timer_slack, default_timer_slack;
	struct cpu_mask affinity;
};

struct session {
	struct ref ref;
	struct tree_node id_node;
	int32_t sid;
};

struct process_group {
	struct ref ref;
	struct tree_node id_node;
	int32_t pgid;
	struct session *session;
	struct list members; /* of process.group_node */
};

struct process {
	struct ref ref;
	int32_t pid;
	struct pid_namespace *pids; /* owns a reference */
	struct user_namespace *program_users; /* where it last executed a program; owns a reference */
	struct task *leader; /* NULL once the process is reaped */
	struct list tasks; /* those that have not exited, of task.process_node */
	uint32_t task_count;
	struct process *parent; /* NULL for a reaper, and once reaped */
	struct task *parent_task; /* which of the parent's living tasks it counts as a child of */
	struct list children, sibling_node;
	struct process_group *group;
	struct list group_node;

	struct container *container;
	struct command *command; /* if it was started from outside */
	bool shielded; /* a pid 1, on which signals have no default action */
	bool inert; /* a reaper, which runs no code and takes no signal; its task has no `mm`, `fds` or `fs` */
	bool controlled_from_outside; /* the job control of the user's shell reaches it */
	bool subreaper;
	uint64_t executions; /* since it was forked */
	bool left_terminal; /* gave up its session's terminal */
	bool huge_pages_disabled;
	int oom_score_adj, oom_score_adj_min;

	bool exiting; /* every task has been told to exit, with `exit_status` */
	bool zombie;
	int exit_status; /* as wait() reports it */
	int exit_signal;
	uint32_t unseen_exits; /* of its tasks, by their tracers; its parent must wait for those */
	struct core *core; /* while it dies of a signal that leaves one */
	struct list tracees; /* of all its tasks, of task.tracee_node */
	struct waitq child_events; /* woken when a child exits, stops or continues */
	struct waitq exit_events; /* woken when one of its own tasks exits, and when it is reaped */

	struct limit limits[RLIM_NLIMITS];
	struct usage exited_usage, children_usage;
	nanos start_time; /* monotonic */

	struct process_signals signals;
	struct process_timers timers;
};

/* How to carry on with a call that gave ERESTART_RESTARTBLOCK: restart_syscall runs it again with
 * the same arguments, and task_deadline() then gives the first attempt's deadline. */
struct restart {
	bool valid, resuming;
	uint64_t number;
	nanos deadline;
};

struct task {
	struct caller caller;
	struct ref ref;
	struct tree_node id_node;
	int32_t tid;
	struct process *process;
	struct list process_node;
	char name[TASK_NAME_SIZE];
	bool exiting; /* it runs no more guest code */
	bool in_guest; /* inside context_run() */

	struct context *context;
	struct regs regs;
	int64_t call; /* the number of the call being served or just ended; -1 after any other stop */
	struct restart restart;
	struct task *tracer; /* borrowed: it detaches before it exits */
	struct tracing *tracing;
	struct list tracee_node;

	struct mm *mm;
	struct fdtable *fds;
	struct fs_context *fs;
	/* Each owns a reference. The pid namespace is its children's; see namespace_of() for its own. */
	struct namespace_base *namespaces[NAMESPACE_KINDS];
	struct pid_aliases *aliases; /* from task_reserve_numbers() until it is published */
	struct task *vfork_parent; /* asleep until this task leaves its address space */
	struct task *vfork_child; /* a reference, while this task is that parent */
	struct {
		bool parked, is_held_for_good;
		uint32_t holds;
		uint8_t place; /* an enum frozen_place, from a restore until its thread starts */
		uint64_t sleep_number;
		void *fpu; /* from malloc */
	} frozen;

	int nice;
	struct scheduling scheduling;
	uint32_t personality;
	int parent_death_signal;
	bool no_new_privs;
	struct task_seccomp seccomp;
	struct undo_list *semaphore_undos; /* NULL until it has or shares any */
	struct usage usage; /* complete only after exit: see task_usage() */
	nanos start_time;
	nanos earlier_cpu_time; /* before it was restored */

	struct task_signals signals;
	struct task_futexes futexes;
	struct task_offers offers;
};

/* Only for code that runs in a system call or a fault. */
static inline struct task *current_task(void)
{
	return container_of(current, struct task, caller);
}

struct task *task_ref(struct task *task);
void task_unref(struct task *task);
DEFINE_AUTO(task, task_unref)
struct process *process_ref(struct process *process);
void process_unref(struct process *process);
DEFINE_AUTO(process, process_unref)

/* Borrowed, or NULL. Zombies are found too. */
struct task *task_find(int32_t tid);
struct process *process_find(int32_t pid);
struct process_group *process_group_find(int32_t pgid);
/* The task, or the process, with the lowest id above this one. */
struct task *task_after(int32_t tid);
struct process *process_after(int32_t pid);
/* The same among those that a pid namespace holds, by their numbers there. */
struct task *task_after_in(const struct pid_namespace *pids, int32_t number);
struct process *process_after_in(const struct pid_namespace *pids, int32_t number);

/* The number by which `viewer` knows an id, and the id that it means by a number. 0 if there is none. */
static inline int32_t pid_shown(const struct task *viewer, int32_t id)
{
	return pid_number_in(viewer->process->pids, id);
}

static inline int32_t pid_meant(const struct task *viewer, int32_t number)
{
	return pid_id_in(viewer->process->pids, number);
}

/* The number by which a task knows itself. */
static inline int32_t task_own_tid(const struct task *task)
{
	return pid_shown(task, task->tid);
}

/* For a number that a guest gave. */
static inline struct task *task_named(const struct task *viewer, int32_t number)
{
	return task_find(pid_meant(viewer, number));
}

bool process_group_is_orphaned(const struct process_group *group);

struct task_totals {
	uint32_t tasks, running, limit;
	int32_t last_id;
	uint64_t created;
};
struct task_totals task_totals(void);

/* An open file of any task, or NULL. */
MUST_USE struct file *task_get_file(struct task *task, uint32_t fd);

nanos task_cpu_time(struct task *task);
struct usage task_usage(struct task *task);
/* Of its living and exited tasks, without children. */
struct usage process_usage(struct process *process);

/* The deadline of a call that waits for `duration`; keeps it for a restart. */
nanos task_deadline(struct task *task, nanos duration);

/* Tells the task to exit, and wakes or interrupts it. Neither of these two sleeps or frees anything. */
void task_kill(struct task *task);
/* The same for every task. The first status given is the one that wait() reports. */
void process_kill(struct process *process, int status);

/* Whether the current caller may look into the task, as through /proc/PID/environ. */
bool task_may_inspect(const struct task *task);
/* The same by its real ids, as for ptrace(). */
bool task_may_trace(const struct task *task);
