/* A bundle's hooks. They run on the host, in the caller's namespaces, with the state on their input. */
#pragma once

#include "cli/oci/state.h"

void hooks_check(struct field hooks);
/* Runs those of one stage. Returns NULL, or what went wrong with the first that failed.
 * A signal that the caller handles ends the wait, and the hook. */
const char *hooks_run(const struct state *state, const char *stage);
/* For the stages whose failure is only logged. */
void hooks_try(const struct state *state, const char *stage);
