/* The link between a task and its tracer: how it is made, inherited and ended, and what wait() sees of it. */
#include <stdlib.h>

#include "sentry/ptrace/internal.h"
#include "sentry/signal/internal.h"
#include "sentry/task/ids.h"
#include "sentry/task/life.h"

/* Of a status as wait() gives it. */
#define STATUS_STOPPED 0x7f
#define STATUS_SHIFT 8

static int reserve_tracing(struct task *task)
{
	if (!task->tracing)
		task->tracing = kalloc(sizeof(*task->tracing) + platform_fpu_size());
	return task->tracing ? 0 : -ENOMEM;
}

static void link_to(struct task *task, struct task *tracer, bool seized, uint32_t options, bool privileged)
{
	struct tracing *tracing = task->tracing;
	task->tracer = tracer;
	list_append(&tracer->process->tracees, &task->tracee_node);
	tracing->seized = seized;
	tracing->options = options;
	tracing->privileged = privileged;
	tracing->resume = 0;
	task_update_answers(task);
	mm_stop_patching(task->mm);
}

static void send_kernel_signal(struct task *task, int signo)
{
	signal_send_task(task, &(struct abi_siginfo){ .signo = signo, .code = SI_KERNEL });
}

int ptrace_trace_me(struct task *task)
{
	struct task *parent = task->process->parent_task;
	const struct cred *own = task->caller.cred, *other = parent->caller.cred;
	bool outranks_parent = own->users != other->users || (own->permitted & ~other->permitted);
	if (task->tracer ||
	    (outranks_parent && !parent->process->inert && !cred_capable_in(other, own->users, CAP_SYS_PTRACE)))
		return -EPERM;
	int err = reserve_tracing(task);
	if (err == 0 && !parent->exiting)
		link_to(task, parent, false, 0, cred_capable(own, CAP_SYS_PTRACE));
	return err;
}

int ptrace_attach(struct task *task, bool seize, uint32_t options)
{
	struct task *tracer = current_task();
	if (task->process == tracer->process || !task->mm || task->exiting || task->tracer || !task_may_trace(task))
		return -EPERM;
	int err = reserve_tracing(task);
	if (err < 0)
		return err;
	link_to(task, tracer, seize, options, cred_capable(tracer->caller.cred, CAP_SYS_PTRACE));
	if (!seize)
		send_kernel_signal(task, SIGSTOP);
	/* In a group stop it must now report to its tracer. */
	if (task->signals.stopped)
		caller_wake(&task->caller);
	return 0;
}

bool ptrace_is_privileged(const struct task *task)
{
	return task->tracing->privileged;
}

int ptrace_clone_event(const struct task *parent, uint64_t flags, int exit_signal)
{
	int event = exit_signal == SIGCHLD ? PTRACE_EVENT_FORK : PTRACE_EVENT_CLONE;
	if (flags & CLONE_VFORK)
		event = PTRACE_EVENT_VFORK;
	return !(flags & CLONE_UNTRACED) && ptrace_wants(parent, event) ? event : 0;
}

int ptrace_prepare_child(struct task *child, const struct task *parent)
{
	int err = reserve_tracing(child);
	if (err < 0)
		return err;
	child->tracing->stepping = parent->tracing->stepping;
	ptrace_clear_step(child);
	return 0;
}

void ptrace_adopt_child(struct task *child, const struct task *parent, uint64_t flags, int event)
{
	const struct tracing *model = parent->tracing;
	if (!event && !(flags & CLONE_PTRACE))
		return;
	link_to(child, parent->tracer, model->seized, model->options, model->privileged);
	if (model->seized)
		ptrace_request_trap(child, TRAP_REQUESTED);
	else
		signal_send_task(child, &(struct abi_siginfo){ .signo = SIGSTOP, .code = SI_USER });
}

void ptrace_tell_tracer(struct task *task, int code, int status)
{
	struct process *tracer = task->tracer->process;
	const struct abi_sigaction *action = signal_action(tracer, SIGCHLD);
	struct abi_siginfo info = {
		.signo = SIGCHLD,
		.code = code,
		.child = { .pid = pid_shown(task->tracer, task->tid),
			   .uid = signal_sender(task, task->tracer).uid,
			   .status = status },
	};
	if (task->tracing->exited || (action->handler != ABI_SIG_IGN && !(action->flags & SA_NOCLDSTOP)))
		signal_send_process(tracer, &info);
	waitq_wake(&tracer->child_events, ANY_EVENT);
}

static void tell_of_exit(struct task *task, int status)
{
	if (WIFEXITED(status))
		ptrace_tell_tracer(task, CLD_EXITED, WEXITSTATUS(status));
	else
		ptrace_tell_tracer(task, status & STATUS_DUMPED_CORE ? CLD_DUMPED : CLD_KILLED, WTERMSIG(status));
}

static void unlink_from_tracer(struct task *task)
{
	list_remove(&task->tracee_node);
	waitq_wake(&TAKE(task->tracer)->process->child_events, ANY_EVENT);
}

void ptrace_exited(struct task *task)
{
	struct process *process = task->process;
	bool leads = task == process->leader;
	/* A parent hears of it anyway, and a reaper never waits. */
	if ((leads && task->tracer->process == process->parent) || task->tracer->process->inert) {
		unlink_from_tracer(task);
		if (!leads)
			task_unlist(task);
		return;
	}
	task->tracing->exited = true;
	process->unseen_exits++;
	if (!leads)
		tell_of_exit(task, task->tracing->exit_status);
}

/* A leader's exit is the process's, and so comes last. */
static bool leader_may_report(const struct process *process)
{
	return process->zombie && process->unseen_exits == 1;
}

void ptrace_offer_exit(struct process *process)
{
	if (process->leader->tracer && leader_may_report(process))
		tell_of_exit(process->leader, process->exit_status);
}

void ptrace_detach(struct task *task)
{
	unlink_from_tracer(task);
	if (task->tracing->exited) {
		AUTO(process) *process = process_ref(task->process);
		process->unseen_exits--;
		if (task != process->leader)
			task_unlist(task);
		process_announce_exit(process);
		return;
	}
	task->signals.traps_due = 0;
	task->signals.excused = false;
	ptrace_resume(task, 0, task->tracing->signal);
	task_update_answers(task);
	if (task->process->signals.stop_signal)
		signal_interrupt(task);
}

void ptrace_detach_all(struct task *tracer)
{
	list_for_each(&tracer->process->tracees, struct task, task, tracee_node) {
		if (task->tracer != tracer)
			continue;
		if (task->tracing->options & PTRACE_O_EXITKILL)
			process_kill(task->process, SIGKILL);
		ptrace_detach(task);
	}
}

bool ptrace_is_stopped(const struct task *task)
{
	return task->tracer && task->tracing->stopped;
}

int ptrace_status(const struct task *task, bool with_exits)
{
	const struct tracing *tracing = task->tracing;
	if (!tracing->exited)
		return tracing->stopped && tracing->report && !task->caller.killed
			       ? tracing->report << STATUS_SHIFT | STATUS_STOPPED
			       : -1;
	if (!with_exits)
		return -1;
	if (task != task->process->leader)
		return tracing->exit_status;
	return leader_may_report(task->process) ? task->process->exit_status : -1;
}

void ptrace_status_taken(struct task *task)
{
	task->tracing->report = task->tracing->signal = 0;
	if (task->tracing->exited)
		ptrace_detach(task);
}
