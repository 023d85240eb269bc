/* The flags that every command takes. */
#pragma once

#include "cli/flags.h"

struct globals {
	const char *platform, *pcap, *log, *log_format, *overlay, *rootless;
	const char *network, *root; /* NULL for the default */
	const char *strace; /* NULL when off, "" for all calls */
	bool systemd_cgroup, ignore_cgroups;
	bool debug, help, version;
	const char *trusted_annotations; /* settings with commas between, or "" for all */
};

extern struct globals globals;
extern char **program_arguments; /* as main() got them */
extern const struct flag global_flags[];

/* Parses a command's flags and the global ones, and returns the words after them. For --help it
 * prints `usage` and the flags, and exits. `flags` may be NULL. */
char **command_flags(char **arguments, const char *command, const struct flag *flags, const char *usage);
