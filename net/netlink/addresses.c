/* Route netlink: the addresses of interfaces. None expires. */
#include "net/netlink/internal.h"

static void add_address(struct reply *reply, uint16_t type, const struct interface *interface,
			const struct interface_address *entry)
{
	/* The preferred and the valid lifetime, then two timestamps. */
	static const uint32_t forever[4] = { UINT32_MAX, UINT32_MAX };
	struct abi_ifaddrmsg fixed = { ip_family(entry->address), entry->prefix_length, IFA_F_PERMANENT, entry->scope,
				       interface->index };
	reply_begin(reply, type, &fixed, sizeof(fixed));
	reply_add_address(reply, IFA_ADDRESS, entry->address);
	if (fixed.family == AF_INET) {
		reply_add_address(reply, IFA_LOCAL, entry->address);
		if (address_is_set(entry->broadcast))
			reply_add_address(reply, IFA_BROADCAST, entry->broadcast);
		reply_add_string(reply, IFA_LABEL, interface->name);
	}
	reply_add_u32(reply, IFA_FLAGS, fixed.flags | (entry->no_prefix_route ? IFA_F_NOPREFIXROUTE : 0));
	reply_add(reply, IFA_CACHEINFO, forever, sizeof(forever));
}

void address_announce(const struct interface *interface, const struct interface_address *address, bool added)
{
	struct reply reply = { .group = ip_is_v4(address->address) ? RTNLGRP_IPV4_IFADDR : RTNLGRP_IPV6_IFADDR };
	add_address(&reply, added ? RTM_NEWADDR : RTM_DELADDR, interface, address);
	reply_flush(&reply);
}

static void dump_family(const struct netlink_request *request, struct reply *reply, int family)
{
	if (!dump_includes(request, family))
		return;
	for_each_interface(interface)
		for_each_address(interface, entry)
			if (ip_family(entry->address) == family)
				add_address(reply, RTM_NEWADDR, interface, entry);
}

int addresses_dump(const struct netlink_request *request, struct reply *reply)
{
	dump_family(request, reply, AF_INET);
	dump_family(request, reply, AF_INET6);
	return 0;
}

static int parse_address(const struct netlink_request *request, struct interface **interface,
			 struct interface_address *out)
{
	struct abi_ifaddrmsg fixed;
	struct attributes attributes;
	uint32_t flags = 0;
	/* IFA_ADDRESS is the other end, if IFA_LOCAL is there too. */
	int err = netlink_parse(request, &fixed, sizeof(fixed), &attributes)
			  ?: attribute_read_address(&attributes, IFA_ADDRESS, fixed.family, &out->address)
			  ?: attribute_read_address(&attributes, IFA_LOCAL, fixed.family, &out->address)
			  ?: attribute_read_address(&attributes, IFA_BROADCAST, AF_INET, &out->broadcast)
			  ?: attribute_read(&attributes, IFA_FLAGS, &flags, sizeof(flags));
	if (err)
		return err;
	if (!address_is_set(out->address) || fixed.prefix_length > ip_full_length(out->address))
		return -EINVAL;
	out->prefix_length = fixed.prefix_length;
	out->scope = fixed.scope;
	out->no_prefix_route = flags & IFA_F_NOPREFIXROUTE;
	*interface = interface_by_index(fixed.index);
	return *interface ? 0 : -ENODEV;
}

int address_change(const struct netlink_request *request, UNUSED struct reply *reply)
{
	if (request->header.type != RTM_NEWADDR && request->header.type != RTM_DELADDR)
		return -EOPNOTSUPP;
	struct interface *interface;
	struct interface_address model = { 0 };
	int err = parse_address(request, &interface, &model);
	if (err)
		return err;
	if (request->header.type == RTM_DELADDR)
		return interface_remove_address(interface, model.address);
	/* A replacement can change only lifetimes. */
	err = interface_add_address(interface, &model);
	return err == -EEXIST && request->header.flags & NLM_F_REPLACE ? 0 : err;
}
