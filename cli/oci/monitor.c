/* Starts a container's job and serves its control socket. It never waits for the sentry once the
 * container is created, so a sentry that has gone bad can still be seen and killed. */
#include "cli/oci/monitor.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cli/budget.h"
#include "cli/globals.h"
#include "cli/launch.h"
#include "cli/logger.h"
#include "cli/oci/files.h"
#include "cli/oci/forward.h"
#include "cli/oci/names.h"
#include "cli/oci/namespaces.h"
#include "cli/oci/pod.h"
#include "cli/oci/sockets.h"
#include "cli/takeover.h"
#include "platform/base/host.h"

#define MOST_CLIENTS 512

enum {
	SIGNALS,
	CONTROL,
	LOG,
	LINK,
	LISTENER,
	FORWARD,
	CLIENTS = FORWARD + FORWARD_WATCHES
};

static struct {
	struct sandbox sandbox; /* a pod's member has only `control` */
	const struct streams *streams;
	const struct boot_message *message;
	bool takes_network;
	int starter; /* the client that awaits the reply to REQUEST_START, or -1 */
	struct monitor_reply reply;
	int exit_file;
	struct pollfd fds[CLIENTS + MOST_CLIENTS];
	nfds_t fd_count;
} monitor;

static _Noreturn void end(int code)
{
	if (monitor.sandbox.pid) {
		sandbox_signal(&monitor.sandbox, SIGKILL);
		sandbox_wait(&monitor.sandbox);
		while (logger_relay(monitor.sandbox.log) > 0)
			;
	}
	network_give_back();
	write_all(monitor.exit_file, &(uint8_t){ (uint8_t)code }, 1);
	_exit(code);
}

static void reply(int client, const char *failure)
{
	snprintf(monitor.reply.failure, REPLY_TEXT_SIZE, "%s", failure ?: "");
	send(client, &monitor.reply, sizeof(monitor.reply), MSG_NOSIGNAL);
}

static void fail(const char *line)
{
	if (monitor.starter >= 0)
		reply(monitor.starter, line);
	else if (send(monitor.fds[LINK].fd, line, strlen(line), MSG_NOSIGNAL) < 0)
		logger_printf("error", "%s", line);
	end(EXIT_KORDON_FAILED);
}

/* Not before now: Docker wires the namespace either in a hook or between create and start. */
static void take_network(struct control_command *command, struct descriptors *fds)
{
	forward_start(&monitor.fds[FORWARD], monitor.sandbox.control);
	fds->of[BOOT_FD_RESOLVER] = names_open_resolver(monitor.message, &command->upstream_resolver);
	const struct takeover *taken = network_take(NULL);
	if (taken->plan.link_count == 0)
		return;
	fds->of[BOOT_FD_MESSAGE] = must(memfd_create("kordon-network", MFD_CLOEXEC), "pass on the network");
	must(write(fds->of[BOOT_FD_MESSAGE], &taken->plan, sizeof(taken->plan)), "pass on the network");
	memcpy(&fds->of[BOOT_FD_LINKS], taken->sockets, taken->plan.link_count * sizeof(int));
}

static const char *start(int client)
{
	if (monitor.reply.status != STATUS_CREATED)
		return "cannot start an already running container";
	struct descriptors fds = descriptors_none();
	struct control_command command = { .kind = COMMAND_START };
	monitor.starter = client;
	if (monitor.takes_network)
		take_network(&command, &fds);
	command_send(monitor.sandbox.control, command, &fds);
	descriptors_close(&fds);
	monitor.starter = -1;
	monitor.reply.status = STATUS_RUNNING;
	return NULL;
}

/* Host signals stop the sentry and every stub, so this needs no freezer and no privilege. */
static const char *set_paused(bool paused)
{
	static uint32_t status_before;
	if (!monitor.sandbox.pid)
		return "a pod's container cannot be paused alone; pause the pod's sandbox";
	if (paused == (monitor.reply.status == STATUS_PAUSED))
		return paused ? "container not running or created: paused" : "container not paused";
	sandbox_signal(&monitor.sandbox, paused ? SIGSTOP : SIGCONT);
	if (paused)
		status_before = monitor.reply.status;
	monitor.reply.status = paused ? STATUS_PAUSED : status_before;
	return NULL;
}

static void kill_container(void)
{
	if (monitor.sandbox.pid)
		sandbox_signal(&monitor.sandbox, SIGKILL);
	else
		command_send(monitor.sandbox.control,
			     (struct control_command){ .kind = COMMAND_SIGNAL, .signo = SIGKILL }, NULL);
}

static void answer(int client, uint32_t kind)
{
	const char *failure = NULL;
	if (kind == REQUEST_START)
		failure = start(client);
	else if (kind == REQUEST_PAUSE || kind == REQUEST_RESUME)
		failure = set_paused(kind == REQUEST_PAUSE);
	else if (kind == REQUEST_KILL)
		kill_container();
	else if (kind != REQUEST_STATUS)
		failure = "the container runs under a version of Kordon that lacks this command";
	reply(client, failure);
}

/* False when the client has gone. */
static bool serve(int client)
{
	struct control_command command;
	struct descriptors fds;
	int err = command_receive(client, &command, &fds);
	if (err == -EPROTO || (err == 0 && command.kind >= COMMAND_FOR_MONITOR))
		answer(client, err ? 0 : command.kind);
	else if (err == 0)
		command_send(monitor.sandbox.control, command, &fds);
	descriptors_close(&fds);
	return err == 0 || err == -EAGAIN;
}

