/* `exec`: another process in a running container. It has a control socket of its own, so the sentry kills
 * it when the host process that stands for it dies. */
#include <stdlib.h>
#include <unistd.h>

#include "cli/launch.h"
#include "cli/named/named.h"
#include "cli/oci/bundle.h"
#include "cli/oci/commands.h"
#include "cli/oci/files.h"
#include "cli/oci/relay.h"
#include "cli/warden/secret_plan.h"
#include "platform/base/host.h"

#define EXIT_EXEC_FAILED 255

static struct {
	const char *process, *cwd, *user, *timeout, *apparmor, *label;
	struct strings environment, groups, capabilities;
	struct stream_flags streams;
	bool tty, interactive, no_new_privs, ignore_paused;
} options;

static const struct flag flags[] = {
	{ "process", 'p', FLAG_VALUE, "FILE", "the process as JSON, in place of CMD", .value = &options.process },
	{ "cwd", 0, FLAG_VALUE, "DIR", "the folder to start in", .value = &options.cwd },
	{ "workdir", 'w', FLAG_VALUE, "DIR", "the same", .value = &options.cwd },
	{ "env", 'e', FLAG_VALUE, "NAME=VALUE", "set a variable", .values = &options.environment },
	{ "tty", 't', FLAG_SWITCH, NULL, "give it a terminal", .on = &options.tty },
	{ "interactive", 'i', FLAG_SWITCH, NULL, "accepted as by docker; it always gets stdin",
	  .on = &options.interactive },
	{ "it", 0, FLAG_SWITCH, NULL, "the last two together", .on = &options.tty },
	{ "ti", 0, FLAG_SWITCH, NULL, "the same", .on = &options.tty },
	{ "user", 'u', FLAG_VALUE, "USER[:GROUP]", "who it runs as; in a container, by number",
	  .value = &options.user },
	{ "timeout", 0, FLAG_VALUE, "TIME", "in a named sandbox, end it after this long", .value = &options.timeout },
	{ "additional-gids", 'g', FLAG_VALUE, "GID", "add a group", .values = &options.groups },
	{ "cap", 'c', FLAG_VALUE, "CAP_NAME", "add a capability", .values = &options.capabilities },
	{ "no-new-privs", 0, FLAG_SWITCH, NULL, "setuid programs gain nothing", .on = &options.no_new_privs },
	{ "apparmor", 0, FLAG_VALUE, "PROFILE", "must be the container's own", .value = &options.apparmor },
	{ "process-label", 0, FLAG_VALUE, "LABEL", "must be the container's own", .value = &options.label },
	{ "detach", 'd', FLAG_SWITCH, NULL, "return once it has started", .on = &options.streams.detach },
	{ "ignore-paused", 0, FLAG_SWITCH, NULL, "wait until a paused container resumes",
	  .on = &options.ignore_paused },
	STREAM_FLAGS(options.streams),
	{ .name = "cgroup" },
	{ 0 },
};

static void fail(const char *line)
{
	oci_report(format_string("exec failed: %s", line));
	exit(EXIT_EXEC_FAILED);
}

static void append(struct json_object *object, const char *key, struct json_object *item)
{
	if (!json_object_object_get(object, key))
		json_object_object_add(object, key, json_object_new_array());
	json_object_array_add(json_object_object_get(object, key), item);
}

static void append_all(struct json_object *object, const char *key, const struct strings *texts)
{
	for (uint32_t i = 0; i < texts->count; i++)
		append(object, key, json_object_new_string(texts->items[i]));
}

static uint64_t id_of(const char *flag, const char *text)
{
	uint64_t number;
	if (!parse_number(text, UINT32_MAX - 1, &number))
		die("%s %s is not a number", flag, text);
	return number;
}

static void change_user(struct json_object *user)
{
	if (options.user) {
		char *group = format_string("%s", options.user);
		put_number(user, "uid", id_of("--user", strsep(&group, ":")));
		if (group)
			put_number(user, "gid", id_of("--user", group));
	}
	for (uint32_t i = 0; i < options.groups.count; i++)
		append(user, "additionalGids",
		       json_object_new_uint64(id_of("--additional-gids", options.groups.items[i])));
}

/* The container's own process, with what the command line changes. */
static struct field process_from_flags(struct field own, const struct strings *command)
{
	static const char *const sets[] = { "bounding", "effective", "permitted", "ambient" };
	struct field field =
		field_parse(json_text(own.value, false), strlen(json_text(own.value, false)), "the command line");
	struct json_object *process = field.value;
	json_object_object_del(process, "args");
	append_all(process, "args", command);
	append_all(process, "env", &options.environment);
	for (size_t i = 0; i < ARRAY_SIZE(sets); i++)
		append_all(put_object(process, "capabilities"), sets[i], &options.capabilities);
	change_user(put_object(process, "user"));
	json_object_object_add(process, "terminal", json_object_new_boolean(options.tty));
	if (options.no_new_privs)
		json_object_object_add(process, "noNewPrivileges", json_object_new_boolean(true));
	if (options.cwd)
		put_text(process, "cwd", options.cwd);
	if (options.apparmor)
		put_text(process, "apparmorProfile", options.apparmor);
	if (options.label)
		put_text(process, "selinuxLabel", options.label);
	return field;
}

