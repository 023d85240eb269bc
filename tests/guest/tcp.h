/* What the tests of TCP share. They use only loopback, and only ports that the kernel has given them. */
#pragma once

#include <arpa/inet.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <stdio.h>

#include "tests/guest/sockets.h"

#define PATIENCE_MS 8000

union tcp_address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

static inline union tcp_address tcp_address(const char *text, int port)
{
	union tcp_address address = { .v6 = { .sin6_family = strchr(text, ':') ? AF_INET6 : AF_INET, htons(port) } };
	void *bytes = address.any.sa_family == AF_INET ? (void *)&address.v4.sin_addr : &address.v6.sin6_addr;
	CHECK_EQ(inet_pton(address.any.sa_family, text, bytes), 1);
	return address;
}

static inline int tcp_socket(int family, int flags)
{
	int fd = socket(family, SOCK_STREAM | flags, 0);
	if (fd < 0 && errno == EAFNOSUPPORT && family == AF_INET6)
		test_skip("this kernel has no IPv6");
	return OK(fd);
}

static inline int tcp_bind(int fd, const char *text, int port)
{
	union tcp_address address = tcp_address(text, port);
	return bind(fd, &address.any, sizeof(address));
}

static inline int tcp_connect(int fd, const char *text, int port)
{
	union tcp_address address = tcp_address(text, port);
	return connect(fd, &address.any, sizeof(address));
}

static inline int tcp_port(int fd)
{
	union tcp_address address = { 0 };
	OK(getsockname(fd, &address.any, &(socklen_t){ sizeof(address) }));
	return ntohs(address.v4.sin_port);
}

static inline int tcp_bound(const char *text)
{
	int fd = tcp_socket(tcp_address(text, 0).any.sa_family, 0), result = tcp_bind(fd, text, 0);
	if (result < 0 && errno == EADDRNOTAVAIL && strchr(text, ':'))
		test_skip("loopback has no IPv6 address");
	OK(result);
	return fd;
}

static inline int tcp_listener(const char *text, int backlog)
{
	int fd = tcp_bound(text);
	OK(listen(fd, backlog));
	return fd;
}

static inline int tcp_client(int listener)
{
	int fd = tcp_socket(AF_INET, 0);
	OK(tcp_connect(fd, "127.0.0.1", tcp_port(listener)));
	return fd;
}

/* `a` is the client. */
static inline struct pair tcp_pair(void)
{
	int listener = tcp_listener("127.0.0.1", 1), client = tcp_client(listener);
	int server = OK(accept(listener, NULL, NULL));
	OK(close(listener));
	return (struct pair){ client, server };
}

static inline void await_events(int fd, short events)
{
	struct pollfd entry = { fd, events, 0 };
	CHECK_EQ(poll(&entry, 1, PATIENCE_MS), 1);
}

static inline int tcp_set(int fd, int name, int value)
{
	return setsockopt(fd, IPPROTO_TCP, name, &value, sizeof(value));
}

static inline int tcp_get(int fd, int name)
{
	int value;
	OK(getsockopt(fd, IPPROTO_TCP, name, &value, &(socklen_t){ sizeof(value) }));
	return value;
}

static inline struct tcp_info tcp_info_of(int fd)
{
	struct tcp_info info;
	OK(getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){ sizeof(info) }));
	return info;
}

#define AWAIT(condition)                                                      \
	do {                                                                  \
		for (int left_ = PATIENCE_MS; left_ && !(condition); left_--) \
			sleep_ms(1);                                          \
		CHECK(condition);                                             \
	} while (0)

static inline void set_linger(int fd, int seconds)
{
	OK(setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){ 1, seconds }, sizeof(struct linger)));
}
