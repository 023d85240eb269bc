/* Signals: sending, stopping and continuing, and delivery. Only signal_deliver() sleeps. */
#pragma once

#include <signal.h>

#include "platform/base/list.h"
#include "platform/platform.h"

struct process;
struct process_group;
struct task;

#define SIGNAL_COUNT 64
#define SIGNAL_BIT(signo) ((uint64_t)1 << ((signo)-1))

/* The guest's siginfo. */
struct abi_siginfo {
	int32_t signo, error, code, padding;
	union {
		struct {
			int32_t pid;
			uint32_t uid;
			uint64_t value;
		} sender;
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
		uint8_t bytes[112];
	};
};
_Static_assert(sizeof(struct abi_siginfo) == 128, "siginfo");

struct task_signals {
	uint64_t pending;
	bool stopped; /* parked in a group stop */
};

struct process_signals {
	uint64_t pending;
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
/* For a fault of the current task: it cannot be blocked or ignored. `stop` has the details. */
void signal_force(struct task *task, const struct stop *stop);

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
