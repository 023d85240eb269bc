/* A task's blocked signals, and what they leave for it to act on. */
#include "sentry/signal/internal.h"

void signal_refresh(struct task *task)
{
	uint64_t pending = signal_pending(task);
	uint64_t blocked = context_sigmask(task->context);
	context_set_pending(task->context, pending);
	task->caller.interrupted = task->exiting || task->caller.killed || group_stop_is_due(task) ||
				   task->signals.traps_due || (pending & ~blocked);

	uint64_t declined = task->signals.chosen & blocked;
	task->signals.chosen &= pending & ~blocked;
	signal_pass_on(task->process, declined);
}

void signal_set_mask(struct task *task, uint64_t mask)
{
	context_set_sigmask(task->context, mask & ~UNBLOCKABLE_SIGNALS);
	signal_refresh(task);
}

bool signal_take(struct task *task, uint64_t set, struct abi_siginfo *info)
{
	return queue_take(&task->signals.queue, set, info) || queue_take(&task->process->signals.queue, set, info);
}

void signal_mask_for_call(struct task *task, uint64_t mask)
{
	task->signals.saved_mask = context_sigmask(task->context);
	task->signals.mask_saved = true;
	signal_set_mask(task, mask);
}

void signal_restore_mask(struct task *task, bool interrupted)
{
	if (!task->signals.mask_saved)
		return;
	if (interrupted) {
		/* signal_deliver() must run even if another task has taken the signal. */
		task->caller.interrupted = true;
		return;
	}
	task->signals.mask_saved = false;
	signal_set_mask(task, task->signals.saved_mask);
}

bool signal_blocked_or_ignored(const struct task *task, int signo)
{
	return (context_sigmask(task->context) & SIGNAL_BIT(signo)) ||
	       signal_action(task->process, signo)->handler == ABI_SIG_IGN;
}

struct signal_summary signal_summary(const struct task *task)
{
	struct signal_summary summary = {
		.pending = task->signals.queue.pending,
		.shared_pending = task->process->signals.queue.pending,
		.blocked = task->context ? context_sigmask(task->context) : 0,
	};
	for (int signo = 1; signo <= SIGNAL_COUNT; signo++) {
		uint64_t handler = signal_action(task->process, signo)->handler;
		if (handler == ABI_SIG_IGN)
			summary.ignored |= SIGNAL_BIT(signo);
		else if (handler != ABI_SIG_DFL)
			summary.caught |= SIGNAL_BIT(signo);
	}
	return summary;
}
