/* `kordon do`: turns flags into a boot message, runs it, and says how it went. */
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/budget.h"
#include "cli/commands.h"
#include "cli/environment.h"
#include "cli/globals.h"
#include "cli/logger.h"
#include "cli/network.h"
#include "cli/paths.h"
#include "cli/reports.h"
#include "cli/supervise.h"
#include "cli/view.h"

enum {
	EXIT_TIMEOUT = 124,
	EXIT_NOT_EXECUTABLE = 126,
	EXIT_NOT_FOUND = 127,
};

#define ROOTFS_HOSTNAME "kordon"

#define CAP(name) ((uint64_t)1 << CAP_##name)
/* The set that Docker gives a container. */
#define GUEST_CAPS                                                                                              \
	(CAP(CHOWN) | CAP(DAC_OVERRIDE) | CAP(FSETID) | CAP(FOWNER) | CAP(MKNOD) | CAP(NET_RAW) | CAP(SETGID) | \
	 CAP(SETUID) | CAP(SETFCAP) | CAP(SETPCAP) | CAP(NET_BIND_SERVICE) | CAP(SYS_CHROOT) | CAP(KILL) |      \
	 CAP(AUDIT_WRITE))

static struct {
	const char *rootfs, *workdir, *user, *timeout;
	struct strings environment, environment_files;
	struct view_request view;
	struct budget_request budget;
} options;

static const char usage[] = "Usage: kordon do [flags] [--] CMD [ARG...]\n\n"
			    "Runs CMD in a new sandbox. It sees the host's system folders and the current folder,\n"
			    "copy-on-write, with credentials hidden and no network. Nothing on the host changes.\n";

static const struct flag flags[] = {
	{ "rootfs", 0, FLAG_VALUE, "DIR", "another root; the current folder is at /work", .value = &options.rootfs },
	{ "volume", 'v', FLAG_VALUE, "SRC:DST[:MODE]", "mount SRC: rw (the default), ro or cow",
	  .values = &options.view.volumes },
	{ "hide", 0, FLAG_VALUE, "PATH", "hide a path, or a pattern like '*.db'", .values = &options.view.rules,
	  .tag = RULE_HIDE },
	{ "show", 0, FLAG_VALUE, "PATH", "show what is hidden or left out", .values = &options.view.rules,
	  .tag = RULE_SHOW },
	{ "workdir", 'w', FLAG_VALUE, "DIR", "the folder to start in", .value = &options.workdir },
	{ "env", 'e', FLAG_VALUE, "NAME[=VALUE]", "set a variable, or pass yours on", .values = &options.environment },
	{ "env-file", 0, FLAG_VALUE, "FILE", "the same, one a line", .values = &options.environment_files },
	{ "user", 'u', FLAG_VALUE, "USER[:GROUP]", "who the guest is, by name or number", .value = &options.user },
	{ "timeout", 0, FLAG_VALUE, "TIME", "end it after a time like 30s or 1.5m", .value = &options.timeout },
	{ "memory", 0, FLAG_VALUE, "SIZE", "default: half of the host's", .value = &options.budget.memory },
	{ "disk", 0, FLAG_VALUE, "SIZE", "room for changes; default: half of --memory", .value = &options.budget.disk },
	{ "pids", 0, FLAG_VALUE, "N", "processes and threads; default: 2048", .value = &options.budget.pids },
	{ .name = "image" },
	{ .name = "cpu-time" },
	{ .name = "cpus" },
	{ .name = "max-output" },
	{ .name = "bandwidth" },
	{ .name = "allow" },
	{ .name = "deny" },
	{ .name = "add-host" },
	{ .name = "dns" },
	{ .name = "ca-file" },
	{ .name = "publish", .letter = 'p' },
	{ .name = "secret" },
	{ .name = "policy" },
	{ .name = "diff" },
	{ .name = "report" },
	{ .name = "audit" },
	{ .name = "name" },
	{ .name = "detach", .letter = 'd' },
	{ 0 },
};

static const char *resolve_rootfs(const char *name)
{
	const char *path = realpath(format_string("%s/", name), NULL);
	if (!path || !name[0])
		die("--rootfs %s: %s; give a folder that holds a root file system", name,
		    strerror(path ? ENOENT : errno));
	return path;
}

/* With the host's /etc it is the host's name, which the host's own files resolve. */
static const char *guest_hostname(void)
{
	static char name[HOST_NAME_MAX + 1];
	return options.rootfs || gethostname(name, sizeof(name)) < 0 ? ROOTFS_HOSTNAME : name;
}

