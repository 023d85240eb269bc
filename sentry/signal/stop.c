/* Stopping and continuing a process, and telling its parent of those and of its exit. */
#include <stdlib.h>

#include "sentry/ptrace.h"
#include "sentry/signal/internal.h"
#include "sentry/system.h"

static void signal_parent(struct process *child, int signo, int code, int status)
{
	struct abi_sender sender = signal_sender(child->leader, child->parent->leader);
	struct abi_siginfo info = {
		.signo = signo,
		.code = code,
		.child = { .pid = sender.pid,
			   .uid = sender.uid,
			   .status = status,
			   .user_ticks = process_usage(child).cpu_time / (SECOND / TICKS_PER_SECOND) },
	};
	signal_send_process(child->parent, &info);
}

static void report_job_change(struct process *child, int code, int signo)
{
	const struct abi_sigaction *action = signal_action(child->parent, SIGCHLD);
	if (action->handler != ABI_SIG_IGN && !(action->flags & SA_NOCLDSTOP))
		signal_parent(child, SIGCHLD, code, signo);
	waitq_wake(&child->parent->child_events, ANY_EVENT);
}

bool signal_child_exited(struct process *child)
{
	const struct abi_sigaction *action = signal_action(child->parent, SIGCHLD);
	int signo = child->exit_signal, status = child->exit_status;
	bool ignored = signo == SIGCHLD && action->handler == ABI_SIG_IGN;
	if (!ignored && WIFEXITED(status))
		signal_parent(child, signo, CLD_EXITED, WEXITSTATUS(status));
	else if (!ignored)
		signal_parent(child, signo, status & STATUS_DUMPED_CORE ? CLD_DUMPED : CLD_KILLED, WTERMSIG(status));
	waitq_wake(&child->parent->child_events, ANY_EVENT);
	return ignored || (signo == SIGCHLD && (action->flags & SA_NOCLDWAIT));
}

void group_stop_begin(struct process *process, int signo)
{
	process->signals.stop_signal = signo;
	list_for_each(&process->tasks, struct task, task, process_node) {
		task->signals.excused = false;
		signal_interrupt(task);
	}
}

void group_stop_check(struct process *process)
{
	struct process_signals *signals = &process->signals;
	if (signals->stopped || !signals->parked || signals->parked < process->task_count || process->exiting)
		return;
	signals->stopped = true;
	signals->report_stop = process_is_traced_by_parent(process) ? 0 : signals->stop_signal;
	signals->report_continue = false;
	if (!process_is_traced_by_parent(process))
		report_job_change(process, CLD_STOPPED, signals->stop_signal);
}

static void unpark(struct task *task)
{
	if (!task->signals.stopped)
		return;
	task->signals.stopped = false;
	task->process->signals.parked--;
	task->process->signals.stopped = false;
}

void group_stop_park(struct task *task)
{
	task->signals.stopped = true;
	task->process->signals.parked++;
	group_stop_check(task->process);
	while (task->signals.stopped) {
		if (task->tracer) {
			task->signals.excused = true;
			ptrace_trap(task);
			/* Its tracer lets it run. After a detach it stays. */
			if (task->signals.excused || task->caller.killed)
				unpark(task);
		} else if (caller_sleep_killable(FOREVER) < 0) {
			unpark(task);
		}
	}
}

void group_continue(struct process *process)
{
	struct process_signals *signals = &process->signals;
	if (!signals->stop_signal)
		return;
	signals->stop_signal = 0;
	signals->stopped = false;
	list_for_each(&process->tasks, struct task, task, process_node) {
		unpark(task);
		caller_wake(&task->caller);
		if (task->tracer)
			ptrace_continued(task);
	}
	signals->report_stop = 0;
	signals->report_continue = true;
	report_job_change(process, CLD_CONTINUED, SIGCONT);
}
