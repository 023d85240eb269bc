/* Network interfaces and their addresses. Interfaces are added at boot and never removed, so
 * pointers to them stay good. Nothing here checks privileges: callers ask for CAP_NET_ADMIN. */
#pragma once

#include <sys/uio.h>

#include "net/inet/address.h"
#include "platform/base/list.h"

#define INTERFACES_MAX 16
#define INTERFACE_NAME_MAX 16
#define INTERFACE_ADDRESSES_MAX 256
#define LOOPBACK_INDEX 1
#define IPV4_MTU_MIN 68
#define IPV6_MTU_MIN 1280

struct mac_address {
	uint8_t bytes[6];
};

struct interface;
struct frame;

struct link_ops {
	/* Copies the frame before it returns. -ENOBUFS if there was no room for it. */
	int (*transmit)(struct interface *interface, const struct frame *frame);
};

struct interface_counts {
	uint64_t packets, bytes, errors, dropped;
};

struct interface {
	const struct link_ops *ops;
	void *link; /* its own state */
	uint32_t index;
	char name[INTERFACE_NAME_MAX];
	uint32_t flags; /* IFF_*; all but loopback are Ethernet */
	uint32_t mtu, mtu_max;
	struct mac_address mac;
	bool offloads; /* it finishes checksums and cuts TCP segments */
	struct list addresses;
	struct interface_counts received, sent;
};

struct interface_address {
	struct list node;
	struct ip_address address;
	struct ip_address broadcast; /* IPv4 only; zeroed for none */
	uint8_t prefix_length;
	uint8_t scope; /* RT_SCOPE_*; worked out for IPv6 and for loopback addresses */
	bool no_prefix_route;
};

#define for_each_interface(item) \
	for (struct interface *item = interface_after(NULL); item; (item) = interface_after(item))
#define for_each_address(interface, entry) list_for_each(&(interface)->addresses, struct interface_address, entry, node)

/* Each gives NULL if there is none. */
struct interface *interface_after(const struct interface *interface);
struct interface *interface_by_index(uint32_t index);
struct interface *interface_by_name(const char *name);
/* The interface that has this address. All of a loopback address's prefix counts, as on Linux. */
struct interface *interface_with_address(struct ip_address address);

/* Adds a copy of `model`, which has no addresses. NULL if its index or name is taken, or there are too many. */
MUST_USE struct interface *interface_add(const struct interface *model);
bool interface_is_up(const struct interface *interface);

static inline bool interface_is_loopback(const struct interface *interface)
{
	return interface->index == LOOPBACK_INDEX;
}

/* One that goes down loses its routes and neighbours. One that comes up gets its prefix routes back. */
void interface_set_up(struct interface *interface, bool up);
MUST_USE int interface_set_mtu(struct interface *interface, uint32_t mtu);

/* Both also see to the route for the prefix. -EEXIST, -EINVAL, -ENOBUFS; -EADDRNOTAVAIL. */
MUST_USE int interface_add_address(struct interface *interface, const struct interface_address *model);
MUST_USE int interface_remove_address(struct interface *interface, struct ip_address address);
struct interface_address *interface_find_address(const struct interface *interface, struct ip_address address);
/* Whether it is an IPv4 broadcast address on this interface, or on any if that is NULL. */
bool interface_has_broadcast(const struct interface *interface, struct ip_address address);

struct route;

/* Netlink's ear for changes. Each is optional, and none may change anything. */
struct network_observer {
	void (*interface)(const struct interface *interface);
	void (*address)(const struct interface *interface, const struct interface_address *address, bool added);
	void (*route)(const struct route *route, bool added);
};

extern struct network_observer network_observer;

/* Brings up loopback, with 127.0.0.1 and ::1. Called once, at boot. */
MUST_USE int loopback_init(void);
