/* Changes through route netlink and the interface ioctls, which need CAP_NET_ADMIN, and damaged requests. */
#include <linux/if.h>
#include <linux/sockios.h>
#include <stdlib.h>

#include "net/netlink/internal.h"
#include "tests/unit/unit.h"

#define ETHERNET 2
#define CREATE (NLM_F_CREATE | NLM_F_EXCL)

struct request {
	union {
		struct abi_nlmsghdr header;
		uint8_t bytes[256];
	};
};

static struct socket *route_socket;
static struct interface *ethernet;

static int discard(UNUSED struct interface *interface, UNUSED const struct frame *frame)
{
	return 0;
}

static struct socket *open_netlink(uint32_t port, uint32_t groups)
{
	struct socket *socket;
	struct socket_address address = { sizeof(address.nl), .nl = { AF_NETLINK, 0, port, groups } };
	ck_assert_int_eq(netlink_create(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE, &socket), 0);
	ck_assert_int_eq(socket->ops->bind(socket, &address, NULL), 0);
	return socket;
}

static void set_up(void)
{
	static const struct link_ops ops = { .transmit = discard };
	ck_assert_int_eq(loopback_init(), 0);
	ethernet = interface_add(
		&(struct interface){ &ops, NULL, ETHERNET, "eth0", IFF_BROADCAST, 1500, .mtu_max = 9000 });
	ck_assert_ptr_nonnull(ethernet);
	interface_set_up(ethernet, true);
	route_socket = open_netlink(1, 0);
}

static void append(struct request *request, const void *bytes, size_t length)
{
	memcpy(request->bytes + request->header.length, bytes, length);
	request->header.length += align_up(length, NETLINK_ALIGNMENT);
}

static void add(struct request *request, uint16_t type, const void *value, size_t length)
{
	append(request, &(struct abi_nlattr){ sizeof(struct abi_nlattr) + length, type }, sizeof(struct abi_nlattr));
	append(request, value, length);
}

static struct request request_of(uint16_t type, uint16_t flags, const void *fixed, size_t size)
{
	struct request request = { .bytes = { 0 } };
	request.header =
		(struct abi_nlmsghdr){ sizeof(request.header), type, .flags = NLM_F_REQUEST | NLM_F_ACK | flags };
	append(&request, fixed, size);
	return request;
}

static struct ip_address network(uint8_t third, uint8_t fourth)
{
	return ip_from_v4(htonl(10u << 24 | third << 8 | fourth));
}

static void add_ip(struct request *request, uint16_t type, struct ip_address address)
{
	add(request, type, ip_wire_bytes(&address), ip_wire_size(address));
}

/* False if nothing is waiting. */
static bool receive(struct socket *socket, struct request *out)
{
	struct iter data = iter_of_buffer(out, sizeof(*out));
	return socket->ops->receive(socket, &(struct message){ .data = &data }) > 0;
}

static void transmit(struct request *request, size_t length)
{
	struct iter data = iter_of_buffer(request, length);
	ck_assert_int_eq(route_socket->ops->send(route_socket, &(struct message){ .data = &data }), length);
}

/* Gives the acknowledgement's error. */
static int run(struct request request)
{
	transmit(&request, request.header.length);
	ck_assert(receive(route_socket, &request));
	ck_assert_int_eq(request.header.type, NLMSG_ERROR);
	int32_t error;
	memcpy(&error, request.bytes + sizeof(request.header), sizeof(error));
	return error;
}

static struct request address_request(uint16_t type, struct ip_address address, uint8_t prefix_length)
{
	struct abi_ifaddrmsg fixed = { ip_family(address), prefix_length, .index = ETHERNET };
	struct request request = request_of(type, type == RTM_NEWADDR ? CREATE : 0, &fixed, sizeof(fixed));
	add_ip(&request, IFA_LOCAL, address);
	return request;
}

static struct request default_route_request(uint16_t type, struct ip_address gateway)
{
	struct abi_rtmsg fixed = { AF_INET, .table = RT_TABLE_MAIN, .type = RTN_UNICAST };
	struct request request = request_of(type, type == RTM_NEWROUTE ? CREATE : 0, &fixed, sizeof(fixed));
	add_ip(&request, RTA_GATEWAY, gateway);
	return request;
}

static struct request link_request(uint32_t flags, uint32_t mtu)
{
	struct abi_ifinfomsg fixed = { .index = ETHERNET, .flags = flags, .changed_flags = IFF_UP };
	struct request request = request_of(RTM_NEWLINK, 0, &fixed, sizeof(fixed));
	add(&request, IFLA_MTU, &mtu, sizeof(mtu));
	return request;
}

static struct request neighbour_request(uint16_t type)
{
	struct abi_ndmsg fixed = { AF_INET, .index = ETHERNET, .state = NUD_PERMANENT };
	struct request request = request_of(type, CREATE, &fixed, sizeof(fixed));
	add_ip(&request, NDA_DST, network(0, 1));
	add(&request, NDA_LLADDR, &(struct mac_address){ { 2, 0, 0, 0, 0, 9 } }, sizeof(struct mac_address));
	return request;
}

