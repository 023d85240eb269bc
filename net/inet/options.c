/* The options of levels SOL_IP and SOL_IPV6, and SO_BINDTODEVICE. An IPv6 socket has both levels. */
#include "net/inet/groups.h"
#include "platform/base/caller.h"

/* The bits of the type of service that belong to congestion notification. */
#define ECN_BITS 3
#define REFUSED INT32_MIN

enum form {
	SWITCH, /* any number but 0 is 1 */
	OCTET, /* any number, cut to its low byte */
	RANGE,
};

static const struct number_option {
	int32_t level, name;
	size_t offset;
	enum form form;
	int32_t least, most;
	int32_t unset; /* what -1 is stored as, or REFUSED */
} number_options[] = {
#define FIELD(field) .offset = offsetof(struct ip_options, field)
	{ SOL_IP, IP_TOS, FIELD(tos), OCTET },
	{ SOL_IP, IP_TTL, FIELD(ttl), RANGE, 1, UINT8_MAX, -1 },
	{ SOL_IP, IP_MULTICAST_TTL, FIELD(multicast_ttl), RANGE, 0, UINT8_MAX, 1 },
	{ SOL_IP, IP_MULTICAST_LOOP, FIELD(multicast_loop), SWITCH },
	{ SOL_IP, IP_MULTICAST_ALL, FIELD(multicast_all), RANGE, 0, 1, REFUSED },
	{ SOL_IP, IP_MTU_DISCOVER, FIELD(mtu_discover), RANGE, 0, IP_PMTUDISC_OMIT, REFUSED },
	{ SOL_IP, IP_FREEBIND, FIELD(free_bind), SWITCH },
	{ SOL_IP, IP_BIND_ADDRESS_NO_PORT, FIELD(bind_no_port), SWITCH },
	{ SOL_IP, IP_RECVERR, FIELD(queue_errors), SWITCH },
	{ SOL_IP, IP_PKTINFO, FIELD(want_info), SWITCH },
	{ SOL_IP, IP_RECVTTL, FIELD(want_ttl), SWITCH },
	{ SOL_IP, IP_RECVOPTS, FIELD(want_options), SWITCH },
	{ SOL_IP, IP_RETOPTS, FIELD(want_raw_options), SWITCH },
	{ SOL_IP, IP_RECVTOS, FIELD(want_tos), SWITCH },
	{ SOL_IP, IP_RECVORIGDSTADDR, FIELD(want_destination), SWITCH },
	{ SOL_IPV6, IPV6_TCLASS, FIELD(traffic_class), RANGE, 0, UINT8_MAX, 0 },
	{ SOL_IPV6, IPV6_UNICAST_HOPS, FIELD(hops), RANGE, 0, UINT8_MAX, -1 },
	{ SOL_IPV6, IPV6_MULTICAST_HOPS, FIELD(multicast_hops), RANGE, 0, UINT8_MAX, 1 },
	{ SOL_IPV6, IPV6_MULTICAST_LOOP, FIELD(multicast_loop6), RANGE, 0, 1, REFUSED },
	{ SOL_IPV6, IPV6_MULTICAST_ALL, FIELD(multicast_all6), SWITCH },
	{ SOL_IPV6, IPV6_MTU_DISCOVER, FIELD(mtu_discover6), RANGE, 0, IPV6_PMTUDISC_OMIT, REFUSED },
	{ SOL_IPV6, IPV6_DONTFRAG, FIELD(dont_fragment6), SWITCH },
	{ SOL_IPV6, IPV6_V6ONLY, FIELD(v6_only), SWITCH },
	{ SOL_IPV6, IPV6_FREEBIND, FIELD(free_bind), SWITCH },
	{ SOL_IPV6, IPV6_RECVERR, FIELD(queue_errors6), SWITCH },
	{ SOL_IPV6, IPV6_RECVPKTINFO, FIELD(want_info6), SWITCH },
	{ SOL_IPV6, IPV6_RECVHOPLIMIT, FIELD(want_hops), SWITCH },
	{ SOL_IPV6, IPV6_RECVTCLASS, FIELD(want_class), SWITCH },
	{ SOL_IPV6, IPV6_RECVORIGDSTADDR, FIELD(want_destination6), SWITCH },
#undef FIELD
};

struct abi_ip_mreqn {
	uint32_t group, address;
	int32_t interface;
};
_Static_assert(sizeof(struct abi_ip_mreqn) == 12, "ip_mreqn");

struct abi_ipv6_mreq {
	struct ip_address group;
	int32_t interface;
};
_Static_assert(sizeof(struct abi_ipv6_mreq) == 20, "ipv6_mreq");

