/* Which sockets hold which local ports, with Linux's rules for sharing one. Each protocol has its
 * own table. Finding a receiver does not slow down with the connections that a listener has. */
#pragma once

#include "net/inet/socket.h"
#include "platform/base/tree.h"

/* As net.ipv4.ip_local_port_range. */
#define EPHEMERAL_PORT_FIRST 32768
#define EPHEMERAL_PORT_LAST 60999

/* Zeroed is empty. */
struct port_table {
	struct tree ports;
	uint32_t holders;
};

/* All of bind(): -EINVAL if it has a port already, -EADDRINUSE, and what ip_parse_local() gives. */
MUST_USE int port_bind(struct port_table *table, struct ip_socket *ip, const struct socket_address *address);
/* Gives a socket that has no port a random one that is free on its address. -EADDRINUSE. */
MUST_USE int port_bind_any(struct port_table *table, struct ip_socket *ip);
/* For a stream that has its peer but no port. It may share one with others that came by theirs
 * this way, if `usable` says that the flow with that port is new. -EADDRNOTAVAIL. */
MUST_USE int port_bind_outgoing(struct port_table *table, struct ip_socket *ip,
				bool (*usable)(const struct ip_flow *flow));
/* Makes `ip` hold the port that `holder` does. */
void port_share(struct ip_socket *ip, const struct ip_socket *holder);
/* Does nothing to a socket that holds none. `flow.local_port` stays, for getsockname(). */
void port_release(struct ip_socket *ip);

/* Makes a stream a receiver, with a random port if it has none, and sets `listening`. -EADDRINUSE.
 * Sockets of other types are receivers as soon as they are bound. */
MUST_USE int port_listen(struct port_table *table, struct ip_socket *ip);
void port_stop_listening(struct ip_socket *ip);

/* The receiver that suits this flow best, or NULL. Among equals with SO_REUSEPORT, the flow's hash decides. */
struct ip_socket *port_lookup(const struct port_table *table, const struct ip_flow *flow, uint32_t interface);
/* Every receiver that suits it, one after another, from NULL on. */
struct ip_socket *port_next_match(const struct port_table *table, const struct ip_flow *flow, uint32_t interface,
				  const struct ip_socket *after);
/* Every holder of a port, in the order of their ports. `visit` must leave the table alone. */
void port_for_each(const struct port_table *table, void (*visit)(struct ip_socket *ip, void *data), void *data);
