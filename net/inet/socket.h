/* What all IP sockets share: their addresses, their path and the options of the IP levels. */
#pragma once

#include "net/datagram.h"
#include "net/inet/packet.h"

/* Whole numbers, as the guest set them. */
struct ip_options {
	int32_t ttl, hops; /* IPv4's and IPv6's; -1 for the default */
	int32_t multicast_ttl, multicast_hops, multicast_loop, multicast_loop6;
	int32_t tos, traffic_class;
	int32_t mtu_discover, mtu_discover6, dont_fragment6;
	int32_t v6_only, free_bind, bind_no_port;
	int32_t queue_errors, queue_errors6;
	int32_t want_info, want_ttl, want_tos, want_destination, want_options, want_raw_options;
	int32_t want_info6, want_hops, want_class, want_destination6;
	int32_t multicast_all, multicast_all6;
	uint32_t multicast_interface, multicast_interface6;
	uint32_t multicast_source; /* the IPv4 address by which the interface was named */
};

struct port;

/* The first member of each protocol's own structure. */
struct ip_socket {
	struct socket socket;
	/* `local` is the family's "any" until bind() or connect() sets it; a port of 0 is none yet. */
	struct ip_flow flow;
	bool address_chosen, port_chosen; /* by bind(), so they outlast a disconnection */
	bool connected; /* the protocol keeps it; IP_MTU needs it */
	uint32_t interface; /* SO_BINDTODEVICE, or a link-local address's scope; 0 for any */
	struct ip_options options;
	struct ip_path path; /* to `flow.remote` */
	bool path_is_fixed; /* for a connection that the warden carries */
	struct list groups; /* multicast memberships */

	/* Private to ports.c, but for `port`, which is NULL while it holds none. */
	struct port *port;
	struct list port_node;
	uint64_t port_turn; /* higher for one that came to its list later */
	uint32_t owner; /* who made it, for SO_REUSEPORT */
};

static inline struct ip_socket *ip_socket_of(struct socket *socket)
{
	return container_of(socket, struct ip_socket, socket);
}

/* In protocols.c, for AF_INET and AF_INET6. */
socket_creator inet_create;

/* `ip` is zeroed. */
void ip_socket_init(struct ip_socket *ip, const struct socket_ops *ops, int family, int type, int protocol);
/* For a connection that reached `listener`: takes over its kind, options and interface, and shares
 * its port. `ip` is zeroed. */
void ip_socket_inherit(struct ip_socket *ip, const struct ip_socket *listener, const struct ip_flow *flow);
/* Gives up its port and groups. */
void ip_socket_destroy(struct ip_socket *ip);

/* One end, as the guest names it. */
struct ip_endpoint {
	struct ip_address address;
	uint16_t port;
	uint32_t scope; /* an interface, for an address that needs one; else 0 */
};

/* Checks an address for bind(): its length and family, that it is ours, and the right to a low port. */
MUST_USE int ip_parse_local(const struct ip_socket *ip, const struct socket_address *address, struct ip_endpoint *out);
/* The same for connect() and sendto(). "Any" becomes loopback. The caller sees to AF_UNSPEC first. */
MUST_USE int ip_parse_remote(const struct ip_socket *ip, const struct socket_address *address, struct ip_endpoint *out);
/* Writes it in the socket's family. `out` is zeroed. */
void ip_format(const struct ip_socket *ip, const struct ip_endpoint *endpoint, struct socket_address *out);
/* For the name op, once it knows that there is a peer if one is asked for. */
void ip_socket_name(const struct ip_socket *ip, bool peer, struct socket_address *out);

/* Whether its local address is this one, or an "any" that takes it in. */
bool ip_socket_covers(const struct ip_socket *ip, struct ip_address address);
/* Whether its addresses, its interface and its peer, if it has one, admit this flow. The local port is not looked at.
 */
bool ip_socket_matches(const struct ip_socket *ip, const struct ip_flow *flow, uint32_t interface);

/* Finds the path, chooses a source if none is bound, and sets all of `flow` but the local port.
 * A stream is refused broadcast and multicast. On failure nothing has changed. */
MUST_USE int ip_socket_connect(struct ip_socket *ip, const struct ip_endpoint *remote);
/* Forgets the peer, and the address and port unless bind() chose them. */
void ip_socket_disconnect(struct ip_socket *ip);
/* The path that its options give to `destination`. `source` and `interface` are as for path_find(). */
MUST_USE int ip_socket_find_path(const struct ip_socket *ip, struct ip_address source, struct ip_address destination,
				 uint32_t interface, struct ip_path *out);
/* Makes `path` current; cheap when it is. */
MUST_USE int ip_socket_refresh_path(struct ip_socket *ip);
/* What its options put on a packet that takes this path. */
struct ip_marks ip_socket_marks(const struct ip_socket *ip, const struct ip_path *path);

/* SOL_IP, SOL_IPV6 and SO_BINDTODEVICE. Other options give what the ops should. */
MUST_USE int ip_get_option(struct socket *socket, struct socket_option *option);
MUST_USE int ip_set_option(struct socket *socket, const struct socket_option *option);

struct text;

/* "0100007F:0050 00000000:0000": both ends, as /proc/net shows them. */
void ip_show_flow(struct text *out, int family, const struct ip_flow *flow);
