/* Targets for what a guest hands to its sockets: netlink requests, control messages and DNS queries. */
#include <linux/inet_diag.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <stdlib.h>

#include "net/egress/dns.h"
#include "net/netlink/internal.h"
#include "platform/base/alloc.h"
#include "tests/fuzz/parsers/fuzz.h"
#include "tests/unit/fake_link.h"

#define LINK_INDEX 2
#define CREATE (NLM_F_CREATE | NLM_F_ACK)

static void discard(UNUSED struct cursor frame)
{
}

static struct file *open_socket(int family, int type, int protocol)
{
	struct socket *socket;
	if (!fake_link) {
		fake_link_init(discard);
		rtnetlink_observe();
	}
	ASSERT(socket_create(family, type, protocol, &socket) == 0);
	return socket_open(socket, true);
}

/* With one attribute, of four bytes. */
static void seed_request(uint16_t type, uint16_t flags, const void *fixed, size_t size, uint16_t name, uint32_t value)
{
	struct abi_nlattr attribute = { sizeof(attribute) + sizeof(value), name };
	struct abi_nlmsghdr header = { (uint32_t)(sizeof(header) + size + attribute.length), type,
				       .flags = NLM_F_REQUEST | flags };
	seed_put(&(uint16_t){ (uint16_t)header.length }, sizeof(uint16_t));
	seed_put(&header, sizeof(header));
	seed_put(fixed, size);
	seed_put(&attribute, sizeof(attribute));
	seed_put(&value, sizeof(value));
}

/* Makes, gets, lists and deletes an object. */
static void seed_object(uint16_t first_type, const void *fixed, size_t size, uint16_t name, uint32_t value)
{
	seed_request(first_type, CREATE, fixed, size, name, value);
	seed_request(first_type + 2, 0, fixed, size, name, value);
	seed_request(first_type + 2, NLM_F_DUMP, fixed, size, name, value);
	seed_request(first_type + 1, NLM_F_ACK, fixed, size, name, value);
	seed_end();
}

static void seed_netlink(void)
{
	static const struct abi_ifinfomsg link = { .index = LINK_INDEX };
	static const struct abi_ifaddrmsg address = { AF_INET, 24, .index = LINK_INDEX };
	static const struct abi_rtmsg route = { AF_INET, 32, .table = RT_TABLE_MAIN, .type = RTN_BLACKHOLE };
	static const struct abi_ndmsg neighbour = { AF_INET, .index = LINK_INDEX, .state = NUD_PERMANENT };
	static const struct inet_diag_req_v2 inet = { AF_INET, IPPROTO_UDP, UINT8_MAX, .idiag_states = UINT32_MAX };
	static const struct unix_diag_req local = { AF_UNIX, .udiag_states = UINT32_MAX, .udiag_show = UINT32_MAX };
	uint32_t host = ip_to_v4(host_address(AF_INET, HOST_OURS + 1));
	seed_object(RTM_NEWLINK, &link, sizeof(link), IFLA_MTU, FAKE_MTU);
	seed_object(RTM_NEWADDR, &address, sizeof(address), IFA_LOCAL, host);
	seed_object(RTM_NEWROUTE, &route, sizeof(route), RTA_DST, host);
	seed_object(RTM_NEWNEIGH, &neighbour, sizeof(neighbour), NDA_DST, host);
	seed_request(SOCK_DIAG_BY_FAMILY, NLM_F_DUMP, &inet, sizeof(inet), INET_DIAG_REQ_BYTECODE, 0x40400);
	seed_request(SOCK_DIAG_BY_FAMILY, NLM_F_DUMP, &local, sizeof(local), 0, 0);
	seed_end();
}

/* Each reply must be whole messages. */
static void take_replies(struct socket *socket)
{
	static uint8_t bytes[64 * KIB];
	for (;;) {
		struct iter room = iter_of_buffer(bytes, sizeof(bytes));
		AUTO_MESSAGE message = { &room };
		int64_t length = socket->ops->receive(socket, &message);
		if (length <= 0)
			return;
		struct abi_nlmsghdr header;
		for (struct cursor rest = { bytes, (size_t)length }; cursor_read(&rest, &header, sizeof(header));)
			ASSERT(header.length >= sizeof(header) &&
			       cursor_skip(&rest, align_up(header.length, NETLINK_ALIGNMENT) - sizeof(header)));
	}
}

