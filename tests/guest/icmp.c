/* Ping sockets and raw ICMP sockets. */
#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

#include "tests/guest/inet.h"

#define ICMP_FILTER 1

struct echo {
	struct icmphdr header;
	char text[4];
};

static int icmp_socket(int family, int type)
{
	close(udp_socket(family));
	int fd = socket(family, type, family == AF_INET ? IPPROTO_ICMP : IPPROTO_ICMPV6);
	if (fd < 0 && errno == (type == SOCK_RAW ? EPERM : EACCES))
		test_skip(type == SOCK_RAW ? "needs CAP_NET_RAW" : "not in ping_group_range");
	return OK(fd);
}

static struct echo echo_request(int family)
{
	struct echo echo = { { .type = family == AF_INET ? ICMP_ECHO : ICMP6_ECHO_REQUEST, .un.echo = { getpid(), 7 } },
			     "abc" };
	uint16_t words[sizeof(echo) / 2];
	uint32_t sum = 0;
	memcpy(words, &echo, sizeof(echo));
	for (size_t i = 0; i < sizeof(echo) / 2; i++)
		sum += words[i];
	echo.header.checksum = ~(sum % UINT16_MAX);
	return echo;
}

static uint8_t reply_type(int family)
{
	return family == AF_INET ? ICMP_ECHOREPLY : ICMP6_ECHO_REPLY;
}

TEST(a_ping_socket_gets_its_own_replies_under_its_own_identifier)
{
	for_each_family(family) {
		int fd = icmp_socket(family, SOCK_DGRAM), other = icmp_socket(family, SOCK_DGRAM);
		struct echo echo = echo_request(family);
		OK(bind_end(other, end_at(loopback_of(family), 0)));
		CHECK_EQ(send_end(fd, end_at(loopback_of(family), 0), &echo, sizeof(echo)), sizeof(echo));
		struct delivery *got = take_delivery(fd, 0);
		CHECK_EQ(got->length, sizeof(echo));
		memcpy(&echo, got->bytes, sizeof(echo));
		CHECK_EQ(echo.header.type, reply_type(family));
		CHECK_EQ(ntohs(echo.header.un.echo.id), own_port(fd));
		CHECK_EQ(echo.header.un.echo.sequence, 7);
		CHECK_STR(echo.text, "abc");
		CHECK_STR(address_of(got->from), loopback_of(family));
		CHECK_EQ(events_of(other), POLLOUT);
	}
}

TEST(a_ping_socket_sends_only_whole_echo_requests)
{
	int fd = icmp_socket(AF_INET, SOCK_DGRAM);
	struct echo echo = echo_request(AF_INET);
	CHECK_ERRNO(send_end(fd, end_at("127.0.0.1", 0), &echo, 7), EINVAL);
	echo.header.type = ICMP_ECHOREPLY;
	CHECK_ERRNO(send_end(fd, end_at("127.0.0.1", 0), &echo, sizeof(echo)), EINVAL);
}

/* Passes over other programs' messages. */
static struct echo next_own_echo(int fd, size_t header_bytes)
{
	struct echo echo;
	do
		memcpy(&echo, take_delivery(fd, 0)->bytes + header_bytes, sizeof(echo));
	while (echo.header.un.echo.id != (uint16_t)getpid());
	return echo;
}

TEST(a_raw_socket_sees_both_messages_and_for_ipv4_their_header)
{
	for_each_family(family) {
		int fd = icmp_socket(family, SOCK_RAW);
		size_t header_bytes = family == AF_INET ? sizeof(struct iphdr) : 0;
		struct echo echo = echo_request(family);
		OK(connect_end(fd, end_at(loopback_of(family), 0)));
		CHECK_EQ(send(fd, &echo, sizeof(echo), 0), sizeof(echo));
		CHECK_EQ(next_own_echo(fd, header_bytes).header.type, echo.header.type);
		CHECK_EQ(next_own_echo(fd, header_bytes).header.type, reply_type(family));
	}
}

TEST(a_raw_sockets_filter_blocks_types)
{
	for_each_family(family) {
		int fd = icmp_socket(family, SOCK_RAW);
		struct echo echo = echo_request(family);
		struct icmp6_filter filter = { 0 };
		ICMP6_FILTER_SETBLOCK(echo.header.type, &filter);
		OK(setsockopt(fd, family == AF_INET ? SOL_RAW : SOL_ICMPV6, ICMP_FILTER, &filter, sizeof(filter)));
		OK(connect_end(fd, end_at(loopback_of(family), 0)));
		CHECK_EQ(send(fd, &echo, sizeof(echo), 0), sizeof(echo));
		CHECK_EQ(next_own_echo(fd, family == AF_INET ? sizeof(struct iphdr) : 0).header.type,
			 reply_type(family));
	}
}

TEST(a_raw_socket_needs_a_privilege)
{
	if (geteuid() == 0)
		OK(setuid(65534));
	CHECK_ERRNO(socket(AF_INET, SOCK_RAW, IPPROTO_ICMP), EPERM);
}
