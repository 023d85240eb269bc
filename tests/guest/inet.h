/* What the tests of datagram sockets over IP share. They use only loopback. */
#pragma once

#include <arpa/inet.h>

#include "tests/guest/sockets.h"

#define for_each_family(family) for (int family = AF_INET; family; (family) = (family) == AF_INET ? AF_INET6 : 0)

union end {
	struct sockaddr any;
	struct sockaddr_in in;
	struct sockaddr_in6 in6;
};

static inline union end end_at(const char *address, int port)
{
	union end end = { .in6 = { .sin6_family = strchr(address, ':') ? AF_INET6 : AF_INET,
				   .sin6_port = htons(port) } };
	int family = end.any.sa_family;
	CHECK_EQ(inet_pton(family, address, family == AF_INET ? (void *)&end.in.sin_addr : &end.in6.sin6_addr), 1);
	return end;
}

static inline const char *loopback_of(int family)
{
	return family == AF_INET ? "127.0.0.1" : "::1";
}

static inline const char *address_of(union end end)
{
	static char text[INET6_ADDRSTRLEN];
	int family = end.any.sa_family;
	return inet_ntop(family, family == AF_INET ? (void *)&end.in.sin_addr : &end.in6.sin6_addr, text, sizeof(text));
}

static inline union end own_end(int fd)
{
	union end end = { 0 };
	OK(getsockname(fd, &end.any, &(socklen_t){ sizeof(end) }));
	return end;
}

static inline int own_port(int fd)
{
	return ntohs(own_end(fd).in.sin_port);
}

static inline int bind_end(int fd, union end end)
{
	return bind(fd, &end.any, sizeof(end));
}

static inline int connect_end(int fd, union end end)
{
	return connect(fd, &end.any, sizeof(end));
}

static inline ssize_t send_end(int fd, union end end, const void *bytes, size_t length)
{
	return sendto(fd, bytes, length, 0, &end.any, sizeof(end));
}

static inline int set_option(int fd, int level, int name, int value)
{
	return setsockopt(fd, level, name, &value, sizeof(value));
}

static inline int get_option(int fd, int level, int name)
{
	int value;
	OK(getsockopt(fd, level, name, &value, &(socklen_t){ sizeof(value) }));
	return value;
}

static inline int udp_socket(int family)
{
	int fd = socket(family, SOCK_DGRAM, 0);
	if (family == AF_INET6 && access("/proc/net/if_inet6", F_OK) < 0)
		test_skip("no IPv6");
	return OK(fd);
}

static inline int udp_at(const char *address)
{
	union end end = end_at(address, 0);
	int fd = udp_socket(end.any.sa_family);
	OK(bind_end(fd, end));
	return fd;
}

/* One recvmsg(). */
struct delivery {
	ssize_t length;
	uint8_t bytes[256];
	union end from;
	struct iovec piece;
	struct msghdr header;
	_Alignas(struct cmsghdr) uint8_t control[256];
};

/* It lasts until the next call. */
static inline struct delivery *take_delivery(int fd, int flags)
{
	static struct delivery got;
	got = (struct delivery){
		.piece = { got.bytes, sizeof(got.bytes) - 1 },
		.header = { &got.from, sizeof(got.from), &got.piece, 1, got.control, sizeof(got.control), 0 },
	};
	OK(poll(&(struct pollfd){ fd, flags & MSG_ERRQUEUE ? 0 : POLLIN, 0 }, 1, -1));
	got.length = OK(recvmsg(fd, &got.header, flags));
	return &got;
}

static inline const void *control_of(struct delivery *got, int level, int type)
{
	for (struct cmsghdr *item = CMSG_FIRSTHDR(&got->header); item; item = CMSG_NXTHDR(&got->header, item))
		if (item->cmsg_level == level && item->cmsg_type == type)
			return CMSG_DATA(item);
	test_fail(__FILE__, __LINE__, "no control message %d of level %d", type, level);
}
