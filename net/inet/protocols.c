/* The protocols over IP: which sockets can be made, and who takes which packets. */
#include "net/inet/endpoint.h"
#include "net/inet/icmp.h"
#include "net/inet/internal.h"
#include "net/tcp/tcp.h"

/* The first number that Linux has given no protocol. */
#define PROTOCOL_LIMIT 263

static const struct protocol {
	int family; /* AF_UNSPEC for both */
	int type, number;
	bool is_default; /* of its type */
	socket_creator *create;
	const struct ip_transport *transport;
} protocols[] = {
	{ AF_UNSPEC, SOCK_STREAM, IPPROTO_TCP, true, tcp_create, &tcp_transport },
	{ AF_UNSPEC, SOCK_DGRAM, IPPROTO_UDP, true, udp_create, &udp_transport },
	{ AF_INET, SOCK_DGRAM, IPPROTO_ICMP, false, ping_create, &icmp_transport },
	{ AF_INET6, SOCK_DGRAM, IPPROTO_ICMPV6, false, ping_create, &icmp_transport },
	{ AF_INET, SOCK_RAW, IPPROTO_ICMP, false, raw_create, &icmp_transport },
	{ AF_INET6, SOCK_RAW, IPPROTO_ICMPV6, false, raw_create, &icmp_transport },
};

#define for_each_protocol(row) \
	for (const struct protocol *row = protocols; (row) < protocols + ARRAY_SIZE(protocols); (row)++)

static bool serves(const struct protocol *row, int family)
{
	return row->family == AF_UNSPEC || row->family == family;
}

int inet_create(int family, int type, int protocol, struct socket **out)
{
	if (protocol < 0 || protocol >= PROTOCOL_LIMIT)
		return -EINVAL;
	int err = -ESOCKTNOSUPPORT;
	for_each_protocol(row) {
		if (row->type != type)
			continue;
		if (serves(row, family) && (protocol ? protocol == row->number : row->is_default))
			return row->create(family, type, row->number, out);
		err = -EPROTONOSUPPORT;
	}
	return err;
}

const struct ip_transport *transport_for(int family, uint8_t protocol)
{
	for_each_protocol(row)
		if (row->number == protocol && serves(row, family))
			return row->transport;
	return NULL;
}

void transports_end_batch(void)
{
	for_each_protocol(row)
		if (row->transport->batch_ended)
			row->transport->batch_ended();
}
