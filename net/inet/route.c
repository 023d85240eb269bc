/* The routing table: a short sorted list. Sockets cache what they find in it. */
#include "net/inet/route.h"

#include <linux/rtnetlink.h>

#include "platform/base/alloc.h"

#define IPV6_DEFAULT_METRIC 1024

struct list routes;
static uint32_t route_count;

const struct route *route_lookup(struct ip_address destination, uint32_t interface)
{
	for_each_route(route)
		if (ip_in_prefix(destination, route->destination, route->prefix_length) &&
		    (!interface || route->interface == interface))
			return route;
	return NULL;
}

/* The route by which a gateway is our neighbour. */
static const struct route *direct_route(struct ip_address gateway, uint32_t interface)
{
	for_each_route(route)
		if (route->type == RTN_UNICAST && ip_is_any(route->gateway) &&
		    ip_in_prefix(gateway, route->destination, route->prefix_length) &&
		    (!interface || route->interface == interface))
			return route;
	return NULL;
}

static bool is_of_version(struct ip_address address, struct ip_address destination)
{
	return ip_is_any(address) || ip_is_v4(address) == ip_is_v4(destination);
}

static int find_interface(struct route *route)
{
	if (route->interface && !interface_by_index(route->interface))
		return -ENODEV;
	if (route->interface && !interface_is_up(interface_by_index(route->interface)))
		return -ENETDOWN;
	if (ip_is_any(route->gateway) || route->on_link || ip_needs_scope(route->gateway))
		return route->interface ? 0 : -ENODEV;
	const struct route *direct = direct_route(route->gateway, route->interface);
	if (!direct)
		return ip_is_v4(route->gateway) ? -ENETUNREACH : -EHOSTUNREACH;
	route->interface = direct->interface;
	return 0;
}

static int complete(struct route *route)
{
	struct ip_address destination = route->destination;
	if (route->prefix_length > ip_full_length(destination) || !is_of_version(route->gateway, destination) ||
	    !is_of_version(route->source, destination) || ip_is_multicast(route->gateway) ||
	    (!ip_is_any(route->source) && !interface_with_address(route->source)) ||
	    (route->mtu && route->mtu < IPV4_MTU_MIN))
		return -EINVAL;
	route->destination = ip_mask(destination, route->prefix_length);
	if (ip_is_v4(destination) && !ip_equal(destination, route->destination))
		return -EINVAL;
	if (!ip_is_v4(destination) && !route->metric)
		route->metric = IPV6_DEFAULT_METRIC;
	if (route->type == RTN_UNICAST)
		return find_interface(route);
	return route->type == RTN_UNREACHABLE || route->type == RTN_PROHIBIT || route->type == RTN_BLACKHOLE ? 0
													     : -EINVAL;
}

static void announce(const struct route *route, bool added)
{
	path_generation++;
	if (network_observer.route)
		network_observer.route(route, added);
}

static void drop(struct route *route)
{
	list_remove(&route->node);
	route_count--;
	announce(route, false);
	kfree(route);
}

static bool same_destination(const struct route *a, const struct route *b)
{
	return a->prefix_length == b->prefix_length && ip_equal(a->destination, b->destination);
}

static void insert(struct route *route)
{
	struct list *position = &routes;
	for_each_route(other)
		if (other->prefix_length > route->prefix_length ||
		    (other->prefix_length == route->prefix_length && other->metric <= route->metric))
			position = &other->node;
	list_insert_after(position, &route->node);
	route_count++;
	announce(route, true);
}

static int add_complete(struct route wanted, enum route_conflict conflict)
{
	struct route *replaced = NULL;
	for_each_route(other) {
		if (!same_destination(other, &wanted) || other->metric != wanted.metric)
			continue;
		if (conflict == ROUTE_REPLACE)
			replaced = replaced ?: other;
		else if (conflict == ROUTE_EXCLUSIVE ||
			 (other->interface == wanted.interface && ip_equal(other->gateway, wanted.gateway)))
			return -EEXIST;
	}
	struct route *route = replaced || route_count < ROUTES_MAX ? kalloc(sizeof(*route)) : NULL;
	if (!route)
		return -ENOBUFS;
	if (replaced)
		drop(replaced);
	*route = wanted;
	insert(route);
	return 0;
}

int route_add(const struct route *model, enum route_conflict conflict)
{
	struct route wanted = *model;
	return complete(&wanted) ?: add_complete(wanted, conflict);
}

int route_put_back(const struct route *model)
{
	struct route wanted = *model;
	wanted.on_link = true;
	int err = complete(&wanted);
	wanted.on_link = model->on_link;
	return err ?: add_complete(wanted, ROUTE_APPEND);
}

void routes_forget(const struct interface *interface)
{
	for_each_route(route)
		if (route->interface == interface->index)
			drop(route);
}

int route_remove(const struct route *model)
{
	for_each_route(route) {
		if (same_destination(route, model) && (!model->metric || model->metric == route->metric) &&
		    (!model->interface || model->interface == route->interface) &&
		    (ip_is_any(model->gateway) || ip_equal(model->gateway, route->gateway))) {
			drop(route);
			return 0;
		}
	}
	return -ESRCH;
}

static bool has_ground(const struct interface *interface, const struct route *route)
{
	if (!ip_is_any(route->source) && !interface_with_address(route->source))
		return false;
	if (route->interface != interface->index)
		return true;
	if (!interface_is_up(interface))
		return false;
	/* A prefix's route needs an address in the prefix, and any other route one of its version. */
	uint8_t length = route->protocol == RTPROT_KERNEL ? route->prefix_length : 0;
	for_each_address(interface, entry)
		if (ip_in_prefix(entry->address, route->destination, length))
			return true;
	return false;
}

void routes_prune(const struct interface *interface)
{
	for_each_route(route)
		if (!has_ground(interface, route))
			drop(route);
}
