/* The ports of -p. The sentry is given connections and datagrams, never a listener. The guest sees each UDP client as
 * a port of the gateway, and can send only to those that have sent to it. */
#include <stdlib.h>
#include <unistd.h>

#include "cli/audit/audit.h"
#include "cli/warden/network.h"

#define ARRIVALS_AT_ONCE 64
#define PAUSE_AFTER_ERROR (100 * MILLISECOND)
#define MOST_CLIENTS 1024
#define FIRST_CLIENT_PORT 32768

struct listener {
	int socket;
	uint16_t guest_port;
	struct event *readable, *pause;
};

/* A new one takes the place of the oldest. */
static struct client {
	const struct listener *listener; /* NULL for a free place */
	struct host_address address;
	uint64_t audit_number, totals[DIRECTIONS];
} clients[MOST_CLIENTS];

static void listen_again(UNUSED int fd, UNUSED short events, void *listener)
{
	event_add(((struct listener *)listener)->readable, NULL);
}

static void take_connections(int fd, UNUSED short events, void *argument)
{
	struct listener *listener = argument;
	struct egress_message message = { .kind = EGRESS_INBOUND, .flow.local_port = listener->guest_port };
	for (int i = 0; i < ARRIVALS_AT_ONCE; i++) {
		struct host_address peer = { .length = sizeof(peer.in6) };
		int socket = accept4(fd, &peer.any, &peer.length, SOCKET_FLAGS);
		/* Without a descriptor to spare, the connection stays where it is and would wake the loop for ever. */
		if (socket < 0 && errno != EAGAIN && errno != ECONNABORTED) {
			struct timeval time = timeval_of(PAUSE_AFTER_ERROR);
			event_del(listener->readable);
			event_add(listener->pause, &time);
		}
		if (socket < 0)
			return;
		if (stream_reserve())
			stream_start(socket, message, NULL, endpoint_address_of(&peer));
		else
			socket_abort(socket);
	}
}

static void log_client(struct client *client, bool is_leaving)
{
	struct host_text peer = address_text(endpoint_address_of(&client->address).address);
	struct audited_connection audited = { "udp", NULL, peer.text, client->listener->guest_port, true };
	if (is_leaving)
		audit_disconnect(client->audit_number, &audited, client->totals[OUTWARD], client->totals[INWARD], NULL);
	else
		client->audit_number = audit_connect(&audited);
}

static bool is_same_address(const struct host_address *first, const struct host_address *second)
{
	struct endpoint_address a = endpoint_address_of(first), b = endpoint_address_of(second);
	return a.port == b.port && ip_equal(a.address, b.address);
}

static struct client *client_at(const struct listener *listener, const struct host_address *address)
{
	static unsigned next;
	for (struct client *client = clients; client < clients + MOST_CLIENTS && client->listener; client++)
		if (client->listener == listener && is_same_address(&client->address, address))
			return client;
	struct client *client = &clients[next++ % MOST_CLIENTS];
	if (client->listener)
		log_client(client, true);
	*client = (struct client){ listener, .address = *address };
	log_client(client, false);
	return client;
}

static void take_datagrams(int fd, UNUSED short events, void *argument)
{
	static uint8_t bytes[EGRESS_DATAGRAM_MAX];
	const struct listener *listener = argument;
	for (int i = 0; i < ARRIVALS_AT_ONCE; i++) {
		struct host_address peer = { sizeof(peer.in6), .in6 = { 0 } };
		ssize_t length = recvfrom(fd, bytes, sizeof(bytes), 0, &peer.any, &peer.length);
		if (length < 0)
			return;
		if (!throttle_admits(INWARD, (size_t)length))
			continue;
		struct client *client = client_at(listener, &peer);
		struct ip_flow flow = { egress_address(EGRESS_GUEST), egress_address(EGRESS_GATEWAY),
					listener->guest_port, (uint16_t)(FIRST_CLIENT_PORT + (client - clients)) };
		client->totals[INWARD] += (size_t)length;
		link_send_datagram(&flow, (struct cursor){ bytes, (size_t)length }, 0);
	}
}

bool publish_answer(const struct ip_flow *flow, struct cursor data)
{
	unsigned index = (unsigned)flow->remote_port - FIRST_CLIENT_PORT;
	if (!ip_equal(flow->remote, egress_address(EGRESS_GATEWAY)) || index >= MOST_CLIENTS ||
	    !clients[index].listener)
		return false;
	struct client *client = &clients[index];
	if (throttle_admits(OUTWARD, data.left) &&
	    sendto(client->listener->socket, data.pos, data.left, 0, &client->address.any, client->address.length) >= 0)
		client->totals[OUTWARD] += data.left;
	return true;
}

static int listen_at(struct host_address *address, bool is_udp)
{
	int fd = socket(address->any.sa_family, (is_udp ? SOCK_DGRAM : SOCK_STREAM) | SOCKET_FLAGS, 0);
	if (fd < 0)
		return -1;
	if (!is_udp)
		socket_switch_on(fd, SOL_SOCKET, SO_REUSEADDR);
	if (address->any.sa_family == AF_INET6)
		socket_switch_on(fd, IPPROTO_IPV6, IPV6_V6ONLY);
	bool listens = bind(fd, &address->any, address->length) == 0 && (is_udp || listen(fd, SOMAXCONN) == 0) &&
		       getsockname(fd, &address->any, &address->length) == 0;
	return listens ? fd : -1;
}

char *publish(const char *spec)
{
	struct published_port port = published_port_parse(spec);
	struct host_address address = host_address_of(port.host);
	struct host_text host = address_text(port.host.address);
	int fd = listen_at(&address, port.is_udp);
	if (fd < 0)
		die("-p %s: cannot listen on %s: %s; choose another %s", spec,
		    host_port_text(host.text, port.host.port).text, strerror(errno),
		    errno == EADDRNOTAVAIL ? "address" : "port, or 0 for a free one");
	struct listener *listener = warden_alloc(sizeof(*listener));
	*listener = (struct listener){ fd, port.guest_port,
				       warden_event(fd, EV_READ | EV_PERSIST,
						    port.is_udp ? take_datagrams : take_connections, listener),
				       warden_event(-1, 0, listen_again, listener) };
	event_add(listener->readable, NULL);
	return format_string("%s:%u/%s", host_port_text(host.text, endpoint_address_of(&address).port).text,
			     port.guest_port, port.is_udp ? "udp" : "tcp");
}

void publish_close(void)
{
	for (struct client *client = clients; client < clients + MOST_CLIENTS && client->listener; client++)
		log_client(client, true);
}
