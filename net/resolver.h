/* Docker's name server, at 127.0.0.11. It listens on the host's side of the container's loopback, which the
 * guest's stack is not, so the sentry listens in its place and relays. */
#pragma once

#include "platform/base/base.h"

#define RESOLVER_ADDRESS 0x7f00000b
#define DNS_PORT 53

/* Takes `host_socket`, a UDP socket that is connected to that server and does not block. The server has no
 * way out while the sandbox has the veth, so what it fails to answer is asked of `upstream`, an IPv4
 * address in network order, or 0. Call it once, as a caller that may bind a low port. */
MUST_USE int resolver_start(int host_socket, uint32_t upstream);