/* A label confines the whole sandbox, so one process cannot have another. */
static void check_label(struct field process, struct field own, const char *key)
{
	const char *label = field_string(field_of(process, key), "");
	if (*label && strcmp(label, field_string(field_of(own, key), "")) != 0)
		field_fault(field_of(process, key), "must be the container's own");
}

static void load_filter(const struct state *state, struct boot_message *message)
{
	size_t length = 0;
	message->filter_length = field_id(field_of(state->record, "filterLength"));
	if (message->filter_length)
		message->filter = (void *)read_file(state->folder, STATE_FILTER, &length);
	if (length != message->filter_length * sizeof(*message->filter))
		die("the container's seccomp filter is missing from %s", state->path);
}

static struct field plan(const struct state *state, struct strings command, struct boot_message *message)
{
	struct field own = field_of(state->record, "process");
	if (!options.process && command.count == 0)
		die("no command to run; write kordon exec [flags] ID CMD [ARG...], or give --process");
	struct field process = options.process ? field_load(options.process) : process_from_flags(own, &command);
	check_label(process, own, "apparmorProfile");
	check_label(process, own, "selinuxLabel");
	/* As under runc, a process that names none has the container's. */
	static const char *const inherited[] = { "capabilities", "rlimits" };
	for (size_t i = 0; i < ARRAY_SIZE(inherited); i++)
		if (!field_of(process, inherited[i]).value)
			put_field(process.value, inherited[i], field_of(own, inherited[i]));
	plan_process(process, state_text(state, "rootfs"), message);
	load_filter(state, message);
	struct policy policy = state_policy(state);
	secrets_plan_job(&policy.egress, message);
	return process;
}

/* Returns only in the proxy, which the engine inherits. */
static void leave_a_proxy(struct streams *streams, int control)
{
	int proxy = must(fork(), "start the process's proxy");
	if (proxy > 0) {
		announce_pid(&options.streams, proxy);
		exit(EXIT_SUCCESS);
	}
	streams_let_go(streams, false);
	relay_detach(streams, control);
}

static void fail_as_do(const char *line)
{
	oci_report(line);
	exit(EXIT_KORDON_FAILED);
}

static int exec_in_named(struct state *state, struct strings command)
{
	const struct stream_flags *streams = &options.streams;
	struct exec_request request = { command,      options.environment,	     options.cwd,
					options.user, .wants_terminal = options.tty, .is_detached = streams->detach };
	die_through(fail_as_do);
	if (options.process || options.groups.count || options.capabilities.count || options.no_new_privs ||
	    options.apparmor || options.label || streams->console_socket || streams->pid_file ||
	    streams->pidfd_socket || streams->preserve_fds)
		die("a named sandbox takes only -e, -w, -u, -i, -t, -d and --timeout; the other flags are for "
		    "containers");
	if (options.timeout && !parse_duration(options.timeout, &request.timeout))
		die("--timeout %s is not a time; write one like 30s or 1.5m", options.timeout);
	if (streams->detach && (options.timeout || options.tty))
		die("nobody watches over a command that runs with -d; leave out --timeout and -t");
	if (command.count == 0)
		die("no command to run; write kordon exec [flags] NAME CMD [ARG...]");
	if (state->now.status == STATUS_STOPPED)
		die("the sandbox %s has stopped; kordon start %s runs it again", state->id, state->id);
	if (state->now.status == STATUS_PAUSED && !options.ignore_paused)
		die("the sandbox %s is paused; kordon resume %s lets it go on", state->id, state->id);
	return named_exec(state, &request);
}

int exec_command(UNUSED int argc, char **argv)
{
	static const struct syntax syntax = { "ID [CMD [ARG...]]",
					      "Runs another process in a container or a named sandbox.", flags, 1,
					      ANY_NUMBER };
	struct strings operands = oci_operands(argv, &syntax);
	die_through(fail);
	struct streams streams = streams_inherit(&options.streams);
	oci_open_log();
	struct state state = state_open(operands.items[0]);
	uint32_t skipped = operands.count > 1 && strcmp(operands.items[1], "--") == 0 ? 2 : 1;
	struct strings command = { operands.items + skipped, operands.count - skipped };
	if (state_is_named(&state))
		return exec_in_named(&state, command);
	if (options.timeout)
		die("--timeout is only for a named sandbox");
	if (state.now.status == STATUS_PAUSED && !options.ignore_paused)
		die("cannot exec in a paused container (use --ignore-paused to override)");
	if (state.now.status == STATUS_STOPPED || state.now.status == STATUS_CREATING)
		die("cannot exec in a stopped container");

	struct boot_message message = { 0 };
	struct field process = plan(&state, command, &message);
	streams_plan(&streams, &options.streams, process, &message.settings);
	struct descriptors given = descriptors_of(BOOT_FD_CONSOLE, streams.console);
	int control = sandbox_spawn(state.monitor, &message, &given);
	/* The monitor counts an open connection as use, which only a policy cares about. */
	if (!state_has_policy(&state))
		close(state.monitor);
	if (!streams.is_pty)
		host_close(streams.console);
	const char *failure = relay_await_load(control, message.argv.items[0]);
	if (failure)
		die("unable to start container process: %s", failure);

	int signals = relay_catch_signals();
	if (options.streams.detach)
		leave_a_proxy(&streams, control);
	else
		announce_pid(&options.streams, getpid());
	struct control_report report = relay_until_ended(signals, &streams, control);
	return exit_code_of(report.kind == REPORT_ENDED ? report.value : SIGKILL);
}