static void serve_clients(void)
{
	struct pollfd *fds = monitor.fds;
	for (nfds_t i = monitor.fd_count; i-- > CLIENTS;) {
		if (!fds[i].revents || serve(fds[i].fd))
			continue;
		close(fds[i].fd);
		fds[i] = fds[--monitor.fd_count];
	}
	int client = fds[LISTENER].revents ? accept4(fds[LISTENER].fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK) : -1;
	if (client >= 0)
		fds[monitor.fd_count++] = (struct pollfd){ .fd = client, .events = POLLIN };
	fds[LISTENER].events = monitor.fd_count < ARRAY_SIZE(monitor.fds) ? POLLIN : 0;
}

/* A sentry that goes without a word was killed, and the container with it. */
static void take_report(void)
{
	struct control_report report;
	if (!report_receive(monitor.sandbox.control, &report))
		return;
	if (report.kind == REPORT_ENDED)
		end(exit_code_of(report.value));
	if (report.kind == REPORT_FAILED)
		die("%s", report.text);
	if (report.kind == 0)
		end(exit_code_of(SIGKILL));
}

static void take_verdict(struct pollfd *link)
{
	char byte;
	if (read(link->fd, &byte, 1) != 1)
		end(EXIT_KORDON_FAILED);
	close(link->fd);
	link->fd = -1;
}

static _Noreturn void serve_until_ended(void)
{
	struct pollfd *fds = monitor.fds;
	for (;;) {
		if (poll(fds, monitor.fd_count, -1) < 0)
			continue;
		if (fds[LINK].revents)
			take_verdict(&fds[LINK]);
		if (fds[LOG].revents && logger_relay(fds[LOG].fd) == 0)
			fds[LOG].fd = -1;
		if (fds[SIGNALS].revents)
			relay_signal(fds[SIGNALS].fd, monitor.streams, monitor.sandbox.control);
		forward_serve(&fds[FORWARD]);
		serve_clients();
		if (fds[CONTROL].revents)
			take_report();
	}
}

/* The sentry inherits these. The labels take effect as it is executed. */
static void take_host_settings(struct field process)
{
	struct field score = field_of(process, "oomScoreAdj");
	struct field profile = field_of(process, "apparmorProfile"), label = field_of(process, "selinuxLabel");
	if (score.value && !write_setting("/proc/self/oom_score_adj", json_text(score.value, false)))
		logger_printf("warning", "the host refuses process.oomScoreAdj: %m");
	const char *name = field_string(profile, "");
	if (*name && strcmp(name, "unconfined") != 0 &&
	    !write_setting("/proc/self/attr/apparmor/exec", format_string("exec %s", name)))
		field_fault(profile, "'%s' is refused by the host (%s)", name, strerrorname_np(errno));
	name = field_string(label, "");
	if (*name && (access("/sys/fs/selinux/enforce", F_OK) < 0 || !write_setting("/proc/self/attr/exec", name)))
		field_fault(label, "'%s' is refused by the host (%s)", name, strerrorname_np(errno));
}

static void launch(struct bundle *bundle, int console)
{
	struct boot_settings *settings = &bundle->message.settings;
	AUTO_CLOSE int program = open_helper("kordon-sentry");
	take_host_settings(bundle->process);
	enum network_place place = namespaces_enter(bundle->platform);
	bool offline = is_listed(globals.network, "none");
	settings->host_network = is_listed(globals.network, "host") || (place == NETWORK_OF_HOST && !offline);
	monitor.takes_network = place == NETWORK_OF_CONTAINER && !offline && !settings->host_network;
	/* Only now, inside the cgroup, does its cpuset show. */
	settings->cpus = min(settings->cpus ?: CPU_LIMIT, budget_usable_cpus());
	monitor.sandbox = sandbox_launch(program, &bundle->message, console);
	monitor.reply.sentry_pid = monitor.sandbox.pid;
	monitor.reply.takes_members = settings->takes_members && settings->in_mount_namespace;
}

static void watch(int index, int fd)
{
	monitor.fds[index] = (struct pollfd){ .fd = fd, .events = POLLIN };
}

void monitor_run(struct state *state, struct bundle *bundle, struct streams *streams, int link)
{
	monitor.streams = streams;
	monitor.message = &bundle->message;
	monitor.sandbox.log = monitor.exit_file = monitor.starter = -1;
	monitor.reply = (struct monitor_reply){ .version = CONTROL_VERSION, .status = STATUS_CREATED };
	monitor.fd_count = CLIENTS;
	for (int i = FORWARD; i < CLIENTS; i++)
		watch(i, -1);
	watch(LINK, link);
	die_through(fail);
	watch(SIGNALS, relay_catch_signals());
	watch(LISTENER, must(socket_listen(state->folder, STATE_SOCKET), "create the control socket"));
	monitor.exit_file = must(openat(state->folder, STATE_EXIT, O_WRONLY | O_CREAT | O_CLOEXEC, STATE_FILE_MODE),
				 "write the state");
	put_number(state->record.value, "pid", (uint64_t)getpid());
	state_save(state);

	if (*state_text(state, "sandbox"))
		monitor.sandbox.control = pod_join(state, &bundle->message, streams->console);
	else
		launch(bundle, streams->console);
	watch(CONTROL, monitor.sandbox.control);
	watch(LOG, monitor.sandbox.log);
	const char *failure = relay_await_load(monitor.sandbox.control, bundle->message.argv.items[0]);
	if (failure)
		die("unable to start container process: %s", failure);
	relay_detach(streams, monitor.sandbox.control);
	streams_let_go(streams, !globals.log && !streams->is_pty);
	if (!streams->is_pty)
		host_close(streams->console);
	send(link, "", 1, MSG_NOSIGNAL);
	serve_until_ended();
}