struct abi_group_req {
	uint32_t interface, padding;
	union {
		struct abi_sockaddr_in in;
		struct abi_sockaddr_in6 in6;
		uint8_t storage[SOCKET_ADDRESS_MAX];
	};
};
_Static_assert(sizeof(struct abi_group_req) == 136, "group_req");

static bool is(const struct socket_option *option, int level, int name)
{
	return option->level == level && option->name == name;
}

static const struct number_option *find_number(const struct socket_option *option)
{
	for (const struct number_option *row = number_options; row < number_options + ARRAY_SIZE(number_options); row++)
		if (is(option, row->level, row->name))
			return row;
	return NULL;
}

static int32_t *field_of(struct ip_socket *ip, const struct number_option *row)
{
	return (int32_t *)(void *)((char *)&ip->options + row->offset);
}

/* At level SOL_IP a number may also be one byte, in both directions. */
static int read_number(const struct socket_option *option, int32_t *out)
{
	*out = 0;
	if (option->level == SOL_IP && option->length < sizeof(*out))
		return option_read(option, out, 1);
	return option_read_int(option, out);
}

static int write_number(struct socket_option *option, int32_t value)
{
	bool one_byte = option->level == SOL_IP && option->length < sizeof(value) && value >= 0 && value <= UINT8_MAX;
	return option_write(option, &value, one_byte ? 1 : sizeof(value));
}

static int set_number(struct ip_socket *ip, const struct number_option *row, const struct socket_option *option)
{
	int32_t value, *field = field_of(ip, row);
	int err = read_number(option, &value);
	if (err < 0)
		return err;
	if (is(option, SOL_IPV6, IPV6_V6ONLY) && (ip->port || ip->socket.type == SOCK_RAW))
		return -EINVAL;
	if (row->form == RANGE && value == -1 && row->unset != REFUSED)
		value = row->unset;
	else if (row->form == RANGE && (value < row->least || value > row->most))
		return -EINVAL;
	else if (row->form != RANGE)
		value = row->form == OCTET ? (uint8_t)value : value != 0;
	if (ip->socket.type == SOCK_STREAM && (field == &ip->options.tos || field == &ip->options.traffic_class))
		value &= ~ECN_BITS;
	*field = value;
	return 0;
}

/* The shorter forms, ip_mreq and in_addr, leave the rest zero. Gives an interface's index, or 0 for none. */
static int read_mreqn(const struct socket_option *option, struct abi_ip_mreqn *request)
{
	*request = (struct abi_ip_mreqn){ 0 };
	size_t mreq_bytes = offsetof(struct abi_ip_mreqn, interface);
	int err = option->name == IP_MULTICAST_IF && option->length < mreq_bytes
			  ? option_read(option, &request->address, sizeof(request->address))
			  : option_read(option, request,
					option->length < sizeof(*request) ? mreq_bytes : sizeof(*request));
	if (err < 0 || (!request->interface && !request->address))
		return err;
	const struct interface *interface = request->interface ? interface_by_index(request->interface)
							       : interface_with_address(ip_from_v4(request->address));
	return interface ? (int)interface->index : option->name == IP_MULTICAST_IF ? -EADDRNOTAVAIL : -ENODEV;
}

static int change_group(struct ip_socket *ip, bool join, struct ip_address group, uint32_t interface)
{
	if (ip->socket.type == SOCK_STREAM)
		return -EPROTO;
	return join ? group_join(ip, group, interface) : group_leave(ip, group, interface);
}

static int set_group_request(struct ip_socket *ip, const struct socket_option *option)
{
	int family = option->level == SOL_IP ? AF_INET : AF_INET6;
	struct abi_group_req request;
	int err = option_read(option, &request, sizeof(request));
	if (err < 0)
		return err;
	if (request.in.family != family)
		return -EINVAL;
	struct ip_address group =
		family == AF_INET ? ip_from_v4(request.in.address) : ip_from_wire(family, request.in6.address);
	return change_group(ip, option->name == MCAST_JOIN_GROUP, group, request.interface);
}

static int set_multicast_v4(struct ip_socket *ip, const struct socket_option *option)
{
	struct abi_ip_mreqn request;
	int interface = read_mreqn(option, &request);
	if (interface < 0)
		return interface;
	if (option->name != IP_MULTICAST_IF)
		return change_group(ip, option->name == IP_ADD_MEMBERSHIP, ip_from_v4(request.group), interface);
	ip->options.multicast_interface = interface;
	ip->options.multicast_source = request.address;
	return 0;
}

static int set_membership_v6(struct ip_socket *ip, const struct socket_option *option)
{
	struct abi_ipv6_mreq request;
	int err = option_read(option, &request, sizeof(request));
	if (err < 0)
		return err;
	return ip_is_v4(request.group)
		       ? -EINVAL
		       : change_group(ip, option->name == IPV6_JOIN_GROUP, request.group, request.interface);
}

