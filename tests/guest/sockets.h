/* What the tests of sockets share. */
#pragma once

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stddef.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "tests/guest/test.h"

/* Long enough for a child to have blocked, as a rule. No test depends on it. */
#define SETTLE_MS 30

struct pair {
	int a, b;
};

static inline struct pair pair_of(int type)
{
	int fds[2];
	OK(socketpair(AF_UNIX, type, 0, fds));
	return (struct pair){ fds[0], fds[1] };
}

static inline void say(int fd, const char *text)
{
	CHECK_EQ(write(fd, text, strlen(text)), strlen(text));
}

/* What one recv() of up to `room` bytes gives. */
static inline const char *hear(int fd, size_t room, int flags)
{
	static char text[256];
	text[OK(recv(fd, text, room, flags))] = '\0';
	return text;
}
#define HEAR(fd) hear(fd, 255, 0)

static inline int events_of(int fd)
{
	struct pollfd entry = { fd, POLLIN | POLLOUT | POLLRDHUP | POLLPRI, 0 };
	OK(poll(&entry, 1, 0));
	return entry.revents;
}

static inline int get_int(int fd, int name)
{
	int value;
	OK(getsockopt(fd, SOL_SOCKET, name, &value, &(socklen_t){ sizeof(value) }));
	return value;
}

static inline void set_int(int fd, int name, int value)
{
	OK(setsockopt(fd, SOL_SOCKET, name, &value, sizeof(value)));
}

static inline int ioctl_int(int fd, unsigned long command)
{
	int value;
	OK(ioctl(fd, command, &value));
	return value;
}

static inline struct sockaddr_un path_address(const char *path)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	memcpy(address.sun_path, path, strlen(path));
	return address;
}

static inline int bind_to(int fd, const char *path)
{
	struct sockaddr_un address = path_address(path);
	return bind(fd, (struct sockaddr *)&address, sizeof(address));
}

static inline int connect_to(int fd, const char *path)
{
	struct sockaddr_un address = path_address(path);
	return connect(fd, (struct sockaddr *)&address, sizeof(address));
}

static inline ssize_t send_to(int fd, const char *path, const char *text)
{
	struct sockaddr_un address = path_address(path);
	return sendto(fd, text, strlen(text), 0, (struct sockaddr *)&address, sizeof(address));
}

static inline int unix_socket(int type)
{
	return OK(socket(AF_UNIX, type, 0));
}

static inline int bound_at(int type, const char *path)
{
	int fd = unix_socket(type);
	OK(bind_to(fd, path));
	return fd;
}

static inline int listener_at(const char *path, int backlog)
{
	int fd = bound_at(SOCK_STREAM, path);
	OK(listen(fd, backlog));
	return fd;
}

static inline int client_of(int type, const char *path)
{
	int fd = unix_socket(type);
	OK(connect_to(fd, path));
	return fd;
}

/* Sends until the socket would block, and gives the number of bytes. */
static inline size_t fill_socket(int fd)
{
	static const char block[1024];
	size_t total = 0;
	for (ssize_t count; (count = send(fd, block, sizeof(block), MSG_DONTWAIT)) > 0;)
		total += count;
	CHECK_EQ(errno, EAGAIN);
	return total;
}

static inline void give_up_root(void)
{
	if (geteuid() == 0 && setresuid(65534, 65534, 65534) < 0)
		test_skip("root has no other user to become");
}

/* Runs the statement in a child, once the parent has had time to block. Gives the child's id. */
#define MEANWHILE(statement)                 \
	({                                   \
		pid_t child_ = OK(fork());   \
		if (child_ == 0) {           \
			sleep_ms(SETTLE_MS); \
			statement;           \
			_exit(0);            \
		}                            \
		child_;                      \
	})
