/* `exec` in a named sandbox. The job has a control socket of its own, so the sentry kills it if this process dies.
 * The connection to the keeper stays open meanwhile, which tells it that the sandbox is in use. */
#include <sys/mman.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "cli/environment.h"
#include "cli/files/client.h"
#include "cli/flags.h"
#include "cli/named/exec_streams.h"
#include "cli/named/named.h"
#include "cli/named/record.h"
#include "cli/oci/relay.h"
#include "cli/paths.h"
#include "cli/terminal.h"
#include "cli/warden/secret_plan.h"
#include "platform/base/host.h"

/* How long a killed command, and then whoever reads its output, may keep us waiting. */
#define PATIENCE (1 * SECOND)

enum {
	CONTROL,
	SIGNALS,
	TIMER,
	TERMINAL,
	STREAMS = TERMINAL + TERMINAL_WATCHES,
	WATCHES = STREAMS + EXEC_STREAM_WATCHES
};

static struct {
	const struct exec_request *request;
	uint64_t max_output;
	int control, timer;
	bool is_loaded;
	struct ending ending;
} job;

static bool sets_variable(struct strings environment, const char *prefix)
{
	for (uint32_t i = 0; i < environment.count; i++)
		if (starts_with(environment.items[i], prefix))
			return true;
	return false;
}

/* A copy of the file as it is now, since the guest may have added users. */
static FILE *open_guest_database(const void *state, const char *name)
{
	struct files *files;
	const struct files_user root = { .is.is_privileged = true };
	int err = files_connect(((const struct state *)state)->monitor, &root, &files);
	if (err < 0)
		die("cannot read the sandbox's %s: %s", name, strerror(-err));
	FILE *copy = NULL;
	if (files_open(files, name, NULL) == 0)
		copy = fdopen(must(memfd_create("database", MFD_CLOEXEC), "look up the user"), "w+");
	struct cursor bytes;
	for (uint64_t size = 0; copy && size < LARGEST_DATABASE; size += bytes.left)
		if (files_read(files, size, FILES_DATA_MAX, &bytes) < 0 || !fwrite(bytes.pos, 1, bytes.left, copy))
			break;
	files_disconnect(files);
	if (copy)
		rewind(copy);
	return copy;
}

static void change_user(const char *spec, const struct state *state, const struct policy *policy,
			struct boot_message *message)
{
	struct boot_settings *settings = &message->settings;
	struct user user = user_find_with(open_guest_database, state, spec);
	if (user.uid != settings->uid && !sets_variable(policy->environment, "HOME="))
		environment_set(&message->envp, format_string("HOME=%s", user.home ?: "/"));
	if (user.uid != settings->uid && !sets_variable(policy->environment, "USER="))
		environment_set(&message->envp, format_string("USER=%s", user.name ?: spec));
	settings->uid = user.uid;
	settings->gid = user.gid;
	settings->capabilities.effective = user.uid == 0 ? settings->capabilities.bounding : 0;
	settings->capabilities.permitted = settings->capabilities.effective;
	message->groups = user.groups;
	message->group_count = user.group_count;
}

static struct boot_message plan(const struct state *state, const struct exec_request *request)
{
	struct boot_message message = named_process(state);
	struct policy policy = state_policy(state);
	job.max_output = policy.limits.max_output;
	message.argv = request->command;
	message.settings.is_detached = request->is_detached;
	if (request->user)
		change_user(request->user, state, &policy, &message);
	if (request->workdir) {
		message.workdir = path_from(message.workdir, request->workdir);
		message.settings.needs_workdir = true;
	}
	/* The terminal is this caller's, and perhaps of another kind than the one that started the sandbox. */
	if (request->wants_terminal && !sets_variable(message.envp, "TERM="))
		environment_set(&message.envp, "TERM=xterm");
	if (isatty(STDOUT_FILENO) && !sets_variable(policy.environment, "TERM="))
		environment_set(&message.envp, "TERM");
	for (uint32_t i = 0; i < request->environment.count; i++)
		environment_set(&message.envp, request->environment.items[i]);
	secrets_plan_job(&policy.egress, &message);
	return message;
}

static void set_timer(nanos delay)
{
	if (job.timer < 0)
		job.timer = must(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), "start a timer");
	timerfd_settime(job.timer, 0, &(struct itimerspec){ .it_value = { delay / SECOND, delay % SECOND } }, NULL);
}

static void end_as(enum end_reason reason, int exit_code, const char *detail)
{
	if (job.ending.reason == REASON_NONE)
		job.ending = (struct ending){ .reason = reason, .exit_code = exit_code, .detail = detail };
}

static void kill_job(enum end_reason reason, int exit_code, const char *detail)
{
	end_as(reason, exit_code, detail);
	command_send(job.control, (struct control_command){ .kind = COMMAND_KILL_SESSION }, NULL);
	set_timer(PATIENCE);
}

