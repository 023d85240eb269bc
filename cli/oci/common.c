/* The command line and the errors of the OCI commands. */
#include <ctype.h>
#include <stdlib.h>

#include "cli/globals.h"
#include "cli/logger.h"
#include "cli/oci/commands.h"

static bool log_is_open;

void oci_open_log(void)
{
	bool was_open = log_is_open;
	log_is_open = true;
	if (!was_open)
		logger_open(globals.log, strcmp(globals.log_format, "json") == 0, globals.debug || globals.strace);
}

/* Engines match Go's texts for errno values, which are the C library's in lower case. */
void oci_report(const char *line)
{
	char *text = format_string("%s", line), *cause = strrchr(text, ':');
	for (int error = 1; cause && cause[1] && strerrordesc_np(error); error++)
		if (strcmp(cause + 2, strerrordesc_np(error)) == 0)
			cause[2] = (char)tolower(cause[2]);
	say("%s", text);
	oci_open_log();
	if (globals.log)
		logger_printf("error", "%s", text);
	free(text);
}

static void fail(const char *line)
{
	oci_report(line);
	exit(EXIT_FAILURE);
}

struct strings oci_operands(char **argv, const struct syntax *syntax)
{
	const char *name = format_string("kordon %s", argv[0]);
	const char *usage = format_string("Usage: %s [flags] %s\n\n%s\n", name, syntax->operands, syntax->summary);
	struct strings operands = { 0 };
	die_through(fail);
	signal(SIGCHLD, SIG_DFL);
	char **words = command_flags(argv + 1, name, syntax->flags, usage);
	while (*words) {
		strings_add(&operands, *words++);
		if (syntax->most != ANY_NUMBER)
			words = command_flags(words, name, syntax->flags, usage);
	}
	if (operands.count < syntax->least || operands.count > syntax->most)
		die("wrong number of arguments; write %s [flags] %s", name, syntax->operands);
	return operands;
}

struct strings oci_begin(char **argv, const struct syntax *syntax)
{
	struct strings operands = oci_operands(argv, syntax);
	oci_open_log();
	return operands;
}

struct state oci_open_alive(const char *id)
{
	struct state state = state_open(id);
	if (state.now.status == STATUS_STOPPED && state_is_named(&state))
		die("the sandbox %s is not running; kordon start %s runs it again", id, id);
	if (state.now.status == STATUS_STOPPED || state.now.status == STATUS_CREATING)
		die("container not running");
	return state;
}
