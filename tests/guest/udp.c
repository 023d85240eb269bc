/* UDP, and the rules for ports and options that all IP sockets share. */
#include <net/if.h>
#include <netinet/udp.h>
#include <stdio.h>
#include <time.h>

#include "tests/guest/inet.h"

/* It needs time.h first. */
#include <linux/errqueue.h>

static const char zeroes[65536];

static int sender_to(int receiver)
{
	union end end = own_end(receiver);
	int fd = udp_socket(end.any.sa_family);
	OK(connect_end(fd, end));
	return fd;
}

/* A socket that is connected to itself takes nothing from others, so its port is closed to them. */
static union end closed_end(int family)
{
	int fd = udp_at(loopback_of(family));
	OK(connect_end(fd, own_end(fd)));
	return own_end(fd);
}

TEST(datagrams_keep_their_bounds_and_name_their_source)
{
	for_each_family(family) {
		int receiver = udp_at(loopback_of(family)), sender = sender_to(receiver);
		say(sender, "first");
		CHECK_EQ(send(sender, "", 0, 0), 0);
		say(sender, "third");
		struct delivery *got = take_delivery(receiver, MSG_PEEK);
		CHECK_STR(address_of(got->from), loopback_of(family));
		CHECK_EQ(ntohs(got->from.in.sin_port), own_port(sender));
		CHECK_EQ(ioctl_int(receiver, FIONREAD), 5);
		CHECK_STR(hear(receiver, 2, 0), "fi");
		CHECK_STR(HEAR(receiver), "");
		CHECK_EQ(recv(receiver, NULL, 0, MSG_TRUNC), 5);
		CHECK_ERRNO(recv(receiver, NULL, 0, MSG_DONTWAIT), EAGAIN);
	}
}

TEST(the_largest_datagram_depends_on_the_version)
{
	for_each_family(family) {
		int receiver = udp_at(loopback_of(family)), sender = sender_to(receiver);
		size_t most = family == AF_INET ? 65507 : 65527;
		CHECK_ERRNO(send(sender, zeroes, most + 1, 0), EMSGSIZE);
		CHECK_EQ(send(sender, zeroes, most, 0), most);
		CHECK_EQ(recv(receiver, NULL, 0, MSG_TRUNC), most);
	}
}

TEST(a_send_needs_a_sound_destination)
{
	int fd = udp_socket(AF_INET);
	union end end = closed_end(AF_INET);
	CHECK_ERRNO(send(fd, "x", 1, 0), EDESTADDRREQ);
	CHECK_ERRNO(send_end(fd, end_at("127.0.0.1", 0), "x", 1), EINVAL);
	CHECK_ERRNO(send_end(fd, end_at("::1", 9), "x", 1), EAFNOSUPPORT);
	CHECK_ERRNO(sendto(fd, "x", 1, 0, &end.any, 8), EINVAL);
	CHECK_ERRNO(sendto(fd, "x", 1, MSG_OOB, &end.any, sizeof(end)), EOPNOTSUPP);
	CHECK_ERRNO(send_end(fd, end, NULL, 1), EFAULT);
	CHECK_ERRNO(listen(fd, 1), EOPNOTSUPP);
}

TEST(connecting_chooses_a_source_and_disconnecting_forgets_it)
{
	int receiver = udp_at("127.0.0.9"), fd = sender_to(receiver);
	union end end;
	CHECK_STR(address_of(own_end(fd)), "127.0.0.1");
	OK(getpeername(fd, &end.any, &(socklen_t){ sizeof(end) }));
	CHECK_STR(address_of(end), "127.0.0.9");
	OK(connect_end(fd, (union end){ .any.sa_family = AF_UNSPEC }));
	CHECK_ERRNO(getpeername(fd, &end.any, &(socklen_t){ sizeof(end) }), ENOTCONN);
	CHECK_STR(address_of(own_end(fd)), "0.0.0.0");
	CHECK_EQ(own_port(fd), 0);
}

