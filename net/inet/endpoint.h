/* What the sockets for UDP, ping and raw ICMP share: their queues of datagrams and of errors, and the
 * choice of a path for each send. Nothing waits to be sent, so they are always writable. */
#pragma once

#include "net/inet/ports.h"

struct abi_in_pktinfo {
	int32_t interface;
	uint32_t local, destination;
};
_Static_assert(sizeof(struct abi_in_pktinfo) == 12, "in_pktinfo");

struct abi_in6_pktinfo {
	struct ip_address address;
	int32_t interface;
};
_Static_assert(sizeof(struct abi_in6_pktinfo) == 20, "in6_pktinfo");

/* One datagram on its way out. */
struct dispatch {
	struct ip_path path;
	struct ip_marks marks;
	uint16_t port;
};

struct endpoint {
	struct ip_socket ip;
	struct port_table *ports; /* NULL for a raw socket */
	struct datagram_queue received, errors;
};

static inline struct endpoint *endpoint_of(struct socket *socket)
{
	return container_of(socket, struct endpoint, ip.socket);
}

/* endpoint.c: ops that the three have in common. */

int endpoint_bind(struct socket *socket, const struct socket_address *address, const struct fs_context *fs);
int endpoint_connect(struct socket *socket, const struct socket_address *address, const struct fs_context *fs);
int endpoint_name(struct socket *socket, bool peer, struct socket_address *out);
int endpoint_shutdown(struct socket *socket, uint32_t directions);
uint32_t endpoint_poll(struct socket *socket);
int64_t endpoint_ioctl(struct socket *socket, uint32_t command, const struct ioctl_arg *arg);
int endpoint_set_option(struct socket *socket, const struct socket_option *option);
/* Frees the structure that starts with the endpoint. */
void endpoint_release(struct socket *socket);

#define ENDPOINT_OPS                                                                                            \
	.connect = endpoint_connect, .name = endpoint_name, .receive = endpoint_receive, .poll = endpoint_poll, \
	.shutdown = endpoint_shutdown, .ioctl = endpoint_ioctl

/* Works out where and how a message goes, and binds a port if there is none. */
MUST_USE int endpoint_plan(struct endpoint *endpoint, const struct message *message, struct dispatch *out);
/* Copies all the message's data to a buffer that lasts until the next call. */
MUST_USE int endpoint_gather(struct message *message, struct iovec *out);
/* Turns the result of sending `length` bytes into that of the call. */
MUST_USE int64_t endpoint_sent(struct endpoint *endpoint, const struct dispatch *dispatch, int err, size_t length);

/* arrivals.c */

int64_t endpoint_receive(struct socket *socket, struct message *message);
/* Queues `prefix` and `data` as one datagram. False if there was no room. */
bool endpoint_deliver(struct endpoint *endpoint, const struct packet_in *packet, const struct ip_flow *flow,
		      struct cursor prefix, struct cursor data);
/* Acts on an error for one of its packets, of which the guest may read `quote`. */
void endpoint_report(struct endpoint *endpoint, const struct ip_error *error, struct cursor quote, nanos now);
void endpoint_report_too_large(struct endpoint *endpoint, const struct dispatch *dispatch);
bool endpoint_queues_errors(const struct endpoint *endpoint, struct ip_address remote);

/* udp.c, ping.c and raw.c */

socket_creator udp_create, ping_create, raw_create;
extern const struct ip_transport udp_transport;
extern struct port_table udp_ports, ping_ports;

/* A datagram, or an error about one, that came in no packet. `flow` is as the receiver sees it. */
void udp_inject(const struct ip_flow *flow, struct cursor data);
void udp_inject_error(const struct ip_flow *flow, int error);

void ping_deliver(const struct packet_in *packet, uint16_t id);
void ping_report(const struct ip_error *error, nanos now);
void raw_deliver(const struct packet_in *packet, uint8_t type);
void raw_report(const struct ip_error *error, nanos now);
void raw_for_each(void (*visit)(struct ip_socket *ip, void *data), void *data);
