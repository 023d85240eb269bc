/* Route netlink, sock_diag and the interface ioctls. Only loopback is looked at, and nothing is changed. */
#include <arpa/inet.h>
#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/sockios.h>
#include <linux/unix_diag.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <netinet/tcp.h>
#include <sys/stat.h>

#include "tests/guest/sockets.h"

#define SEQUENCE 77
#define NO_SUCH_INDEX 0x7fffffff

static int netlink_socket(int protocol)
{
	return OK(socket(AF_NETLINK, SOCK_RAW, protocol));
}

static uint32_t port_of(int fd)
{
	struct sockaddr_nl address = { 0 };
	OK(getsockname(fd, (struct sockaddr *)&address, &(socklen_t){ sizeof(address) }));
	return address.nl_pid;
}

static int bind_port(int fd, uint32_t port)
{
	struct sockaddr_nl address = { .nl_family = AF_NETLINK, .nl_pid = port };
	return bind(fd, (struct sockaddr *)&address, sizeof(address));
}

static void ask(int fd, int type, int flags, const void *body, size_t length)
{
	struct nlmsghdr header = { NLMSG_LENGTH(length), type, NLM_F_REQUEST | flags, SEQUENCE, 0 };
	struct iovec parts[] = { { &header, sizeof(header) }, { (void *)body, length } };
	CHECK_EQ(sendmsg(fd, &(struct msghdr){ .msg_iov = parts, .msg_iovlen = 2 }, 0), header.nlmsg_len);
}
#define ASK(fd, type, flags, ...) ask(fd, type, flags, &(__VA_ARGS__), sizeof(__VA_ARGS__))

/* The next message, which lasts until the one after it is asked for. */
static struct nlmsghdr *next_answer(int fd)
{
	static uint32_t buffer[8192];
	static struct nlmsghdr *message;
	static int left;
	if (message)
		message = NLMSG_NEXT(message, left);
	if (!message || !NLMSG_OK(message, (unsigned)left)) {
		left = OK(recv(fd, buffer, sizeof(buffer), 0));
		message = (struct nlmsghdr *)buffer;
	}
	CHECK(message->nlmsg_seq == SEQUENCE && message->nlmsg_pid == port_of(fd));
	return message;
}

static int next_error(int fd)
{
	struct nlmsghdr *answer = next_answer(fd);
	CHECK_EQ(answer->nlmsg_type, NLMSG_ERROR);
	const struct nlmsgerr *error = NLMSG_DATA(answer);
	CHECK_EQ(error->msg.nlmsg_seq, SEQUENCE);
	return -error->error;
}

/* The next message of a dump, or NULL after the last. */
static struct nlmsghdr *next_row(int fd)
{
	struct nlmsghdr *answer = next_answer(fd);
	if (answer->nlmsg_type == NLMSG_ERROR)
		test_skip("this kernel cannot list those");
	CHECK(answer->nlmsg_flags & NLM_F_MULTI);
	return answer->nlmsg_type == NLMSG_DONE ? NULL : answer;
}

static const void *attribute(struct nlmsghdr *message, size_t fixed_size, int type)
{
	unsigned left = NLMSG_PAYLOAD(message, fixed_size);
	struct rtattr *item = (struct rtattr *)((char *)NLMSG_DATA(message) + fixed_size);
	while (RTA_OK(item, left) && item->rta_type != type)
		item = RTA_NEXT(item, left);
	CHECK(RTA_OK(item, left));
	return RTA_DATA(item);
}

static uint32_t attribute_u32(struct nlmsghdr *message, size_t fixed_size, int type)
{
	return *(const uint32_t *)attribute(message, fixed_size, type);
}

TEST(netlink_ports_are_unique)
{
	int first = netlink_socket(NETLINK_ROUTE), second = netlink_socket(NETLINK_ROUTE);
	CHECK_EQ(port_of(first), 0);
	OK(bind_port(first, 0));
	CHECK_ERRNO(bind_port(second, port_of(first)), EADDRINUSE);
	OK(bind_port(second, 0));
	CHECK(port_of(second) != 0 && port_of(second) != port_of(first));
	CHECK_ERRNO(bind_port(second, port_of(first)), EINVAL);
	CHECK_ERRNO(socket(AF_NETLINK, SOCK_STREAM, NETLINK_ROUTE), ESOCKTNOSUPPORT);
	CHECK_ERRNO(listen(first, 1), EOPNOTSUPP);
}

TEST(netlink_dump_of_links_has_loopback)
{
	int fd = netlink_socket(NETLINK_ROUTE), found = 0;
	ASK(fd, RTM_GETLINK, NLM_F_DUMP, (struct rtgenmsg){ AF_UNSPEC });
	CHECK(recv(fd, NULL, 0, MSG_PEEK | MSG_TRUNC) > 0);
	for (struct nlmsghdr *row; (row = next_row(fd));) {
		const struct ifinfomsg *link = NLMSG_DATA(row);
		if (link->ifi_type != ARPHRD_LOOPBACK)
			continue;
		CHECK_STR(attribute(row, sizeof(*link), IFLA_IFNAME), "lo");
		CHECK(link->ifi_index == 1 && link->ifi_flags & IFF_LOOPBACK && link->ifi_flags & IFF_RUNNING);
		found++;
	}
	CHECK_EQ(found, 1);
}