TEST(only_a_connected_socket_hears_of_a_closed_port)
{
	for_each_family(family) {
		union end closed = closed_end(family);
		int fd = udp_socket(family);
		CHECK_EQ(send_end(fd, closed, "x", 1), 1);
		sleep_ms(SETTLE_MS);
		CHECK_EQ(get_int(fd, SO_ERROR), 0);
		OK(connect_end(fd, closed));
		say(fd, "x");
		CHECK_ERRNO(recv(fd, NULL, 0, 0), ECONNREFUSED);
		say(fd, "x");
		OK(poll(&(struct pollfd){ fd, 0, 0 }, 1, -1));
		CHECK_ERRNO(send(fd, "x", 1, 0), ECONNREFUSED);
		CHECK_EQ(events_of(fd), POLLOUT);
	}
}

TEST(the_error_queue_has_the_datagram_its_destination_and_the_reporter)
{
	for_each_family(family) {
		int level = family == AF_INET ? SOL_IP : SOL_IPV6, name = family == AF_INET ? IP_RECVERR : IPV6_RECVERR;
		union end closed = closed_end(family), reporter = { 0 };
		int fd = udp_socket(family);
		OK(set_option(fd, level, name, 1));
		CHECK_ERRNO(recv(fd, NULL, 0, MSG_ERRQUEUE), EAGAIN);
		CHECK_EQ(send_end(fd, closed, "lost", 4), 4);
		struct delivery *got = take_delivery(fd, MSG_ERRQUEUE);
		const struct sock_extended_err *error = control_of(got, level, name);
		CHECK_STR((char *)got->bytes, "lost");
		CHECK_EQ(got->header.msg_flags, MSG_ERRQUEUE);
		CHECK_EQ(got->from.in.sin_port, closed.in.sin_port);
		CHECK_EQ(error->ee_errno, ECONNREFUSED);
		CHECK_EQ(error->ee_origin, family == AF_INET ? SO_EE_ORIGIN_ICMP : SO_EE_ORIGIN_ICMP6);
		memcpy(&reporter, error + 1, got->header.msg_namelen);
		CHECK_STR(address_of(reporter), loopback_of(family));
	}
}

TEST(an_ipv6_socket_serves_ipv4_unless_it_is_told_not_to)
{
	int both = udp_socket(AF_INET6), only = udp_socket(AF_INET6), plain = udp_at("127.0.0.1");
	OK(set_option(both, SOL_IPV6, IPV6_V6ONLY, 0));
	OK(set_option(only, SOL_IPV6, IPV6_V6ONLY, 1));
	CHECK_EQ(send_end(both, own_end(plain), "x", 1), 1);
	CHECK_EQ(send_end(plain, take_delivery(plain, 0)->from, "y", 1), 1);
	CHECK_STR(address_of(take_delivery(both, 0)->from), "::ffff:127.0.0.1");
	CHECK_ERRNO(set_option(both, SOL_IPV6, IPV6_V6ONLY, 1), EINVAL);
	CHECK_ERRNO(bind_end(udp_socket(AF_INET), end_at("127.0.0.1", own_port(both))), EADDRINUSE);

	CHECK_ERRNO(bind_end(only, end_at("::ffff:127.0.0.1", 0)), EINVAL);
	OK(bind_end(only, end_at("::", own_port(plain))));
	CHECK_ERRNO(send_end(only, end_at("::ffff:127.0.0.1", own_port(plain)), "x", 1), ENETUNREACH);
}

TEST(bind_checks_its_address)
{
	int fd = udp_socket(AF_INET);
	union end end = end_at("127.0.0.1", 0);
	CHECK_ERRNO(bind(fd, &end.any, 8), EINVAL);
	CHECK_ERRNO(bind_end(fd, end_at("::1", 0)), EAFNOSUPPORT);
	CHECK_ERRNO(bind_end(fd, end_at("203.0.113.77", 0)), EADDRNOTAVAIL);
	CHECK_ERRNO(bind_end(udp_socket(AF_INET6), end_at("fe80::1", 0)), EINVAL);
	OK(set_option(fd, SOL_IP, IP_FREEBIND, 1));
	OK(bind_end(fd, end_at("203.0.113.77", 0)));
	CHECK_ERRNO(bind_end(fd, end), EINVAL);
}

