/* From a destination to a path: the interface, the next hop, the source address and the MTU. */
#include <linux/rtnetlink.h>

#include "net/inet/route.h"
#include "platform/base/events.h"
#include "platform/base/hash.h"

#define LEARNT_MTUS 256
#define LEARNT_MTU_LIFE (600 * SECOND)
/* As net.ipv4.route.min_pmtu: a forged error must not make our packets tiny. */
#define IPV4_PATH_MTU_MIN 552

uint64_t path_generation = 1;

/* Destinations that collide push each other out, and learn again. */
static struct learnt_mtu {
	struct ip_address destination;
	uint32_t mtu; /* 0 while it is free */
	nanos expiry;
} learnt_mtus[LEARNT_MTUS];

static struct learnt_mtu *slot_for(struct ip_address destination)
{
	return &learnt_mtus[hash_bytes(&destination, sizeof(destination), 0) % LEARNT_MTUS];
}

static uint32_t learnt_mtu(struct ip_address destination)
{
	const struct learnt_mtu *slot = slot_for(destination);
	return slot->mtu && ip_equal(slot->destination, destination) ? slot->mtu : UINT32_MAX;
}

static void forget_old_mtus(struct timer *timer)
{
	nanos now = clock_monotonic(), next = FOREVER;
	for (struct learnt_mtu *slot = learnt_mtus; slot < learnt_mtus + LEARNT_MTUS; slot++) {
		if (slot->expiry <= now)
			slot->mtu = 0;
		else
			next = min(next, slot->expiry);
	}
	path_generation++;
	if (next != FOREVER)
		timer_start(timer, next);
}

void path_lower_mtu(struct ip_address destination, uint32_t mtu, nanos now)
{
	static struct timer timer = { .fire = forget_old_mtus };
	mtu = max(mtu, (uint32_t)(ip_is_v4(destination) ? IPV4_PATH_MTU_MIN : IPV6_MTU_MIN));
	if (mtu >= learnt_mtu(destination))
		return;
	*slot_for(destination) = (struct learnt_mtu){ destination, mtu, now + LEARNT_MTU_LIFE };
	path_generation++;
	if (!timer_started(&timer))
		timer_start(&timer, now + LEARNT_MTU_LIFE);
}

/* The rules of RFC 6724 that apply here, weightiest first: scope, interface, longest common prefix.
 * 0 for an address that cannot be used. */
static uint32_t rank_source(const struct interface_address *entry, bool on_interface, struct ip_address peer)
{
	enum {
		OWN_INTERFACE = 1 << 8,
		SAME_SCOPE = 1 << 9
	};
	struct ip_address address = entry->address;
	if (ip_is_v4(address) != ip_is_v4(peer) || (!on_interface && entry->scope != RT_SCOPE_UNIVERSE))
		return 0;
	uint32_t prefix_bits = entry->prefix_length + IP_ADDRESS_BITS - ip_full_length(address);
	return 1 + min(ip_common_bits(address, peer), prefix_bits) + (on_interface ? OWN_INTERFACE : 0) +
	       (ip_needs_scope(address) == ip_needs_scope(peer) ? SAME_SCOPE : 0);
}

const struct ip_address *source_for(const struct interface *interface, struct ip_address peer)
{
	const struct ip_address *best = NULL;
	uint32_t best_rank = 0;
	for_each_interface(each) {
		for_each_address(each, entry) {
			uint32_t rank = rank_source(entry, each == interface, peer);
			if (rank > best_rank) {
				best = &entry->address;
				best_rank = rank;
			}
		}
	}
	return best;
}

static int follow_route(struct ip_path *path, uint32_t interface)
{
	const struct route *route = route_lookup(path->destination, interface);
	if (!route)
		return -ENETUNREACH;
	if (route->type != RTN_UNICAST)
		return route->type == RTN_UNREACHABLE ? -EHOSTUNREACH : route->type == RTN_PROHIBIT ? -EACCES : -EINVAL;
	path->interface = interface_by_index(route->interface);
	path->mtu = min(route->mtu ?: UINT32_MAX, learnt_mtu(path->destination));
	if (!ip_is_any(route->gateway) && path->kind == PATH_REMOTE)
		path->next_hop = route->gateway;
	if (ip_is_any(path->source))
		path->source = route->source;
	return 0;
}

static int reach_many(struct ip_path *path, uint32_t interface)
{
	bool v4 = ip_is_v4(path->destination);
	path->kind = ip_is_multicast(path->destination) ? PATH_MULTICAST : PATH_BROADCAST;
	path->interface = interface ? interface_by_index(interface) : interface_with_address(path->source);
	for_each_interface(each) {
		bool suits =
			v4 ? !ip_is_broadcast(path->destination) && interface_has_broadcast(each, path->destination)
			   : !path->interface && !interface_is_loopback(each) && interface_is_up(each);
		if (suits && !interface)
			path->interface = each;
	}
	return path->interface ? 0 : follow_route(path, 0);
}

static bool is_own(struct ip_address address, uint32_t interface)
{
	if (!interface || !ip_needs_scope(address))
		return interface_with_address(address);
	return interface_find_address(interface_by_index(interface), address);
}

static int find_interface(struct ip_path *path, uint32_t interface)
{
	struct ip_address destination = path->destination;
	if (interface && !interface_by_index(interface))
		return -ENODEV;
	if (ip_is_multicast(destination) || interface_has_broadcast(NULL, destination))
		return reach_many(path, interface);
	if (!is_own(destination, interface))
		return ip_is_loopback(destination) ? -ENETUNREACH : follow_route(path, interface);
	path->kind = PATH_LOCAL;
	path->interface = interface_by_index(LOOPBACK_INDEX);
	if (ip_is_any(path->source))
		path->source = ip_is_loopback(destination) ? ip_loopback(ip_family(destination)) : destination;
	return 0;
}

int path_find(struct ip_address source, struct ip_address destination, uint32_t interface, struct ip_path *out)
{
	/* A socket that is bound to a group sends from an address of its interface. */
	if (ip_is_any(source) || ip_is_multicast(source) || interface_has_broadcast(NULL, source))
		source = ip_any(ip_family(destination));
	else if (ip_is_v4(source) != ip_is_v4(destination) || !interface_with_address(source))
		return -ENETUNREACH;

	struct ip_path path = { source, destination, destination, .mtu = UINT32_MAX, .generation = path_generation };
	int err = find_interface(&path, interface);
	if (err < 0)
		return err;
	if (!interface_is_up(path.interface) || (!ip_is_v4(destination) && path.interface->mtu < IPV6_MTU_MIN))
		return -ENETUNREACH;
	if (ip_is_any(path.source)) {
		const struct ip_address *chosen =
			source_for(path.interface, ip_is_v4(destination) ? path.next_hop : destination);
		if (!chosen)
			return -EADDRNOTAVAIL;
		path.source = *chosen;
	}
	if (ip_is_loopback(path.source) && !interface_is_loopback(path.interface))
		return -EINVAL;
	path.mtu = min(path.mtu, path.interface->mtu);
	path.mtu = ip_is_v4(destination) ? min(path.mtu, (uint32_t)UINT16_MAX) : max(path.mtu, (uint32_t)IPV6_MTU_MIN);
	*out = path;
	return 0;
}