/* Addresses and routes last from one input to the next. */
static void fuzz_netlink(struct cursor input)
{
	AUTO(file) *route = open_socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE);
	AUTO(file) *diag = open_socket(AF_NETLINK, SOCK_RAW, NETLINK_SOCK_DIAG);
	AUTO(file) *udp = open_socket(AF_INET, SOCK_DGRAM, 0);
	UNUSED AUTO(file) *local = open_socket(AF_UNIX, SOCK_STREAM, 0);
	struct socket_address groups = { sizeof(groups.nl), .nl = { AF_NETLINK, 0, 0, UINT32_MAX } };
	struct socket_address port = { sizeof(port.in), .in = { AF_INET, htons(1) } };
	struct socket *sockets[] = { socket_of(route), socket_of(diag) };
	ASSERT(sockets[0]->ops->bind(sockets[0], &groups, NULL) == 0);
	ASSERT(socket_of(udp)->ops->bind(socket_of(udp), &port, NULL) == 0);
	for (struct cursor piece; next_piece(&input, &piece);) {
		for (size_t i = 0; i < ARRAY_SIZE(sockets); i++) {
			struct iter data = iter_of_buffer((void *)piece.pos, piece.left);
			sockets[i]->ops->send(sockets[i], &(struct message){ &data });
			take_replies(sockets[i]);
		}
	}
}
FUZZ_TARGET(netlink)

static void seed_control(int level, int type, const void *data, size_t length)
{
	seed_put(&(struct cmsghdr){ CMSG_LEN(length), level, type }, sizeof(struct cmsghdr));
	seed_put(data, length);
	seed_put(&(uint64_t){ 0 }, CMSG_SPACE(length) - CMSG_LEN(length));
}

static void seed_ancillary(void)
{
	SEED_LITERAL("\x40");
	seed_control(SOL_SOCKET, SCM_RIGHTS, (int32_t[]){ 0, 0, 0 }, 3 * sizeof(int32_t));
	seed_control(SOL_SOCKET, SCM_CREDENTIALS, &(struct abi_ucred){ 1 }, sizeof(struct abi_ucred));
	seed_control(SOL_IP, IP_TTL, &(int32_t){ 1 }, sizeof(int32_t));
	seed_control(SOL_IP, IP_PKTINFO, &(struct in_pktinfo){ LINK_INDEX }, sizeof(struct in_pktinfo));
	seed_control(SOL_IPV6, IPV6_TCLASS, &(int32_t){ 1 }, sizeof(int32_t));
	seed_control(SOL_IPV6, IPV6_PKTINFO, &(struct in6_pktinfo){ 0 }, sizeof(struct in6_pktinfo));
	seed_end();
}

static void send_with_control(struct socket_address to, struct cursor control)
{
	AUTO(file) *file = open_socket(to.in.family, SOCK_DGRAM, 0);
	struct iter data = iter_of_buffer(&to, 1);
	AUTO_MESSAGE message = { &data, .address = &to, .control = control };
	if (control_parse(&message, to.in.family, NULL) == 0)
		socket_of(file)->ops->send(socket_of(file), &message);
}

/* What is parsed goes back to a receiver, for whom the first byte says how much room there is. */
static void pass_rights(struct cursor control, size_t room_size)
{
	uint8_t room[UINT8_MAX];
	AUTO(fdtable) *fds = fdtable_new();
	AUTO(file) *file = open_socket(AF_UNIX, SOCK_DGRAM, 0);
	AUTO_MESSAGE message = { .control = control, .control_room = iter_of_buffer(room, room_size) };
	ASSERT(fdtable_add(fds, file, 0, false) == 0);
	if (control_parse(&message, AF_UNIX, fds) == 0)
		control_finish(&message, fds);
}

static void fuzz_ancillary(struct cursor input)
{
	size_t room_size = take_byte(&input);
	struct socket_address v4 = { sizeof(v4.in), .in = { AF_INET, 1, htonl(INADDR_LOOPBACK) } };
	struct socket_address v6 = { sizeof(v6.in6), .in6 = { .family = AF_INET6, .port = 1 } };
	send_with_control(v4, input);
	send_with_control(v6, input);
	pass_rights((struct cursor){ 0 }, 0);
	uint64_t before = charge_used();
	pass_rights(input, room_size);
	ASSERT(charge_used() <= before);
}
FUZZ_TARGET(ancillary)

static void seed_dns(void)
{
	SEED_LITERAL("\x12\x34\1\0\0\1\0\0\0\0\0\0\3WWW\7example\4test\0\0\1\0\1");
	seed_end();
}

/* The answer must repeat the question, and the name that is judged must be plain text. */
static void fuzz_dns(struct cursor input)
{
	struct dns_query query;
	uint8_t answer[DNS_ANSWER_MAX];
	if (!dns_parse_query(input, &query))
		return;
	for (const char *letter = query.name; *letter; letter++)
		ASSERT(*letter > ' ' && *letter <= '~');
	ASSERT(dns_format_answer(&query, DNS_NO_ERROR, ip_loopback(AF_INET), answer) <= sizeof(answer));
	ASSERT(memcmp(answer + DNS_HEADER_BYTES, input.pos + DNS_HEADER_BYTES, query.question_length) == 0);
}
FUZZ_TARGET(dns)
