/* The keeper of a container: enters its namespaces, starts its job and takes over its network. */
#include "cli/oci/monitor.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cli/budget.h"
#include "cli/globals.h"
#include "cli/keeper/keeper.h"
#include "cli/logger.h"
#include "cli/oci/files.h"
#include "cli/oci/forward.h"
#include "cli/oci/names.h"
#include "cli/oci/namespaces.h"
#include "cli/oci/pod.h"
#include "cli/oci/sockets.h"
#include "cli/snapshot/folder.h"
#include "cli/takeover.h"
#include "cli/warden/client.h"
#include "platform/base/host.h"

enum {
	SIGNALS,
	LINK,
	FORWARD,
	WATCHES = FORWARD + FORWARD_WATCHES
};

_Static_assert(WATCHES <= KEEPER_CALLERS_WATCHES, "the keeper has room for them");

static struct {
	const struct sandbox *sandbox;
	struct streams *streams;
	const struct boot_message *message;
	bool takes_network, keeps_stderr, is_created;
	struct pollfd fds[WATCHES];
} monitor;

static void tell_of_failure(const char *line)
{
	if (send(monitor.fds[LINK].fd, line, strlen(line), MSG_NOSIGNAL) < 0)
		logger_printf("error", "%s", line);
}

static _Noreturn void end(bool has_told)
{
	keeper_stop();
	network_give_back();
	const struct ending *ending = keeper_conclude();
	if (ending->detail && !has_told)
		tell_of_failure(monitor.is_created
					? ending->detail
					: format_string("unable to start container process: %s", ending->detail));
	_exit(ending->exit_code);
}

static void fail(const char *line)
{
	if (!keeper_refuse_request(line))
		tell_of_failure(line);
	keeper_fail(line);
	end(true);
}

/* Not before now: Docker wires the namespace either in a hook or between create and start. */
static void take_network(struct control_command *command, struct descriptors *fds)
{
	if (!monitor.takes_network)
		return;
	forward_start(&monitor.fds[FORWARD], monitor.sandbox->control);
	if (!warden_restricts())
		fds->of[BOOT_FD_RESOLVER] = names_open_resolver(monitor.message, &command->upstream_resolver);
	network_fit_buffers(monitor.message->settings.memory_limit);
	const struct takeover *taken = network_take(NULL);
	if (taken->plan.link_count == 0)
		return;
	fds->of[BOOT_FD_MESSAGE] = must(memfd_create("kordon-network", MFD_CLOEXEC), "pass on the network");
	must(write(fds->of[BOOT_FD_MESSAGE], &taken->plan, sizeof(taken->plan)), "pass on the network");
	memcpy(&fds->of[BOOT_FD_LINKS], taken->sockets, taken->plan.link_count * sizeof(int));
	warden_guard_links(&fds->of[BOOT_FD_LINKS], taken->plan.link_count);
}

static void take_verdict(struct pollfd *link)
{
	char byte;
	if (read(link->fd, &byte, 1) != 1)
		keeper_end(REASON_ERROR, EXIT_KORDON_FAILED, NULL);
	close(link->fd);
	link->fd = -1;
}

static void announce_creation(void)
{
	struct streams *streams = monitor.streams;
	relay_detach(streams, monitor.sandbox->control);
	streams_let_go(streams, monitor.keeps_stderr);
	if (!streams->is_pty)
		host_close(streams->console);
	send(monitor.fds[LINK].fd, "", 1, MSG_NOSIGNAL);
	monitor.is_created = true;
}

static _Noreturn void serve_until_ended(void)
{
	struct pollfd *fds = monitor.fds;
	for (enum keeper_news news; (news = keeper_turn(fds, WATCHES, -1)) != KEEPER_OVER;) {
		if (news == KEEPER_LOADED)
			announce_creation();
		if (fds[LINK].revents)
			take_verdict(&fds[LINK]);
		if (fds[SIGNALS].revents)
			relay_signal(fds[SIGNALS].fd, monitor.streams, monitor.sandbox->control);
		forward_serve(&fds[FORWARD]);
	}
	end(false);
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
	take_host_settings(bundle->process);
	enum network_place place = namespaces_move_in(bundle->platform);
	bool offline = is_listed(globals.network, "none");
	settings->host_network = is_listed(globals.network, "host") || (place == NETWORK_OF_HOST && !offline);
	monitor.takes_network = place == NETWORK_OF_CONTAINER && !offline && !settings->host_network;
	/* Only now, inside the cgroup, does its cpuset show. */
	settings->cpus = min(settings->cpus ?: CPU_LIMIT, budget_usable_cpus());
	monitor.sandbox = keeper_launch(console);
}

static void watch(int index, int fd)
{
	monitor.fds[index] = (struct pollfd){ .fd = fd, .events = POLLIN };
}

void monitor_run(struct state *state, struct bundle *bundle, struct streams *streams, int link)
{
	monitor.streams = streams;
	monitor.message = &bundle->message;
	for (int i = FORWARD; i < WATCHES; i++)
		watch(i, -1);
	watch(LINK, link);
	die_through(fail);
	watch(SIGNALS, relay_catch_signals());
	/* No engine reads a copy's output. */
	bool is_copy = bundle->snapshot && bundle->snapshot->is_copy;
	monitor.keeps_stderr = !globals.log && !streams->is_pty && !is_copy;
	keeper_prepare(&(struct keeper_plan){ bundle->policy, &bundle->message, state, .snapshot = bundle->snapshot,
					      .is_detached = is_copy, .before_start = take_network });
	if (*state_text(state, "sandbox"))
		monitor.sandbox = keeper_adopt(pod_join(state, &bundle->message, streams->console));
	else
		launch(bundle, streams->console);
	serve_until_ended();
}
