/* Route netlink: interfaces. They can be raised, lowered and given an MTU, but not made or removed. */
#include <linux/if.h>
#include <linux/if_arp.h>

#include "net/netlink/internal.h"

/* Our counters are the first of Linux's. The rest are kinds of error that no link of ours can have. */
#define LINUX_COUNTERS 24
#define CHANGEABLE_ATTRIBUTES (1u << IFLA_IFNAME | 1u << IFLA_MTU | 1u << IFLA_EXT_MASK)

uint32_t link_flags(const struct interface *interface)
{
	return interface->flags | (interface_is_up(interface) ? IFF_LOWER_UP : 0);
}

uint16_t link_hardware_type(const struct interface *interface)
{
	return interface->flags & IFF_LOOPBACK ? ARPHRD_LOOPBACK : ARPHRD_ETHER;
}

static void add_counters(struct reply *reply, const struct interface *interface)
{
	const struct interface_counts *in = &interface->received, *out = &interface->sent;
	uint64_t wide[LINUX_COUNTERS] = { in->packets, out->packets, in->bytes,	  out->bytes,
					  in->errors,  out->errors,  in->dropped, out->dropped };
	uint32_t narrow[LINUX_COUNTERS];
	for (int i = 0; i < LINUX_COUNTERS; i++)
		narrow[i] = (uint32_t)wide[i];
	reply_add(reply, IFLA_STATS64, wide, sizeof(wide));
	reply_add(reply, IFLA_STATS, narrow, sizeof(narrow));
}

static void add_link(struct reply *reply, const struct interface *interface)
{
	bool up = interface_is_up(interface), loopback = interface->flags & IFF_LOOPBACK;
	struct abi_ifinfomsg fixed = {
		.hardware_type = link_hardware_type(interface),
		.index = interface->index,
		.flags = link_flags(interface),
	};
	struct mac_address broadcast;
	memset(&broadcast, loopback ? 0 : UINT8_MAX, sizeof(broadcast));
	reply_begin(reply, RTM_NEWLINK, &fixed, sizeof(fixed));
	reply_add_string(reply, IFLA_IFNAME, interface->name);
	reply_add_u32(reply, IFLA_TXQLEN, LINK_QUEUE_LENGTH);
	reply_add_u8(reply, IFLA_OPERSTATE, !up ? IF_OPER_DOWN : loopback ? IF_OPER_UNKNOWN : IF_OPER_UP);
	reply_add_u8(reply, IFLA_LINKMODE, IF_LINK_MODE_DEFAULT);
	reply_add_u32(reply, IFLA_MTU, interface->mtu);
	reply_add_u32(reply, IFLA_GROUP, 0);
	reply_add_u8(reply, IFLA_CARRIER, up);
	reply_add_string(reply, IFLA_QDISC, "noqueue");
	reply_add(reply, IFLA_ADDRESS, &interface->mac, sizeof(interface->mac));
	reply_add(reply, IFLA_BROADCAST, &broadcast, sizeof(broadcast));
	add_counters(reply, interface);
}

void link_announce(const struct interface *interface)
{
	struct reply reply = { .group = RTNLGRP_LINK };
	add_link(&reply, interface);
	reply_flush(&reply);
}

int links_dump(UNUSED const struct netlink_request *request, struct reply *reply)
{
	for_each_interface(interface)
		add_link(reply, interface);
	return 0;
}

struct link_request {
	struct abi_ifinfomsg fixed;
	struct attributes attributes;
	char name[INTERFACE_NAME_SIZE];
	struct interface *interface;
};

static int parse_link(const struct netlink_request *request, struct link_request *out)
{
	int err = netlink_parse(request, &out->fixed, sizeof(out->fixed), &out->attributes)
			  ?: attribute_read_name(&out->attributes, IFLA_IFNAME, out->name);
	if (err)
		return err;
	if (!out->fixed.index && !out->name[0])
		return -EINVAL;
	out->interface = out->fixed.index ? interface_by_index(out->fixed.index) : interface_by_name(out->name);
	return out->interface ? 0 : -ENODEV;
}

int link_get(const struct netlink_request *request, struct reply *reply)
{
	struct link_request link = { 0 };
	int err = parse_link(request, &link);
	if (err == 0)
		add_link(reply, link.interface);
	return err;
}

static bool asks_too_much(const struct link_request *link)
{
	for (int type = 0; type < ATTRIBUTE_TYPES; type++)
		if (link->attributes.of[type].pos && !(CHANGEABLE_ATTRIBUTES >> type & 1))
			return true;
	return (link->name[0] && strcmp(link->name, link->interface->name) != 0) ||
	       ((link->fixed.flags ^ link_flags(link->interface)) & link->fixed.changed_flags &
		(IFF_PROMISC | IFF_NOARP));
}

int link_change(const struct netlink_request *request, UNUSED struct reply *reply)
{
	struct link_request link = { 0 };
	int err = parse_link(request, &link);
	if (err)
		return request->header.flags & NLM_F_CREATE ? -EOPNOTSUPP : err;
	if (request->header.type == RTM_NEWLINK && request->header.flags & NLM_F_EXCL)
		return -EEXIST;
	if (request->header.type == RTM_DELLINK || asks_too_much(&link))
		return -EOPNOTSUPP;
	uint32_t mtu = link.interface->mtu;
	err = attribute_read(&link.attributes, IFLA_MTU, &mtu, sizeof(mtu));
	if (err == 0 && mtu != link.interface->mtu)
		err = interface_set_mtu(link.interface, mtu);
	/* Flags without a mask stand for all of them. */
	if (err == 0 && (link.fixed.changed_flags ? link.fixed.changed_flags & IFF_UP : link.fixed.flags))
		interface_set_up(link.interface, link.fixed.flags & IFF_UP);
	return err;
}
