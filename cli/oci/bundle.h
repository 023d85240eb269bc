/* Turns the parts of a config.json into a boot message. Faults end the program. */
#pragma once

#include "cli/policy/policy.h"

struct snapshot;

struct bundle {
	const char *folder, *rootfs; /* resolved */
	struct field config, process, platform; /* the last is "linux" */
	struct policy policy; /* what its annotations ask for */
	struct boot_message message;
	const struct snapshot *snapshot; /* to start from, or NULL */
};

void bundle_load(const char *folder, const struct snapshot *snapshot, struct bundle *bundle);

/* What a job needs of an OCI Process, but its streams. */
void plan_process(struct field process, const char *rootfs, struct boot_message *message);
/* The nodes. */
void plan_mounts(struct bundle *bundle);
/* The guest's filter, from linux.seccomp. */
void plan_seccomp(struct field profile, struct boot_message *message);

/* The names that a bundle may use, for `kordon features`. */
struct strings known_capabilities(void);
struct strings known_mount_options(void);
struct strings known_seccomp_actions(void);
struct strings known_seccomp_operators(void);
