/* Route netlink: the table of neighbours. */
#include "net/netlink/internal.h"

static void add_neighbour(struct reply *reply, const struct neighbour *neighbour)
{
	struct abi_ndmsg fixed = {
		.family = ip_family(neighbour->address),
		.index = neighbour->interface->index,
		.state = neighbour->state,
		.type = RTN_UNICAST,
	};
	reply_begin(reply, RTM_NEWNEIGH, &fixed, sizeof(fixed));
	reply_add_address(reply, NDA_DST, neighbour->address);
	if (neighbour->state != NUD_INCOMPLETE)
		reply_add(reply, NDA_LLADDR, &neighbour->mac, sizeof(neighbour->mac));
}

int neighbours_dump(const struct netlink_request *request, struct reply *reply)
{
	for_each_neighbour(neighbour)
		if (dump_includes(request, ip_family(neighbour->address)))
			add_neighbour(reply, neighbour);
	return 0;
}

int neighbour_change(const struct netlink_request *request, UNUSED struct reply *reply)
{
	struct abi_ndmsg fixed;
	struct attributes attributes;
	struct ip_address address = { 0 };
	struct mac_address mac;
	int err = netlink_parse(request, &fixed, sizeof(fixed), &attributes)
			  ?: attribute_read_address(&attributes, NDA_DST, fixed.family, &address)
			  ?: attribute_read(&attributes, NDA_LLADDR, &mac, sizeof(mac));
	if (err || !address_is_set(address))
		return err ?: -EINVAL;
	struct interface *interface = interface_by_index(fixed.index);
	if (!interface)
		return -ENODEV;
	struct neighbour *known = neighbour_find(interface, address);
	if (request->header.type == RTM_DELNEIGH) {
		if (!known)
			return -ENOENT;
		neighbour_remove(known);
		return 0;
	}
	if (request->header.type != RTM_NEWNEIGH || fixed.flags & NTF_PROXY)
		return -EOPNOTSUPP;
	if (known ? request->header.flags & NLM_F_EXCL : !(request->header.flags & NLM_F_CREATE))
		return known ? -EEXIST : -ENOENT;
	return attributes.of[NDA_LLADDR].pos ? neighbour_set(interface, address, mac, fixed.state & NUD_PERMANENT)
					     : -EINVAL;
}
