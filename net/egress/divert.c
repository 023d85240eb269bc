/* Decides which of the guest's connections and datagrams are for the warden. */
#include <arpa/inet.h>
#include <stdio.h>

#include "net/egress/internal.h"
#include "net/inet/endpoint.h"
#include "net/resolver.h"
#include "net/tcp/socket.h"
#include "platform/base/notes.h"

#define EXPECTED_ANSWERS 4096

/* Hashes of flows. Those that collide push each other out, until their next datagram. */
static uint64_t *expected_answers;

int egress_without_route(const struct ip_socket *ip, const struct ip_endpoint *remote, struct ip_path *path)
{
	if (!egress.is_shut_in || egress.has_link || ip->socket.protocol != IPPROTO_UDP || remote->port != DNS_PORT)
		return -ENETUNREACH;
	*path = (struct ip_path){ .source = ip_loopback(ip_family(remote->address)),
				  .destination = remote->address,
				  .next_hop = remote->address,
				  .interface = interface_by_index(LOOPBACK_INDEX),
				  .kind = PATH_REMOTE,
				  .mtu = IP_PACKET_MAX,
				  .generation = path_generation };
	return 0;
}

void egress_note_unreachable(const struct ip_endpoint *remote)
{
	struct ip_address address = remote->address;
	if (!egress.is_shut_in || egress.has_link || ip_is_loopback(address) || ip_is_multicast(address) ||
	    ip_is_broadcast(address))
		return;
	char host[INET6_ADDRSTRLEN], target[EGRESS_NAME_SIZE + sizeof("[]:65535")];
	inet_ntop(ip_family(address), ip_wire_bytes(&address), host, sizeof(host));
	snprintf(target, sizeof(target), ip_is_v4(address) ? "%s:%u" : "[%s]:%u", name_at(address) ?: host,
		 remote->port);
	note_denial(NOTE_DENIED_CONNECTION, target);
}

bool egress_forbids(const struct ip_path *path)
{
	return egress.is_shut_in && path->kind == PATH_REMOTE;
}

bool egress_is_cut_off(const struct ip_path *path)
{
	return egress_forbids(path) && !egress.has_link;
}

static bool is_unclaimed_loopback(const struct port_table *ports, const struct ip_flow *flow)
{
	struct ip_flow arrival = { flow->remote, flow->local, flow->remote_port, flow->local_port };
	return ip_is_loopback(flow->remote) && !port_lookup(ports, &arrival, LOOPBACK_INDEX);
}

/* The guest's own sockets come first. */
static bool is_for_hosts_loopback(const struct port_table *ports, const struct ip_flow *flow)
{
	return egress.reaches_loopback[ip_is_v4(flow->remote)] && is_unclaimed_loopback(ports, flow);
}

bool egress_takes_stream(const struct ip_flow *flow, const struct ip_path *path)
{
	return egress.has_link && (path->kind == PATH_REMOTE || is_for_hosts_loopback(&tcp_ports, flow));
}

bool egress_dial(const struct ip_flow *flow)
{
	return link_send(&(struct egress_message){ .kind = EGRESS_CONNECT, .flow = *flow }, (struct cursor){ 0 });
}

/* A socket that is bound to no address may answer from another than the one that was asked. */
static uint64_t hash_of(struct ip_flow flow)
{
	flow.local = ip_any(AF_INET6);
	return hash_bytes(&flow, sizeof(flow), 0);
}

void egress_expect_answer(const struct ip_flow *flow)
{
	if (!egress.has_link)
		return;
	expected_answers = expected_answers ?: kalloc_array(EXPECTED_ANSWERS, sizeof(*expected_answers));
	uint64_t hash = hash_of(*flow);
	if (expected_answers)
		expected_answers[hash % EXPECTED_ANSWERS] = hash;
}

static bool is_answer(const struct ip_flow *flow)
{
	if (!expected_answers)
		return false;
	uint64_t hash = hash_of(*flow);
	return expected_answers[hash % EXPECTED_ANSWERS] == hash;
}

/* Whatever server the guest's resolv.conf names, the sentry answers in its place. */
static bool takes_query(const struct ip_flow *flow, bool is_remote, struct cursor data)
{
	if (flow->remote_port != DNS_PORT ||
	    !(is_remote ? !name_at(flow->remote) : is_unclaimed_loopback(&udp_ports, flow)))
		return false;
	return lookup_begin(flow, data, egress.has_link || !is_remote);
}

bool egress_takes_datagram(const struct ip_flow *flow, const struct ip_path *path, struct cursor data, int *result)
{
	bool is_remote = path->kind == PATH_REMOTE;
	if (!egress.is_shut_in || (is_remote && is_answer(flow)))
		return false;
	*result = egress_is_cut_off(path) ? -ENETUNREACH : 0;
	if (takes_query(flow, is_remote, data))
		return true;
	if (!is_remote && !is_for_hosts_loopback(&udp_ports, flow))
		return false;
	if (!egress.has_link)
		egress_note_unreachable(&(struct ip_endpoint){ flow->remote, flow->remote_port, 0 });
	else if (!link_send(&(struct egress_message){ .kind = EGRESS_DATAGRAM, .flow = *flow }, data))
		*result = -ENOBUFS;
	return true;
}
