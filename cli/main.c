/* `kordon`: takes the global flags and hands over to a command. */
#include <stdio.h>
#include <stdlib.h>

#include "cli/commands.h"
#include "cli/debug/debug.h"
#include "cli/driver/driver.h"
#include "cli/globals.h"
#include "cli/image/commands.h"
#include "cli/named/named.h"
#include "cli/oci/commands.h"
#include "cli/review/commands.h"
#include "cli/snapshot/snapshot.h"
#include "cli/syscalls.h"

static int mcp_command(UNUSED int argc, UNUSED char **argv)
{
	driver_become("kordon-mcp");
}

static int serve_command(UNUSED int argc, UNUSED char **argv)
{
	driver_become("kordon-serve");
}

static const struct command {
	const char *name, *summary;
	int (*run)(int argc, char **argv);
} commands[] = {
	{ "do", "run a command in a new sandbox", do_command },
	{ "diff", "show what a named sandbox has changed", diff_command },
	{ "apply", "write those changes to the host", apply_command },
	{ "cp", "copy files into or out of a sandbox", cp_command },
	{ "pull", "bring an image into the store", pull_command },
	{ "images", "list, remove or prune the stored images", images_command },
	{ "serve", "offer sandboxes over HTTP, to E2B's SDKs", serve_command },
	{ "mcp", "give a model a sandbox as tools, on stdio", mcp_command },
	{ "audit", "show or verify an audit log", audit_command },
	{ "doctor", "say which walls and fast paths this host has", doctor_command },
	{ "debug", "show what a running sandbox is doing", debug_command },
	{ "syscalls", "list the system calls that a guest can make", syscalls_command },
	{ "create", "set up a container from an OCI bundle", create_command },
	{ "start", "let its command run, or run a named sandbox again", start_command },
	{ "run", "create, start, wait for and delete a container", run_command },
	{ "exec", "run another process in a container or named sandbox", exec_command },
	{ "kill", "signal a container", kill_command },
	{ "delete", "remove a container", delete_command },
	{ "state", "print a container's state", state_command },
	{ "list", "list the containers and named sandboxes", list_command },
	{ "logs", "print a detached sandbox's output", logs_command },
	{ "port", "print a sandbox's published ports", port_command },
	{ "ps", "list a container's host processes", ps_command },
	{ "pause", "stop all of a container's processes", pause_command },
	{ "resume", "let them go on", resume_command },
	{ "wait", "wait for a container to stop", wait_command },
	{ "events", "print what a container uses", events_command },
	{ "update", "change a container's limits or rules", update_command },
	{ "checkpoint", "save a running container or named sandbox", checkpoint_command },
	{ "restore", "resume a saved one", restore_command },
	{ "fork", "make running copies of one", fork_command },
	{ "features", "print what a bundle may ask for", features_command },
	{ "spec", "write a config.json to start from", spec_command },
	{ "install", "add Kordon to Docker's runtimes", install_command },
	{ "uninstall", "take it out again", uninstall_command },
};

static char *usage(void)
{
	char *text = format_string("Usage: kordon [flags] COMMAND [ARG...]\n\n"
				   "Runs programs that you do not trust on a kernel of their own.\n\nCommands:\n");
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		char *longer = format_string("%s  %-12s%s\n", text, commands[i].name, commands[i].summary);
		free(text);
		text = longer;
	}
	return text;
}

/* Keeps the numbers of closed standard streams from being given to files of our own. */
static void occupy_standard_streams(void)
{
	for (int fd = 0; fd < STREAM_COUNT; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			must(open("/", O_PATH), "open /");
}

int main(int argc, char **argv)
{
	occupy_standard_streams();
	program_arguments = argv;
	char **words = command_flags(argv + (argc > 0), "kordon", NULL, usage());
	if (!words[0])
		die("no command given; try kordon do CMD, or see kordon --help");
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (strcmp(words[0], commands[i].name) == 0)
			return commands[i].run(argc - (int)(words - argv), words);
	die("unknown command '%s'; to run a program, use kordon do %s", words[0], words[0]);
}
