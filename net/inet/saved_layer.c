/* Saves the interfaces that are the sandbox's own, with their addresses, routes and fixed neighbours. A veth and all
 * that is set on it are the new host's, and what was learnt from the wire is learnt again. */
#include <linux/neighbour.h>

#include "net/egress/egress.h"
#include "net/inet/neighbour.h"
#include "net/inet/saved.h"
#include "net/inet/sysctl.h"

static const struct saved_member settings_members[] = {
	SAVED_BOUNDED("unprivileged-port-start", struct ip_settings, unprivileged_port_start, EPHEMERAL_PORT_FIRST),
	SAVED_NUMBER("first-ping-group", struct ip_settings, ping_groups[0]),
	SAVED_NUMBER("last-ping-group", struct ip_settings, ping_groups[1]),
	{ 0 },
};

static const struct saved_member count_members[] = {
	SAVED_NUMBER("packets-in", struct interface, received.packets),
	SAVED_NUMBER("bytes-in", struct interface, received.bytes),
	SAVED_NUMBER("errors-in", struct interface, received.errors),
	SAVED_NUMBER("dropped-in", struct interface, received.dropped),
	SAVED_NUMBER("packets-out", struct interface, sent.packets),
	SAVED_NUMBER("bytes-out", struct interface, sent.bytes),
	SAVED_NUMBER("errors-out", struct interface, sent.errors),
	SAVED_NUMBER("dropped-out", struct interface, sent.dropped),
	{ 0 },
};

static const struct saved_member address_members[] = {
	SAVED_BYTES("address", struct interface_address, address),
	SAVED_BYTES("broadcast", struct interface_address, broadcast),
	SAVED_NUMBER("prefix-length", struct interface_address, prefix_length),
	SAVED_NUMBER("scope", struct interface_address, scope),
	SAVED_NUMBER("no-prefix-route", struct interface_address, no_prefix_route),
	{ 0 },
};

static const struct saved_member neighbour_members[] = {
	SAVED_BYTES("address", struct neighbour, address),
	SAVED_BYTES("mac", struct neighbour, mac),
	{ 0 },
};

static const struct saved_member route_members[] = {
	SAVED_BYTES("destination", struct route, destination),
	SAVED_NUMBER("prefix-length", struct route, prefix_length),
	SAVED_BYTES("gateway", struct route, gateway),
	SAVED_BYTES("source", struct route, source),
	SAVED_NUMBER("interface", struct route, interface),
	SAVED_NUMBER("metric", struct route, metric),
	SAVED_NUMBER("mtu", struct route, mtu),
	SAVED_NUMBER("type", struct route, type),
	SAVED_NUMBER("protocol", struct route, protocol),
	SAVED_NUMBER("scope", struct route, scope),
	SAVED_NUMBER("on-link", struct route, on_link),
	{ 0 },
};

/* NULL if there is none, or if it is the host's. */
static struct interface *own_interface(uint32_t index)
{
	struct interface *interface = interface_by_index(index);
	return interface && (interface_is_loopback(interface) || interface->ops == &egress_link_ops) ? interface : NULL;
}

static bool is_own_route(const struct route *route)
{
	return !route->interface || own_interface(route->interface);
}

static void save_group(const char *name, const struct saved_member *members, const void *object)
{
	save_begin(name);
	save_members(members, object);
	save_end();
}

static void save_interface(const struct interface *interface)
{
	save_begin("interface");
	save_uint("index", interface->index);
	save_uint("up", interface_is_up(interface));
	save_uint("mtu", interface->mtu);
	save_members(count_members, interface);
	for_each_address(interface, entry)
		save_group("address", address_members, entry);
	for_each_neighbour(entry)
		if (entry->interface == interface && entry->state == NUD_PERMANENT)
			save_group("neighbour", neighbour_members, entry);
	save_end();
}

void save_ip_layer(void)
{
	save_members(settings_members, &ip_settings);
	save_counters();
	for_each_interface(interface)
		if (own_interface(interface->index))
			save_interface(interface);
	for_each_route(route)
		if (is_own_route(route))
			save_group("route", route_members, route);
}

static void load_interface(const struct record *record, struct interface *interface)
{
	/* While it is down, its addresses bring no routes. */
	interface_set_up(interface, false);
	for_each_address(interface, entry)
		load_must(interface_remove_address(interface, entry->address));
	load_each(record, "address", field) {
		struct interface_address model = { 0 };
		load_members(field, address_members, &model);
		load_must(interface_add_address(interface, &model));
	}
	load_must(interface_set_mtu(interface, (uint32_t)load_uint(record, "mtu", UINT32_MAX)));
	interface_set_up(interface, load_uint(record, "up", true));
	routes_forget(interface);
	load_members(record, count_members, interface);
	load_each(record, "neighbour", field) {
		struct neighbour model = { 0 };
		load_members(field, neighbour_members, &model);
		load_must(neighbour_set(interface, model.address, model.mac, true));
	}
}

static void load_route(const struct record *record)
{
	struct route model = { 0 };
	load_members(record, route_members, &model);
	/* As when an address is removed, a route goes with its source. */
	if (!is_own_route(&model) || (!ip_is_any(model.source) && !interface_with_address(model.source)))
		return;
	int err = route_put_back(&model);
	load_must(err == -EEXIST ? 0 : err);
}

void load_ip_layer(const struct record *record)
{
	load_counters(record);
	LOAD_CHECK(load_count(record, "interface") <= INTERFACES_MAX);
	load_each(record, "interface", field) {
		/* The way out is there only if this sandbox is given one too. */
		struct interface *interface = own_interface((uint32_t)load_uint(field, "index", UINT32_MAX));
		if (interface)
			load_interface(field, interface);
	}
	load_each(record, "route", field)
		load_route(field);
	/* The ping sockets to come were allowed when they were made. */
	ip_settings.ping_groups[0] = 0;
	ip_settings.ping_groups[1] = UINT32_MAX;
}

void load_ip_settings(const struct record *record)
{
	load_members(record, settings_members, &ip_settings);
}
