/* Starts a sandbox, and waits for what happens to it. */
#include <limits.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/keeper/parts.h"
#include "cli/limits.h"
#include "cli/logger.h"
#include "cli/named/record.h"
#include "cli/network.h"
#include "cli/oci/relay.h"
#include "cli/paths.h"
#include "cli/reports.h"
#include "cli/review/changes.h"
#include "cli/snapshot/folder.h"
#include "cli/warden/client.h"
#include "cli/warden/secret_plan.h"
#include "platform/base/host.h"
#include "sentry/boot/landlock.h"

/* What a command gets to end by itself once its keeper has been told to go. */
#define GRACE (2 * SECOND)

enum {
	CONTROL,
	LOG,
	WARDEN,
	BROKER,
	SAVER,
	LIMITS,
	FIXED_WATCHES = LIMITS + LIMIT_WATCHES
};

struct keeper keeper = { .sandbox = { .control = -1, .log = -1 }, .deadline = FOREVER };

static struct descriptors for_sentry;
static int program;
static struct {
	nanos at;
	int signo;
} grace = { .at = FOREVER };

void keeper_send(uint32_t kind, int signo)
{
	command_send(keeper.sandbox.control, (struct control_command){ .kind = kind, .signo = signo }, NULL);
}

void keeper_end(enum end_reason reason, int exit_code, const char *detail)
{
	if (keeper.ending.reason != REASON_NONE)
		return;
	keeper.ending.reason = reason;
	keeper.ending.exit_code = exit_code;
	keeper.ending.detail = detail ?: keeper.ending.detail;
}

void keeper_end_by_signal(int signo)
{
	keeper_end(REASON_SIGNAL, exit_code_of(signo), NULL);
}

void keeper_end_by_deletion(void)
{
	keeper.is_being_deleted = true;
	keeper_end(REASON_SIGNAL, exit_code_of(SIGKILL), "the sandbox was deleted");
}

void keeper_ask_to_end(int signo)
{
	if (!keeper.plan.message->argv.count)
		keeper_end_by_signal(signo);
	keeper_send(COMMAND_SIGNAL, signo);
	grace.at = min(grace.at, host_monotonic() + GRACE);
	grace.signo = signo;
}

bool keeper_keeps_changes(void)
{
	const struct state *state = keeper.plan.state;
	return state && state_is_named(state) && !named_removes_itself(state);
}

static void note_run(struct state *state)
{
	struct json_object *fields = json_object_new_object();
	put_text(fields, "name", state->id);
	warden_record("name", fields);
	state_set_policy(state, &keeper.plan.policy);
	if (state_has_policy(state))
		put_strings(state->record.value, "ports", warden_published());
	if (state_is_named(state))
		named_note_start(state, keeper.plan.message);
}

/* From here on, other commands can find it. */
static void publish(struct state *state)
{
	clients_listen();
	put_number(state->record.value, "pid", (uint64_t)getpid());
	if (!keeper.plan.is_visit)
		note_run(state);
	state_save(state);
	host_close(state->lock);
	state->lock = -1;
}

static void give_snapshot(const struct snapshot *snapshot, struct boot_settings *settings)
{
	settings->restores = true;
	settings->is_copy = snapshot->is_copy;
	settings->holds_restored = snapshot->is_held;
	for_sentry.of[BOOT_FD_STATE] = snapshot->files[PART_STATE];
	for_sentry.of[BOOT_FD_PAGES] = snapshot->files[PART_PAGES];
}

static struct json_object *origin_of(const struct snapshot *snapshot)
{
	struct json_object *fields = json_object_new_object();
	put_text(fields, "of", field_string(field_of(snapshot->manifest, "name"), ""));
	put_text(fields, "taken", field_string(field_of(snapshot->manifest, "created"), ""));
	return fields;
}

/* Before the warden adds to the message, since a restore has it do that again. */
static void describe_for_violation(void)
{
	const struct keeper_plan *plan = &keeper.plan;
	if (plan->state) {
		keeper.record = plan->state->record;
	} else if (plan->policy.on_violation == VIOLATION_SNAPSHOT) {
		keeper.record = (struct field){ named_describe(&(struct naming){ .folder = NULL }, plan->message),
						"the plan", "", 0 };
		json_object_object_add(keeper.record.value, "policy", policy_to_json(&plan->policy));
	}
}

