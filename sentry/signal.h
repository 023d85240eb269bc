/* Signals: sending, stopping and continuing, and delivery. Only signal_deliver() sleeps. */
#pragma once

#include <signal.h>

#include "platform/base/list.h"
#include "platform/base/tree.h"
#include "platform/platform.h"

struct process;
struct process_group;
struct signal_account;
struct signal_actions;
struct task;

#define SIGNAL_COUNT 64
#define STATUS_DUMPED_CORE 0x80 /* in what wait() gives */
#define SIGNAL_BIT(signo) ((uint64_t)1 << ((signo)-1))

struct abi_sender {
	int32_t pid;
	uint32_t uid;
	uint64_t value;
};

/* The guest's siginfo. */
struct abi_siginfo {
	int32_t signo, error, code, padding;
	union {
		struct abi_sender sender;
		struct {
			int32_t id, overrun;
			uint64_t value;
		} timer;
		struct {
			int32_t pid;
			uint32_t uid;
			int32_t status, padding;
			int64_t user_ticks, system_ticks;
		} child;
		struct {
			uint64_t addr;
		} fault;
		struct {
			int64_t band;
			int32_t fd;
		} poll;
		struct {
			uint64_t addr;
			uint32_t number, architecture;
		} call;
		uint8_t bytes[112];
	};
};
_Static_assert(sizeof(struct abi_siginfo) == 128, "siginfo");

/* The signals that await a task or a process. Zeroed is empty. */
struct signal_queue {
	uint64_t pending;
	struct tree entries; /* by number, then age; a pending signal has none if there was no room */
};

struct queued_signal {
	struct tree_node node;
	struct signal_queue *queue; /* NULL unless it is pending */
	struct signal_account *account;
	struct abi_siginfo info;
	/* The rest is for a timer, which owns its entry and sleeps until the signal is consumed.
	 * `consumed` may amend `info`, which is NULL if the signal was discarded. */
	void (*consumed)(struct queued_signal *entry, struct abi_siginfo *info);
	struct list muted_node;
};

struct task_signals {
	struct signal_queue queue;
	uint64_t chosen; /* process-wide signals that this task must take or pass on */
	uint64_t awaited; /* by sigtimedwait(), which takes them although they are blocked */
	uint64_t saved_mask;
	bool mask_saved;
	bool stopped; /* parked in a group stop */
	bool excused; /* from the present group stop, which it has reported to its tracer */
	uint8_t traps_due; /* reasons to stop for its tracer */
	struct {
		uint64_t base, size; /* no size: there is none */
		uint32_t flags;
	} altstack;
	struct {
		uint64_t trap, error, addr;
	} last_fault;
};

struct process_signals {
	struct signal_queue queue;
	struct signal_actions *actions;
	struct task *actions_holder; /* runs with them on offer */
	struct list muted; /* entries of timers whose signal is ignored */
	int stop_signal; /* from the start of a group stop until SIGCONT */
	uint32_t parked;
	bool stopped; /* every task is parked */
	/* For wait(), which clears them: the signal of an unreported stop, and an unreported continue. */
	int report_stop;
	bool report_continue;
};

/* These check no permission. They fail only with -EAGAIN, for a real-time signal with no room. */
int signal_send_task(struct task *task, const struct abi_siginfo *info);
int signal_send_process(struct process *process, const struct abi_siginfo *info);
/* With SI_KERNEL. */
void signal_kernel_process(struct process *process, int signo);
void signal_kernel_group(struct process_group *group, int signo);
/* As from a process that the guest cannot see. */
void signal_from_outside(struct process *process, int signo);
/* For a fault of the current task: it cannot be blocked or ignored. `stop` has the details. */
void signal_force(struct task *task, const struct stop *stop);
void signal_force_info(struct task *task, const struct abi_siginfo *info);

/* The process and the user of `from`, as `to` knows them. */
struct abi_sender signal_sender(const struct task *from, const struct task *to);

/* Whether the current task may signal `target`, by the rules of kill(). */
bool signal_permitted(const struct task *target, int signo);
/* As kill(), or tkill() if `thread_only`, from the current task, with all their checks. `info` is
 * what the guest gave, as to rt_sigqueueinfo(), or NULL. */
MUST_USE int signal_send_checked(struct task *target, bool thread_only, int signo, const struct abi_siginfo *info);

/* Sends the parent the exit signal of a process that has become a zombie, and wakes its waits.
 * Returns true if the parent does not want zombies. */
bool signal_child_exited(struct process *child);

/* Called before each return to the guest while task->caller.interrupted is set, and after any
 * STOP_INTERRUPT or restart result. Stops, kills or builds handler frames, and settles the restart
 * of task->call. */
void signal_deliver(struct task *task);

/* For ppoll() and its kin: blocks `mask` instead until the call is over. If `interrupted`, the old
 * mask comes back only after delivery. */
void signal_mask_for_call(struct task *task, uint64_t mask);
void signal_restore_mask(struct task *task, bool interrupted);

bool signal_blocked_or_ignored(const struct task *task, int signo);

/* The masks of /proc/PID/status. */
struct signal_summary {
	uint64_t pending, shared_pending, blocked, ignored, caught;
};
struct signal_summary signal_summary(const struct task *task);

/* Life cycle. `parent` is NULL for the first task; `clone_flags` are CLONE_*. The child has its
 * context and its process, and is not running yet. The release calls also undo a failed clone. */
MUST_USE int signal_clone(struct task *child, struct task *parent, uint64_t clone_flags);
MUST_USE int signal_exec(struct task *task);
/* After the task has left process->tasks, while it still has its context. */
void signal_release_task(struct task *task);
/* When the process's last reference goes. */
void signal_release_process(struct process *process);