TEST(a_low_port_needs_a_privilege)
{
	if (strcmp(read_file("/proc/sys/net/ipv4/ip_unprivileged_port_start"), "1024\n") != 0)
		test_skip("low ports are open to all here");
	if (geteuid() == 0)
		OK(setuid(65534));
	CHECK_ERRNO(bind_end(udp_socket(AF_INET), end_at("127.0.0.1", 1023)), EACCES);
}

static int sharing_socket(int option)
{
	int fd = udp_socket(AF_INET);
	set_int(fd, option, 1);
	return fd;
}

TEST(a_port_is_shared_only_by_agreement_and_the_closest_match_receives)
{
	int wide = sharing_socket(SO_REUSEADDR), narrow = sharing_socket(SO_REUSEADDR), sender = udp_socket(AF_INET);
	OK(bind_end(narrow, end_at("127.0.0.2", 0)));
	int port = own_port(narrow);
	CHECK_ERRNO(bind_end(udp_socket(AF_INET), end_at("0.0.0.0", port)), EADDRINUSE);
	CHECK_ERRNO(bind_end(sharing_socket(SO_REUSEPORT), end_at("127.0.0.2", port)), EADDRINUSE);
	OK(bind_end(wide, end_at("0.0.0.0", port)));
	OK(send_end(sender, end_at("127.0.0.2", port), "narrow", 6));
	OK(send_end(sender, end_at("127.0.0.3", port), "wide", 4));
	CHECK_STR(HEAR(wide), "wide");
	CHECK_STR(HEAR(narrow), "narrow");
}

TEST(reuseport_spreads_flows_and_keeps_each_together)
{
	struct pollfd group[2] = { { sharing_socket(SO_REUSEPORT), POLLIN, 0 },
				   { sharing_socket(SO_REUSEPORT), POLLIN, 0 } };
	OK(bind_end(group[0].fd, end_at("127.0.0.1", 0)));
	OK(bind_end(group[1].fd, own_end(group[0].fd)));
	int seconds = 0;
	for (int flow = 0; flow < 64; flow++) {
		int sender = sender_to(group[0].fd);
		say(sender, "a");
		say(sender, "b");
		CHECK_EQ(poll(group, 2, -1), 1);
		bool second = group[1].revents;
		CHECK_STR(HEAR(group[second].fd), "a");
		CHECK_STR(HEAR(group[second].fd), "b");
		seconds += second;
	}
	CHECK(seconds > 0 && seconds < 64);
}

TEST(control_messages_describe_an_ipv4_datagram)
{
	int receiver = udp_at("127.0.0.5"), sender = sender_to(receiver);
	OK(set_option(receiver, SOL_IP, IP_PKTINFO, 1));
	OK(set_option(receiver, SOL_IP, IP_RECVTTL, 1));
	OK(set_option(receiver, SOL_IP, IP_RECVTOS, 1));
	OK(set_option(sender, SOL_IP, IP_TTL, 7));
	OK(set_option(sender, SOL_IP, IP_TOS, 0x10));
	say(sender, "x");
	struct delivery *got = take_delivery(receiver, 0);
	const struct in_pktinfo *info = control_of(got, SOL_IP, IP_PKTINFO);
	CHECK_EQ(info->ipi_ifindex, 1);
	CHECK_STR(inet_ntoa(info->ipi_addr), "127.0.0.5");
	CHECK_EQ(*(const int *)control_of(got, SOL_IP, IP_TTL), 7);
	CHECK_EQ(*(const uint8_t *)control_of(got, SOL_IP, IP_TOS), 0x10);
}

static ssize_t send_with(int fd, int level, int type, const void *value, size_t size)
{
	_Alignas(struct cmsghdr) uint8_t control[64] = { 0 };
	struct msghdr header = { NULL, 0, &(struct iovec){ "x", 1 }, 1, control, CMSG_SPACE(size), 0 };
	memcpy(control, &(struct cmsghdr){ CMSG_LEN(size), level, type }, sizeof(struct cmsghdr));
	memcpy(control + CMSG_LEN(0), value, size);
	return sendmsg(fd, &header, 0);
}