static int set_multicast_interface_v6(struct ip_socket *ip, const struct socket_option *option)
{
	int32_t index;
	int err = option_read_int(option, &index);
	if (err < 0)
		return err;
	if (index && !interface_by_index(index))
		return -ENODEV;
	ip->options.multicast_interface6 = index;
	return 0;
}

/* Gives an interface's index, or 0 for none. */
static int read_device(const struct socket_option *option)
{
	int32_t index = 0;
	char name[INTERFACE_NAME_MAX] = { 0 };
	int err = option->name == SO_BINDTOIFINDEX
			  ? option_read_int(option, &index)
			  : option_read(option, name, min((size_t)option->length, sizeof(name) - 1));
	if (err < 0 || !name[0])
		return err ?: index < 0 ? -EINVAL : index;
	const struct interface *interface = interface_by_name(name);
	return interface ? (int)interface->index : -ENODEV;
}

static int set_device(struct ip_socket *ip, const struct socket_option *option)
{
	int index = read_device(option);
	if (index < 0)
		return index;
	if (ip->interface && !cred_capable(current->cred, CAP_NET_RAW))
		return -EPERM;
	ip->interface = index;
	return 0;
}

static int get_device(const struct ip_socket *ip, struct socket_option *option)
{
	const struct interface *interface = interface_by_index(ip->interface);
	if (!ip->interface)
		return option_write(option, "", 0);
	if (option->length < INTERFACE_NAME_MAX)
		return -EINVAL;
	return interface ? option_write(option, interface->name, strlen(interface->name) + 1) : -ENODEV;
}

static bool has_level(const struct socket *socket, int level)
{
	return level == SOL_SOCKET || level == SOL_IP || (level == SOL_IPV6 && socket->family == AF_INET6);
}

int ip_set_option(struct socket *socket, const struct socket_option *option)
{
	struct ip_socket *ip = ip_socket_of(socket);
	if (!has_level(socket, option->level))
		return -ENOPROTOOPT;
	const struct number_option *row = find_number(option);
	if (row)
		return set_number(ip, row, option);
	ip->path.generation = 0;
	if (option->level == SOL_SOCKET)
		return option->name == SO_BINDTODEVICE || option->name == SO_BINDTOIFINDEX ? set_device(ip, option)
											   : -ENOPROTOOPT;
	if (option->name == MCAST_JOIN_GROUP || option->name == MCAST_LEAVE_GROUP)
		return set_group_request(ip, option);
	if (is(option, SOL_IP, IP_MULTICAST_IF) || is(option, SOL_IP, IP_ADD_MEMBERSHIP) ||
	    is(option, SOL_IP, IP_DROP_MEMBERSHIP))
		return set_multicast_v4(ip, option);
	if (is(option, SOL_IPV6, IPV6_JOIN_GROUP) || is(option, SOL_IPV6, IPV6_LEAVE_GROUP))
		return set_membership_v6(ip, option);
	if (is(option, SOL_IPV6, IPV6_MULTICAST_IF))
		return set_multicast_interface_v6(ip, option);
	/* An empty list of options is the only one that we send. */
	return is(option, SOL_IP, IP_OPTIONS) && !option->length ? 0 : -ENOPROTOOPT;
}

int ip_get_option(struct socket *socket, struct socket_option *option)
{
	struct ip_socket *ip = ip_socket_of(socket);
	if (!has_level(socket, option->level))
		return socket->family == AF_INET ? -EOPNOTSUPP : -ENOPROTOOPT;
	const struct number_option *row = find_number(option);
	if (row)
		return write_number(option, *field_of(ip, row) < 0 ? IP_DEFAULT_HOP_LIMIT : *field_of(ip, row));
	if (is(option, SOL_IP, IP_MTU) || is(option, SOL_IPV6, IPV6_MTU))
		return ip->connected && ip_socket_refresh_path(ip) == 0 ? write_number(option, (int32_t)ip->path.mtu)
									: -ENOTCONN;
	if (is(option, SOL_IP, IP_MULTICAST_IF))
		return option_write(option, &ip->options.multicast_source, sizeof(uint32_t));
	if (is(option, SOL_IPV6, IPV6_MULTICAST_IF))
		return option_write_int(option, (int32_t)ip->options.multicast_interface6);
	if (is(option, SOL_IP, IP_OPTIONS))
		return option_write(option, "", 0);
	if (is(option, SOL_SOCKET, SO_BINDTOIFINDEX))
		return option_write_int(option, (int32_t)ip->interface);
	return is(option, SOL_SOCKET, SO_BINDTODEVICE) ? get_device(ip, option) : -ENOPROTOOPT;
}