static void plan_user(struct boot_message *message)
{
	struct view_request *view = &options.view;
	const char *spec = options.user ?: view->rootfs ? "0" : NULL;
	view->caller = user_of_caller();
	view->guest = spec ? user_find(view->rootfs ?: "/", spec) : view->caller;
	message->settings.uid = view->guest.uid;
	message->settings.gid = view->guest.gid;
	uint64_t held = view->guest.uid == 0 ? GUEST_CAPS : 0;
	message->settings.capabilities =
		(struct capability_sets){ .effective = held, .permitted = held, .bounding = GUEST_CAPS };
	message->groups = view->guest.groups;
	message->group_count = view->guest.group_count;
	message->settings.umask = umask(0);
	umask(message->settings.umask);
}

static void plan_environment(struct strings *environment)
{
	environment_defaults(environment, &options.view.guest, options.rootfs != NULL);
	for (uint32_t i = 0; i < options.environment_files.count; i++)
		environment_read(environment, options.environment_files.items[i]);
	for (uint32_t i = 0; i < options.environment.count; i++)
		environment_set(environment, options.environment.items[i]);
}

static void plan(char **command, struct boot_message *message)
{
	for (; *command; command++)
		strings_add(&message->argv, *command);
	message->settings.host_network = is_listed(globals.network, "host");
	message->settings.debug = globals.debug;
	message->settings.wants_tallies = isatty(STDERR_FILENO);
	message->settings.strace = globals.strace != NULL;
	message->strace_calls = globals.strace;
	message->hostname = guest_hostname();
	budget_apply(&options.budget, &message->settings);

	options.view.rootfs = options.rootfs ? resolve_rootfs(options.rootfs) : NULL;
	plan_user(message);
	plan_environment(&message->envp);
	if (!view_build(&options.view, message) && isatty(STDERR_FILENO))
		say("the current folder is left out, since it is hidden or above home; --show . brings it in");
	if (options.workdir) {
		message->workdir = path_from(message->workdir, options.workdir);
		message->settings.create_workdir = true;
	}
}

static void log_plan(const struct boot_message *message)
{
	static const char *const modes[] = { [NODE_COW] = "cow", [NODE_READ_ONLY] = "ro", [NODE_SHARED] = "rw" };
	for (const struct boot_node *node = message->nodes; node < message->nodes + message->node_count; node++)
		if (node_is_tree(node))
			logger_printf("debug", "mount %s:%s:%s", node->source, node->path, modes[node->is.kind]);
}

static int explain_load_error(const char *command, int error)
{
	if (error != ENOENT) {
		say("cannot run %s: %s", command, strerror(error));
		return EXIT_NOT_EXECUTABLE;
	}
	if (strchr(command, '/'))
		say("%s: not found in the sandbox, or its interpreter is not; --show or -v brings a path in", command);
	else
		say("%s: command not found in the sandbox; check the name and PATH", command);
	return EXIT_NOT_FOUND;
}

static char *describe_tally(const struct report_tally *tally)
{
	if (tally->count == 1)
		return format_string("%s", tally->first);
	return format_string("%s and %" PRIu64 " more", tally->first, tally->count - 1);
}

static void say_closing_line(const struct control_report *report)
{
	const char *changed = "", *hidden = "";
	if (report->changed.count)
		changed = format_string("discarded the changes to %s (-v .:%s keeps them)",
					describe_tally(&report->changed),
					options.rootfs ? PROJECT_IN_ROOTFS : "\"$PWD\"");
	if (report->hidden.count)
		hidden = format_string("hid %s (--show PATH allows one)", describe_tally(&report->hidden));
	if (*changed || *hidden)
		say("%s%s%s", changed, *changed && *hidden ? "; " : "", hidden);
}

static int conclude(const struct outcome *outcome, const struct boot_message *message)
{
	const struct control_report *report = &outcome->report;
	switch (outcome->ending) {
	case ENDED_ITSELF:
		if (message->settings.wants_tallies)
			say_closing_line(report);
		return exit_code_of(report->value);
	case ENDED_UNLOADED:
		return explain_load_error(message->argv.items[0], report->value);
	case ENDED_BY_TIMEOUT:
		say("timed out after %s; a longer --timeout gives it more time", options.timeout);
		return EXIT_TIMEOUT;
	default:
		if (report->text[0])
			say("%s", report->text);
		return EXIT_KORDON_FAILED;
	}
}

int do_command(UNUSED int argc, char **argv)
{
	char **command = command_flags(argv + 1, "kordon do", flags, usage);
	if (!command[0])
		die("no command to run; write kordon do [flags] CMD [ARG...]");
	nanos timeout = 0;
	if (options.timeout && !parse_duration(options.timeout, &timeout))
		die("--timeout %s is not a time; write one like 30s or 1.5m", options.timeout);

	struct boot_message message = { 0 };
	plan(command, &message);
	logger_open(globals.log, strcmp(globals.log_format, "json") == 0, globals.debug || globals.strace);
	if (globals.debug)
		log_plan(&message);
	network_prepare(&message.settings);
	struct outcome outcome = supervise(open_helper("kordon-sentry"), &message, timeout);
	return conclude(&outcome, &message);
}