UNIT_TEST(addresses_come_and_go)
{
	set_up();
	ck_assert_int_eq(run(address_request(RTM_NEWADDR, network(0, 2), 33)), -EINVAL);
	ck_assert_int_eq(run(address_request(RTM_NEWADDR, network(0, 2), 24)), 0);
	ck_assert_int_eq(run(address_request(RTM_NEWADDR, network(0, 2), 24)), -EEXIST);
	ck_assert_ptr_eq(interface_with_address(network(0, 2)), ethernet);
	ck_assert_int_eq(run(address_request(RTM_DELADDR, network(0, 2), 24)), 0);
	ck_assert_int_eq(run(address_request(RTM_DELADDR, network(0, 2), 24)), -EADDRNOTAVAIL);
}

UNIT_TEST(a_default_route_needs_a_gateway_within_reach)
{
	set_up();
	struct ip_path path;
	ck_assert_int_eq(run(default_route_request(RTM_NEWROUTE, network(0, 1))), -ENETUNREACH);
	ck_assert_int_eq(run(address_request(RTM_NEWADDR, network(0, 2), 24)), 0);
	ck_assert_int_eq(run(default_route_request(RTM_NEWROUTE, network(0, 1))), 0);
	ck_assert_int_eq(path_find(ip_any(AF_INET), network(7, 7), 0, &path), 0);
	ck_assert(ip_equal(path.next_hop, network(0, 1)));
	ck_assert_int_eq(run(default_route_request(RTM_DELROUTE, network(0, 1))), 0);
	ck_assert_int_eq(path_find(ip_any(AF_INET), network(7, 7), 0, &path), -ENETUNREACH);
}

UNIT_TEST(a_link_takes_a_state_and_an_mtu_but_no_other_change)
{
	set_up();
	ck_assert_int_eq(run(link_request(0, 9001)), -EINVAL);
	ck_assert(interface_is_up(ethernet));
	ck_assert_int_eq(run(link_request(0, 1400)), 0);
	ck_assert(!interface_is_up(ethernet) && ethernet->mtu == 1400);
	struct request rename = link_request(IFF_UP, 1400);
	add(&rename, IFLA_IFNAME, "other", sizeof("other"));
	ck_assert_int_eq(run(rename), -EOPNOTSUPP);
}

UNIT_TEST(neighbours_come_and_go)
{
	set_up();
	ck_assert_int_eq(run(neighbour_request(RTM_NEWNEIGH)), 0);
	ck_assert_int_eq(neighbour_find(ethernet, network(0, 1))->mac.bytes[5], 9);
	ck_assert_int_eq(run(neighbour_request(RTM_NEWNEIGH)), -EEXIST);
	ck_assert_int_eq(run(neighbour_request(RTM_DELNEIGH)), 0);
	ck_assert_int_eq(run(neighbour_request(RTM_DELNEIGH)), -ENOENT);
}

UNIT_TEST(only_the_members_of_a_group_hear_of_a_change)
{
	set_up();
	struct socket *addresses = open_netlink(2, RTMGRP_IPV4_IFADDR), *links = open_netlink(3, RTMGRP_LINK);
	struct request news;
	ck_assert_int_eq(run(address_request(RTM_NEWADDR, network(0, 2), 24)), 0);
	ck_assert(receive(addresses, &news) && news.header.type == RTM_NEWADDR);
	ck_assert(!receive(addresses, &news) && !receive(links, &news));
	addresses->ops->release(addresses);
	links->ops->release(links);
}

static int set_by_ioctl(uint32_t command, uint32_t address)
{
	struct abi_ifreq request = { "eth0", .bytes = { 0 } };
	memcpy(request.bytes, &(struct abi_sockaddr_in){ AF_INET, .address = address }, sizeof(struct abi_sockaddr_in));
	return interface_ioctl(AF_INET, command, &(struct ioctl_arg){ 0, iter_of_buffer(&request, sizeof(request)) });
}

UNIT_TEST(ioctls_set_an_address_and_then_its_mask)
{
	set_up();
	ck_assert_int_eq(set_by_ioctl(SIOCSIFADDR, ip_to_v4(network(0, 2))), 0);
	ck_assert_int_eq(interface_find_address(ethernet, network(0, 2))->prefix_length, 8);
	ck_assert_int_eq(set_by_ioctl(SIOCSIFNETMASK, htonl(0xff00ff00)), -EINVAL);
	ck_assert_int_eq(set_by_ioctl(SIOCSIFNETMASK, htonl(0xffffff00)), 0);
	ck_assert_int_eq(interface_find_address(ethernet, network(0, 2))->prefix_length, 24);
}

UNIT_TEST(damaged_requests_leave_it_working)
{
	set_up();
	const struct request models[] = {
		address_request(RTM_NEWADDR, network(0, 2), 24),
		address_request(RTM_NEWADDR, ip_loopback(AF_INET6), 64),
		default_route_request(RTM_NEWROUTE, network(0, 1)),
		default_route_request(RTM_GETROUTE, network(0, 1)),
		link_request(IFF_UP, 1500),
		neighbour_request(RTM_NEWNEIGH),
	};
	unsigned seed = 1;
	for (int round = 0; round < 30000; round++) {
		struct request request = models[round % ARRAY_SIZE(models)];
		size_t length = request.header.length;
		for (int damage = rand_r(&seed) % 4; damage >= 0; damage--)
			request.bytes[rand_r(&seed) % length] = (uint8_t)(rand_r(&seed) >> rand_r(&seed) % 32);
		transmit(&request, length);
		while (receive(route_socket, &request))
			ck_assert_uint_eq(request.header.port, 1);
	}
	ck_assert_int_eq(run(link_request(IFF_UP, 1500)), 0);
}
