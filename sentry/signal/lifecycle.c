/* What becomes of signal state at clone, exec and exit. */
#include <linux/sched.h>

#include "sentry/signal/internal.h"

int signal_clone(struct task *child, struct task *parent, uint64_t clone_flags)
{
	if (!(clone_flags & CLONE_THREAD)) {
		int err = actions_inherit(child->process, parent ? parent->process : NULL, clone_flags);
		if (err < 0)
			return err;
	}
	/* Two tasks that run at once in one space cannot share a stack. */
	if (!parent || (clone_flags & (CLONE_VM | CLONE_VFORK)) == CLONE_VM)
		altstack_disable(child);
	else
		child->signals.altstack = parent->signals.altstack;
	signal_set_mask(child, parent ? context_sigmask(parent->context) : 0);
	return 0;
}

int signal_exec(struct task *task)
{
	altstack_disable(task);
	return actions_exec(task->process);
}

void signal_release_task(struct task *task)
{
	queue_discard(&task->signals.queue, UINT64_MAX);
	signal_pass_on(task->process, task->signals.chosen);
	task->signals.chosen = 0;
	group_stop_check(task->process);
}

void signal_release_process(struct process *process)
{
	queue_discard(&process->signals.queue, UINT64_MAX);
	actions_unref(TAKE(process->signals.actions));
}
