/* The sandbox's first two processes. Linux shields pid 1 from signals and makes it reap orphans,
 * which ordinary commands do not expect, so the command is pid 2, below an inert pid 1. */
#include "sentry/init.h"

#include <stdio.h>
#include <string.h>

#include "fs/tty.h"
#include "platform/base/worker.h"
#include "sentry/exec/exec.h"
#include "sentry/system.h"
#include "sentry/task/ids.h"
#include "sentry/task/life.h"

#define DEFAULT_PATH "/bin:/usr/bin"
#define DEFAULT_TIMER_SLACK (50 * MICROSECOND)

struct system this_system = { .domainname = "(none)", .cpus = 1 };

static struct {
	struct process *process;
	char *const *argv, *const *envp;
	void (*started)(int error);
	void (*ended)(int status);
	void (*stopped)(void);
	struct waiter stop_waiter;
} command;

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
	AUTO(file) *file = NULL;
	int err = exec_open(t, NULL, name, 0, &file);
	if (err < 0)
		return err;
	AUTO_EXEC_ARGS args = { 0 };
	err = exec_args_from_sentry(&args, t, name, command.argv, command.envp);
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
	for (const char *folder = search_path(command.envp);; folder++) {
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

static void run_command(void *task)
{
	task_begin_serving(task);
	int err = execute_from_path(task, command.argv[0]);
	command.started(err);
	if (err == 0)
		task_loop(task);
	task_end_serving();
}

/* A process that leads its own session. If this fails the sandbox never starts, so nothing is undone. */
static struct task *first_task_new(const struct init_spec *spec, struct cred *cred)
{
	AUTO(task) *task = task_new(NULL, cred);
	if (!task)
		return NULL;
	memcpy(task->process->limits, spec->limits, sizeof(spec->limits));
	task->process->exit_signal = SIGCHLD;
	task->scheduling.timer_slack = task->scheduling.default_timer_slack = DEFAULT_TIMER_SLACK;
	for (unsigned cpu = 0; cpu < this_system.cpus; cpu++)
		task->scheduling.affinity.words[cpu / 64] |= (uint64_t)1 << cpu % 64;
	if (signal_clone(task, NULL, 0) < 0)
		return NULL;
	task_publish(task);
	return process_lead_session(task->process) < 0 ? NULL : TAKE(task);
}

static struct task *reaper_new(const struct init_spec *spec)
{
	AUTO(cred) *root = cred_new(NULL, NULL, 0);
	struct task *reaper = root ? first_task_new(spec, root) : NULL;
	if (reaper) {
		reaper->process->inert = true;
		task_set_name(reaper, "init");
	}
	return reaper;
}

static int open_streams(struct task *task, const struct init_spec *spec)
{
	task->fds = fdtable_new();
	int err = task->fds ? 0 : -ENOMEM;
	for (uint32_t fd = 0; err >= 0 && fd < ARRAY_SIZE(spec->streams); fd++)
		if (spec->streams[fd])
			err = fdtable_set(task->fds, fd, spec->streams[fd], false);
	return err;
}

/* Stands in for the wait() of the command's parent. */
static void report_stop(UNUSED struct waiter *waiter, UNUSED uint32_t events)
{
	struct process *process = command.process;
	if (process->exiting || !process->signals.report_stop)
		return;
	process->signals.report_stop = 0;
	command.stopped();
}

static void watch_for_stops(struct process *process, void (*stopped)(void))
{
	process->controlled_from_outside = true;
	command.stopped = stopped;
	command.stop_waiter = (struct waiter){ .events = WAIT_ANY, .wake = report_stop };
	waitq_add(&process->parent->child_events, &command.stop_waiter);
}

static int start_command(struct task *task, const struct init_spec *spec)
{
	int err = open_streams(task, spec);
	if (err < 0)
		return err;
	task->fs = fs_context_copy(spec->fs);
	if (!task->fs)
		return -ENOMEM;
	if (spec->console)
		tty_give_to_session(spec->console, task->tid, task->tid);
	timers_cpu_limit_changed(task->process);

	command.process = process_ref(task->process);
	command.argv = spec->argv;
	command.envp = spec->envp;
	command.started = spec->started;
	command.ended = spec->ended;
	if (spec->stopped)
		watch_for_stops(task->process, spec->stopped);
	return worker_start(run_command, task);
}

int init_start(const struct init_spec *spec)
{
	if (!spec->argv[0])
		return -EINVAL;
	snprintf(this_system.hostname, sizeof(this_system.hostname), "%s", spec->hostname);
	this_system.cpus = min(max(spec->cpus, 1u), (unsigned)CPU_LIMIT);
	this_system.boot_time = clock_monotonic();
	/* The reaper does not count against the limit. */
	if (spec->max_tasks)
		ids_set_task_limit((uint64_t)spec->max_tasks + 1);

	AUTO(task) *reaper = reaper_new(spec);
	AUTO(task) *task = reaper ? first_task_new(spec, spec->cred) : NULL;
	if (!task)
		return -ENOMEM;
	process_set_parent(task->process, reaper);
	return start_command(task, spec);
}

int32_t init_group(void)
{
	return command.process ? command.process->group->pgid : 0;
}

void init_signal(int signo)
{
	if (command.process && !command.process->zombie)
		signal_kernel_process(command.process, signo);
}

void init_process_ended(const struct process *process)
{
	if (process == command.process)
		command.ended(process->exit_status);
}
