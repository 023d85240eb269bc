/* What the record of a named sandbox holds beyond a container's: enough to run another process in it, to make sense of
 * its kept changes, and to start it again. Faults in it end the program. */
#pragma once

#include "cli/oci/state.h"
#include "cli/policy/policy.h"

struct naming {
	struct strings labels; /* each is KEY=VALUE */
	bool removes_itself; /* when it ends, and so keeps no changes */
	const char *folder; /* on the host, where it was started; NULL for the current one */
};

#define NAMING_FLAGS(given)                                                                                       \
	{ "label", 'l', FLAG_VALUE, "KEY=VALUE", "a note for kordon list and state", .values = &(given).labels }, \
	{                                                                                                         \
		"rm", 0, FLAG_SWITCH, NULL, "keep no changes, and drop the name when it ends",                    \
			.on = &(given).removes_itself                                                             \
	}

/* A record's members that describe the sandbox, in a new object. */
struct json_object *named_describe(const struct naming *naming, const struct boot_message *message);

/* Takes the name, or makes one up for NULL. The state is locked, and its record not yet saved. */
struct state named_claim(const char *name, const struct naming *naming, const struct boot_message *message);
/* Gives a stopped and locked one to another sandbox, likewise. Returns the record that it had. */
struct json_object *named_replace(struct state *state, const struct naming *naming, const struct boot_message *message);
/* Notes whether its command runs, and forgets how an earlier run ended. */
void named_note_start(struct state *state, const struct boot_message *message);

bool named_removes_itself(const struct state *state);
/* The host folder of --rootfs or --image, or NULL. */
const char *named_root(const struct state *state);
/* The boot message that it was planned with, under the limits that it has now. */
struct boot_message named_plan(const struct state *state);
/* The user, folder and environment of its processes, as the message of a job with no command. */
struct boot_message named_process(const struct state *state);
