/* The end of tasks and processes: releasing what they hold, finding their children a new parent,
 * hanging up orphaned groups and telling the parent. Only the steps before a task leaves its process sleep. */
#include "fs/tty.h"
#include "sentry/core.h"
#include "sentry/ipc/ipc.h"
#include "sentry/mm/mm.h"
#include "sentry/notes.h"
#include "sentry/ns/ns.h"
#include "sentry/ptrace.h"
#include "sentry/task/ids.h"
#include "sentry/task/life.h"

void task_leave_mm(struct task *task)
{
	if (!task->mm)
		return;
	futex_leave_mm(task);
	task->usage.peak_resident = max(task->usage.peak_resident, mm_peak_resident(task->mm));
	mm_leave(task->mm, task->context);
	mm_unref(TAKE(task->mm));
	if (task->vfork_parent)
		caller_wake(&TAKE(task->vfork_parent)->caller);
}

void task_release(struct task *task)
{
	offers_release_task(task);
	signal_release_task(task);
	semaphores_leave_undos(task);
	task_leave_mm(task);
	fdtable_unref(TAKE(task->fds));
	fs_context_unref(TAKE(task->fs));
	namespaces_release(task);
	context_free(TAKE(task->context));
}

/* Whether `parent` is placed to do job control for the group of `child`. */
static bool controls_job(const struct process *parent, const struct process *child)
{
	return !parent->inert && parent->group != child->group && parent->group->session == child->group->session;
}

static bool is_under_job_control(const struct process *process)
{
	const struct process *parent = process->parent;
	return process->controlled_from_outside ||
	       (parent && parent->pid != FIRST_PID && controls_job(parent, process));
}

bool process_group_is_orphaned(const struct process_group *group)
{
	list_for_each(&group->members, struct process, member, group_node)
		if (!member->zombie && is_under_job_control(member))
			return false;
	return true;
}

static bool has_stopped_member(const struct process_group *group)
{
	list_for_each(&group->members, struct process, member, group_node)
		if (member->signals.stopped && !member->zombie)
			return true;
	return false;
}

/* `parent` and `child` have just parted. Nobody could continue a stopped group that this orphans. */
static void hang_up_if_orphaned(const struct process *parent, const struct process *child)
{
	struct process_group *group = child->group;
	if (!controls_job(parent, child) || !process_group_is_orphaned(group) || !has_stopped_member(group))
		return;
	signal_kernel_group(group, SIGHUP);
	signal_kernel_group(group, SIGCONT);
}

void process_reap(struct process *process)
{
	list_remove(&process->sibling_node);
	process->parent = NULL;
	process->parent_task = NULL;
	process_leave_group(process);
	struct task *leader = TAKE(process->leader);
	waitq_wake(&process->exit_events, POLLIN | POLLRDNORM | POLLHUP);
	task_unlist(leader);
}

/* May free the zombie. */
static void notify_parent(struct process *zombie)
{
	struct process *parent = zombie->parent;
	if (parent->inert) {
		usage_add(&parent->children_usage, &zombie->exited_usage);
		usage_add(&parent->children_usage, &zombie->children_usage);
	}
	if (parent->inert || signal_child_exited(zombie))
		process_reap(zombie);
}

static struct task *first_task(const struct process *process)
{
	return list_first(&process->tasks, struct task, process_node);
}

/* Who takes over the children of a task that has just left this process. */
static struct task *find_heir(const struct process *process)
{
	if (process->task_count > 0)
		return first_task(process);
	const struct process *ancestor = process->parent;
	while (ancestor->parent && !ancestor->subreaper && ancestor->pids == process->pids)
		ancestor = ancestor->parent;
	if (process->pids && ancestor->pids != process->pids)
		return first_task(process->pids->init);
	return first_task(ancestor);
}

static void send_parent_death_signals(struct process *child, const struct task *parent)
{
	list_for_each(&child->tasks, struct task, task, process_node) {
		struct abi_siginfo info = {
			.signo = task->parent_death_signal,
			.code = SI_USER,
			.sender = signal_sender(parent, task),
		};
		if (info.signo)
			signal_send_process(child, &info);
	}
}

static void adopt(struct task *heir, struct process *child)
{
	const struct process *old_parent = child->parent;
	process_set_parent(child, heir);
	child->exit_signal = SIGCHLD;
	hang_up_if_orphaned(old_parent, child);
	if (child->zombie && !child->unseen_exits)
		notify_parent(child);
	else
		waitq_wake(&heir->process->child_events, ANY_EVENT);
}

static void hand_over_children(struct task *task)
{
	struct process *process = task->process;
	if (list_empty(&process->children))
		return;
	struct task *heir = find_heir(process);
	list_for_each(&process->children, struct process, child, sibling_node) {
		if (child->parent_task != task)
			continue;
		send_parent_death_signals(child, task);
		if (heir->process == process)
			child->parent_task = heir;
		else
			adopt(heir, child);
	}
}

void process_announce_exit(struct process *process)
{
	if (!process->zombie)
		return;
	if (process->unseen_exits) {
		ptrace_offer_exit(process);
		return;
	}
	if (process->pids)
		pids_process_ended(process);
	notify_parent(process);
}

static void become_zombie(struct process *process)
{
	process->exiting = true;
	process->zombie = true;
	note_exit(process);
	timers_exit(process);
	if (process_leads_session(process))
		tty_session_ended(process->pid);
	hang_up_if_orphaned(process->parent, process);
	process_announce_exit(process);
	command_process_ended(process);
}

/* The last task of a pid namespace's init takes the whole namespace with it. Sleeps. */
static void end_pid_namespace(struct process *init)
{
	init->exiting = true;
	pid_namespace_close(init->pids);
	list_for_each(&init->children, struct process, child, sibling_node) {
		usage_add(&init->children_usage, &child->exited_usage);
		process_reap(child);
	}
}

void task_exit(struct task *task)
{
	struct process *process = task->process;
	if (!list_empty(&process->tracees))
		ptrace_detach_all(task);
	if (unlikely(task->tracer))
		ptrace_exiting(task);
	if (unlikely(process->core))
		core_task_exits(task);
	if (unlikely(process->pids) && process->pids->init == process && process->task_count == 1)
		end_pid_namespace(process);
	task->usage = task_usage(task);
	list_remove(&task->process_node);
	process->task_count--;
	task_release(task);
	usage_add(&process->exited_usage, &task->usage);
	hand_over_children(task);

	if (unlikely(task->tracer))
		ptrace_exited(task);
	else if (task != process->leader)
		task_unlist(task);
	if (process->task_count == 0)
		become_zombie(process);
	waitq_wake(&process->exit_events, POLLIN | POLLRDNORM);
}
