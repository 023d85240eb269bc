/* The commands that move a container from one status to another, and `wait`. */
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "cli/named/named.h"
#include "cli/oci/cgroup.h"
#include "cli/oci/commands.h"
#include "cli/oci/files.h"
#include "cli/oci/hooks.h"
#include "cli/oci/pod.h"
#include "cli/reports.h"
#include "platform/base/host.h"

/* After this long a monitor that has not ended its container is killed too. */
#define KILL_PATIENCE_MS 2000
/* One with a policy may have changes to write first. */
#define RESULTS_PATIENCE_MS 60000

void container_start(struct state *state)
{
	if (state->now.status != STATUS_STOPPED)
		state_ask(state, REQUEST_START);
	if (state->now.status == STATUS_STOPPED)
		die("cannot start a container that has stopped");
	hooks_try(state, "poststart");
}

int start_command(UNUSED int argc, char **argv)
{
	static bool without_command;
	static const struct flag flags[] = {
		{ "no-command", 0, FLAG_SWITCH, NULL, "do not run the sandbox's command again",
		  .on = &without_command },
		{ 0 },
	};
	static const struct syntax syntax = {
		"ID",
		"Lets the command of a created container run, or runs a stopped sandbox again on its kept changes.",
		flags, 1, 1
	};
	struct state state = state_open(oci_begin(argv, &syntax).items[0]);
	if (state_is_named(&state))
		return named_start(state.id, without_command);
	if (without_command)
		die("--no-command is only for a named sandbox");
	container_start(&state);
	return EXIT_SUCCESS;
}

static int signal_named(const char *text)
{
	uint64_t number;
	if (parse_number(text, SIGNAL_COUNT, &number))
		return (int)number;
	const char *name = strncasecmp(text, "SIG", strlen("SIG")) == 0 ? text + strlen("SIG") : text;
	for (int signo = 1; sigabbrev_np(signo); signo++)
		if (strcasecmp(name, sigabbrev_np(signo)) == 0)
			return signo;
	die("unknown signal \"%s\"", text);
}

int kill_command(UNUSED int argc, char **argv)
{
	static bool all;
	static const struct flag flags[] = {
		{ "all", 'a', FLAG_SWITCH, NULL, "signal every process in it", .on = &all }, { 0 }
	};
	static const struct syntax syntax = { "ID [SIGNAL]",
					      "Sends a signal, TERM by default, to a container's command.", flags, 1,
					      2 };
	struct strings operands = oci_begin(argv, &syntax);
	int signo = signal_named(operands.items[1] ?: "TERM");
	struct state state = all ? state_open(operands.items[0]) : oci_open_alive(operands.items[0]);
	if (signo == SIGKILL)
		state_ask(&state, REQUEST_KILL);
	else
		command_send(
			state.monitor,
			(struct control_command){ .kind = all ? COMMAND_SIGNAL_ALL : COMMAND_SIGNAL, .signo = signo },
			NULL);
	return EXIT_SUCCESS;
}

static bool has_ended(int pidfd, int patience_ms)
{
	return poll(&(struct pollfd){ .fd = pidfd, .events = POLLIN }, 1, patience_ms) != 0;
}

/* The pid is the monitor's if the connection still stands once the pidfd is open. */
int container_open_monitor(const struct state *state)
{
	int pidfd = state->monitor < 0 ? -1 : (int)host_call(pidfd_open, state_pid(state), 0);
	if (pidfd < 0 || poll(&(struct pollfd){ .fd = state->monitor }, 1, 0) == 0)
		return pidfd;
	close(pidfd);
	return -1;
}

static bool owes_results(const struct state *state)
{
	struct field policy = field_of(state->record, "policy");
	return field_of(policy, "diff").value || field_of(policy, "report").value || field_of(policy, "audit").value;
}

/* It waits for no reply, so that it works whatever has become of the monitor. */
static void kill_and_wait(const struct state *state)
{
	AUTO_CLOSE int monitor = container_open_monitor(state);
	if (monitor < 0)
		return;
	uint32_t request = state_has_policy(state) ? REQUEST_DELETE : REQUEST_KILL;
	command_send(state->monitor, (struct control_command){ .kind = request }, NULL);
	if (has_ended(monitor, KILL_PATIENCE_MS) || (owes_results(state) && has_ended(monitor, RESULTS_PATIENCE_MS)))
		return;
	host_call(pidfd_send_signal, monitor, SIGKILL, NULL, 0);
	has_ended(monitor, KILL_PATIENCE_MS);
}

void container_destroy(struct state *state)
{
	kill_and_wait(state);
	state->now.status = STATUS_STOPPED;
	if (!state_is_named(state)) {
		pod_leave(state);
		cgroup_remove(state);
	}
	state_remove(state);
	hooks_try(state, "poststop");
}

int delete_command(UNUSED int argc, char **argv)
{
	static bool force;
	static const struct flag flags[] = {
		{ "force", 'f', FLAG_SWITCH, NULL, "kill it first if it is running", .on = &force }, { 0 }
	};
	static const struct syntax syntax = { "ID", "Removes a container that has stopped, or has not started.", flags,
					      1, 1 };
	struct state state;
	if (!state_find(oci_begin(argv, &syntax).items[0], true, &state)) {
		state_remove_remnant(&state);
		if (!force)
			die("container does not exist: %s", state.id);
		return EXIT_SUCCESS;
	}
	if (!force)
		state_ask(&state, REQUEST_STATUS);
	if (state.now.status == STATUS_RUNNING || state.now.status == STATUS_PAUSED)
		die("cannot delete container %s that is not stopped: %s%s", state.id, status_name(state.now.status),
		    state_is_named(&state) ? "; add --force" : "");
	container_destroy(&state);
	return EXIT_SUCCESS;
}

static int ask(char **argv, const char *summary, uint32_t request)
{
	struct state state = oci_open_alive(oci_begin(argv, &(struct syntax){ "ID", summary, NULL, 1, 1 }).items[0]);
	state_ask(&state, request);
	return EXIT_SUCCESS;
}

int pause_command(UNUSED int argc, char **argv)
{
	return ask(argv, "Stops every process of a container, without their knowing.", REQUEST_PAUSE);
}

int resume_command(UNUSED int argc, char **argv)
{
	return ask(argv, "Lets a paused container go on.", REQUEST_RESUME);
}

int wait_command(UNUSED int argc, char **argv)
{
	static const struct syntax syntax = { "ID", "Waits until a container has stopped, and prints its exit code.",
					      NULL, 1, 1 };
	struct state state = state_open(oci_begin(argv, &syntax).items[0]);
	/* Opened first, since the container may be deleted as soon as it ends. */
	AUTO_CLOSE int file = openat(state.folder, STATE_EXIT, O_RDONLY | O_CLOEXEC);
	if (state.now.status == STATUS_CREATING)
		die("container %s is still being created", state.id);
	AUTO_CLOSE int monitor = container_open_monitor(&state);
	if (monitor >= 0)
		has_ended(monitor, -1);
	uint8_t code;
	struct json_object *result = json_object_new_object();
	put_text(result, "id", state.id);
	put_number(result, "exitStatus", read(file, &code, 1) == 1 ? code : (uint64_t)exit_code_of(SIGKILL));
	puts(json_text(result, false));
	return EXIT_SUCCESS;
}
