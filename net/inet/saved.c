/* Saves what all IP sockets share, and what those for datagrams do. */
#include "net/inet/saved.h"

#define OPTION(name, member) SAVED_NUMBER(name, struct ip_socket, options.member)

static const struct saved_member ip_members[] = {
	SAVED_FLOW(struct ip_socket, flow),
	SAVED_NUMBER("address-chosen", struct ip_socket, address_chosen),
	SAVED_NUMBER("port-chosen", struct ip_socket, port_chosen),
	SAVED_NUMBER("interface", struct ip_socket, interface),
	SAVED_NUMBER("owner", struct ip_socket, owner),
	OPTION("ttl", ttl),
	OPTION("hops", hops),
	OPTION("multicast-ttl", multicast_ttl),
	OPTION("multicast-hops", multicast_hops),
	OPTION("multicast-loop", multicast_loop),
	OPTION("multicast-loop6", multicast_loop6),
	OPTION("tos", tos),
	OPTION("traffic-class", traffic_class),
	OPTION("mtu-discover", mtu_discover),
	OPTION("mtu-discover6", mtu_discover6),
	OPTION("dont-fragment6", dont_fragment6),
	OPTION("v6-only", v6_only),
	OPTION("free-bind", free_bind),
	OPTION("bind-no-port", bind_no_port),
	OPTION("queue-errors", queue_errors),
	OPTION("queue-errors6", queue_errors6),
	OPTION("want-info", want_info),
	OPTION("want-ttl", want_ttl),
	OPTION("want-tos", want_tos),
	OPTION("want-destination", want_destination),
	OPTION("want-options", want_options),
	OPTION("want-raw-options", want_raw_options),
	OPTION("want-info6", want_info6),
	OPTION("want-hops", want_hops),
	OPTION("want-class", want_class),
	OPTION("want-destination6", want_destination6),
	OPTION("multicast-all", multicast_all),
	OPTION("multicast-all6", multicast_all6),
	OPTION("multicast-interface", multicast_interface),
	OPTION("multicast-interface6", multicast_interface6),
	OPTION("multicast-source", multicast_source),
	{ 0 },
};

static const struct saved_member endpoint_members[] = {
	SAVED_NUMBER("connected", struct endpoint, ip.connected),
	SAVED_NUMBER("drops", struct endpoint, received.drops),
	{ 0 },
};

void save_ip_socket(const struct ip_socket *ip)
{
	save_socket(&ip->socket);
	save_members(ip_members, ip);
	save_port(ip);
}

struct ip_socket *load_ip_socket(const struct record *record, const struct saved_type *type)
{
	struct ip_socket *ip = ip_socket_of(load_socket(record, type, inet_create));
	LOAD_CHECK(ip->socket.family == AF_INET || ip->socket.family == AF_INET6);
	load_members(record, ip_members, ip);
	return ip;
}

void save_endpoint(void *object)
{
	const struct endpoint *endpoint = object;
	save_ip_socket(&endpoint->ip);
	save_members(endpoint_members, endpoint);
	save_groups(&endpoint->ip);
	save_arrivals("datagram", &endpoint->received);
	save_arrivals("queued-error", &endpoint->errors);
}

struct endpoint *load_endpoint(const struct record *record, const struct saved_type *type)
{
	struct endpoint *endpoint = endpoint_of(&load_ip_socket(record, type)->socket);
	load_members(record, endpoint_members, endpoint);
	if (endpoint->ports)
		load_port(record, endpoint->ports, &endpoint->ip);
	load_groups(record, &endpoint->ip);
	load_arrivals(record, "datagram", &endpoint->received);
	load_arrivals(record, "queued-error", &endpoint->errors);
	return endpoint;
}
