/* `run`, for the commands that bring a container back from a snapshot. */
#pragma once

#include "cli/oci/relay.h"

struct snapshot;

struct run_options {
	const char *bundle;
	struct stream_flags streams;
	bool keep;
	const struct snapshot *snapshot; /* or NULL */
};

/* Creates and starts it, and unless it is detached waits for it. Returns the exit code. */
int container_run(const char *id, const struct run_options *given, struct streams streams);
