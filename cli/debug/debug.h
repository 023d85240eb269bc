/* `kordon debug`: what a running sandbox is doing, seen from outside. */
#pragma once

#include "cli/oci/state.h"

int debug_command(int argc, char **argv);

/* Sends the sentry a command with a new socket, and returns our end. Both ends block. */
int debug_connect(const struct state *state, enum command_kind kind);
void debug_show_stacks(const struct state *state, bool as_json);
