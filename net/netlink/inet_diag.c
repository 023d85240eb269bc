/* sock_diag: TCP and UDP sockets. Filter programs are refused, and ss then reads /proc/net instead. */
#include <linux/inet_diag.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>

#include "net/inet/endpoint.h"
#include "net/netlink/internal.h"
#include "net/tcp/tcp.h"

struct inet_query {
	struct abi_inet_diag_req asked;
	bool dump, found;
	struct reply *reply;
};

static void copy_address(uint8_t to[static sizeof(struct ip_address)], int family, const struct ip_address *address)
{
	if (family == AF_INET6)
		memcpy(to, address, sizeof(*address));
	else if (ip_is_v4(*address))
		memcpy(to, ip_wire_bytes(address), ip_wire_size(*address));
}

static struct abi_inet_diag_msg describe(const struct ip_socket *ip, uint8_t state)
{
	uint32_t number = (uint32_t)socket_number(&ip->socket);
	struct abi_inet_diag_msg row = {
		.family = ip->socket.family,
		.state = state,
		.id = { htons(ip->flow.local_port),
			htons(ip->flow.remote_port),
			.interface = ip->interface,
			{ number } },
		.uid = socket_owner(&ip->socket),
		.number = number,
	};
	copy_address(row.id.local, row.family, &ip->flow.local);
	copy_address(row.id.remote, row.family, &ip->flow.remote);
	return row;
}

static bool is_wanted(const struct inet_query *query, const struct abi_inet_diag_msg *row)
{
	const struct abi_inet_diag_id *id = &query->asked.id;
	if (row->family != query->asked.family)
		return false;
	if (!query->dump)
		return memcmp(id, &row->id, offsetof(struct abi_inet_diag_id, interface)) == 0;
	return query->asked.states >> row->state & 1 && (!id->local_port || id->local_port == row->id.local_port) &&
	       (!id->remote_port || id->remote_port == row->id.remote_port);
}

/* False if it was not asked for. */
static bool add_row(struct inet_query *query, const struct ip_socket *ip, const struct abi_inet_diag_msg *row)
{
	if (!is_wanted(query, row))
		return false;
	reply_begin(query->reply, SOCK_DIAG_BY_FAMILY, row, sizeof(*row));
	reply_add_u8(query->reply, INET_DIAG_SHUTDOWN, ip->socket.shut);
	if (row->family == AF_INET6 && (row->state == TCP_LISTEN || row->state == TCP_CLOSE))
		reply_add_u8(query->reply, INET_DIAG_SKV6ONLY, ip->options.v6_only);
	query->found = true;
	return true;
}

static bool wants_extension(const struct inet_query *query, int extension)
{
	return query->asked.extensions >> (extension - 1) & 1;
}

static void add_tcp(const struct tcp_report *report, void *data)
{
	struct inet_query *query = data;
	struct abi_inet_diag_msg row = describe(report->ip, report->state);
	row.timer = report->timer;
	row.timer_milliseconds = (uint32_t)(report->timer_left / MILLISECOND);
	row.retransmits = report->info.retransmits;
	row.unread = report->unread;
	row.unsent = report->unacknowledged;
	if (!add_row(query, report->ip, &row) || report->state == TCP_TIME_WAIT)
		return;
	if (wants_extension(query, INET_DIAG_INFO))
		reply_add(query->reply, INET_DIAG_INFO, &report->info, sizeof(report->info));
	if (wants_extension(query, INET_DIAG_CONG))
		reply_add_string(query->reply, INET_DIAG_CONG, TCP_CONGESTION_NAME);
}

static void add_udp(struct ip_socket *ip, void *data)
{
	struct abi_inet_diag_msg row = describe(ip, ip->connected ? TCP_ESTABLISHED : TCP_CLOSE);
	row.unread = (uint32_t)endpoint_of(&ip->socket)->received.cost;
	add_row(data, ip, &row);
}

int inet_diag_serve(const struct netlink_request *request, struct reply *reply)
{
	struct inet_query query = { .dump = netlink_wants_dump(request), .reply = reply };
	struct attributes attributes;
	int err = netlink_parse(request, &query.asked, sizeof(query.asked), &attributes);
	if (err)
		return err;
	if (attributes.of[INET_DIAG_REQ_BYTECODE].pos)
		return -EOPNOTSUPP;
	/* A number that does not fit the request's byte, as MPTCP's, comes as an attribute. */
	uint32_t protocol = query.asked.protocol;
	err = attribute_read(&attributes, INET_DIAG_REQ_PROTOCOL, &protocol, sizeof(protocol));
	if (err)
		return err;
	if (protocol == IPPROTO_TCP)
		tcp_for_each(add_tcp, &query);
	else if (protocol == IPPROTO_UDP)
		port_for_each(&udp_ports, add_udp, &query);
	else
		return -ENOENT;
	return query.dump || query.found ? 0 : -ENOENT;
}
