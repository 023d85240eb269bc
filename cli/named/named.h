/* Sandboxes of `kordon do` that have a name. The OCI commands hand them over to these functions where they differ
 * from containers. */
#pragma once

#include "cli/keeper/keeper.h"

/* Leaves a keeper behind, and returns the exit code once the command has been loaded or has failed to. */
int named_detach(const struct keeper_plan *plan);
/* Completes a message that was stored with what belongs to this run. */
void named_take_global_flags(struct boot_message *message);
/* Starts a stopped one again, detached, on its kept changes. */
int named_start(const char *name, bool without_command);

/* Starts a stopped one with no command, only to reach its files. These two die on failure. */
struct state named_visit(const char *name);
/* Returns once it has stopped, and its changes are kept. */
void named_end_visit(struct state *state);

struct exec_request {
	struct strings command, environment;
	const char *workdir, *user;
	nanos timeout;
	bool wants_terminal, is_detached;
};

/* Returns the exit code. */
int named_exec(struct state *state, const struct exec_request *request);

int logs_command(int argc, char **argv);
