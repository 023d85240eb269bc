/* Starts commands. Each leads a session of its own, as a child of its container's reaper. */
#include "sentry/init.h"

#include <stdio.h>
#include <string.h>

#include "fs/tty.h"
#include "platform/base/worker.h"
#include "sentry/exec/exec.h"
#include "sentry/system.h"
#include "sentry/task/freeze.h"
#include "sentry/task/ids.h"
#include "sentry/task/life.h"

#define DEFAULT_PATH "/bin:/usr/bin"
#define DEFAULT_TIMER_SLACK (50 * MICROSECOND)

struct system this_system = { .domainname = "(none)", .cpus = 1 };

static const char *search_path(char *const *envp)
{
	static const char prefix[] = "PATH=";
	for (; *envp; envp++)
		if (strncmp(*envp, prefix, strlen(prefix)) == 0)
			return *envp + strlen(prefix);
	return DEFAULT_PATH;
}

static int execute(struct task *t, const char *name)
{
	const struct command *command = t->process->command;
	AUTO(file) *file = NULL;
	int err = exec_open(t, NULL, name, 0, &file);
	if (err < 0)
		return err;
	AUTO_EXEC_ARGS args = { 0 };
	err = exec_args_from_sentry(&args, t, name, command->argv, command->envp);
	if (err < 0)
		return err;
	struct exec_request request = { .file = file, .name = name, .args = &args, .text_runs_in_shell = true };
	return task_exec(t, &request);
}

static int execute_from_path(struct task *t, const char *name)
{
	if (!name[0] || strchr(name, '/'))
		return execute(t, name);
	int failure = -ENOENT;
	for (const char *folder = search_path(t->process->command->envp);; folder++) {
		char candidate[PATH_MAX];
		int length = (int)strcspn(folder, ":");
		int size = snprintf(candidate, sizeof(candidate), "%.*s%s%s", length, folder, length ? "/" : "", name);
		int err = size < PATH_MAX ? execute(t, candidate) : -ENOENT;
		if (err == -EACCES)
			failure = err;
		else if (err != -ENOENT && err != -ENOTDIR)
			return err;
		folder += length;
		if (!*folder)
			return failure;
	}
}

static void run_command(void *argument)
{
	struct task *task = argument;
	struct process *process = task->process;
	struct command *command = process->command;
	task_begin_serving(task);
	int err = execute_from_path(task, command->argv[0]);
	command->started(command, err);
	if (err < 0)
		process_kill(process, SIGKILL);
	while (command->held && caller_sleep_killable(FOREVER) == 0)
		;
	task_loop(task);
	task_end_serving();
}

struct task *task_new_orphan(struct cred *cred, const struct limit *limits)
{
	AUTO(task) *task = task_new(NULL, cred);
	if (!task)
		return NULL;
	memcpy(task->process->limits, limits, sizeof(task->process->limits));
	task->process->exit_signal = SIGCHLD;
	task->scheduling.timer_slack = task->scheduling.default_timer_slack = DEFAULT_TIMER_SLACK;
	for (unsigned cpu = 0; cpu < this_system.cpus; cpu++)
		task->scheduling.affinity.words[cpu / 64] |= (uint64_t)1 << cpu % 64;
	if (signal_clone(task, NULL, 0) == 0)
		return TAKE(task);
	task_release(task);
	return NULL;
}

static int equip(struct task *task, const struct command_spec *spec)
{
	task->no_new_privs = spec->no_new_privs;
	task->process->oom_score_adj = spec->oom_score_adj;
	task->fs = fs_context_copy(spec->fs);
	task->fds = fdtable_new();
	int err = task->fs && task->fds ? 0 : -ENOMEM;
	for (uint32_t fd = 0; err >= 0 && fd < spec->stream_count; fd++)
		if (spec->streams[fd])
			err = fdtable_set(task->fds, fd, spec->streams[fd], false);
	if (err >= 0 && spec->filter_length)
		err = seccomp_add_filter(task, spec->filter, spec->filter_length, false);
	return min(err, 0);
}

/* Stands in for the wait() of the command's parent. */
static void report_stop(struct waiter *waiter, UNUSED uint32_t events)
{
	struct command *command = container_of(waiter, struct command, stop_waiter);
	struct process *process = command->process;
	if (process->exiting || !process->signals.report_stop)
		return;
	process->signals.report_stop = 0;
	command->stopped(command);
}

static void watch_for_stops(struct command *command)
{
	command->process->controlled_from_outside = true;
	command->stop_waiter = (struct waiter){ .events = ANY_EVENT, .wake = report_stop };
	waitq_add(&command->process->parent->child_events, &command->stop_waiter);
}

void command_adopt(struct command *command, struct process *process)
{
	process->command = command;
	command->process = process;
	if (command->stopped)
		watch_for_stops(command);
}

/* All that can fail comes before the task is published. Its worker runs once the lock is dropped. */
static int set_going(struct task *task, struct container *container)
{
	task->process->container = container_ref(container);
	task->namespaces[NAMESPACE_PID] = namespace_ref(container->pids);
	int err = task_reserve_numbers(task);
	AUTO(process_group) *group = err < 0 ? NULL : session_new_unnumbered();
	if (!group)
		return -ENOMEM;
	err = worker_start(run_command, task);
	if (err < 0)
		return err;
	task_publish(task);
	process_lead_new_session(task->process, group);
	return 0;
}

int command_start(struct command *command, const struct command_spec *spec)
{
	struct container *container = spec->container;
	AUTO(task) *task = task_new_orphan(spec->cred, spec->limits);
	if (!task)
		return -ENOMEM;
	int err = equip(task, spec) ?: set_going(task, container);
	if (err < 0) {
		task_release(task);
		return err;
	}
	struct process *process = task->process;
	process_set_parent(process, container->reaper);
	command_adopt(command, process);
	if (spec->console)
		tty_give_to_session(spec->console, task->tid, task->tid);
	timers_cpu_limit_changed(process);
	return 0;
}

void command_release(struct command *command)
{
	if (command->held && command->is_restored)
		tasks_thaw();
	else if (command->held)
		caller_wake(&command->process->leader->caller);
	command->held = false;
}

void system_init(const char *hostname, unsigned cpus)
{
	snprintf(this_system.hostname, sizeof(this_system.hostname), "%s", hostname);
	this_system.cpus = min(max(cpus, 1u), (unsigned)CPU_LIMIT);
	this_system.boot_time = clock_monotonic();
}

void command_process_ended(struct process *process)
{
	struct command *command = TAKE(process->command);
	if (!command)
		return;
	waitq_remove(&command->stop_waiter);
	command->process = NULL;
	command->ended(command, process->exit_status);
}