TEST(netlink_finds_a_link_by_name_and_acknowledges)
{
	struct {
		struct ifinfomsg link;
		struct rtattr header;
		char name[4];
	} body = { .header = { RTA_LENGTH(3), IFLA_IFNAME }, .name = "lo" };
	int fd = netlink_socket(NETLINK_ROUTE);
	ASK(fd, RTM_GETLINK, NLM_F_ACK, body);
	struct nlmsghdr *answer = next_answer(fd);
	CHECK(answer->nlmsg_type == RTM_NEWLINK && answer->nlmsg_flags == 0);
	CHECK_EQ(attribute_u32(answer, sizeof(body.link), IFLA_MTU), 65536);
	CHECK_EQ(next_error(fd), 0);
}

TEST(netlink_looks_up_the_route_to_loopback)
{
	struct {
		struct rtmsg route;
		struct rtattr header;
		uint32_t address;
	} body = { { .rtm_family = AF_INET, .rtm_dst_len = 32 }, { RTA_LENGTH(4), RTA_DST }, htonl(INADDR_LOOPBACK) };
	int fd = netlink_socket(NETLINK_ROUTE);
	ASK(fd, RTM_GETROUTE, 0, body);
	struct nlmsghdr *answer = next_answer(fd);
	CHECK_EQ(((struct rtmsg *)NLMSG_DATA(answer))->rtm_type, RTN_LOCAL);
	CHECK_EQ(attribute_u32(answer, sizeof(body.route), RTA_OIF), 1);
	CHECK_EQ(attribute_u32(answer, sizeof(body.route), RTA_PREFSRC), body.address);
}

TEST(netlink_answers_bad_requests_with_errors)
{
	int fd = netlink_socket(NETLINK_ROUTE);
	ASK(fd, RTM_GETLINK, 0, (struct ifinfomsg){ .ifi_index = NO_SUCH_INDEX });
	CHECK_EQ(next_error(fd), ENODEV);
	ASK(fd, RTM_GETLINK, 0, (uint32_t){ 0 });
	CHECK_EQ(next_error(fd), EINVAL);
	ASK(fd, RTM_GETLINK + 4000, 0, (uint32_t){ 0 });
	CHECK_EQ(next_error(fd), EOPNOTSUPP);
	struct nlmsghdr too_long = { 1000, RTM_GETLINK, NLM_F_REQUEST | NLM_F_DUMP, SEQUENCE, 0 };
	CHECK_EQ(write(fd, &too_long, sizeof(too_long)), sizeof(too_long));
	CHECK_EQ(events_of(fd), POLLOUT);
}

TEST(netlink_changes_need_privilege)
{
	give_up_root();
	int fd = netlink_socket(NETLINK_ROUTE);
	ASK(fd, RTM_SETLINK, 0, (struct ifinfomsg){ .ifi_index = NO_SUCH_INDEX });
	CHECK_EQ(next_error(fd), EPERM);
	CHECK_ERRNO(ioctl(fd, SIOCSIFMTU, &(struct ifreq){ .ifr_name = "no-such-link" }), EPERM);
}

TEST(netlink_reports_answers_that_had_no_room)
{
	int fd = netlink_socket(NETLINK_ROUTE);
	set_int(fd, SO_RCVBUF, 0);
	for (int i = 0; i < 20; i++)
		ASK(fd, RTM_GETLINK, 0, (struct ifinfomsg){ .ifi_index = 1 });
	CHECK_ERRNO(recv(fd, NULL, 0, 0), ENOBUFS);
	CHECK_EQ(next_answer(fd)->nlmsg_type, RTM_NEWLINK);
}

TEST(netlink_serves_the_c_library)
{
	struct ifaddrs *list;
	int found = 0;
	OK(getifaddrs(&list));
	for (const struct ifaddrs *item = list; item; item = item->ifa_next) {
		const struct sockaddr_in *address = (void *)item->ifa_addr, *mask = (void *)item->ifa_netmask;
		if (!address || address->sin_family != AF_INET || address->sin_addr.s_addr != htonl(INADDR_LOOPBACK))
			continue;
		CHECK_STR(item->ifa_name, "lo");
		CHECK_STR(inet_ntoa(mask->sin_addr), "255.0.0.0");
		found++;
	}
	CHECK_EQ(found, 1);
	CHECK_EQ(if_nametoindex("lo"), 1);
	CHECK_STR(if_indextoname(1, (char[IF_NAMESIZE]){ 0 }), "lo");
	CHECK_EQ(if_nametoindex("no-such-link"), 0);
}

static const char *address_in(const struct ifreq *request)
{
	struct sockaddr_in address;
	memcpy(&address, &request->ifr_addr, sizeof(address));
	return inet_ntoa(address.sin_addr);
}

