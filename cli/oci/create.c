/* `create` and `run`. All that has to be undone is done by a child, the builder. Engines kill a `create`
 * that takes too long; the builder outlives that, and then leaves nothing behind. */
#include "cli/oci/create.h"

#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cli/globals.h"
#include "cli/launch.h"
#include "cli/oci/cgroup.h"
#include "cli/oci/commands.h"
#include "cli/oci/files.h"
#include "cli/oci/hooks.h"
#include "cli/oci/monitor.h"
#include "cli/oci/pod.h"
#include "cli/snapshot/folder.h"
#include "platform/base/host.h"

static struct run_options options = { .bundle = "." };
static bool ignored;

#define CREATE_FLAGS                                                                                               \
	{ "bundle", 'b', FLAG_VALUE, "DIR", "holds config.json; default: this folder", .value = &options.bundle }, \
		STREAM_FLAGS(options.streams),                                                                     \
		{ "no-pivot", 0, FLAG_SWITCH, NULL, "accepted as by runc; changes nothing", .on = &ignored },      \
	{                                                                                                          \
		"no-new-keyring", 0, FLAG_SWITCH, NULL, "the same", .on = &ignored                                 \
	}

static const struct flag create_flags[] = { CREATE_FLAGS, { 0 } };
static const struct flag run_flags[] = {
	CREATE_FLAGS,
	{ "no-subreaper", 0, FLAG_SWITCH, NULL, "the same", .on = &ignored },
	{ "detach", 'd', FLAG_SWITCH, NULL, "return once it has started", .on = &options.streams.detach },
	{ "keep", 0, FLAG_SWITCH, NULL, "do not delete it when it ends", .on = &options.keep },
	{ 0 },
};

static struct {
	struct state state;
	int pid, monitor_pid;
	int link[2];
} builder;

static void undo_and_fail(const char *line)
{
	if (getpid() != builder.pid) {
		send(builder.link[1], line, strlen(line), MSG_NOSIGNAL);
		_exit(EXIT_FAILURE);
	}
	oci_report(line);
	if (builder.monitor_pid) {
		close(builder.link[0]);
		reap_child(builder.monitor_pid);
	}
	/* The monitor may have added to the record. */
	struct state saved;
	container_destroy(state_find(builder.state.id, false, &saved) ? &saved : &builder.state);
	_exit(EXIT_FAILURE);
}

/* It only interrupts a wait. */
static void on_orphaned(UNUSED int signo)
{
}

static void write_record(struct state *state, const struct bundle *bundle)
{
	struct json_object *record = state->record.value;
	const struct boot_message *message = &bundle->message;
	put_text(record, "bundle", bundle->folder);
	put_text(record, "rootfs", bundle->rootfs);
	put_text(record, "overlay", globals.overlay);
	put_bool(record, "isCopy", bundle->snapshot && bundle->snapshot->is_copy);
	put_text(record, "sandbox", pod_sandbox_id(bundle) ?: "");
	put_field(record, "annotations", field_of(bundle->config, "annotations"));
	put_field(record, "hooks", field_of(bundle->config, "hooks"));
	put_field(record, "process", bundle->process);
	put_number(record, "filterLength", message->filter_length);
	cgroup_plan(state, bundle->platform);
	state_save(state);
	if (message->filter_length && !replace_file(state->folder, STATE_FILTER, message->filter,
						    message->filter_length * sizeof(*message->filter), STATE_FILE_MODE))
		die("cannot write the state in %s: %m", state->path);
}

static void start_monitor(struct state *state, struct bundle *bundle, struct streams *streams)
{
	must(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, builder.link), "create a socket");
	builder.monitor_pid = cgroup_fork(state, pod_resources(bundle));
	if (builder.monitor_pid == 0) {
		close(state->lock);
		state->lock = -1;
		close(builder.link[0]);
		monitor_run(state, bundle, streams, builder.link[1]);
	}
	close(builder.link[1]);
	char text[2 * REPORT_TEXT_SIZE] = "";
	ssize_t length = read(builder.link[0], text, sizeof(text) - 1);
	if (length <= 0 || text[0])
		die("%s", length > 0 ? text : "the container was killed while it was being created");
	put_number(state->record.value, "pid", (uint64_t)builder.monitor_pid);
}

static _Noreturn void build(const char *id, struct bundle *bundle, struct streams *streams, int creator)
{
	struct state *state = &builder.state;
	builder.pid = getpid();
	setsid();
	sigaction(SIGTERM, &(struct sigaction){ .sa_handler = on_orphaned }, NULL);
	sigaction(SIGPIPE, &(struct sigaction){ .sa_handler = on_orphaned }, NULL);
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	*state = state_claim(id, false);
	die_through(undo_and_fail);
	write_record(state, bundle);
	start_monitor(state, bundle, streams);

	const char *fault =
		getppid() == creator ? hooks_run(state, "prestart") ?: hooks_run(state, "createRuntime") : NULL;
	if (fault)
		die("%s", fault);
	if (getppid() != creator)
		die("kordon create was killed");
	announce_pid(&options.streams, builder.monitor_pid);
	must(send(builder.link[0], "", 1, MSG_NOSIGNAL), "reach the container, which was killed");
	_exit(EXIT_SUCCESS);
}

static struct streams create(const char *id, struct streams streams)
{
	oci_open_log();
	struct bundle bundle;
	bundle_load(options.bundle, options.snapshot, &bundle);
	streams_plan(&streams, &options.streams, bundle.process, &bundle.message.settings);

	int creator = getpid(), child = must(fork(), "create the container");
	if (child == 0)
		build(id, &bundle, &streams, creator);
	int status = reap_child(child);
	if (WIFSIGNALED(status))
		die("kordon create was killed; kordon delete --force %s clears what is left", id);
	if (status != 0)
		exit(EXIT_FAILURE);
	host_close(streams.console);
	return streams;
}

int create_command(UNUSED int argc, char **argv)
{
	static const struct syntax syntax = {
		"ID", "Sets up a container from an OCI bundle. Its command waits for kordon start.", create_flags, 1, 1
	};
	const char *id = oci_operands(argv, &syntax).items[0];
	options.streams.detach = true;
	create(id, streams_inherit(&options.streams));
	return EXIT_SUCCESS;
}

static void delete_own(const char *id, int pid)
{
	struct state state;
	if (state_find(id, true, &state) && state_pid(&state) == pid)
		container_destroy(&state);
}

static void delete_and_fail(const char *line)
{
	oci_report(line);
	delete_own(builder.state.id, state_pid(&builder.state));
	exit(EXIT_FAILURE);
}

int container_run(const char *id, const struct run_options *given, struct streams streams)
{
	options = *given;
	if (!options.streams.detach)
		must(prctl(PR_SET_CHILD_SUBREAPER, 1), "wait for the container");
	streams = create(id, streams);
	struct state *state = &builder.state;
	*state = state_open(id);
	die_through(delete_and_fail);
	container_start(state);
	if (options.streams.detach)
		return EXIT_SUCCESS;

	relay_until_ended(relay_catch_signals(), &streams, state->monitor);
	int code = exit_code_of(reap_child(state_pid(state)));
	if (!options.keep)
		delete_own(id, state_pid(state));
	return code;
}

int run_command(UNUSED int argc, char **argv)
{
	static const struct syntax syntax = {
		"ID", "Creates a container from an OCI bundle, starts it, waits for it and deletes it.", run_flags, 1, 1
	};
	const char *id = oci_operands(argv, &syntax).items[0];
	return container_run(id, &options, streams_inherit(&options.streams));
}
