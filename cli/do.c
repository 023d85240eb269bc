/* `kordon do`: turns flags into a boot message, and has a keeper run it. */
#include <stdio.h>
#include <stdlib.h>

#include "cli/commands.h"
#include "cli/globals.h"
#include "cli/logger.h"
#include "cli/named/named.h"
#include "cli/named/record.h"
#include "cli/supervise.h"

static struct {
	const char *name;
	struct naming naming;
	bool detach;
} options;

static const char usage[] = "Usage: kordon do [flags] [--] CMD [ARG...]\n\n"
			    "Runs CMD in a new sandbox. It sees the host's system folders and the current folder,\n"
			    "copy-on-write, with credentials hidden and no network. Nothing on the host changes.\n";

static const struct flag flags[] = {
	{ "name", 0, FLAG_VALUE, "NAME", "keep it and its changes under this name", .value = &options.name },
	{ "detach", 'd', FLAG_SWITCH, NULL, "leave it running; CMD is then optional", .on = &options.detach },
	NAMING_FLAGS(options.naming),
	{ 0 },
};

static void log_plan(const struct boot_message *message)
{
	static const char *const modes[] = { [NODE_COW] = "cow", [NODE_READ_ONLY] = "ro", [NODE_SHARED] = "rw" };
	for (const struct boot_node *node = message->nodes; node < message->nodes + message->node_count; node++)
		if (node_is_tree(node))
			logger_printf("debug", "mount %s:%s:%s", node->source, node->path, modes[node->is.kind]);
}

static struct strings words_of(char **command)
{
	struct strings words = { 0 };
	for (; *command; command++)
		strings_add(&words, *command);
	return words;
}

static int run_named(struct keeper_plan *plan)
{
	struct state state = named_claim(options.name, &options.naming, plan->message);
	plan->state = &state;
	plan->is_fresh = true;
	if (!options.detach)
		return supervise(plan);
	int code = named_detach(plan);
	if (code == EXIT_SUCCESS && !options.name)
		puts(state.id);
	return code;
}

int do_command(UNUSED int argc, char **argv)
{
	struct strings command = words_of(command_flags(argv + 1, "kordon do", policy_flags(flags), usage));
	struct boot_message message = { 0 };
	struct keeper_plan plan = { policy_from_flags(), &message, .is_detached = options.detach };
	bool is_named = options.name || options.detach;
	if (!is_named && (options.naming.labels.count || plan.policy.limits.idle_timeout))
		die("--label and --idle-timeout are for a sandbox that can be reached; add --name or -d");
	policy_plan(&plan.policy, command, &message);
	/* An image's own command, often a shell, would find no input and end the sandbox at once. */
	if (options.detach && !command.count)
		message.argv = command;
	else if (!message.argv.count)
		die("no command to run; write kordon do [flags] CMD [ARG...]");
	logger_open(globals.log, strcmp(globals.log_format, "json") == 0, globals.debug || globals.strace);
	if (globals.debug)
		log_plan(&message);
	return is_named ? run_named(&plan) : supervise(&plan);
}
