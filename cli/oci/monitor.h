/* The monitor: the host process that stands for a container. Its pid is the one that engines see, it is in
 * the container's cgroup and network namespace, and it exits last, with the container's exit code. */
#pragma once

#include "cli/oci/bundle.h"
#include "cli/oci/relay.h"
#include "cli/oci/state.h"

/* Runs in a new process. On `link` it sends one zero byte when the container is created, or the text of
 * its failure. If `link` then closes without a byte in return, it kills the container. */
_Noreturn void monitor_run(struct state *state, struct bundle *bundle, struct streams *streams, int link);
