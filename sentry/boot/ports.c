/* Tells the monitor at which ports the guest's loopback takes connections, and tunnels those that it passes back. */
#include <netinet/tcp.h>

#include "net/tcp/tcp.h"
#include "net/tunnel.h"
#include "platform/base/events.h"
#include "platform/base/host.h"
#include "sentry/boot/boot.h"

/* Changes that come close together make one list. */
#define LIST_DELAY (SECOND / 100)

static struct {
	struct host_watch monitor;
	struct waiter waiter;
	struct timer soon;
} ports;

static void note_listener(const struct tcp_report *report, void *data)
{
	struct port_list *list = data;
	const struct ip_socket *ip = report->ip;
	if (report->state == TCP_LISTEN && list->count < FORWARDED_PORTS_MAX &&
	    !port_list_has(list, ip->flow.local_port) &&
	    (ip_socket_covers(ip, ip_loopback(AF_INET)) || ip_socket_covers(ip, ip_loopback(AF_INET6))))
		list->ports[list->count++] = ip->flow.local_port;
}

static void send_list(struct timer *timer)
{
	struct port_list list = { 0 };
	tcp_for_each(note_listener, &list);
	if (host_call(write, ports.monitor.fd, &list, sizeof(list)) == -EAGAIN)
		timer_start(timer, clock_monotonic() + SECOND);
}

static void listeners_changed(UNUSED struct waiter *waiter, UNUSED uint32_t events)
{
	if (!timer_started(&ports.soon))
		timer_start(&ports.soon, clock_monotonic() + LIST_DELAY);
}

static int tunnel_to_loopback(int socket, uint16_t port)
{
	struct socket_address v4 = { sizeof(v4.in), .in = { AF_INET, htons(port), htonl(INADDR_LOOPBACK), { 0 } } };
	struct socket_address v6 = { sizeof(v6.in6), .in6 = { .family = AF_INET6, .port = htons(port) } };
	memcpy(&v6.in6.address, &in6addr_loopback, sizeof(in6addr_loopback));
	AUTO(cred) *cred = cred_new(NULL, NULL, 0);
	if (!cred)
		return -ENOMEM;
	struct caller outsider = { .cred = cred }, *before = current;
	current = &outsider;
	int err = tunnel_open(socket, &v4);
	if (err == -ECONNREFUSED)
		err = tunnel_open(socket, &v6);
	current = before;
	return err;
}

static void take_connections(struct host_watch *watch, UNUSED uint32_t events)
{
	for (int err = 0; err == 0 || err == -EMFILE;) {
		struct control_command command;
		struct descriptors fds;
		err = command_receive(watch->fd, &command, &fds);
		if (err == 0 && tunnel_to_loopback(fds.of[BOOT_FD_CONTROL], command.port) == 0)
			fds.of[BOOT_FD_CONTROL] = -1;
		descriptors_close(&fds);
	}
}

void boot_forward_ports(struct descriptors *fds)
{
	if (ports.monitor.ready)
		return;
	ports.monitor.ready = take_connections;
	ports.soon.fire = send_list;
	ports.waiter = (struct waiter){ .events = POLLIN, .wake = listeners_changed };
	boot_check(host_watch_start(&ports.monitor, fds->of[BOOT_FD_CONTROL], POLLIN), "forward ports");
	fds->of[BOOT_FD_CONTROL] = -1;
	waitq_add(&tcp_listener_changes, &ports.waiter);
}
