/* Starts a stopped sandbox again, on the changes that it has kept. */
#include <stdlib.h>

#include "cli/globals.h"
#include "cli/image/image.h"
#include "cli/named/named.h"
#include "cli/named/record.h"
#include "cli/oci/commands.h"
#include "platform/base/host.h"

/* A visitor that has died leaves the sandbox running for this long. */
#define VISIT_PATIENCE (10 * SECOND)

static struct state lock_stopped(const char *name)
{
	struct state state;
	if (!state_find(name, true, &state))
		die("container does not exist: %s", name);
	state_ask(&state, REQUEST_STATUS);
	if (state.now.status != STATUS_STOPPED)
		die("the sandbox %s is already %s", name, status_name(state.now.status));
	if (named_removes_itself(&state))
		die("the sandbox %s was made with --rm, so it has kept nothing; delete it", name);
	host_close(state.monitor);
	return state;
}

void named_take_global_flags(struct boot_message *message)
{
	message->settings.debug = globals.debug;
	message->settings.strace = globals.strace != NULL;
	message->strace_calls = globals.strace;
}

static int start(struct keeper_plan *plan, bool without_command)
{
	struct boot_message message = named_plan(plan->state);
	if (without_command)
		message.argv = (struct strings){ 0 };
	named_take_global_flags(&message);
	image_hold(named_root(plan->state));
	plan->message = &message;
	plan->is_detached = true;
	return named_detach(plan);
}

int named_start(const char *name, bool without_command)
{
	struct state state = lock_stopped(name);
	return start(&(struct keeper_plan){ state_policy(&state), .state = &state }, without_command);
}

struct state named_visit(const char *name)
{
	struct state state = lock_stopped(name);
	struct keeper_plan plan = { .policy.limits.idle_timeout = VISIT_PATIENCE, .state = &state, .is_visit = true };
	int code = start(&plan, true);
	if (code != EXIT_SUCCESS)
		exit(code);
	return oci_open_alive(name);
}

void named_end_visit(struct state *state)
{
	state_ask(state, REQUEST_KEEP_AND_END);
	if (state->now.status == STATUS_STOPPED)
		die("the sandbox %s ended before its changes were kept; try again", state->id);
	poll(&(struct pollfd){ .fd = state->monitor }, 1, -1);
}
