/* Prints the support table, for people or as JSON. */
#include "cli/syscalls.h"

#include <stdio.h>

#include "sentry/call_info.h"

#define OWN_FAILURE 125

static const char usage[] = "Usage: kordon syscalls [--json] [NAME...]\n"
			    "Shows how far the named system calls, or all of them, are supported.\n";

static const char *const support_names[] = {
	[SUPPORT_NONE] = "none",
	[SUPPORT_PARTIAL] = "partial",
	[SUPPORT_FULL] = "full",
};

static void print_table(const bool *wanted)
{
	printf("%6s  %-24s %-8s %s\n", "NUMBER", "NAME", "SUPPORT", "NOTE");
	for (int number = 0; number < CALL_NUMBER_LIMIT; number++) {
		const struct call_info *call = &call_table[number];
		if (wanted[number] && *call->note)
			printf("%6d  %-24s %-8s %s\n", number, call->name, support_names[call->support], call->note);
		else if (wanted[number])
			printf("%6d  %-24s %s\n", number, call->name, support_names[call->support]);
	}
}

static void print_json(const bool *wanted)
{
	const char *separator = "[";
	for (int number = 0; number < CALL_NUMBER_LIMIT; number++) {
		const struct call_info *call = &call_table[number];
		if (!wanted[number])
			continue;
		printf("%s\n  {\"number\": %d, \"name\": \"%s\", \"support\": \"%s\", \"note\": \"", separator, number,
		       call->name, support_names[call->support]);
		for (const char *c = call->note; *c; c++)
			printf(*c == '"' || *c == '\\' ? "\\%c" : "%c", *c);
		printf("\"}");
		separator = ",";
	}
	printf("\n]\n");
}

int syscalls_command(int argc, char **argv)
{
	bool wanted[CALL_NUMBER_LIMIT] = { 0 }, json = false, all = true;
	for (int i = 1; i < argc; i++) {
		int number = call_number(argv[i], strlen(argv[i]));
		if (number >= 0) {
			wanted[number] = true;
			all = false;
		} else if (strcmp(argv[i], "--json") == 0 || strcmp(argv[i], "-json") == 0) {
			json = true;
		} else if (strcmp(argv[i], "--help") == 0 || strcmp(argv[i], "-h") == 0) {
			fputs(usage, stdout);
			return 0;
		} else {
			fprintf(stderr,
				"kordon: syscalls: argument %d is neither --json nor the name of a system call\n", i);
			return OWN_FAILURE;
		}
	}
	for (int number = 0; all && number < CALL_NUMBER_LIMIT; number++)
		wanted[number] = call_info(number) != NULL;

	(json ? print_json : print_table)(wanted);
	if (fflush(stdout) == 0 && !ferror(stdout))
		return 0;
	perror("kordon: syscalls: cannot write the table");
	return OWN_FAILURE;
}
