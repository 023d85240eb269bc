/* The guest's environment: a few harmless variables, and those that the user asks for. */
#pragma once

#include "cli/users.h"

/* Another root has its own programs, so it gets the usual PATH and not the caller's. */
void environment_defaults(struct strings *environment, const struct user *user, bool other_root);
/* NAME=VALUE, or NAME for the caller's value. Replaces an earlier setting. */
void environment_set(struct strings *environment, const char *setting);
/* One setting a line, as for `docker run --env-file`. */
void environment_read(struct strings *environment, const char *file_name);