/* True once there is no more to wait for. */
static bool take_report(void)
{
	struct control_report report;
	const char *line;
	if (!report_receive(job.control, &report))
		return false;
	if (report.kind == REPORT_STARTED && report.value == 0) {
		job.is_loaded = true;
		return job.request->is_detached;
	}
	if (report.kind == REPORT_STARTED) {
		int code = explain_load_error(job.request->command.items[0], report.value, &line);
		end_as(REASON_ERROR, code, line);
	} else if (report.kind == REPORT_ENDED) {
		ending_take_report(&job.ending, &report);
	} else if (report.kind == REPORT_FAILED) {
		end_as(REASON_ERROR, EXIT_KORDON_FAILED, format_string("%s", report.text));
	} else if (job.is_loaded) {
		end_as(REASON_SIGNAL, exit_code_of(SIGKILL), NULL);
	} else {
		end_as(REASON_ERROR, EXIT_KORDON_FAILED,
		       "the sandbox ended, or was too busy, before the command began");
	}
	return true;
}

/* True once there is no more to wait for. */
static bool take_timer(void)
{
	if (job.ending.reason != REASON_NONE)
		return true;
	kill_job(REASON_TIMEOUT, EXIT_TIMEOUT,
		 format_string("timed out after %s; a longer --timeout gives it more time",
			       duration_text(job.request->timeout)));
	return false;
}

static void relay_until_over(int signals)
{
	static const struct streams users_terminal = { .console = -1 };
	struct pollfd fds[WATCHES] = {
		[CONTROL] = { .fd = job.control, .events = POLLIN },
		[SIGNALS] = { .fd = signals, .events = POLLIN },
	};
	for (;;) {
		fds[TIMER] = (struct pollfd){ .fd = job.timer, .events = POLLIN };
		exec_streams_watch(&fds[STREAMS]);
		if (poll(fds, WATCHES, terminal_watch(&fds[TERMINAL])) < 0)
			continue;
		terminal_relay(&fds[TERMINAL]);
		exec_streams_serve(&fds[STREAMS]);
		if (exec_streams_overflowed() && job.ending.reason == REASON_NONE)
			kill_job(REASON_OUTPUT, exit_code_of(SIGKILL), NULL);
		if (fds[SIGNALS].revents)
			relay_signal(signals, &users_terminal, job.control);
		if ((fds[CONTROL].revents && take_report()) || (fds[TIMER].revents && take_timer()))
			return;
	}
}

/* A command that was killed may have gone with its sandbox. */
static void explain_kill(struct state *state)
{
	state_request(state, REQUEST_STATUS, NULL);
	if (state->now.status != STATUS_STOPPED)
		return;
	struct state now;
	struct field ending = state_find(state->id, false, &now) ? field_of(now.record, "ending") : (struct field){ 0 };
	job.ending.detail = format_string(
		"the sandbox %s has ended: %s", state->id,
		field_string(field_of(ending, "detail"), field_string(field_of(ending, "reason"), "it was deleted")));
}

/* There is no command to pass them on to any more, and a slow reader may still keep this process waiting. */
static void take_signals_back(void)
{
	sigset_t only_pipe;
	sigemptyset(&only_pipe);
	sigaddset(&only_pipe, SIGPIPE);
	sigprocmask(SIG_SETMASK, &only_pipe, NULL);
}

static int conclude(struct state *state)
{
	terminal_close();
	take_signals_back();
	exec_streams_close(state, job.ending.reason == REASON_TIMEOUT ? (int)(PATIENCE / MILLISECOND) : -1);
	if (exec_streams_overflowed()) {
		job.ending.exit_code = exit_code_of(SIGKILL);
		job.ending.detail =
			format_string("the output passed %s; a larger --max-output on the sandbox allows more",
				      size_text(job.max_output));
	} else if (job.ending.reason == REASON_SIGNAL && job.ending.exit_code == exit_code_of(SIGKILL)) {
		explain_kill(state);
	}
	if (job.ending.detail)
		say("%s", job.ending.detail);
	return job.ending.exit_code;
}

int named_exec(struct state *state, const struct exec_request *request)
{
	job.request = request;
	job.timer = -1;
	struct boot_message message = plan(state, request);
	struct descriptors given = descriptors_none();
	if (request->is_detached)
		exec_streams_detach(state, &message.settings, &given);
	else
		exec_streams_open(&message.settings, &given, request->wants_terminal, job.max_output);
	int signals = request->is_detached ? -1 : relay_catch_signals();
	job.control = sandbox_spawn(state->monitor, &message, &given);
	descriptors_close(&given);
	if (request->is_detached) {
		while (!take_report())
			poll(&(struct pollfd){ .fd = job.control, .events = POLLIN }, 1, -1);
		ending_say(&job.ending, true);
		return job.ending.exit_code;
	}
	if (request->timeout)
		set_timer(request->timeout);
	terminal_claim();
	relay_until_over(signals);
	return conclude(state);
}
