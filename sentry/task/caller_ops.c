/* The sentry's side of the caller context, through which fs/ and net/ reach tasks and signals. */
#include "sentry/init.h"
#include "sentry/task/freeze.h"
#include "sentry/task/life.h"

static __thread struct task *served;
static __thread struct caller *idle_caller;

void task_begin_serving(struct task *task)
{
	served = task_ref(task);
	idle_caller = current;
	current = &task->caller;
}

void task_end_serving(void)
{
	current = idle_caller;
	task_unref(TAKE(served));
}

/* NULL in a timer, a host event or start-up. */
static struct task *calling_task(void)
{
	return served && current == &served->caller ? served : NULL;
}

static struct caller_ids ids(void)
{
	const struct task *task = calling_task();
	if (!task)
		return (struct caller_ids){ 0 };
	const struct process *process = task->process;
	return (struct caller_ids){ process->pid, task->tid, process->group->pgid, process->group->session->sid };
}

static bool *left_terminal(void)
{
	struct task *task = calling_task();
	return task ? &task->process->left_terminal : NULL;
}

static uint64_t limit(int resource)
{
	const struct task *task = calling_task();
	return task ? task->process->limits[resource].soft : RLIM_INFINITY;
}

static void raise_signal(int signo)
{
	struct task *task = calling_task();
	if (!task || task->exiting)
		return;
	struct abi_siginfo info = {
		.signo = signo,
		.code = SI_USER,
		.sender = signal_sender(task, task),
	};
	signal_send_task(task, &info);
}

static bool blocks_or_ignores(int signo)
{
	const struct task *task = calling_task();
	return !task || task->exiting || signal_blocked_or_ignored(task, signo);
}

static bool group_is_orphaned(void)
{
	const struct task *task = calling_task();
	return !task || process_group_is_orphaned(task->process->group);
}

static void signal_process(int32_t pid, int signo)
{
	struct process *process = process_find(pid);
	if (process)
		signal_kernel_process(process, signo);
}

static void signal_group(int32_t pgid, int signo)
{
	struct process_group *group = process_group_find(pgid);
	if (group)
		signal_kernel_group(group, signo);
}

static int32_t session_of_group(int32_t pgid)
{
	const struct process_group *group = process_group_find(pgid);
	return group ? group->session->sid : -ESRCH;
}

static int32_t shown_to_caller(int32_t id)
{
	const struct task *task = calling_task();
	return task ? pid_shown(task, id) : id;
}

static int32_t meant_by_caller(int32_t number)
{
	const struct task *task = calling_task();
	return task ? pid_meant(task, number) : number;
}

static void settle(void)
{
	task_settle(current_task());
}

void tasks_init(void)
{
	static const struct caller_ops ops = {
		.ids = ids,
		.left_terminal = left_terminal,
		.limit = limit,
		.raise = raise_signal,
		.blocks_or_ignores = blocks_or_ignores,
		.group_is_orphaned = group_is_orphaned,
		.signal_process = signal_process,
		.signal_group = signal_group,
		.session_of_group = session_of_group,
		.pid_shown = shown_to_caller,
		.pid_meant = meant_by_caller,
		.settle = settle,
		.cancel_folder_offers = offers_cancel_folders,
		.settle_descriptor_offers = offers_settle_descriptors,
	};
	caller_ops = &ops;
}
