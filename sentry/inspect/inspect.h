/* Serves sentry/inspect/protocol.h. */
#pragma once

#include "sentry/container.h"

/* Shows the container's threads, on a thread of its own, until the socket closes. Takes the socket. */
void inspect_serve(struct container *container, int socket);
