/* Joins a stream socket of the host's to a TCP connection in the sandbox's own stack. */
#pragma once

#include "net/address.h"

/* Connects to `target` as the current caller, then relays both ways until both have ended. `host_socket` must not
 * block, and is taken only on success. A refusal by a local target is known at once. */
MUST_USE int tunnel_open(int host_socket, const struct socket_address *target);