void keeper_prepare(const struct keeper_plan *plan)
{
	struct boot_settings *settings = &plan->message->settings;
	keeper.plan = *plan;
	keeper.status = settings->is_container ? STATUS_CREATED : STATUS_RUNNING;
	for_sentry = descriptors_none();
	program = open_helper("kordon-sentry");
	finish_prepare();
	if (!settings->is_container)
		network_prepare(settings);
	if (plan->snapshot)
		give_snapshot(plan->snapshot, settings);
	else if (keeper_keeps_changes() && !plan->is_fresh)
		for_sentry.of[BOOT_FD_CHANGES] = changes_open_kept(plan->state->folder);
	settings->has_changes = for_sentry.of[BOOT_FD_CHANGES] >= 0;
	describe_for_violation();
	if (plan->state)
		secrets_keep_authority_in(path_parent(plan->state->path));
	warden_prepare(&keeper.plan.policy, plan->message, &for_sentry);
	if (!plan->state || isatty(STDERR_FILENO)) /* a script can ask `kordon port`, given a name */
		warden_say_chosen_ports();
	if (plan->snapshot)
		warden_record(plan->snapshot->is_copy ? "fork" : "restore", origin_of(plan->snapshot));
	if (plan->state)
		publish(plan->state);
}

void keeper_note_deadline(void)
{
	nanos timeout = keeper.plan.policy.limits.timeout;
	keeper.deadline = timeout ? host_monotonic() + min(timeout, FOREVER / 4) : FOREVER;
}

static void log_walls(const struct boot_settings *settings)
{
	logger_printf("debug", "sentry %d: %s, Landlock ABI %d%s", keeper.sandbox.pid,
		      settings->in_user_namespace    ? "user namespaces"
		      : settings->in_mount_namespace ? "namespaces"
						     : "no namespaces",
		      landlock_abi(), settings->has_broker ? ", a broker" : "");
}

const struct sandbox *keeper_launch(int console)
{
	struct boot_settings *settings = &keeper.plan.message->settings;
	static struct limit_policy limits;
	limits = keeper.plan.policy.limits;
	if (keeper.plan.is_detached) {
		backlog_capture(settings, &for_sentry);
		limits.max_output = 0;
	}
	limits_prepare(&limits, settings, &for_sentry);

	struct descriptors given = for_sentry;
	given.of[BOOT_FD_CONSOLE] = console;
	keeper.sandbox = sandbox_launch(program, keeper.plan.message, &given);
	descriptors_close(&for_sentry);
	close(program);
	limits_start(&keeper.sandbox);
	keeper.last_activity = host_monotonic();
	keeper_note_deadline();
	if (settings->debug)
		log_walls(settings);
	return &keeper.sandbox;
}

const struct sandbox *keeper_adopt(int control)
{
	keeper.sandbox.control = control;
	close(program);
	return &keeper.sandbox;
}

int explain_load_error(const char *command, int error, const char **line)
{
	if (error != ENOENT) {
		*line = format_string("cannot run %s: %s", command, strerror(error));
		return EXIT_NOT_EXECUTABLE;
	}
	if (strchr(command, '/'))
		*line = format_string(
			"%s: not found in the sandbox, or its interpreter is not; --show or -v brings a path in",
			command);
	else
		*line = format_string("%s: command not found in the sandbox; check the name and PATH", command);
	return EXIT_NOT_FOUND;
}

static void forget_earlier_run(int folder)
{
	if (!keeper.plan.is_fresh)
		unlinkat(folder, STATE_CHECKPOINTED, 0);
	if (keeper.plan.snapshot) {
		unlinkat(folder, KEPT_CHANGES, 0);
		saver_note_change();
	}
}

static enum keeper_news take_load(int error)
{
	const struct boot_message *message = keeper.plan.message;
	if (keeper.is_loaded)
		return KEEPER_NO_NEWS;
	if (error) {
		const char *line, *command = message->argv.count ? message->argv.items[0] : "the command";
		int code = explain_load_error(command, error, &line);
		keeper_end(REASON_ERROR, code,
			   message->settings.is_container ? relay_load_error(command, error) : line);
		return KEEPER_OVER;
	}
	keeper.is_loaded = true;
	if (keeper_keeps_changes())
		forget_earlier_run(keeper.plan.state->folder);
	if (keeper.plan.is_detached && logger_is_on_stderr()) {
		backlog_adopt(keeper.sandbox.log);
		keeper.sandbox.log = -1;
	}
	return KEEPER_LOADED;
}

void keeper_heed_warden(void)
{
	enum end_reason reason = warden_serve(&keeper.ending);
	if (reason == REASON_ERROR)
		keeper_end(reason, EXIT_KORDON_FAILED, NULL);
	else if (reason == REASON_VIOLATION && keeper.plan.policy.on_violation != VIOLATION_LOG)
		keeper_end(reason, exit_code_of(SIGKILL), NULL);
}

static int broker_descriptor(void)
{
	return keeper.sandbox.broker_pid && !keeper.has_lost_broker ? keeper.sandbox.broker_exit : -1;
}

