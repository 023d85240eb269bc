/* Serves the socket in the state folder: answers what is for the keeper, and passes the rest on to the sentry. */
#include <stdio.h>
#include <unistd.h>

#include "cli/keeper/parts.h"
#include "cli/oci/relay.h"
#include "cli/oci/sockets.h"
#include "cli/reports.h"
#include "cli/warden/client.h"

static struct client {
	int fd;
	bool is_busy;
} clients[MOST_CLIENTS];
static nfds_t client_count, busy_count;
static int listener = -1;
static int asker = -1; /* the client that awaits a reply */

void clients_listen(void)
{
	if (!keeper.plan.is_fresh)
		unlinkat(keeper.plan.state->folder, STATE_SOCKET, 0);
	listener = must(socket_listen(keeper.plan.state->folder, STATE_SOCKET), "create the control socket");
}

bool clients_are_busy(void)
{
	return busy_count > 0;
}

/* 0 for none. */
static int64_t on_the_wall_clock(nanos deadline)
{
	return deadline == FOREVER ? 0 : wall_clock() + (deadline - host_monotonic());
}

static void reply(const char *failure)
{
	const struct boot_settings *settings = &keeper.plan.message->settings;
	struct monitor_reply reply = {
		.version = CONTROL_VERSION,
		.status = keeper.status,
		.sentry_pid = keeper.sandbox.pid,
		.takes_members = settings->takes_members && settings->in_mount_namespace,
		.deadline = on_the_wall_clock(keeper.deadline),
		.idle_deadline = on_the_wall_clock(keeper_idle_deadline()),
	};
	snprintf(reply.failure, REPLY_TEXT_SIZE, "%s", failure ?: "");
	send(asker, &reply, sizeof(reply), MSG_NOSIGNAL);
	asker = -1;
}

bool keeper_refuse_request(const char *line)
{
	if (asker < 0)
		return false;
	reply(line);
	return true;
}

static const char *start(void)
{
	if (keeper.status != STATUS_CREATED)
		return "cannot start an already running container";
	struct descriptors fds = descriptors_none();
	struct control_command command = { .kind = COMMAND_START };
	if (keeper.plan.before_start)
		keeper.plan.before_start(&command, &fds);
	command_send(keeper.sandbox.control, command, &fds);
	descriptors_close(&fds);
	keeper.status = STATUS_RUNNING;
	keeper.last_activity = host_monotonic();
	return NULL;
}

/* Host signals stop the sentry and every stub, so this needs no freezer and no privilege. */
static const char *set_paused(bool paused)
{
	static enum container_status status_before;
	if (!keeper.sandbox.pid)
		return "a pod's container cannot be paused alone; pause the pod's sandbox";
	if (paused == (keeper.status == STATUS_PAUSED))
		return paused ? "container not running or created: paused" : "container not paused";
	if (paused) {
		saver_cancel();
		status_before = keeper.status;
	}
	sandbox_signal(&keeper.sandbox, paused ? SIGSTOP : SIGCONT);
	keeper.status = paused ? STATUS_PAUSED : status_before;
	keeper.last_activity = host_monotonic();
	return NULL;
}

/* A pod's member is over only when the pod's sentry says so. */
static void kill_sandbox(void)
{
	const struct state *state = keeper.plan.state;
	if (state_is_named(state) && faccessat(state->folder, STATE_CHECKPOINTED, F_OK, 0) == 0)
		keeper_end(REASON_SIGNAL, exit_code_of(SIGKILL), "a checkpoint has saved it and ended it");
	else if (keeper.sandbox.pid)
		keeper_end_by_signal(SIGKILL);
	else
		keeper_send(COMMAND_SIGNAL, SIGKILL);
}

static const char *tell_denials(int file)
{
	keeper_heed_warden();
	struct json_object *report = ending_to_json(&keeper.ending);
	const char *text = json_text(json_object_object_get(report, "denied"), false);
	bool is_written = write_all(file, text, strlen(text));
	json_object_put(report);
	return is_written ? NULL : "cannot list the denials";
}

