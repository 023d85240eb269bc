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
	if (host_write(ports.monitor.fd, &list, sizeof(list)) == -EAGAIN)
		timer_start(timer, clock_monotonic() + SECOND);
}

static void listeners_changed(UNUSED struct waiter *waiter, UNUSED uint32_t events)
{
	if (!timer_started(&ports.soon))
		timer_start(&ports.soon, clock_monotonic() + LIST_DELAY);
}

static void take_connections(struct host_watch *watch, UNUSED uint32_t events)
{
	for (int err = 0; err == 0 || err == -EMFILE;) {
		struct control_command command;
		struct descriptors fds;
		err = command_receive(watch->fd, &command, &fds);
		if (err == 0 && tunnel_to_listener(fds.of[BOOT_FD_CONTROL], 0, NULL, command.port) == 0)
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
