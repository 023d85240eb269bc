/* Joins a stream socket of the host's to a TCP connection in the sandbox's own stack, and relays both ways until both
 * have ended. The socket must not block, and is taken only on success. `stream` is the warden's number for it, or 0 if
 * it is not the warden's. */
#pragma once

#include "net/inet/address.h"

/* Connects to the guest's listener at `port`: on `address` unless that is NULL, or else on loopback. */
MUST_USE int tunnel_to_listener(int host_socket, uint64_t stream, const struct ip_address *address, uint16_t port);
/* Completes the connection that the guest is opening with this flow. */
MUST_USE int tunnel_stand_in(int host_socket, uint64_t stream, const struct ip_flow *flow);

/* The far end has reset it. The guest is told soon, after what has already arrived. */
void tunnel_reset(uint64_t stream);
/* The bytes that guests have written and that have yet to reach the host. */
uint64_t tunnels_backlog(void);
