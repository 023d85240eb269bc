/* The table of interfaces, their addresses, and the routes that those imply. */
#include <linux/rtnetlink.h>
#include <net/if.h>

#include "net/inet/neighbour.h"
#include "net/inet/report.h"
#include "platform/base/alloc.h"

#define IPV6_PREFIX_METRIC 256
/* Longer IPv4 prefixes have no room for a broadcast address (RFC 3021). */
#define BROADCAST_PREFIX_MAX 30

struct network_observer network_observer;

static struct interface interfaces[INTERFACES_MAX];
static uint32_t interface_count, address_count;

struct interface *interface_after(const struct interface *interface)
{
	size_t next = interface ? (size_t)(interface - interfaces) + 1 : 0;
	return next < interface_count ? &interfaces[next] : NULL;
}

struct interface *interface_by_index(uint32_t index)
{
	for_each_interface(interface)
		if (interface->index == index)
			return interface;
	return NULL;
}

struct interface *interface_by_name(const char *name)
{
	for_each_interface(interface)
		if (!strcmp(interface->name, name))
			return interface;
	return NULL;
}

struct interface_address *interface_find_address(const struct interface *interface, struct ip_address address)
{
	for_each_address(interface, entry)
		if (ip_equal(entry->address, address))
			return entry;
	return NULL;
}

struct interface *interface_with_address(struct ip_address address)
{
	for_each_interface(interface) {
		bool whole_prefix = interface_is_loopback(interface) && ip_is_v4(address);
		for_each_address(interface, entry)
			if (whole_prefix ? ip_in_prefix(address, entry->address, entry->prefix_length)
					 : ip_equal(address, entry->address))
				return interface;
	}
	return NULL;
}

static bool is_broadcast_of(const struct interface_address *entry, struct ip_address address)
{
	if (!ip_is_v4(entry->address) || entry->prefix_length > BROADCAST_PREFIX_MAX)
		return ip_equal(entry->broadcast, address);
	uint32_t all_hosts = ip_to_v4(entry->address) | htonl(UINT32_MAX >> entry->prefix_length);
	return ip_to_v4(address) == all_hosts || ip_equal(entry->broadcast, address);
}

bool interface_has_broadcast(const struct interface *interface, struct ip_address address)
{
	if (!ip_is_v4(address) || ip_is_broadcast(address))
		return ip_is_broadcast(address);
	for_each_interface(each)
		if (!interface || each == interface)
			for_each_address(each, entry)
				if (is_broadcast_of(entry, address))
					return true;
	return false;
}

struct interface *interface_add(const struct interface *model)
{
	if (interface_count == INTERFACES_MAX || interface_by_index(model->index) || interface_by_name(model->name))
		return NULL;
	interfaces[interface_count] = *model;
	sysfs_add_interface(&interfaces[interface_count]);
	return &interfaces[interface_count++];
}

bool interface_is_up(const struct interface *interface)
{
	return interface->flags & IFF_UP;
}

static struct route prefix_route(const struct interface *interface, const struct interface_address *entry)
{
	bool v4 = ip_is_v4(entry->address);
	return (struct route){
		.destination = ip_mask(entry->address, entry->prefix_length),
		.prefix_length = entry->prefix_length,
		.source = v4 ? entry->address : ip_any(AF_INET6),
		.interface = interface->index,
		.metric = v4 ? 0 : IPV6_PREFIX_METRIC,
		.type = RTN_UNICAST,
		.protocol = RTPROT_KERNEL,
		.scope = v4 ? RT_SCOPE_LINK : RT_SCOPE_UNIVERSE,
	};
}

/* Addresses in one prefix share its route. */
static int add_prefix_route(const struct interface *interface, const struct interface_address *entry)
{
	if (!interface_is_up(interface) || interface_is_loopback(interface) || entry->no_prefix_route ||
	    entry->prefix_length == ip_full_length(entry->address))
		return 0;
	struct route route = prefix_route(interface, entry);
	int err = route_add(&route, ROUTE_APPEND);
	return err == -EEXIST ? 0 : err;
}

/* With the table full, an address is left without its route. */
static void add_prefix_routes(const struct interface *interface)
{
	for_each_address(interface, entry)
		if (add_prefix_route(interface, entry) < 0)
			return;
}

static void announce_change(const struct interface *interface)
{
	path_generation++;
	if (network_observer.interface)
		network_observer.interface(interface);
}

void interface_set_up(struct interface *interface, bool up)
{
	if (up == interface_is_up(interface))
		return;
	interface->flags = up ? interface->flags | IFF_UP | IFF_RUNNING : interface->flags & ~(IFF_UP | IFF_RUNNING);
	announce_change(interface);
	if (!up)
		neighbours_forget(interface);
	routes_prune(interface);
	add_prefix_routes(interface);
}

int interface_set_mtu(struct interface *interface, uint32_t mtu)
{
	if (mtu < IPV4_MTU_MIN || mtu > interface->mtu_max)
		return -EINVAL;
	interface->mtu = mtu;
	announce_change(interface);
	return 0;
}

static uint8_t scope_of(const struct interface_address *model)
{
	if (ip_is_loopback(model->address))
		return RT_SCOPE_HOST;
	if (ip_is_v4(model->address))
		return model->scope;
	return ip_needs_scope(model->address) ? RT_SCOPE_LINK : RT_SCOPE_UNIVERSE;
}

int interface_add_address(struct interface *interface, const struct interface_address *model)
{
	struct ip_address address = model->address;
	if (model->prefix_length > ip_full_length(address) || ip_is_any(address) || ip_is_multicast(address) ||
	    ip_is_broadcast(address))
		return -EINVAL;
	if (interface_find_address(interface, address))
		return -EEXIST;
	struct interface_address *entry = address_count < INTERFACE_ADDRESSES_MAX ? kalloc(sizeof(*entry)) : NULL;
	if (!entry)
		return -ENOBUFS;
	*entry = *model;
	entry->scope = scope_of(model);
	list_append(&interface->addresses, &entry->node);
	address_count++;
	path_generation++;
	if (network_observer.address)
		network_observer.address(interface, entry, true);
	return add_prefix_route(interface, entry);
}

int interface_remove_address(struct interface *interface, struct ip_address address)
{
	AUTO_FREE struct interface_address *entry = interface_find_address(interface, address);
	if (!entry)
		return -EADDRNOTAVAIL;
	list_remove(&entry->node);
	address_count--;
	path_generation++;
	if (network_observer.address)
		network_observer.address(interface, entry, false);
	routes_prune(interface);
	add_prefix_routes(interface);
	return 0;
}
