/* wait4 and waitid: reports of children that exited, stopped or continued. */
#include "generated/calls/wait.h"

#include <limits.h>
#include <sys/wait.h>

#include "sentry/ptrace.h"
#include "sentry/task/life.h"
#include "sentry/task/pidfd.h"

#define SELECTION_OPTIONS ((uint32_t)(__WNOTHREAD | __WCLONE | __WALL))
#define WAIT4_OPTIONS (WNOHANG | WUNTRACED | WCONTINUED | SELECTION_OPTIONS)
#define WAITID_OPTIONS (WAIT4_OPTIONS | WEXITED | WNOWAIT)
#define STATUS_CONTINUED 0xffff
#define BY_PIDFD 3 /* P_PIDFD, which older C libraries lack */

struct selection {
	int32_t pid, pgid; /* 0 matches any */
	uint32_t options;
	bool wants_usage;
};

struct report {
	int32_t pid; /* 0 when there is nothing to report */
	uint32_t uid;
	int status; /* as wait4() gives it */
	struct usage usage;
	bool trapped; /* it comes to a tracer */
};

/* A number that means nothing to the caller matches no child. */
static int32_t selected_id(const struct task *t, int32_t number)
{
	return pid_meant(t, number) ?: -1;
}

static bool is_selected(const struct task *t, const struct selection *selection, const struct process *child)
{
	uint32_t options = selection->options;
	if ((selection->pgid && child->group->pgid != selection->pgid) ||
	    ((options & __WNOTHREAD) && child->parent_task != t))
		return false;
	return (options & __WALL) || (child->exit_signal != SIGCHLD) == !!(options & __WCLONE);
}

/* The status that the child has to report, or -1. Consumes a stop or a continue unless WNOWAIT is set. */
static int take_status(struct process *child, uint32_t options)
{
	struct process_signals *signals = &child->signals;
	bool keep = options & WNOWAIT;
	if (child->zombie && !child->unseen_exits)
		return options & WEXITED ? child->exit_status : -1;
	if (child->exiting)
		return -1;
	if ((options & WUNTRACED) && signals->report_stop) {
		int status = W_STOPCODE(signals->report_stop);
		if (!keep)
			signals->report_stop = 0;
		return status;
	}
	if ((options & WCONTINUED) && signals->report_continue) {
		signals->report_continue = keep;
		return STATUS_CONTINUED;
	}
	return -1;
}

/* Whether the child has a report or may have one later. */
static bool consider(struct task *t, const struct selection *selection, struct process *child, struct report *report)
{
	if (!is_selected(t, selection, child))
		return false;
	int status = take_status(child, selection->options);
	if (status < 0)
		return !child->zombie || child->unseen_exits;
	struct abi_sender sender = signal_sender(child->leader, t);
	*report = (struct report){ sender.pid, sender.uid, status, process_usage(child), false };
	usage_add(&report->usage, &child->children_usage);
	if (child->zombie && !(selection->options & WNOWAIT)) {
		usage_add(&t->process->children_usage, &report->usage);
		process_reap(child);
	}
	return true;
}

static bool consider_children(struct task *t, const struct selection *selection, struct report *report)
{
	if (selection->pid) {
		struct process *child = process_find(selection->pid);
		return child && child->parent == t->process && consider(t, selection, child, report);
	}
	bool any = false;
	list_for_each(&t->process->children, struct process, child, sibling_node) {
		any |= consider(t, selection, child, report);
		if (report->pid)
			break;
	}
	return any;
}

/* The same for the tasks that its process traces, whatever their exit signal and WUNTRACED. */
static bool consider_tracees(struct task *t, const struct selection *selection, struct report *report)
{
	bool any = false;
	list_for_each(&t->process->tracees, struct task, task, tracee_node) {
		if ((selection->pid && task->tid != selection->pid) ||
		    (selection->pgid && task->process->group->pgid != selection->pgid) ||
		    ((selection->options & __WNOTHREAD) && task->tracer != t))
			continue;
		any = true;
		int status = ptrace_status(task, selection->options & WEXITED);
		if (status < 0)
			continue;
		*report =
			(struct report){ pid_shown(t, task->tid), signal_sender(task, t).uid, status, .trapped = true };
		if (selection->wants_usage)
			report->usage = process_usage(task->process);
		if (!(selection->options & WNOWAIT))
			ptrace_status_taken(task);
		break;
	}
	return any;
}

