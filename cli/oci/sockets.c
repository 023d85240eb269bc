/* Makes and reaches Unix sockets. */
#include "cli/oci/sockets.h"

#include <sys/un.h>

#include "cli/oci/files.h"
#include "platform/base/change_request.h"
#include "platform/base/host.h"

static struct sockaddr_un address_of(int fd, const char *name)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d%s%s", fd, *name ? "/" : "", name);
	return address;
}

static int give_up(int fd)
{
	host_close(fd);
	return -1;
}

int socket_listen(int folder, const char *name)
{
	struct sockaddr_un address = address_of(folder, name);
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 || listen(fd, SOMAXCONN) < 0)
		return give_up(fd);
	return fd;
}

int socket_connect(int folder, const char *name, int type)
{
	struct sockaddr_un address = address_of(folder, name);
	int fd = socket(AF_UNIX, type | SOCK_CLOEXEC, 0);
	return fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ? give_up(fd) : fd;
}

void socket_hand_over(const char *path, int fd, const char *name)
{
	AUTO_CLOSE int place = open(path, O_PATH | O_CLOEXEC);
	AUTO_CLOSE int engine = place < 0 ? -1 : socket_connect(place, "", SOCK_STREAM);
	union descriptor_space space = { .header = { CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS } };
	memcpy(CMSG_DATA(&space.header), &fd, sizeof(fd));
	struct iovec part = { (char *)name, strlen(name) };
	struct msghdr message = {
		.msg_iov = &part, .msg_iovlen = 1, .msg_control = &space, .msg_controllen = sizeof(space)
	};
	if (engine < 0 || sendmsg(engine, &message, MSG_NOSIGNAL) < 0)
		die("cannot send a descriptor to the socket %s: %m", path);
}
