/* Parses and checks the global flags. */
#include "cli/globals.h"

#include <stdio.h>
#include <stdlib.h>

struct globals globals = { .platform = "auto", .log_format = "text", .overlay = "none", .rootless = "auto" };

char **program_arguments;

static const char *cgroup_manager = "cgroupfs";

const struct flag global_flags[] = {
	{ "platform", 0, FLAG_VALUE, "NAME", "how calls are caught: auto, trap or kvm", .value = &globals.platform },
	{ "network", 0, FLAG_VALUE, "MODE", "none (only loopback), sandbox or host", .value = &globals.network },
	{ "pcap", 0, FLAG_VALUE, "FILE", "record the sandbox's packets in FILE", .value = &globals.pcap },
	{ "strace", 0, FLAG_OPTIONAL, "CALLS", "log the guest's calls, or those listed", .value = &globals.strace },
	{ "debug", 0, FLAG_SWITCH, NULL, "log what Kordon does", .on = &globals.debug },
	{ "log", 0, FLAG_VALUE, "FILE", "append the log to FILE, not to stderr", .value = &globals.log },
	{ "log-format", 0, FLAG_VALUE, "FORMAT", "text or json", .value = &globals.log_format },
	{ "help", 'h', FLAG_SWITCH, NULL, "print this help", .on = &globals.help },
	{ "version", 0, FLAG_SWITCH, NULL, "print the version", .on = &globals.version },
	{ "root", 0, FLAG_VALUE, "DIR", "where containers' state is kept", .value = &globals.root },
	{ "overlay", 0, FLAG_VALUE, "MOUNTS", "which of a container's are copy-on-write: none, root or all",
	  .value = &globals.overlay },
	{ "overlay2", 0, FLAG_VALUE, "MOUNTS:MEDIUM", "the same, as runsc spells it", .value = &globals.overlay },
	{ "systemd-cgroup", 0, FLAG_SWITCH, NULL, "have systemd make containers' cgroups",
	  .on = &globals.systemd_cgroup },
	{ "ignore-cgroups", 0, FLAG_SWITCH, NULL, "make no cgroups", .on = &globals.ignore_cgroups },
	{ "cgroup-manager", 0, FLAG_VALUE, "NAME", "the same two, as Podman says: systemd or disabled",
	  .value = &cgroup_manager },
	{ "rootless", 0, FLAG_OPTIONAL, "BOOL", "go without cgroups that are out of reach",
	  .value = &globals.rootless },
	{ "trust-annotations", 0, FLAG_OPTIONAL, "KEYS", "let annotations name host files, ports and secrets",
	  .value = &globals.trusted_annotations },
	{ 0 },
};

/* The two lists have a space before and after each word. */
static void check_choice(const char *flag, const char *value, const char *choices, const char *planned,
			 const char *cure)
{
	char *word = format_string(" %s ", value);
	if (strstr(planned, word))
		die("--%s %s is not supported yet; use %s", flag, value, cure);
	if (strchr(value, ' ') || !strstr(choices, word))
		die("unknown --%s '%s'; use %s", flag, value, cure);
	free(word);
}

char **command_flags(char **arguments, const char *command, const struct flag *flags, const char *usage)
{
	const struct flag *const tables[] = { global_flags, flags, NULL };
	arguments = flags_parse(arguments, tables, command);
	if (globals.version) {
		puts("kordon version " PACKAGE_VERSION);
		exit(EXIT_SUCCESS);
	}
	if (globals.help) {
		fputs(usage, stdout);
		if (flags) {
			puts("\nFlags:");
			flags_print(flags);
		}
		puts("\nGlobal flags:");
		flags_print(global_flags);
		exit(EXIT_SUCCESS);
	}
	check_choice("platform", globals.platform, " auto trap systrap kvm ", "", "auto, trap or kvm");
	check_choice("network", globals.network ?: "none", " none sandbox host ", "", "none, sandbox or host");
	globals.overlay = format_string("%.*s", (int)strcspn(globals.overlay, ":"), globals.overlay);
	check_choice("overlay", globals.overlay, " none root all ", "", "none, root or all");
	globals.rootless = globals.rootless[0] ? globals.rootless : "true";
	check_choice("rootless", globals.rootless, " auto true false ", "", "true, false or auto");
	check_choice("cgroup-manager", cgroup_manager, " cgroupfs systemd disabled ", "",
		     "cgroupfs, systemd or disabled");
	globals.systemd_cgroup |= is_listed(cgroup_manager, "systemd");
	globals.ignore_cgroups |= is_listed(cgroup_manager, "disabled");
	check_choice("log-format", globals.log_format, " text json ", "", "text or json");
	return arguments;
}
