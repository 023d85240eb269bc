/* Keeps a sandbox in the foreground: relays its terminal and signals until it ends. */
#pragma once

#include "cli/keeper/keeper.h"

/* Hands the standard streams to the sandbox, and returns the exit code. By then the sandbox has been killed, the
 * terminal is as it was, and the user has been told how it went. */
int supervise(const struct keeper_plan *given);
