/* Each socket's multicast groups, with one index of them all for input. */
#include "net/inet/groups.h"

#include "net/inet/icmp.h"
#include "net/inet/saved.h"
#include "platform/base/alloc.h"
#include "platform/base/hash.h"

#define GROUPS_PER_SOCKET_MAX 64

struct membership {
	struct list node;
	struct hash_node hash_node;
	struct ip_address group;
	uint32_t interface;
};

static struct hash_table memberships;

static uint64_t hash_of(struct ip_address group, uint32_t interface)
{
	return hash_bytes(&group, sizeof(group), interface);
}

static struct membership *find(const struct ip_socket *ip, struct ip_address group, uint32_t interface)
{
	list_for_each(&ip->groups, struct membership, membership, node)
		if (ip_equal(membership->group, group) && (!interface || membership->interface == interface))
			return membership;
	return NULL;
}

static bool has_room(const struct ip_socket *ip)
{
	uint32_t count = 0;
	list_for_each(&ip->groups, struct membership, membership, node)
		count++;
	return count < GROUPS_PER_SOCKET_MAX;
}

int group_join(struct ip_socket *ip, struct ip_address group, uint32_t interface)
{
	struct ip_path path;
	if (!ip_is_multicast(group))
		return -EINVAL;
	if (!interface && path_find(ip_any(ip_family(group)), group, 0, &path) == 0)
		interface = path.interface->index;
	if (!interface_by_index(interface))
		return -ENODEV;
	if (find(ip, group, interface))
		return -EADDRINUSE;
	struct membership *membership = has_room(ip) ? kalloc(sizeof(*membership)) : NULL;
	if (!membership)
		return -ENOBUFS;
	membership->group = group;
	membership->interface = interface;
	list_append(&ip->groups, &membership->node);
	hash_insert(&memberships, &membership->hash_node, hash_of(group, interface));
	return 0;
}

static void drop(struct membership *membership)
{
	list_remove(&membership->node);
	hash_remove(&memberships, &membership->hash_node);
	kfree(membership);
}

int group_leave(struct ip_socket *ip, struct ip_address group, uint32_t interface)
{
	struct membership *membership = find(ip, group, interface);
	if (!membership)
		return -EADDRNOTAVAIL;
	drop(membership);
	return 0;
}

void groups_leave_all(struct ip_socket *ip)
{
	list_for_each(&ip->groups, struct membership, membership, node)
		drop(membership);
}

static bool stack_belongs_to(const struct interface *interface, struct ip_address group)
{
	if (ip_is_v4(group))
		return ip_to_v4(group) == htonl(INADDR_ALLHOSTS_GROUP);
	for_each_address(interface, entry)
		if (!ip_is_v4(entry->address) && ip_equal(group, ndp_group_of(entry->address)))
			return true;
	return ip_equal(group, ip_all_nodes());
}

bool group_is_heard(const struct interface *interface, struct ip_address group)
{
	uint64_t hash = hash_of(group, interface->index);
	for (struct hash_node *node = NULL; (node = hash_find(&memberships, hash, node));) {
		const struct membership *membership = container_of(node, struct membership, hash_node);
		if (membership->interface == interface->index && ip_equal(membership->group, group))
			return true;
	}
	return stack_belongs_to(interface, group);
}

bool group_is_wanted(const struct ip_socket *ip, struct ip_address group, uint32_t interface)
{
	return (ip_is_v4(group) ? ip->options.multicast_all : ip->options.multicast_all6) || find(ip, group, interface);
}

void save_groups(const struct ip_socket *ip)
{
	list_for_each(&ip->groups, struct membership, membership, node) {
		save_begin("group");
		save_bytes("address", &membership->group, sizeof(membership->group));
		save_uint("interface", membership->interface);
		save_end();
	}
}

void load_groups(const struct record *record, struct ip_socket *ip)
{
	load_each(record, "group", field) {
		struct ip_address group;
		load_exactly(field, "address", &group, sizeof(group));
		int err = group_join(ip, group, (uint32_t)load_uint(field, "interface", UINT32_MAX));
		/* A membership ends with its link. */
		load_must(err == -ENODEV ? 0 : err);
	}
}