TEST(control_messages_choose_the_source_and_the_hop_limit)
{
	int receiver = udp_at("127.0.0.1");
	struct in_pktinfo info = { .ipi_spec_dst = end_at("127.0.0.8", 0).in.sin_addr };
	CHECK_EQ(send_with(sender_to(receiver), SOL_IP, IP_PKTINFO, &info, sizeof(info)), 1);
	CHECK_STR(address_of(take_delivery(receiver, 0)->from), "127.0.0.8");

	receiver = udp_at("::1");
	OK(set_option(receiver, SOL_IPV6, IPV6_RECVHOPLIMIT, 1));
	OK(set_option(receiver, SOL_IPV6, IPV6_RECVPKTINFO, 1));
	CHECK_ERRNO(send_with(sender_to(receiver), SOL_IPV6, IPV6_HOPLIMIT, &(int){ 256 }, sizeof(int)), EINVAL);
	CHECK_EQ(send_with(sender_to(receiver), SOL_IPV6, IPV6_HOPLIMIT, &(int){ 9 }, sizeof(int)), 1);
	struct delivery *got = take_delivery(receiver, 0);
	CHECK_EQ(*(const int *)control_of(got, SOL_IPV6, IPV6_HOPLIMIT), 9);
	CHECK_EQ(((const struct in6_pktinfo *)control_of(got, SOL_IPV6, IPV6_PKTINFO))->ipi6_ifindex, 1);
}

TEST(a_broadcast_needs_leave_and_reaches_every_socket)
{
	int first = sharing_socket(SO_REUSEADDR), second = sharing_socket(SO_REUSEADDR), sender = udp_socket(AF_INET);
	OK(bind_end(first, end_at("127.255.255.255", 0)));
	OK(bind_end(second, own_end(first)));
	CHECK_ERRNO(send_end(sender, own_end(first), "all", 3), EACCES);
	set_int(sender, SO_BROADCAST, 1);
	CHECK_EQ(send_end(sender, own_end(first), "all", 3), 3);
	CHECK_STR(HEAR(first), "all");
	CHECK_STR(HEAR(second), "all");
}

TEST(a_multicast_on_loopback_reaches_the_members)
{
	int member = udp_at("239.255.0.1"), sender = udp_at("127.0.0.1");
	struct ip_mreqn request = { own_end(member).in.sin_addr, .imr_ifindex = 1 };
	OK(setsockopt(member, SOL_IP, IP_ADD_MEMBERSHIP, &request, sizeof(request)));
	CHECK_ERRNO(setsockopt(member, SOL_IP, IP_ADD_MEMBERSHIP, &request, sizeof(request)), EADDRINUSE);
	OK(setsockopt(sender, SOL_IP, IP_MULTICAST_IF, &request, sizeof(request)));
	CHECK_EQ(send_end(sender, own_end(member), "group", 5), 5);
	CHECK_STR(HEAR(member), "group");
	OK(setsockopt(member, SOL_IP, IP_DROP_MEMBERSHIP, &request, sizeof(request)));
	CHECK_ERRNO(setsockopt(member, SOL_IP, IP_DROP_MEMBERSHIP, &request, sizeof(request)), EADDRNOTAVAIL);
}

TEST(corked_sends_make_one_datagram)
{
	int receiver = udp_at("127.0.0.1"), sender = sender_to(receiver);
	CHECK_EQ(send(sender, "a", 1, MSG_MORE), 1);
	say(sender, "b");
	CHECK_STR(HEAR(receiver), "ab");
	OK(set_option(sender, SOL_UDP, UDP_CORK, 1));
	say(sender, "c");
	say(sender, "d");
	OK(set_option(sender, SOL_UDP, UDP_CORK, 0));
	CHECK_STR(HEAR(receiver), "cd");
}

