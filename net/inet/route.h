/* The routing table, and the paths that follow from it. There is one table, like Linux's "main";
 * our own addresses need no entry. Whatever has a route goes to the route's interface, so a way
 * out through another process is one more interface that holds the default routes. */
#pragma once

#include "net/inet/interface.h"
#include "platform/base/clock.h"

#define ROUTES_MAX 1024

struct route {
	struct list node;
	struct ip_address destination; /* its version is the route's */
	uint8_t prefix_length;
	struct ip_address gateway, source; /* zeroed for none */
	uint32_t interface; /* an index; 0 lets route_add() find it from the gateway */
	uint32_t metric; /* IPv6 turns 0 into 1024 */
	uint32_t mtu; /* 0 for the interface's */
	uint8_t type; /* RTN_UNICAST, RTN_UNREACHABLE, RTN_PROHIBIT or RTN_BLACKHOLE */
	uint8_t protocol, scope; /* RTPROT_* and RT_SCOPE_*, only for showing */
	bool on_link; /* the gateway needs no route of its own */
};

/* Longest prefix first, then lowest metric. */
extern struct list routes;
#define for_each_route(entry) list_for_each(&routes, struct route, entry, node)

/* What to do about a route with the same destination and metric. */
enum route_conflict {
	ROUTE_EXCLUSIVE,
	ROUTE_REPLACE,
	ROUTE_APPEND
};

/* -EEXIST, -EINVAL, -ENODEV, -ENETDOWN, -ENETUNREACH (the gateway) or -ENOBUFS. */
MUST_USE int route_add(const struct route *model, enum route_conflict conflict);
/* Removes the first that matches. A zeroed gateway, interface or metric matches any. -ESRCH. */
MUST_USE int route_remove(const struct route *model);

enum path_kind {
	PATH_REMOTE,
	PATH_LOCAL, /* to one of our own addresses, by way of loopback */
	PATH_BROADCAST,
	PATH_MULTICAST,
};

/* How packets get to one destination. It is a cache: see path_is_current(). Zeroed is stale. */
struct ip_path {
	struct ip_address source, destination, next_hop;
	struct interface *interface;
	enum path_kind kind;
	uint32_t mtu; /* with the IP header; minds what ICMP has told us */
	uint64_t generation;
};

/* `source` may be "any" of either version, and `interface` 0. Gives -ENETUNREACH, -EHOSTUNREACH, -EACCES
 * or -EINVAL as the table says, or -EADDRNOTAVAIL if there is no source to be had. */
MUST_USE int path_find(struct ip_address source, struct ip_address destination, uint32_t interface,
		       struct ip_path *out);

/* Goes up whenever an interface, address, route or path MTU changes. It is never 0. */
extern uint64_t path_generation;

static inline bool path_is_current(const struct ip_path *path)
{
	return path->generation == path_generation;
}

/* Remembers for ten minutes that packets to `destination` must be no larger. */
void path_lower_mtu(struct ip_address destination, uint32_t mtu, nanos now);

/* For the rest of the stack. */

/* The best route by way of this interface, or of any if that is 0; or NULL. */
const struct route *route_lookup(struct ip_address destination, uint32_t interface);
/* The best of our addresses from which to reach `peer` on this interface, or NULL. */
const struct ip_address *source_for(const struct interface *interface, struct ip_address peer);
/* For a restore. The first drops all of an interface's. The second asks for no route to the gateway. */
void routes_forget(const struct interface *interface);
MUST_USE int route_put_back(const struct route *model);
/* Drops the routes that a change of the interface's state or addresses has left without ground. */
void routes_prune(const struct interface *interface);
