/* Sending a signal: its immediate effects, queueing it, and choosing the task that takes it. */
#include "sentry/core.h"
#include "sentry/ptrace.h"
#include "sentry/signal/internal.h"

void signal_interrupt(struct task *task)
{
	if (task->caller.interrupted)
		return;
	task->caller.interrupted = true;
	caller_wake(&task->caller);
	if (task->in_guest)
		context_interrupt(task->context);
}

void signal_discard(struct process *process, uint64_t set)
{
	queue_discard(&process->signals.queue, set);
	list_for_each(&process->tasks, struct task, task, process_node)
		queue_discard(&task->signals.queue, set);
}

static bool is_alive(const struct task *task)
{
	return task->context && !task->exiting;
}

/* The task whose mask and limits stand for the process's. NULL if none is left. */
static struct task *representative(const struct process *process)
{
	if (process->leader && is_alive(process->leader))
		return process->leader;
	list_for_each(&process->tasks, struct task, task, process_node)
		if (is_alive(task))
			return task;
	return NULL;
}

static bool blocks(const struct task *task, int signo)
{
	return context_sigmask(task->context) & SIGNAL_BIT(signo);
}

/* Tells the task of a pending signal. Returns false if it will not act on it now. */
static bool offer(struct task *task, int signo)
{
	if (!is_alive(task))
		return false;
	context_set_pending(task->context, signal_pending(task));
	if (blocks(task, signo)) {
		if (!(task->signals.awaited & SIGNAL_BIT(signo)))
			return false;
	} else if (signal_effect(task->process, signo) == EFFECT_KILL && !task->process->signals.stop_signal &&
		   !task->tracer && !core_is_due(task, signo)) {
		/* Left to delivery, it would not end a sleep that only a kill interrupts. */
		process_kill(task->process, signo);
		return true;
	}
	task->signals.chosen |= SIGNAL_BIT(signo);
	signal_interrupt(task);
	return true;
}

static void offer_to_all(struct process *process, struct task *first, int signo)
{
	if (offer(first, signo))
		return;
	list_for_each(&process->tasks, struct task, task, process_node)
		if (task != first && offer(task, signo))
			return;
}

void signal_pass_on(struct process *process, uint64_t set)
{
	for (set &= process->signals.queue.pending; set; set &= set - 1)
		offer_to_all(process, process->leader, lowest_signal(set));
}

/* Where a signal goes. For a process-wide one, `task` is asked first. */
struct destination {
	struct task *task;
	struct signal_queue *queue;
};

static struct destination to_task(struct task *task)
{
	return (struct destination){ task, &task->signals.queue };
}

static struct destination to_process(struct process *process, struct task *first)
{
	return (struct destination){ first && is_alive(first) ? first : representative(process),
				     &process->signals.queue };
}

static bool is_reachable(struct destination to)
{
	return to.task && is_alive(to.task) && !to.task->process->inert && !to.task->process->exiting;
}

/* Does what no mask or action can prevent. Returns whether the signal must be queued too. */
static bool take_effect(const struct task *task, int signo)
{
	struct process *process = task->process;
	if (signo == SIGKILL) {
		process->signals.report_stop = 0;
		process_kill(process, signo);
		return false;
	}
	if (signo == SIGCONT) {
		signal_discard(process, STOP_SIGNALS);
		group_continue(process);
	} else if (SIGNAL_BIT(signo) & STOP_SIGNALS) {
		signal_discard(process, SIGNAL_BIT(SIGCONT));
	}
	/* The action of a blocked signal may change before it is unblocked. */
	return signal_effect(process, signo) != EFFECT_IGNORE || blocks(task, signo) || task->tracer;
}

static void announce(struct destination to, int signo)
{
	signalfd_notify(signo);
	if (to.queue == &to.task->signals.queue)
		offer(to.task, signo);
	else
		offer_to_all(to.task->process, to.task, signo);
}

static int send_info(struct destination to, const struct abi_siginfo *info)
{
	int signo = info->signo;
	if (!signal_valid(signo) || !is_reachable(to) || !take_effect(to.task, signo))
		return 0;
	if (signo < ABI_SIGRTMIN && (to.queue->pending & SIGNAL_BIT(signo)))
		return 0;
	int err = queue_add(to.queue, to.task, info);
	if (err == 0)
		announce(to, signo);
	return err;
}

int signal_send_task(struct task *task, const struct abi_siginfo *info)
{
	return send_info(to_task(task), info);
}

int signal_send_process(struct process *process, const struct abi_siginfo *info)
{
	return send_info(to_process(process, NULL), info);
}

void signal_kernel_process(struct process *process, int signo)
{
	signal_send_process(process, &(struct abi_siginfo){ .signo = signo, .code = SI_KERNEL });
}

void signal_from_outside(struct process *process, int signo)
{
	signal_send_process(process, &(struct abi_siginfo){ .signo = signo, .code = SI_USER });
}

void signal_kernel_group(struct process_group *group, int signo)
{
	list_for_each(&group->members, struct process, process, group_node)
		signal_kernel_process(process, signo);
}

/* A profiler's signal should land where the time goes. */
static struct task *running_task(const struct process *process)
{
	list_for_each(&process->tasks, struct task, task, process_node)
		if (task->in_guest)
			return task;
	return NULL;
}

void signal_send_entry(struct process *process, struct task *task, struct queued_signal *entry)
{
	int signo = entry->info.signo;
	bool profiling = signo == SIGPROF || signo == SIGVTALRM;
	struct destination to = task ? to_task(task) : to_process(process, profiling ? running_task(process) : NULL);
	if (entry->queue || !is_reachable(to))
		return;
	list_remove(&entry->muted_node);
	if (!take_effect(to.task, signo)) {
		list_append(&process->signals.muted, &entry->muted_node);
		return;
	}
	queue_add_entry(to.queue, entry);
	announce(to, signo);
}

struct abi_sender signal_sender(const struct task *from, const struct task *to)
{
	return (struct abi_sender){ .pid = pid_shown(to, from->process->pid),
				    .uid = uid_shown(to->caller.cred, from->caller.cred->uid) };
}

bool signal_permitted(const struct task *target, int signo)
{
	const struct task *sender = current_task();
	const struct cred *from = sender->caller.cred, *to = target->caller.cred;
	if (sender->process == target->process || cred_capable_in(from, to->users, CAP_KILL))
		return true;
	if (from->euid == to->suid || from->euid == to->uid || from->uid == to->suid || from->uid == to->uid)
		return true;
	return signo == SIGCONT && sender->process->group->session == target->process->group->session;
}

int signal_send_checked(struct task *target, bool thread_only, int signo, const struct abi_siginfo *given)
{
	const struct task *sender = current_task();
	/* Only a task that signals itself may pose as the kernel or as kill(). */
	if (given && (given->code >= 0 || given->code == SI_TKILL) && target != sender)
		return -EPERM;
	if (signo && !signal_valid(signo))
		return -EINVAL;
	if (!signal_permitted(target, signo))
		return -EPERM;

	if (target->process->shielded && target->process->pids == sender->process->pids &&
	    (signo == SIGKILL || signo == SIGSTOP))
		return 0;

	if (signo == SIGKILL)
		ptrace_hasten_exit(target->process);

	struct abi_siginfo info = {
		.code = thread_only ? SI_TKILL : SI_USER,
		.sender = signal_sender(sender, target),
	};
	if (given)
		info = *given;
	info.signo = signo;
	return send_info(thread_only ? to_task(target) : to_process(target->process, target), &info);
}
