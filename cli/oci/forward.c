/* The sentry chooses only port numbers, and a bounded count of them. It is given connections, never a listener. */
#include "cli/oci/forward.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "cli/util.h"
#include "platform/base/host.h"
#include "sentry/boot/wire.h"

#define SOCKET_FLAGS (SOCK_CLOEXEC | SOCK_NONBLOCK)

/* In the order of their listeners. */
static struct port_list open_ports;

/* Closes `fd`, so a connection that the sentry has no room for is dropped. */
static void pass(int channel, struct control_command command, int fd)
{
	struct descriptors fds = descriptors_none();
	fds.of[BOOT_FD_CONTROL] = fd;
	command_send(channel, command, &fds);
	descriptors_close(&fds);
}

void forward_start(struct pollfd watches[FORWARD_WATCHES], int control)
{
	int ends[2];
	must(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCKET_FLAGS, 0, ends), "forward ports");
	watches[0] = (struct pollfd){ .fd = ends[0], .events = POLLIN };
	pass(control, (struct control_command){ .kind = COMMAND_FORWARD_PORTS }, ends[1]);
}

static bool switch_on(int fd, int level, int option)
{
	return setsockopt(fd, level, option, &(int){ 1 }, sizeof(int)) == 0;
}

/* IP_FREEBIND is for a loopback that is not up yet. */
static int listen_at(uint16_t port)
{
	struct sockaddr_in address = { AF_INET, htons(port), { htonl(INADDR_LOOPBACK) }, { 0 } };
	int fd = socket(AF_INET, SOCK_STREAM | SOCKET_FLAGS, 0);
	if (fd >= 0 && switch_on(fd, SOL_SOCKET, SO_REUSEADDR) && switch_on(fd, IPPROTO_IP, IP_FREEBIND) &&
	    switch_on(fd, IPPROTO_TCP, TCP_NODELAY) && bind(fd, (struct sockaddr *)&address, sizeof(address)) == 0 &&
	    listen(fd, SOMAXCONN) == 0)
		return fd;
	host_close(fd);
	return -1;
}

static void follow(const struct port_list *wanted, struct pollfd *listeners)
{
	for (uint16_t i = open_ports.count; i-- > 0;) {
		if (port_list_has(wanted, open_ports.ports[i]))
			continue;
		uint16_t last = --open_ports.count;
		host_close(listeners[i].fd);
		open_ports.ports[i] = open_ports.ports[last];
		listeners[i] = listeners[last];
		listeners[last].fd = -1;
	}
	for (uint16_t i = 0; i < wanted->count; i++) {
		uint16_t port = wanted->ports[i];
		int fd = port && !port_list_has(&open_ports, port) ? listen_at(port) : -1;
		if (fd < 0)
			continue;
		listeners[open_ports.count] = (struct pollfd){ .fd = fd, .events = POLLIN };
		open_ports.ports[open_ports.count++] = port;
	}
}

/* Anything but a list ends the forwarding for good. */
static void take_list(struct pollfd *channel, struct pollfd *listeners)
{
	struct port_list wanted;
	if (recv(channel->fd, &wanted, sizeof(wanted), MSG_TRUNC) != sizeof(wanted) ||
	    wanted.count > FORWARDED_PORTS_MAX) {
		wanted.count = 0;
		host_close(channel->fd);
		channel->fd = -1;
	}
	follow(&wanted, listeners);
}

void forward_serve(struct pollfd watches[FORWARD_WATCHES])
{
	struct pollfd *channel = &watches[0], *listeners = &watches[1];
	for (uint16_t i = 0; i < open_ports.count; i++) {
		int fd = listeners[i].revents ? accept4(listeners[i].fd, NULL, NULL, SOCKET_FLAGS) : -1;
		struct control_command command = { .kind = COMMAND_TUNNEL, .port = open_ports.ports[i] };
		if (fd >= 0)
			pass(channel->fd, command, fd);
	}
	if (channel->revents)
		take_list(channel, listeners);
}
