/* The way out of a sandbox that is shut in: its look-ups, connections and datagrams go to the warden, which decides.
 *
 * The sentry answers DNS itself, and gives each name an address of its own making. A connection to such an address is
 * asked for by name, so the guest never chooses the real one. The far end of a connection is a socket that stands in
 * for the server, and no packet is built. Without a warden there is no way out, and attempts are noted as denials. */
#pragma once

#include "net/inet/socket.h"

/* At boot. `hostname` is borrowed for good. */
void egress_shut_in(const char *hostname, bool expects_veth);
/* Takes the link, at boot or later, and adds an interface with default routes unless a snapshot has brought it. */
MUST_USE int egress_attach(int link);

/* For a snapshot. */
extern const struct link_ops egress_link_ops;

/* For the transports. */

/* No route leads to `remote`. Gives 0 and a path if it may be a name server, so that the name can be seen. */
MUST_USE int egress_without_route(const struct ip_socket *ip, const struct ip_endpoint *remote, struct ip_path *path);
/* Notes an attempt that failed for want of a route. */
void egress_note_unreachable(const struct ip_endpoint *remote);
/* Whether packets on this path would leave a sandbox that is shut in. */
bool egress_forbids(const struct ip_path *path);
/* The same, if it has no warden either: a snapshot brings its routes back whatever the rules. */
bool egress_is_cut_off(const struct ip_path *path);

/* Whether a connection that the guest is opening is for the warden to make. */
bool egress_takes_stream(const struct ip_flow *flow, const struct ip_path *path);
/* False if there is no room to ask now. The answer ends in tcp_stand_in() or tcp_fail_dial(). */
bool egress_dial(const struct ip_flow *flow);

/* True if it has dealt with the datagram, and then `*result` is 0 or -errno. */
bool egress_takes_datagram(const struct ip_flow *flow, const struct ip_path *path, struct cursor data, int *result);
/* One has come over a veth, so answers to it go back that way. */
void egress_expect_answer(const struct ip_flow *flow);

/* For tunnels. */

void egress_reset(uint64_t stream);
/* Takes the messages that have come, so that a reset is known. It frees no tunnel. */
void egress_catch_up(void);
