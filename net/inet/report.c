/* The tables of /proc/net: addresses, routes, neighbours and sockets. */
#include "net/inet/report.h"

#include <linux/neighbour.h>
#include <linux/rtnetlink.h>
#include <net/if_arp.h>
#include <net/route.h>
#include <netinet/tcp.h>
#include <stdio.h>

#include "net/inet/endpoint.h"
#include "net/inet/neighbour.h"

/* How if_inet6 spells scopes. */
enum {
	SHOWN_SCOPE_HOST = 0x10,
	SHOWN_SCOPE_LINK = 0x20
};

void show_mac(struct text *out, struct mac_address mac)
{
	for (size_t i = 0; i < sizeof(mac.bytes); i++)
		text_printf(out, i ? ":%02x" : "%02x", mac.bytes[i]);
}

static void show_hex(struct text *out, struct ip_address address)
{
	for (size_t i = 0; i < ARRAY_SIZE(address.words); i++)
		text_printf(out, "%08x", ntohl(address.words[i]));
}

static int show_addresses6(UNUSED const struct pseudo_subject *subject, struct text *out)
{
	for_each_interface(interface) {
		for_each_address(interface, entry) {
			if (ip_is_v4(entry->address))
				continue;
			int scope = entry->scope == RT_SCOPE_HOST   ? SHOWN_SCOPE_HOST
				    : entry->scope == RT_SCOPE_LINK ? SHOWN_SCOPE_LINK
								    : 0;
			show_hex(out, entry->address);
			text_printf(out, " %02x %02x %02x %02x %8s\n", interface->index, entry->prefix_length, scope,
				    IFA_F_PERMANENT, interface->name);
		}
	}
	return 0;
}

static uint32_t flags_of(const struct route *route)
{
	bool is_host = ip_is_v4(route->destination) && route->prefix_length == ip_full_length(route->destination);
	return RTF_UP | (ip_is_any(route->gateway) ? 0 : RTF_GATEWAY) | (is_host ? RTF_HOST : 0) |
	       (route->type == RTN_UNICAST ? 0 : RTF_REJECT);
}

static const char *device_of(const struct route *route)
{
	const struct interface *interface = interface_by_index(route->interface);
	return interface ? interface->name : "*";
}

static int show_routes(UNUSED const struct pseudo_subject *subject, struct text *out)
{
	text_puts(out, "Iface\tDestination\tGateway \tFlags\tRefCnt\tUse\tMetric\tMask\t\tMTU\tWindow\tIRTT\n");
	for_each_route(route)
		if (ip_is_v4(route->destination))
			text_printf(out, "%s\t%08X\t%08X\t%04X\t0\t0\t%u\t%08X\t%u\t0\t0\n", device_of(route),
				    ip_to_v4(route->destination), ip_to_v4(route->gateway), flags_of(route),
				    route->metric,
				    ip_to_v4(ip_mask(ip_from_v4(INADDR_BROADCAST), route->prefix_length)), route->mtu);
	return 0;
}

static int show_routes6(UNUSED const struct pseudo_subject *subject, struct text *out)
{
	for_each_route(route) {
		if (ip_is_v4(route->destination))
			continue;
		show_hex(out, route->destination);
		text_printf(out, " %02x %032x 00 ", route->prefix_length, 0);
		show_hex(out, route->gateway);
		text_printf(out, " %08x 00000001 00000000 %08x %8s\n", route->metric, flags_of(route),
			    device_of(route));
	}
	return 0;
}

static int show_arp(UNUSED const struct pseudo_subject *subject, struct text *out)
{
	text_puts(out, "IP address       HW type     Flags       HW address            Mask     Device\n");
	for_each_neighbour(neighbour) {
		if (!ip_is_v4(neighbour->address))
			continue;
		const uint8_t *bytes = ip_wire_bytes(&neighbour->address);
		char dotted[INET_ADDRSTRLEN];
		snprintf(dotted, sizeof(dotted), "%u.%u.%u.%u", bytes[0], bytes[1], bytes[2], bytes[3]);
		int flags = (neighbour->state == NUD_INCOMPLETE ? 0 : ATF_COM) |
			    (neighbour->state == NUD_PERMANENT ? ATF_PERM : 0);
		text_printf(out, "%-16s 0x%-10x0x%-10x", dotted, ARPHRD_ETHER, flags);
		show_mac(out, neighbour->mac);
		text_printf(out, "     *        %s\n", neighbour->interface->name);
	}
	return 0;
}

struct listing {
	struct text *out;
	int family;
	uint32_t row;
};

static void show_endpoint(struct ip_socket *ip, void *data)
{
	struct listing *listing = data;
	const struct endpoint *endpoint = endpoint_of(&ip->socket);
	if (ip->socket.family != listing->family)
		return;
	text_printf(listing->out, "%5u: ", listing->row++);
	ip_show_flow(listing->out, listing->family, &ip->flow);
	text_printf(listing->out, " %02X 00000000:%08zX 00:00000000 00000000 %5u        0 %lu 2 0000000000000000 %u\n",
		    ip->connected ? TCP_ESTABLISHED : TCP_CLOSE, endpoint->received.cost, socket_owner(&ip->socket),
		    socket_number(&ip->socket), endpoint->received.drops);
}

/* Without `ports` it lists raw sockets. */
static void show_endpoints(struct text *out, int family, const struct port_table *ports)
{
	struct listing listing = { out, family, 0 };
	text_printf(out, "   sl  %s st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode ref pointer drops\n",
		    family == AF_INET ? "local_address rem_address  "
				      : "local_address                         remote_address                       ");
	if (ports)
		port_for_each(ports, show_endpoint, &listing);
	else
		raw_for_each(show_endpoint, &listing);
}

#define DEFINE_SHOW(function, call)                                                        \
	static int function(UNUSED const struct pseudo_subject *subject, struct text *out) \
	{                                                                                  \
		call;                                                                      \
		return 0;                                                                  \
	}

DEFINE_SHOW(show_ping, show_endpoints(out, AF_INET, &ping_ports))
DEFINE_SHOW(show_ping6, show_endpoints(out, AF_INET6, &ping_ports))
DEFINE_SHOW(show_raw, show_endpoints(out, AF_INET, NULL))
DEFINE_SHOW(show_raw6, show_endpoints(out, AF_INET6, NULL))
DEFINE_SHOW(show_udp, show_endpoints(out, AF_INET, &udp_ports))
DEFINE_SHOW(show_udp6, show_endpoints(out, AF_INET6, &udp_ports))

const struct pseudo_entry proc_net_inet[] = {
	PSEUDO_FILE("arp", .show = show_arp),
	PSEUDO_FILE("dev", .show = show_devices),
	PSEUDO_FILE("icmp", .show = show_ping),
	PSEUDO_FILE("icmp6", .show = show_ping6),
	PSEUDO_FILE("if_inet6", .show = show_addresses6),
	PSEUDO_FILE("ipv6_route", .show = show_routes6),
	PSEUDO_FILE("raw", .show = show_raw),
	PSEUDO_FILE("raw6", .show = show_raw6),
	PSEUDO_FILE("route", .show = show_routes),
	PSEUDO_FILE("snmp", .show = show_snmp),
	PSEUDO_FILE("snmp6", .show = show_snmp6),
	PSEUDO_FILE("sockstat", .show = show_sockstat),
	PSEUDO_FILE("sockstat6", .show = show_sockstat6),
	PSEUDO_FILE("udp", .show = show_udp),
	PSEUDO_FILE("udp6", .show = show_udp6),
	{ 0 },
};
