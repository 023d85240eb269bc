/* What the parts of the signal code share.
 *
 * A task's mask can change while it runs, unseen by the sentry. So each pending process-wide signal
 * is either `chosen` by one interrupted task, which passes it on if it has blocked it meanwhile, or
 * in the pending set of every task's context, so that the first to unblock it stops. */
#pragma once

#include "sentry/abi/signal.h"

#define UNBLOCKABLE_SIGNALS (SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGSTOP))
#define STOP_SIGNALS (SIGNAL_BIT(SIGSTOP) | SIGNAL_BIT(SIGTSTP) | SIGNAL_BIT(SIGTTIN) | SIGNAL_BIT(SIGTTOU))

static inline bool signal_valid(int signo)
{
	return signo >= 1 && signo <= SIGNAL_COUNT;
}

static inline int lowest_signal(uint64_t set)
{
	return __builtin_ctzll(set) + 1;
}

static inline uint64_t signal_pending(const struct task *task)
{
	return task->signals.queue.pending | task->process->signals.queue.pending;
}

/* actions.c */

/* Other flags are dropped, which is how a program learns that they are unknown. */
#define KNOWN_ACTION_FLAGS                                                                                \
	(SA_NOCLDSTOP | SA_NOCLDWAIT | SA_SIGINFO | SA_ONSTACK | SA_RESTART | SA_NODEFER | SA_RESETHAND | \
	 ABI_SA_EXPOSE_TAGBITS | ABI_SA_RESTORER)

struct signal_actions {
	struct ref ref;
	uint64_t version; /* no two states of any actions have the same, and none has 0 */
	struct abi_sigaction of[SIGNAL_COUNT];
};

enum signal_effect {
	EFFECT_IGNORE,
	EFFECT_HANDLE,
	EFFECT_STOP,
	EFFECT_KILL,
};

static inline const struct abi_sigaction *signal_action(const struct process *process, int signo)
{
	if (unlikely(process->signals.actions_holder))
		offers_settle_actions(process->signals.actions_holder);
	return &process->signals.actions->of[signo - 1];
}

enum signal_effect signal_effect(const struct process *process, int signo);
void signal_set_action(struct process *process, int signo, const struct abi_sigaction *action);
/* Leaves its pending signals alone. */
void signal_reset_handler(struct process *process, int signo);
/* Gives them a new version. */
void actions_stamp(struct signal_actions *actions);
/* Gives the child's process the parent's actions, shared or copied, or else the default ones. */
MUST_USE int actions_inherit(struct process *child, const struct process *parent, uint64_t clone_flags);
MUST_USE int actions_exec(struct process *process);
void actions_unref(struct signal_actions *actions);

/* queue.c */

/* Counts one more signal against the real user of `task`. NULL if there is no room for it. */
MUST_USE struct signal_account *signal_account_take(const struct task *task, bool past_limit);
void signal_account_return(struct signal_account *account);

/* Queues a copy of `info`, counted against `target`. -EAGAIN if it may not be queued without. */
MUST_USE int queue_add(struct signal_queue *queue, const struct task *target, const struct abi_siginfo *info);
MUST_USE struct queued_signal *queue_entry_new(const struct task *target, const struct abi_siginfo *info,
					       bool past_limit);
void queue_add_entry(struct signal_queue *queue, struct queued_signal *entry);
/* Takes the most urgent of the signals in `set`, if there is one. */
MUST_USE bool queue_take(struct signal_queue *queue, uint64_t set, struct abi_siginfo *info);
void queue_discard(struct signal_queue *queue, uint64_t set);
/* Takes a timer's entry back, if it is pending or muted, without calling `consumed`. */
void signal_withdraw(struct queued_signal *entry);

/* send.c */

/* Sends a timer's own entry to a task, or to the process if that is NULL. If the signal is ignored,
 * the entry is muted, and counts as consumed only once the action changes. */
void signal_send_entry(struct process *process, struct task *task, struct queued_signal *entry);
/* Drops the signals in `set` from the process's queue and from those of its tasks. */
void signal_discard(struct process *process, uint64_t set);
/* Finds other tasks for those of the process-wide signals in `set` that are still pending. */
void signal_pass_on(struct process *process, uint64_t set);
void signal_interrupt(struct task *task);

/* mask.c, for the current task */

/* Brings caller.interrupted and the context's pending set up to date. */
void signal_refresh(struct task *task);
void signal_set_mask(struct task *task, uint64_t mask);
/* Takes a signal in `set` from the task's queue, or else from the process's. */
MUST_USE bool signal_take(struct task *task, uint64_t set, struct abi_siginfo *info);

/* stop.c */

static inline bool group_stop_is_due(const struct task *task)
{
	return task->process->signals.stop_signal && !task->signals.excused;
}

void group_stop_begin(struct process *process, int signo);
/* Sleeps until the process is continued or the task is killed. */
void group_stop_park(struct task *task);
/* Reports the stop if no task is left running. */
void group_stop_check(struct process *process);
void group_continue(struct process *process);

/* frame.c */

/* Writes out the x87 and SSE registers of an image that only marks them as being in their initial state. */
void xsave_spell_out_legacy_state(struct abi_xsave_head *head);
/* Sets the task up to run a handler and then return to `old_mask`. May block. */
MUST_USE int frame_push(struct task *task, const struct abi_sigaction *action, const struct abi_siginfo *info,
			uint64_t old_mask);
/* Undoes that, from a frame that the guest may have changed in any way. May block. */
MUST_USE int frame_pop(struct task *task);

/* altstack.c */

/* Whether a handler that starts at the stack pointer `sp` is nested on the alternate stack. */
bool altstack_in_use(const struct task *task, uint64_t sp);
bool altstack_contains(const struct task *task, uint64_t sp);
struct abi_sigstack altstack_get(const struct task *task);
int altstack_set(struct task *task, const struct abi_sigstack *stack);
void altstack_disable(struct task *task);

/* deliver.c */

/* For a frame that cannot be written or read. */
void signal_force_bad_frame(struct task *task);

/* signalfd.c */

MUST_USE struct file *signalfd_new(uint64_t set, uint32_t flags);
MUST_USE int signalfd_change(struct file *file, uint64_t set);
/* After a signal was queued for the process or one of its tasks. */
void signalfd_notify(int signo);
