/* Saves running sandboxes and containers, and brings them back. */
#pragma once

#include "cli/named/record.h"
#include "cli/snapshot/folder.h"

int checkpoint_command(int argc, char **argv);
int restore_command(int argc, char **argv);
int fork_command(int argc, char **argv);

/* A new manifest that describes the sandbox of a record. `name` may be NULL. */
struct json_object *manifest_for(const char *name, struct field record);

/* For --on-violation snapshot, in the keeper. `control` leads to the sentry, which stays frozen for as long as this
 * process lives. Returns a clause that says where the snapshot is, or why there is none. */
const char *snapshot_for_violation(int control, const char *name, struct field record, uint64_t memory_limit);

/* Takes out what only one sandbox can have: a report, a patch and fixed host ports. */
void policy_for_copy(struct policy *policy);

/* The rest is for the files that hold them. */

#define DEFAULT_IMAGE_PATH "checkpoint"

/* runc's flags that ask CRIU for what Kordon always does, or never needs. */
const struct flag *with_criu_flags(const struct flag *own);

/* Takes a snapshot into memory, and lets the sandbox run on. */
struct snapshot snapshot_in_memory(struct state *state);

/* grants.c */

struct grants {
	struct policy policy;
	struct boot_message message;
};

/* What a named sandbox gets when it is restored with the flags that are `given`. Unless the snapshot is the user's own
 * or they trust it, this dies with a list of all that it asks of the host and they have not given. */
struct grants grants_for(const struct snapshot *snapshot, const struct policy *given, bool trusts);

/* restore.c */

bool snapshot_is_of_container(const struct snapshot *snapshot);
/* A container's mounts must be copy-on-write if they were, whether or not --overlay is repeated. */
void restore_take_overlay(const struct snapshot *snapshot);
/* `given` adds to the snapshot's labels. Returns the exit code. */
int restore_named(const char *name, const struct snapshot *snapshot, struct grants *grants, const struct naming *given,
		  bool detaches);
