/* Route netlink: the main routing table, and looking a destination up. */
#include "net/netlink/internal.h"

/* RTA_METRICS holds attributes in turn. The MTU is the only one that is kept. */
struct mtu_metric {
	struct abi_nlattr header;
	uint32_t mtu;
};

static void add_route(struct reply *reply, uint16_t type, const struct route *route, uint32_t flags)
{
	struct abi_rtmsg fixed = {
		.family = ip_family(route->destination),
		.destination_length = route->prefix_length,
		.table = RT_TABLE_MAIN,
		.protocol = route->protocol,
		.scope = route->scope,
		.type = route->type,
		.flags = flags | (route->on_link ? RTNH_F_ONLINK : 0),
	};
	reply_begin(reply, type, &fixed, sizeof(fixed));
	reply_add_u32(reply, RTA_TABLE, RT_TABLE_MAIN);
	if (route->prefix_length)
		reply_add_address(reply, RTA_DST, route->destination);
	if (route->metric)
		reply_add_u32(reply, RTA_PRIORITY, route->metric);
	if (route->mtu)
		reply_add(reply, RTA_METRICS,
			  &(struct mtu_metric){ { sizeof(struct mtu_metric), RTAX_MTU }, route->mtu },
			  sizeof(struct mtu_metric));
	if (address_is_set(route->source))
		reply_add_address(reply, RTA_PREFSRC, route->source);
	if (address_is_set(route->gateway))
		reply_add_address(reply, RTA_GATEWAY, route->gateway);
	if (route->interface)
		reply_add_u32(reply, RTA_OIF, route->interface);
}

void route_announce(const struct route *route, bool added)
{
	struct reply reply = { .group = ip_is_v4(route->destination) ? RTNLGRP_IPV4_ROUTE : RTNLGRP_IPV6_ROUTE };
	add_route(&reply, added ? RTM_NEWROUTE : RTM_DELROUTE, route, 0);
	reply_flush(&reply);
}

int routes_dump(const struct netlink_request *request, struct reply *reply)
{
	for_each_route(route)
		if (dump_includes(request, ip_family(route->destination)))
			add_route(reply, RTM_NEWROUTE, route, 0);
	return 0;
}

struct route_request {
	struct abi_rtmsg fixed;
	struct attributes attributes;
	struct route route;
};

/* `source_type` is the attribute that names the source. */
static int parse_route(const struct netlink_request *request, int source_type, struct route_request *out)
{
	const struct abi_rtmsg *fixed = &out->fixed;
	const struct attributes *attributes = &out->attributes;
	int err = netlink_parse(request, &out->fixed, sizeof(out->fixed), &out->attributes);
	if (err)
		return err;
	struct route *route = &out->route;
	*route = (struct route){
		.destination = ip_any(fixed->family),
		.prefix_length = fixed->destination_length,
		.type = fixed->type,
		.protocol = fixed->protocol,
		.scope = fixed->scope,
		.on_link = fixed->flags & RTNH_F_ONLINK,
	};
	return attribute_read_address(attributes, RTA_DST, fixed->family, &route->destination)
		       ?: attribute_read_address(attributes, source_type, fixed->family, &route->source)
		       ?: attribute_read_address(attributes, RTA_GATEWAY, fixed->family, &route->gateway)
		       ?: attribute_read(attributes, RTA_OIF, &route->interface, sizeof(route->interface))
		       ?: attribute_read(attributes, RTA_PRIORITY, &route->metric, sizeof(route->metric));
}

int route_get(const struct netlink_request *request, struct reply *reply)
{
	static const uint8_t types[] = {
		[PATH_REMOTE] = RTN_UNICAST,
		[PATH_LOCAL] = RTN_LOCAL,
		[PATH_BROADCAST] = RTN_BROADCAST,
		[PATH_MULTICAST] = RTN_MULTICAST,
	};
	struct route_request asked;
	struct ip_path path;
	int err = parse_route(request, RTA_SRC, &asked)
			  ?: path_find(asked.route.source, asked.route.destination, asked.route.interface, &path);
	if (err)
		return err;
	struct route found = {
		.destination = path.destination,
		.prefix_length = ip_full_length(path.destination),
		.source = path.source,
		.interface = path.interface->index,
		.type = types[path.kind],
	};
	if (!ip_equal(path.next_hop, path.destination))
		found.gateway = path.next_hop;
	add_route(reply, RTM_NEWROUTE, &found, ip_is_v4(path.destination) ? RTM_F_CLONED : 0);
	return 0;
}

static int read_mtu(const struct attributes *attributes, uint32_t *mtu)
{
	struct cursor metrics = attributes->of[RTA_METRICS];
	struct mtu_metric metric;
	if (!metrics.left)
		return 0;
	if (!cursor_read(&metrics, &metric, sizeof(metric)) || metric.header.type != RTAX_MTU || metrics.left)
		return -EOPNOTSUPP;
	*mtu = metric.mtu;
	return 0;
}

/* There are no other tables, no routes by source and none with several hops. */
static int check_supported(const struct route_request *asked)
{
	uint32_t table = asked->fixed.table;
	int err = attribute_read(&asked->attributes, RTA_TABLE, &table, sizeof(table));
	if (err == 0 && ((table != RT_TABLE_MAIN && table != RT_TABLE_UNSPEC) || asked->fixed.source_length ||
			 asked->fixed.tos || asked->attributes.of[RTA_MULTIPATH].pos))
		err = -EOPNOTSUPP;
	return err;
}

int route_change(const struct netlink_request *request, UNUSED struct reply *reply)
{
	struct route_request asked;
	int err = parse_route(request, RTA_PREFSRC, &asked)
			  ?: check_supported(&asked) ?: read_mtu(&asked.attributes, &asked.route.mtu);
	if (err)
		return err;
	if (asked.route.prefix_length > ip_full_length(asked.route.destination))
		return -EINVAL;
	if (request->header.type != RTM_NEWROUTE)
		return request->header.type == RTM_DELROUTE ? route_remove(&asked.route) : -EOPNOTSUPP;
	uint16_t flags = request->header.flags;
	return route_add(&asked.route, flags & NLM_F_EXCL      ? ROUTE_EXCLUSIVE
				       : flags & NLM_F_REPLACE ? ROUTE_REPLACE
							       : ROUTE_APPEND);
}