/* Returns why it failed, or NULL. */
static const char *carry_out(const struct control_command *command, struct descriptors *fds)
{
	uint32_t request = command->kind;
	switch (request) {
	case REQUEST_STATUS:
		return NULL;
	case REQUEST_START:
		return start();
	case REQUEST_PAUSE:
	case REQUEST_RESUME:
		return set_paused(request == REQUEST_PAUSE);
	case REQUEST_DELETE:
		keeper_end_by_deletion();
		return NULL;
	case REQUEST_KILL:
		kill_sandbox();
		return NULL;
	case REQUEST_KEEP_AND_END:
		keeper_end_by_signal(SIGKILL);
		return keeper_keeps_changes() ? finish_keep() : NULL;
	case REQUEST_UPDATE:
		return update_policy(fds->of[BOOT_FD_MESSAGE]);
	case REQUEST_DENIALS:
		return tell_denials(fds->of[BOOT_FD_MESSAGE]);
	case REQUEST_TAKE_OUTPUT:
		backlog_adopt(fds->of[BOOT_FD_MESSAGE]);
		fds->of[BOOT_FD_MESSAGE] = -1;
		return NULL;
	case REQUEST_HOLD:
		return held_replace(command->ticket, fds);
	case REQUEST_HELD:
		return held_send(fds->of[BOOT_FD_CONTROL]);
	default:
		return "the container runs under a version of Kordon that lacks this command";
	}
}

static bool asks_to_end(const struct control_command *command)
{
	return (command->kind == COMMAND_SIGNAL || command->kind == COMMAND_SIGNAL_ALL) &&
	       signal_asks_to_end(command->signo);
}

/* Watching a sandbox does not keep it from being idle. */
static bool only_looks(const struct control_command *command)
{
	return command->kind == COMMAND_MEASURE || command->kind == COMMAND_STATS || command->kind == COMMAND_INSPECT;
}

static void pass_on(struct client *client, const struct control_command *command, const struct descriptors *fds)
{
	command_send(keeper.sandbox.control, *command, fds);
	if (command->kind == COMMAND_CHECKPOINT)
		warden_record("checkpoint", json_object_new_object());
	/* With no command to take the signal, the sandbox stands in for one. */
	if (!keeper.plan.message->argv.count && asks_to_end(command))
		keeper_end_by_signal(command->signo);
	if (!only_looks(command) && !client->is_busy) {
		client->is_busy = true;
		busy_count++;
	}
}

/* False when the client has gone. */
static bool serve(struct client *client)
{
	struct control_command command;
	struct descriptors fds;
	int err = command_receive(client->fd, &command, &fds);
	if (err == -EPROTO || (err == 0 && command.kind >= COMMAND_FOR_MONITOR)) {
		asker = client->fd;
		reply(carry_out(err ? &(struct control_command){ 0 } : &command, &fds));
	} else if (err == 0) {
		pass_on(client, &command, &fds);
	}
	descriptors_close(&fds);
	return err == 0 || err == -EAGAIN;
}

static void drop(struct client *client)
{
	if (client->is_busy) {
		busy_count--;
		keeper.last_activity = host_monotonic();
	}
	close(client->fd);
	*client = clients[--client_count];
}

nfds_t clients_watch(struct pollfd *fds)
{
	fds[0] = (struct pollfd){ .fd = client_count < MOST_CLIENTS ? listener : -1, .events = POLLIN };
	for (nfds_t i = 0; i < client_count; i++)
		fds[1 + i] = (struct pollfd){ .fd = clients[i].fd, .events = POLLIN };
	return 1 + client_count;
}

void clients_serve(const struct pollfd *fds)
{
	for (nfds_t i = client_count; i-- > 0;)
		if (fds[1 + i].revents && !serve(&clients[i]))
			drop(&clients[i]);
	int fd = fds[0].revents ? accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK) : -1;
	if (fd >= 0)
		clients[client_count++] = (struct client){ .fd = fd };
}
