/* `kordon do`: turns flags into a boot message, runs it, and says how it went. */
#include <inttypes.h>

#include "cli/commands.h"
#include "cli/globals.h"
#include "cli/logger.h"
#include "cli/network.h"
#include "cli/policy/policy.h"
#include "cli/reports.h"
#include "cli/supervise.h"
#include "cli/view.h"

enum {
	EXIT_TIMEOUT = 124,
	EXIT_NOT_EXECUTABLE = 126,
	EXIT_NOT_FOUND = 127,
};

static struct policy policy;

static const char usage[] = "Usage: kordon do [flags] [--] CMD [ARG...]\n\n"
			    "Runs CMD in a new sandbox. It sees the host's system folders and the current folder,\n"
			    "copy-on-write, with credentials hidden and no network. Nothing on the host changes.\n";

static const struct flag flags[] = {
	{ .name = "name" },
	{ .name = "detach", .letter = 'd' },
	{ 0 },
};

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
		changed =
			format_string("discarded the changes to %s (-v .:%s keeps them)",
				      describe_tally(&report->changed), policy.rootfs ? PROJECT_IN_ROOTFS : "\"$PWD\"");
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
		say("timed out after %s; a longer --timeout gives it more time", duration_text(policy.limits.timeout));
		return EXIT_TIMEOUT;
	default:
		if (report->text[0])
			say("%s", report->text);
		return EXIT_KORDON_FAILED;
	}
}

int do_command(UNUSED int argc, char **argv)
{
	char **command = command_flags(argv + 1, "kordon do", policy_flags(flags), usage);
	policy = policy_from_flags();
	if (!command[0])
		die("no command to run; write kordon do [flags] CMD [ARG...]");

	struct boot_message message = { 0 };
	struct strings words = { 0 };
	for (; *command; command++)
		strings_add(&words, *command);
	policy_plan(&policy, words, &message);
	logger_open(globals.log, strcmp(globals.log_format, "json") == 0, globals.debug || globals.strace);
	if (globals.debug)
		log_plan(&message);
	network_prepare(&message.settings);
	struct outcome outcome = supervise(open_helper("kordon-sentry"), &message, policy.limits.timeout);
	return conclude(&outcome, &message);
}