/* The broker exits by itself only after the sentry, whose end is then the news. */
static void heed_broker(void)
{
	siginfo_t end = { 0 };
	keeper.has_lost_broker = true;
	if (waitid(P_PID, (id_t)keeper.sandbox.broker_pid, &end, WEXITED | WNOWAIT) == 0 && end.si_code != CLD_EXITED)
		keeper_end(REASON_ERROR, EXIT_KORDON_FAILED,
			   format_string("the broker, which writes to rw mounts, was killed by signal %d; "
					 "check the host's memory and logs",
					 end.si_status));
}

static enum keeper_news take_report(void)
{
	struct control_report report;
	if (!report_receive(keeper.sandbox.control, &report))
		return KEEPER_NO_NEWS;
	switch (report.kind) {
	case REPORT_STARTED:
		return take_load(report.value);
	case REPORT_STOPPED:
		return KEEPER_SUSPENDED;
	case REPORT_CHANGED:
		saver_note_change();
		return KEEPER_NO_NEWS;
	case REPORT_ENDED:
		keeper.command_has_ended = true;
		/* A violation counts even if the command has been quick to end. */
		if (keeper.plan.policy.on_violation != VIOLATION_LOG)
			keeper_heed_warden();
		ending_take_report(&keeper.ending, &report);
		return KEEPER_OVER;
	default:
		keeper.has_lost_sentry = true;
		if (report.kind)
			keeper_end(REASON_ERROR, EXIT_KORDON_FAILED, format_string("%s", report.text));
		return KEEPER_OVER;
	}
}

static void heed_limits(const struct pollfd fds[LIMIT_WATCHES])
{
	enum end_reason reason = limits_serve(fds);
	if (reason != REASON_NONE)
		keeper_end(reason, reason == REASON_TIMEOUT ? EXIT_TIMEOUT : exit_code_of(SIGKILL), NULL);
}

nanos keeper_idle_deadline(void)
{
	nanos patience = keeper.plan.policy.limits.idle_timeout;
	if (!patience || keeper.status != STATUS_RUNNING || clients_are_busy())
		return FOREVER;
	return keeper.last_activity + min(patience, FOREVER / 4);
}

static nanos next_deadline(void)
{
	return min(min(keeper_idle_deadline(), saver_deadline()), grace.at);
}

static void heed_deadlines(void)
{
	if (next_deadline() == FOREVER)
		return;
	nanos now = host_monotonic();
	if (now >= grace.at)
		keeper_end_by_signal(grace.signo);
	if (now >= keeper_idle_deadline())
		keeper_end(REASON_TIMEOUT, EXIT_TIMEOUT,
			   "it was idle for too long; a longer --idle-timeout gives it more time");
}

static int patience_ms(int callers)
{
	nanos deadline = next_deadline();
	if (deadline == FOREVER)
		return callers;
	int own = (int)min(max(deadline - host_monotonic(), 0) / MILLISECOND + 1, INT_MAX);
	return callers < 0 ? own : min(own, callers);
}

enum keeper_news keeper_turn(struct pollfd *fds, nfds_t count, int timeout_ms)
{
	static struct pollfd all[FIXED_WATCHES + KEEPER_CALLERS_WATCHES + CLIENT_WATCHES + BACKLOG_WATCHES];
	const int fixed[] = { [CONTROL] = keeper.sandbox.control,
			      [LOG] = keeper.sandbox.log,
			      [WARDEN] = warden_descriptor(),
			      [BROKER] = broker_descriptor(),
			      [SAVER] = saver_descriptor() };
	if (keeper.ending.reason != REASON_NONE)
		return KEEPER_OVER;
	for (size_t i = 0; i < FIXED_WATCHES; i++)
		all[i] = (struct pollfd){ .fd = i < ARRAY_SIZE(fixed) ? fixed[i] : -1, .events = POLLIN };
	if (keeper.sandbox.pid)
		limits_watch(&all[LIMITS]);
	struct pollfd *clients = mempcpy(&all[FIXED_WATCHES], fds, count * sizeof(*fds));
	struct pollfd *outputs = clients + clients_watch(clients), *end = outputs + backlog_watch(outputs);
	for (struct pollfd *watch = all; watch < end; watch++)
		watch->revents = 0;
	poll(all, (nfds_t)(end - all), patience_ms(timeout_ms));
	memcpy(fds, &all[FIXED_WATCHES], count * sizeof(*fds));

	if (all[LOG].revents && logger_relay(keeper.sandbox.log) == 0)
		keeper.sandbox.log = -1;
	if (keeper.sandbox.pid)
		heed_limits(&all[LIMITS]);
	if (all[WARDEN].revents)
		keeper_heed_warden();
	if (all[BROKER].revents)
		heed_broker();
	backlog_serve(outputs);
	clients_serve(clients);
	heed_deadlines();
	enum keeper_news news = all[CONTROL].revents ? take_report() : KEEPER_NO_NEWS;
	if (news == KEEPER_OVER || keeper.ending.reason != REASON_NONE)
		return KEEPER_OVER;
	saver_serve(all[SAVER].revents != 0);
	return news;
}
