/* What the record of a named sandbox holds beyond a container's: enough to run another process in it, to make sense of
 * its kept changes, and to start it again. Faults in it end the program. */
#pragma once

#include "cli/oci/state.h"
#include "cli/policy/policy.h"

struct naming {
	struct strings labels; /* each is KEY=VALUE */
	bool removes_itself; /* when it ends, and so keeps no changes */
};

/* Takes the name, or makes one up for NULL. The state is locked, and its record not yet saved. */
struct state named_claim(const char *name, const struct naming *naming, const struct boot_message *message);
/* Notes what the warden has added to the environment, and forgets how an earlier run ended. */
void named_note_start(struct state *state, const struct boot_message *message);

bool named_removes_itself(const struct state *state);
/* The host folder of --rootfs or --image, or NULL. */
const char *named_root(const struct state *state);
/* The boot message that it was planned with, under the limits that it has now. */
struct boot_message named_plan(const struct state *state);
/* The user, folder and environment of its processes, as the message of a job with no command. */
struct boot_message named_process(const struct state *state);