TEST(interface_ioctls_describe_loopback)
{
	int fd = OK(socket(AF_INET, SOCK_DGRAM, 0));
	struct ifreq request = { .ifr_name = "lo" };
	OK(ioctl(fd, SIOCGIFFLAGS, &request));
	CHECK_EQ(request.ifr_flags, IFF_UP | IFF_LOOPBACK | IFF_RUNNING);
	OK(ioctl(fd, SIOCGIFHWADDR, &request));
	CHECK_EQ(request.ifr_hwaddr.sa_family, ARPHRD_LOOPBACK);
	OK(ioctl(fd, SIOCGIFADDR, &request));
	CHECK_STR(address_in(&request), "127.0.0.1");
	OK(ioctl(fd, SIOCGIFNETMASK, &request));
	CHECK_STR(address_in(&request), "255.0.0.0");
	CHECK_ERRNO(ioctl(fd, SIOCGIFMTU, &(struct ifreq){ .ifr_name = "no-such-link" }), ENODEV);
	CHECK_ERRNO(ioctl(fd, SIOCGIFMTU, NULL), EFAULT);
}

/* psutil asks every interface, and takes any other error for a failure. */
TEST(loopback_has_no_link_speed)
{
	struct ethtool_cmd settings = { .cmd = ETHTOOL_GSET };
	struct ifreq request = { .ifr_name = "lo", .ifr_data = (void *)&settings };
	CHECK_ERRNO(ioctl(OK(socket(AF_INET, SOCK_DGRAM, 0)), SIOCETHTOOL, &request), EOPNOTSUPP);
}

TEST(interface_list_fills_whole_entries)
{
	int fd = OK(socket(AF_INET, SOCK_DGRAM, 0));
	struct ifreq entries[2];
	struct ifconf list = { 0 };
	OK(ioctl(fd, SIOCGIFCONF, &list));
	CHECK(list.ifc_len > 0 && list.ifc_len % sizeof(*entries) == 0);
	list = (struct ifconf){ sizeof(entries) - 1, { .ifcu_req = entries } };
	OK(ioctl(fd, SIOCGIFCONF, &list));
	CHECK_EQ(list.ifc_len, sizeof(*entries));
	CHECK_STR(entries[0].ifr_name, "lo");
	CHECK_STR(address_in(entries), "127.0.0.1");
	list.ifc_req = (void *)-4096;
	CHECK_ERRNO(ioctl(fd, SIOCGIFCONF, &list), EFAULT);
}

static uint32_t number_of(int fd)
{
	struct stat st;
	OK(fstat(fd, &st));
	return st.st_ino;
}

TEST(sock_diag_lists_a_unix_listener_with_its_backlog)
{
	int listener = listener_at("listed", 9), fd = netlink_socket(NETLINK_SOCK_DIAG), found = 0;
	client_of(SOCK_STREAM, "listed");
	ASK(fd, SOCK_DIAG_BY_FAMILY, NLM_F_DUMP,
	    (struct unix_diag_req){ AF_UNIX, .udiag_states = 1 << TCP_LISTEN,
				    .udiag_show = UDIAG_SHOW_NAME | UDIAG_SHOW_RQLEN });
	for (struct nlmsghdr *row; (row = next_row(fd));) {
		const struct unix_diag_msg *entry = NLMSG_DATA(row);
		CHECK_EQ(entry->udiag_state, TCP_LISTEN);
		if (entry->udiag_ino != number_of(listener))
			continue;
		const struct unix_diag_rqlen *queue = attribute(row, sizeof(*entry), UNIX_DIAG_RQLEN);
		CHECK_STR(attribute(row, sizeof(*entry), UNIX_DIAG_NAME), "listed");
		CHECK(queue->udiag_rqueue == 1 && queue->udiag_wqueue == 9);
		found++;
	}
	CHECK_EQ(found, 1);
}

TEST(sock_diag_finds_a_tcp_listener_by_its_port)
{
	int listener = OK(socket(AF_INET, SOCK_STREAM, 0)), fd = netlink_socket(NETLINK_SOCK_DIAG), found = 0;
	struct sockaddr_in address = { AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
	OK(bind(listener, (struct sockaddr *)&address, sizeof(address)));
	OK(getsockname(listener, (struct sockaddr *)&address, &(socklen_t){ sizeof(address) }));
	OK(listen(listener, 9));
	ASK(fd, SOCK_DIAG_BY_FAMILY, NLM_F_DUMP,
	    (struct inet_diag_req_v2){ AF_INET, IPPROTO_TCP, .idiag_states = 1 << TCP_LISTEN,
				       .id.idiag_sport = address.sin_port });
	for (struct nlmsghdr *row; (row = next_row(fd));) {
		const struct inet_diag_msg *entry = NLMSG_DATA(row);
		CHECK_EQ(entry->id.idiag_sport, address.sin_port);
		if (entry->idiag_inode != number_of(listener))
			continue;
		CHECK(entry->id.idiag_src[0] == address.sin_addr.s_addr && entry->idiag_wqueue == 9);
		found++;
	}
	CHECK_EQ(found, 1);
}
