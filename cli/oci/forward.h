/* Stands in for the guest's TCP listeners on the host's side of the container's loopback, where engines dial for
 * `kubectl port-forward`. The caller must be in a network namespace that is the container's own. */
#pragma once

#include <poll.h>

#include "sentry/boot/protocol.h"

/* The sentry's channel, then the listeners. */
#define FORWARD_WATCHES (1 + FORWARDED_PORTS_MAX)

/* Asks the sentry at `control` for its ports. All of `watches` must have a descriptor of -1. */
void forward_start(struct pollfd watches[FORWARD_WATCHES], int control);
/* Acts on the results of a poll, without waiting. */
void forward_serve(struct pollfd watches[FORWARD_WATCHES]);
