/* The links of a network namespace with their addresses, routes and fixed neighbours, as the cli found
 * them. It is plain data of a fixed size: list nodes are unused. */
#pragma once

#include "net/inet/route.h"

#define LINKS_MAX 4
#define PLAN_ADDRESSES_MAX 32
#define PLAN_ROUTES_MAX 64
#define PLAN_NEIGHBOURS_MAX 16

struct link_plan {
	uint32_t index, mtu;
	char name[INTERFACE_NAME_MAX];
	struct mac_address mac;
};

struct address_plan {
	uint32_t interface;
	struct interface_address address;
};

struct neighbour_plan {
	uint32_t interface;
	struct ip_address address;
	struct mac_address mac;
};

struct network_plan {
	uint32_t link_count, address_count, route_count, neighbour_count;
	struct link_plan links[LINKS_MAX];
	struct address_plan addresses[PLAN_ADDRESSES_MAX];
	struct route routes[PLAN_ROUTES_MAX];
	struct neighbour_plan neighbours[PLAN_NEIGHBOURS_MAX];
};

/* Sets it all up in the sentry, at boot or later. Takes over `sockets`, one for each link. */
MUST_USE int network_attach(const struct network_plan *plan, const int *sockets);

/* In veth.c. `socket` is a packet socket with virtio headers that is bound to the link and does not block. */
MUST_USE int veth_attach(const struct link_plan *plan, int socket);