static int wait_for_report(struct task *t, const struct selection *selection, struct report *report)
{
	for (int err = 0;; err = waitq_wait(&t->process->child_events, ANY_EVENT, FOREVER)) {
		bool any = consider_tracees(t, selection, report);
		if (!report->pid && !consider_children(t, selection, report) && !any)
			return -ECHILD;
		if (report->pid || (selection->options & WNOHANG))
			return 0;
		if (err < 0)
			return err;
	}
}

static int put_usage(struct task *t, gptr_rusage to, const struct report *report)
{
	struct abi_rusage usage = rusage_of(&report->usage);
	return to.addr && report->pid ? put_rusage(t, to, &usage) : 0;
}

int64_t sys_wait4(struct task *t, int32_t pid, gptr_i32 status, uint32_t options, gptr_rusage usage)
{
	if (options & ~WAIT4_OPTIONS)
		return -EINVAL;
	if (pid == INT32_MIN)
		return -ESRCH;
	struct selection selection = { .options = options | WEXITED, .wants_usage = usage.addr };
	if (pid > 0)
		selection.pid = selected_id(t, pid);
	else if (pid != -1)
		selection.pgid = pid ? selected_id(t, -pid) : t->process->group->pgid;

	struct report report = { 0 };
	int err = wait_for_report(t, &selection, &report);
	if (err == 0 && report.pid && status.addr)
		err = put_i32(t, status, &report.status);
	if (err == 0)
		err = put_usage(t, usage, &report);
	return err < 0 ? err : report.pid;
}

static int select_by_pidfd(struct task *t, int32_t fd, struct selection *selection)
{
	AUTO(file) *file = fdtable_get(t->fds, (uint32_t)fd);
	const struct process *process = pidfd_process(file);
	if (!process)
		return -EBADF;
	if (!process->leader)
		return -ECHILD;
	selection->pid = process->pid;
	if (file->flags & O_NONBLOCK)
		selection->options |= WNOHANG;
	return 0;
}

static int select_by_id(struct task *t, int32_t type, int32_t id, struct selection *selection)
{
	switch (type) {
	case P_ALL:
		return 0;
	case P_PID:
		selection->pid = selected_id(t, id);
		return id > 0 ? 0 : -EINVAL;
	case P_PGID:
		selection->pgid = id ? selected_id(t, id) : t->process->group->pgid;
		return id >= 0 ? 0 : -EINVAL;
	case BY_PIDFD:
		return id >= 0 ? select_by_pidfd(t, id, selection) : -EINVAL;
	default:
		return -EINVAL;
	}
}

static struct abi_siginfo siginfo_of(const struct report *report)
{
	struct abi_siginfo info = { .signo = SIGCHLD, .child = { .pid = report->pid, .uid = report->uid } };
	int status = report->status;
	if (WIFCONTINUED(status)) {
		info.code = CLD_CONTINUED;
		info.child.status = SIGCONT;
	} else if (WIFSTOPPED(status)) {
		info.code = report->trapped ? CLD_TRAPPED : CLD_STOPPED;
		info.child.status = status >> CHAR_BIT; /* with the event, if any */
	} else if (WIFSIGNALED(status)) {
		info.code = WCOREDUMP(status) ? CLD_DUMPED : CLD_KILLED;
		info.child.status = WTERMSIG(status);
	} else {
		info.code = CLD_EXITED;
		info.child.status = WEXITSTATUS(status);
	}
	return info;
}

int64_t sys_waitid(struct task *t, int32_t type, int32_t id, gptr_siginfo info, uint32_t options, gptr_rusage usage)
{
	if ((options & ~WAITID_OPTIONS) || !(options & (WEXITED | WSTOPPED | WCONTINUED)))
		return -EINVAL;
	struct selection selection = { .options = options, .wants_usage = usage.addr };
	struct report report = { 0 };
	int err = select_by_id(t, type, id, &selection);
	if (err == 0)
		err = wait_for_report(t, &selection, &report);
	if (err == 0)
		err = put_usage(t, usage, &report);
	if (err < 0)
		return err;
	if (!report.pid && !(options & WNOHANG))
		return -EAGAIN; /* the pidfd is non-blocking */
	struct abi_siginfo result = report.pid ? siginfo_of(&report) : (struct abi_siginfo){ 0 };
	return info.addr ? guest_write(t, info.addr, &result, offsetof(struct abi_siginfo, child.padding)) : 0;
}