TEST(a_full_buffer_drops_what_follows)
{
	int receiver = udp_at("127.0.0.1"), sender = sender_to(receiver), kept = 0;
	set_int(receiver, SO_RCVBUF, 4096);
	for (int i = 0; i < 200; i++)
		CHECK_EQ(send(sender, "", 0, 0), 0);
	OK(poll(&(struct pollfd){ receiver, POLLIN, 0 }, 1, -1));
	while (recv(receiver, NULL, 0, MSG_DONTWAIT) == 0)
		kept++;
	CHECK(kept > 0 && kept < 100);
}

TEST(shutdown_wakes_a_reader_even_without_a_peer)
{
	int fd = udp_at("127.0.0.1");
	pid_t child = MEANWHILE(CHECK_ERRNO(shutdown(fd, SHUT_RDWR), ENOTCONN));
	CHECK_STR(HEAR(fd), "");
	CHECK_EQ(wait_for(child), 0);
	CHECK_ERRNO(send_end(fd, own_end(fd), "x", 1), EPIPE);
}

TEST(options_have_defaults_and_ranges)
{
	int fd = udp_socket(AF_INET), six = udp_socket(AF_INET6), value;
	CHECK_EQ(get_option(fd, SOL_IP, IP_TTL), 64);
	CHECK_EQ(get_option(fd, SOL_IP, IP_MULTICAST_LOOP), 1);
	CHECK_EQ(get_option(six, SOL_IPV6, IPV6_MULTICAST_HOPS), 1);
	CHECK_ERRNO(set_option(fd, SOL_IP, IP_TTL, 0), EINVAL);
	CHECK_ERRNO(set_option(fd, SOL_IP, IP_MTU_DISCOVER, -1), EINVAL);
	CHECK_ERRNO(set_option(six, SOL_IPV6, IPV6_TCLASS, 256), EINVAL);
	CHECK_ERRNO(set_option(fd, SOL_IPV6, IPV6_V6ONLY, 1), ENOPROTOOPT);
	CHECK_ERRNO(set_option(fd, SOL_IP, 9999, 1), ENOPROTOOPT);
	OK(setsockopt(fd, SOL_IP, IP_MULTICAST_TTL, &(uint8_t){ 5 }, 1));
	CHECK_EQ(get_option(fd, SOL_IP, IP_MULTICAST_TTL), 5);
	CHECK_ERRNO(getsockopt(fd, SOL_IP, IP_MTU, &value, &(socklen_t){ sizeof(value) }), ENOTCONN);
	CHECK_EQ(get_option(sender_to(udp_at("127.0.0.1")), SOL_IP, IP_MTU), 65535);
	CHECK_ERRNO(socket(AF_INET, SOCK_DGRAM, IPPROTO_TCP), EPROTONOSUPPORT);
	CHECK_ERRNO(socket(AF_INET, SOCK_RDM, 0), ESOCKTNOSUPPORT);
}

TEST(a_socket_can_be_bound_to_a_device)
{
	int fd = udp_at("127.0.0.1");
	char name[IFNAMSIZ] = "";
	CHECK_ERRNO(setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, "no-such", 7), ENODEV);
	OK(setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, "lo", 2));
	OK(getsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, name, &(socklen_t){ sizeof(name) }));
	CHECK_STR(name, "lo");
	say(sender_to(fd), "x");
	CHECK_STR(HEAR(fd), "x");
}

TEST(proc_lists_the_socket_and_loopback)
{
	char row[64];
	snprintf(row, sizeof(row), ": 0200007F:%04X 00000000:0000 07 ", own_port(udp_at("127.0.0.2")));
	CHECK(strstr(read_file("/proc/net/udp"), row));
	snprintf(row, sizeof(row), ": 00000000000000000000000001000000:%04X ", own_port(udp_at("::1")));
	CHECK(strstr(read_file("/proc/net/udp6"), row));
	CHECK(strstr(read_file("/proc/net/if_inet6"), "00000000000000000000000000000001 01 80 10 80       lo\n"));
	CHECK(strstr(read_file("/proc/net/dev"), "\n    lo: "));
	CHECK(strstr(read_file("/proc/net/snmp"), "\nUdp: InDatagrams NoPorts InErrors OutDatagrams"));
	CHECK_STR(read_file("/sys/class/net/lo/ifindex"), "1\n");
}
