/* Sets up jobs, reports on them and frees them. */
#include "sentry/boot/job.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "fs/filesystems.h"
#include "fs/hoststream.h"
#include "fs/saved.h"
#include "net/tcp/tcp.h"
#include "platform/base/alloc.h"
#include "platform/base/host.h"
#include "platform/base/log.h"
#include "platform/base/worker.h"
#include "sentry/ns/pids.h"
#include "sentry/syscall.h"

static struct job first = { .is_first = true };
static struct control_report last_report;

static void job_free(struct job *job)
{
	host_watch_stop(&job->watch);
	if (job->console)
		console_close(job->console);
	descriptors_close(&job->fds);
	container_unref(job->container);
	cred_unref(job->caller.cred);
	boot_file_close(&job->boot);
	kfree(job);
}

static void finish(struct job *job, const struct control_report *report)
{
	/* The cli kills the sandbox once it has the report, and the platform logs its figures as it shuts down. */
	bool shut_down_first = job->is_first && log_debug_enabled;
	if (shut_down_first)
		platform_shutdown();
	report_send(job->fds.of[BOOT_FD_CONTROL], report);
	if (!job->is_first) {
		job_free(job);
		return;
	}
	if (!shut_down_first)
		platform_shutdown();
	_exit(report->kind == REPORT_FAILED ? EXIT_KORDON_FAILED : EXIT_SUCCESS);
}

static struct job *job_of(struct command *command)
{
	return container_of(command, struct job, command);
}

static void started(struct command *command, int error)
{
	struct control_report report = { .kind = REPORT_STARTED, .value = -error };
	report.pid = command->process ? command->process->pid : 0;
	report_send(job_of(command)->fds.of[BOOT_FD_CONTROL], &report);
}

static void stopped(struct command *command)
{
	report_send(job_of(command)->fds.of[BOOT_FD_CONTROL], &(struct control_report){ .kind = REPORT_STOPPED });
}

static void tally(const struct job *job, struct control_report *report)
{
	AUTO_TEXT changed = { 0 };
	if (job->project)
		report->changed.count = overlayfs_changes(job->project, 1, &changed);
	snprintf(report->changed.first, REPORT_PATH_SIZE, "%s", changed.bytes ?: "");
	const char *hidden = NULL;
	hidden_list_refused(report->events.hidden);
	report->hidden.count = hidden_refusals(&hidden);
	snprintf(report->hidden.first, REPORT_PATH_SIZE, "%s", hidden ?: "");
}

void job_add_figures(const struct job *job, struct control_report *report)
{
	report->usage.peak_memory = charge_peak();
	report->events.memory_kills = memory_kill_count();
	report->events.command_was_victim = job->command.was_killed_for_memory;
	if (!job->boot.message.settings.wants_tallies)
		return;
	tally(job, report);
	for (unsigned number = 0; number < REPORT_CALL_LIMIT; number++)
		report->events.unsupported[number / 64] |= (uint64_t)syscall_was_missed(number) << number % 64;
}

static void finish_first(void)
{
	if (first.boot.message.settings.outlives_command)
		report_send(first.fds.of[BOOT_FD_CONTROL], &last_report);
	else
		finish(&first, &last_report);
}

static void ended(struct command *command, int status)
{
	struct job *job = job_of(command);
	struct control_report report = { .kind = REPORT_ENDED, .value = status };
	job->has_ended = true;
	if (job->boot.message.settings.shares_pids || job->boot.message.settings.outlives_command)
		container_signal(job->container, SIGKILL);
	if (job->console)
		console_flush(job->console);
	job_add_figures(job, &report);
	if (!job->is_first) {
		finish(job, &report);
		return;
	}
	/* What the guest wrote to a remote peer would end with the sentry. */
	last_report = report;
	tcp_say_farewell(finish_first);
}

/* Until it is called again, this thread acts for the job with these credentials. */
static int act_as(struct job *job, uint32_t uid, uint32_t gid, const struct capability_sets *sets)
{
	const struct boot_message *message = &job->boot.message;
	struct cred *cred = cred_new(NULL, message->groups, message->group_count);
	if (!cred)
		return -ENOMEM;
	cred->uid = cred->euid = cred->suid = cred->fsuid = uid;
	cred->gid = cred->egid = cred->sgid = cred->fsgid = gid;
	cred->effective = sets->effective;
	cred->permitted = sets->permitted;
	cred->inheritable = sets->inheritable;
	cred->bounding = sets->bounding;
	cred->ambient = sets->ambient;
	cred_unref(job->caller.cred);
	job->caller.cred = cred;
	current = &job->caller;
	return 0;
}

int job_take_descriptor(struct job *job, int slot)
{
	int fd = job->fds.of[slot];
	job->fds.of[slot] = -1;
	return fd;
}

static int open_streams(struct job *job, const struct fs_context *fs, struct file *streams[STREAM_LIMIT])
{
	const struct boot_settings *settings = &job->boot.message.settings;
	AUTO(file) *terminal = NULL;
	int err = 0;
	if (settings->has_console)
		err = console_new(fs, job_take_descriptor(job, BOOT_FD_CONSOLE), &settings->console_settings,
				  &settings->console_size, &terminal, &job->console);
	for (int i = 0; i < STREAM_LIMIT && err == 0; i++) {
		if (settings->streams[i].kind == STREAM_CONSOLE)
			streams[i] = file_ref(terminal);
		else if (settings->streams[i].kind == STREAM_HOST)
			err = hoststream_new(job_take_descriptor(job, BOOT_FD_STREAMS + i), settings->streams[i].flags,
					     &streams[i]);
	}
	return err;
}

