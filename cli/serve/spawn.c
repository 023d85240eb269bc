/* Starts a command in a sandbox, as `kordon exec` does, but with no process between. */
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cli/encode.h"
#include "cli/named/exec_streams.h"
#include "cli/reports.h"
#include "cli/serve/jobs.h"
#include "platform/base/host.h"

#define LOAD_PATIENCE_MS 60000
/* The SDKs run everything through it, and small images have only sh. */
#define USUAL_SHELL "/bin/bash"
#define PLAIN_SHELL "/bin/sh"

struct launch {
	struct boot_message message;
	bool has_input;
	struct descriptors ours;
	struct control_report report;
};

static int open_pair(int type, int slot, struct descriptors *ours, struct descriptors *theirs)
{
	int ends[2];
	if (socketpair(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
		return -errno;
	ours->of[slot] = ends[0];
	theirs->of[slot] = ends[1];
	return 0;
}

static int open_pipe(int stream, struct launch *launch, struct descriptors *theirs)
{
	int ends[2], is_input = stream == STDIN_FILENO;
	if (pipe2(ends, O_CLOEXEC) < 0)
		return -errno;
	theirs->of[BOOT_FD_STREAMS + stream] = ends[!is_input];
	launch->message.settings.streams[stream].kind = STREAM_HOST;
	launch->message.settings.streams[stream].flags = is_input ? O_RDONLY : O_WRONLY;
	if (is_input && !launch->has_input)
		return (int)host_call(close, ends[is_input]);
	launch->ours.of[BOOT_FD_STREAMS + stream] = ends[is_input];
	return (int)host_call(fcntl, ends[is_input], F_SETFL, O_NONBLOCK);
}

static int send_job(int keeper, struct launch *launch, struct descriptors *theirs)
{
	int err = open_pair(SOCK_SEQPACKET, BOOT_FD_CONTROL, &launch->ours, theirs);
	if (launch->message.settings.has_console)
		err = err ?: open_pair(SOCK_STREAM, BOOT_FD_CONSOLE, &launch->ours, theirs);
	else
		for (int stream = 0; stream < STREAM_COUNT; stream++)
			err = err ?: open_pipe(stream, launch, theirs);
	if (err < 0)
		return err;
	theirs->of[BOOT_FD_MESSAGE] = memfd_create("kordon-job", MFD_CLOEXEC);
	int copy = fcntl(theirs->of[BOOT_FD_MESSAGE], F_DUPFD_CLOEXEC, 0);
	FILE *file = copy < 0 ? NULL : fdopen(copy, "w");
	if (!file) {
		host_close(copy);
		return -EMFILE;
	}
	bool is_written = boot_message_write(&launch->message, file);
	if (fclose(file) != 0 || !is_written)
		return -ENOMEM;
	return command_send(keeper, (struct control_command){ .kind = COMMAND_SPAWN }, theirs);
}

/* Leaves the sentry's first report, which is empty if it gave none. */
static int try_launch(int keeper, struct launch *launch)
{
	struct descriptors theirs = descriptors_none();
	descriptors_close(&launch->ours);
	int err = send_job(keeper, launch, &theirs);
	descriptors_close(&theirs);
	int control = launch->ours.of[BOOT_FD_CONTROL];
	if (err < 0 || poll(&(struct pollfd){ .fd = control, .events = POLLIN }, 1, LOAD_PATIENCE_MS) <= 0 ||
	    !report_receive(control, &launch->report))
		launch->report.kind = 0;
	return err == -EPIPE ? 0 : err;
}

static bool launch_command(struct request *request, int keeper, struct launch *launch)
{
	const struct control_report *report = &launch->report;
	const char **program = launch->message.argv.items;
	int err = try_launch(keeper, launch);
	if (report->kind == REPORT_STARTED && report->value == ENOENT && strcmp(*program, USUAL_SHELL) == 0) {
		*program = PLAIN_SHELL;
		err = try_launch(keeper, launch);
	}
	if (err < 0)
		return refuse(request, MHD_HTTP_INTERNAL_SERVER_ERROR, "cannot start a command: %s",
			      strerrordesc_np(-err));
	if (report->kind == REPORT_FAILED)
		return refuse(request, MHD_HTTP_BAD_REQUEST, "%s", report->text);
	if (report->kind != REPORT_STARTED)
		return refuse(request, MHD_HTTP_BAD_GATEWAY,
			      "the sandbox ended, or was too busy, before the command began");
	return report->value == 0 || refuse(request, MHD_HTTP_BAD_REQUEST, "cannot run %s: %s", *program,
					    strerrordesc_np(report->value) ?: "unknown error");
}

/* The strings are in `store`. */
static struct strings environment_for(struct account *account, struct box *box, struct json_object *own,
				      struct json_object *store)
{
	AUTO_JSON *record = box_record(box);
	put_text(account->environment, "E2B_SANDBOX", "true");
	put_text(account->environment, "E2B_SANDBOX_ID", box->id);
	json_merge(account->environment, member(record, "envVars"));
	json_merge(account->environment, own);
	struct strings environment = { 0 };
	const char *name;
	struct json_object *value;
	for_each_member(name, value, account->environment) {
		AUTO_MEMORY char *setting = format_string("%s=%s", name, json_object_get_string(value));
		struct json_object *kept = json_object_new_string(setting);
		json_object_array_add(store, kept);
		strings_add(&environment, json_object_get_string(kept));
	}
	return environment;
}

static struct strings arguments_of(const char *program, struct json_object *others)
{
	struct strings arguments = strings_of(&program, 1);
	for (size_t i = 0; i < array_length(others); i++)
		strings_add(&arguments, json_object_get_string(json_object_array_get_idx(others, i)));
	return arguments;
}

static struct json_object *note_for(struct request *request, int32_t pid, nanos deadline)
{
	struct json_object *note = json_object_new_object(), *info = put_object(note, "info");
	static const char *const keys[] = { "cmd", "args", "envs", "cwd" };
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		struct json_object *value = member(member(request->body, "process"), keys[i]);
		if (value)
			json_object_object_add(put_object(info, "config"), keys[i], json_object_get(value));
	}
	put_number(note, "format", RECORD_FORMAT);
	put_number(info, "pid", (uint32_t)pid);
	if (member(request->body, "tag"))
		put_text(info, "tag", text_member(request->body, "tag", ""));
	if (deadline != FOREVER)
		put_number(note, "endAt", (uint64_t)(wall_clock() + (deadline - host_monotonic())));
	return note;
}

int job_launch(struct request *request, nanos deadline, int32_t *pid)
{
	struct json_object *body = request->body, *process = want(request, body, "process", json_type_object);
	struct json_object *pty = want(request, body, "pty", json_type_object);
	struct json_object *arguments = want_texts(request, process, "args", json_type_array);
	struct json_object *variables = want_variables(request, process, "envs");
	const char *program = want_text(request, process, "cmd") ?: "", *cwd = want_text(request, process, "cwd") ?: "";
	struct tty_size size = want_size(request);
	struct launch launch = { .has_input = want_bool(request, body, "stdin", true), .ours = descriptors_none() };
	want_text(request, body, "tag");
	if (!program[0])
		refuse(request, MHD_HTTP_BAD_REQUEST, "'cmd' is missing");
	if (jobs_count(request->box) >= MOST_HELD)
		refuse(request, MHD_HTTP_TOO_MANY_REQUESTS, "a sandbox may run %d commands at once; end some first",
		       MOST_HELD);
	AUTO(account) *account = account_open(request);
	if (!account)
		return -1;
	AUTO_MEMORY char *folder = account_path(account, cwd);
	AUTO_JSON *store = json_object_new_array();
	launch.message = (struct boot_message){ account->settings,
						.workdir = folder,
						.argv = arguments_of(program, arguments),
						.envp = environment_for(account, request->box, variables, store),
						.groups = account->groups,
						.group_count = account->group_count };
	launch.message.settings.needs_workdir = cwd[0];
	if (pty)
		exec_streams_plan_console(&launch.message.settings);
	if (size.rows && size.columns)
		launch.message.settings.console_size = size;
	int listener = -1;
	if (launch_command(request, account->keeper, &launch)) {
		*pid = launch.report.pid & INT32_MAX;
		AUTO_JSON *note = note_for(request, *pid, deadline);
		listener = job_adopt(request->box, note, &launch.ours, account->keeper);
		account->keeper = -1;
		if (listener < 0)
			refuse(request, MHD_HTTP_INTERNAL_SERVER_ERROR, "cannot attend to the command: %s",
			       strerrordesc_np(-listener));
	}
	descriptors_close(&launch.ours);
	free(launch.message.argv.items);
	free(launch.message.envp.items);
	return listener;
}