static void describe_command(struct job *job)
{
	const struct boot_message *message = &job->boot.message;
	const struct boot_settings *settings = &message->settings;
	job->command = (struct command){
		.argv = (char *const *)message->argv.items,
		.envp = (char *const *)message->envp.items,
		.held = settings->is_container && message->node_count > 0,
		.started = started,
		.ended = ended,
		.stopped = job->is_first && !settings->is_container && settings->streams[0].kind == STREAM_CONSOLE
				   ? stopped
				   : NULL,
	};
}

static int start_command(struct job *job, struct fs_context *fs)
{
	const struct boot_message *message = &job->boot.message;
	const struct boot_settings *settings = &message->settings;
	struct file *streams[STREAM_LIMIT] = { 0 };
	int err = act_as(job, settings->uid, settings->gid, &settings->capabilities) ?: open_streams(job, fs, streams);
	struct command_spec spec = {
		.container = job->container,
		.cred = job->caller.cred,
		.fs = fs,
		.streams = streams,
		.stream_count = STREAM_LIMIT,
		.console = job->console,
		.limits = settings->limits,
		.no_new_privs = settings->no_new_privs,
		.oom_score_adj = settings->oom_score_adj,
		.filter = message->filter,
		.filter_length = message->filter_length,
	};
	if (job->is_first)
		saved_mark_standard(streams, job->console);
	err = err ?: command_start(&job->command, &spec);
	if (err == 0 && job_listen(job) < 0)
		process_kill(job->command.process, SIGKILL);
	for (int i = 0; i < STREAM_LIMIT; i++)
		file_unref(streams[i]);
	return err;
}

static int start_without_command(struct job *job)
{
	int err = job_listen(job);
	if (err == 0)
		started(&job->command, 0);
	return err;
}

static void tell_of_change(void)
{
	static const struct control_report report = { .kind = REPORT_CHANGED };
	report_send(first.fds.of[BOOT_FD_CONTROL], &report);
}

void job_watch_changes(void)
{
	on_next_tmp_change = tell_of_change;
}

static int build_container(struct job *job, int *tree_fds, struct control_report *failure)
{
	const struct boot_message *message = &job->boot.message;
	AUTO(fs_context) *fs = NULL;
	int err = layout_root(message, tree_fds, &fs);
	if (err < 0)
		return report_failure(failure, err, "mount the root");
	const struct boot_settings *settings = &message->settings;
	struct pid_namespace *pids = settings->shares_pids    ? namespace_ref(first.container->pids)
				     : settings->is_container ? pid_namespace_new(NULL, NULL)
							      : NULL;
	if (pids || !settings->is_container)
		job->container = container_new(fs, pids, settings->limits);
	namespace_unref(pids);
	if (!job->container)
		return -ENOMEM;
	job->container->task_limit = settings->max_tasks;
	job->container->memory_limit =
		job->is_first || settings->memory_limit >= charge_limit() ? 0 : settings->memory_limit;
	return layout_build(job->container, message, tree_fds, &job->project, failure);
}

static int set_up(struct job *job, int *tree_fds, struct control_report *failure)
{
	static const struct capability_sets all = { .effective = CAPS_ALL, .permitted = CAPS_ALL };
	const struct boot_message *message = &job->boot.message;
	describe_command(job);
	int err = act_as(job, 0, 0, &all);
	if (err == 0 && job->is_first && message->settings.restores) {
		err = job_restore(job, tree_fds);
		if (err == 0)
			layout_renew(job->container, message);
		return err;
	}
	if (err == 0 && message->node_count > 0)
		err = build_container(job, tree_fds, failure);
	if (err < 0)
		return err;
	AUTO(fs_context) *fs = fs_context_copy(job->container->fs);
	if (!fs)
		return -ENOMEM;
	err = layout_enter_workdir(fs, message, failure);
	if (err < 0)
		return err;
	if (message->settings.tells_of_changes)
		job_watch_changes();
	return message->argv.count ? start_command(job, fs) : start_without_command(job);
}

/* Afterwards the job belongs to its command, or is gone. */
static void run(struct job *job, int *tree_fds)
{
	struct caller *before = current;
	struct control_report failure = { 0 };
	int err = tree_fds ? set_up(job, tree_fds, &failure) : -ENOMEM;
	current = before;
	for (uint32_t i = 0; tree_fds && i < job->boot.message.node_count; i++)
		host_close(tree_fds[i]);
	kfree(tree_fds);
	if (err == 0)
		return;
	if (!failure.kind)
		report_failure(&failure, err, "start the process");
	finish(job, &failure);
}

void job_start_first(const struct boot_file *boot, int *tree_fds)
{
	first.boot = *boot;
	for (int i = 0; i < BOOT_FD_COUNT; i++)
		first.fds.of[i] = i;
	run(&first, tree_fds);
}

static void run_spawned(void *argument)
{
	struct job *job = argument;
	run(job, member_open_trees(&job->boot.message));
}

static int prepare_spawned(struct job *job, struct job *beside)
{
	int err = boot_file_open(job_take_descriptor(job, BOOT_FD_MESSAGE), &job->boot);
	if (err < 0)
		return err;
	if (first.has_ended || job->boot.message.argv.count == 0)
		return -ESRCH;
	if (job->boot.message.node_count == 0)
		job->container = container_ref(beside->container);
	return worker_start(run_spawned, job);
}

void job_spawn(struct job *beside, struct descriptors *fds)
{
	struct job *job = kalloc(sizeof(*job));
	if (!job)
		return;
	job->fds = *fds;
	*fds = descriptors_none();
	int err = prepare_spawned(job, beside);
	if (err == 0)
		return;
	struct control_report failure = { 0 };
	report_failure(&failure, err, "start the process");
	finish(job, &failure);
}
