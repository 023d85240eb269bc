/* A TCP socket: a connection, joined to a file above and to IP below.
 *
 * Connection code only notes what has happened. tcp_settle() then wakes waiters, sets the timer and frees
 * what nobody needs. Segments between two sockets of this sandbox are never made into packets: they wait
 * in a short queue until tcp_deliver_local(), so that no connection is entered twice. */
#pragma once

#include "net/inet/ports.h"
#include "net/tcp/connection.h"
#include "net/tcp/tcp.h"
#include "platform/base/alloc.h"
#include "platform/base/events.h"
#include "platform/base/hash.h"

/* Well below the number of ephemeral ports, so that a busy client never runs out of those. */
#define TCP_TIME_WAITS_MAX 8192

/* What connect() has told the user so far. */
enum tcp_progress {
	TCP_UNCONNECTED,
	TCP_CONNECTING,
	TCP_CONNECTED
};

/* How far a request to the warden has got. */
enum tcp_dial {
	TCP_NO_DIAL,
	TCP_DIAL_DUE,
	TCP_DIAL_SENT
};

struct tcp_children {
	struct list sockets;
	uint32_t count;
};

struct tcp_socket {
	struct ip_socket ip;
	struct tcp_connection connection;
	struct timer timer;
	uint8_t progress, dial;
	bool stands_in; /* for a peer outside: it is a tunnel's, and the guest does not see it */
	bool wants_room; /* a writer has found none, and is to be woken */
	bool report_unread; /* TCP_INQ */
	int32_t defer_seconds, fast_open_backlog;

	/* From the first SYN until it closes, it is in the table of flows. */
	struct hash_node flow_node;
	struct list node;
	struct tcp_socket *peer; /* the other end, if that is here too */
	struct list time_wait_node;
	bool counted_as_established, counted_as_orphan;

	/* A listener. */
	struct tcp_children opening, ready;
	uint32_t backlog;
	nanos cookies_until;

	/* A connection that is yet to be accepted. */
	struct tcp_socket *listener;
	struct tcp_children *siblings;
	struct list sibling_node;
	nanos deferred_until; /* or 0 */
};

static inline struct tcp_socket *tcp_of(struct socket *socket)
{
	return container_of(socket, struct tcp_socket, ip.socket);
}

/* table.c: the life of a socket. */

extern struct port_table tcp_ports;
extern struct list tcp_connections;

MUST_USE struct tcp_socket *tcp_socket_new(void);
struct tcp_socket *tcp_find(const struct ip_flow *flow);
/* The socket that has the other end of its flow, if that is here. */
struct tcp_socket *tcp_other_end(const struct tcp_socket *self);
void tcp_register(struct tcp_socket *self);
/* Sets `peer` on both, if the other end is open and has none. */
void tcp_find_peer(struct tcp_socket *self);
/* Acts on the connection's events. It frees a socket that is closed and has no user. */
void tcp_settle(struct tcp_socket *self, nanos now);
/* Ends a socket op or a timer: settles, then delivers what that has sent to this sandbox. */
void tcp_conclude(struct tcp_socket *self, nanos now);

/* wire.c: segments to and from IP. */

tcp_transmitter tcp_transmit;

struct tcp_path tcp_path_for(const struct ip_path *path, const struct ip_flow *flow, nanos now);
uint32_t tcp_path_mss(const struct ip_path *path);
/* Sends a segment that belongs to no connection. */
void tcp_reply(const struct ip_path *path, const struct ip_flow *flow, struct tcp_segment *segment);
void tcp_deliver_local(nanos now);

/* outside.c */

/* The path of a connection whose segments stay here, whatever the routes say. */
struct ip_path tcp_local_path(const struct ip_flow *flow);
/* Before the first SYN: settles whether the warden is to make the connection. */
void tcp_choose_way(struct tcp_socket *self);
/* In place of each segment, until the warden has answered. */
void tcp_dial(struct tcp_socket *self);

/* listen.c */

int tcp_listen(struct socket *socket, uint32_t backlog);
int tcp_accept(struct socket *socket, struct socket **out, struct socket_address *peer);
void tcp_stop_listening(struct tcp_socket *self, nanos now);
/* False if the segment is to be answered with a reset. */
bool tcp_listener_input(struct tcp_socket *self, const struct ip_flow *flow, const struct ip_path *path,
			const struct tcp_segment *segment, nanos now);
/* Whether this connection must ignore its peer for now, since its listener has no room for it. */
bool tcp_must_wait(const struct tcp_socket *child);
/* `siblings` is one of the listener's two lists. */
void tcp_adopt(struct tcp_socket *listener, struct tcp_socket *child, struct tcp_children *siblings);
/* Moves a connection that is yet to be accepted to where it now belongs. */
void tcp_review_child(struct tcp_socket *child, nanos now);

/* stream.c */

int64_t tcp_send(struct socket *socket, struct message *message);
int64_t tcp_receive(struct socket *socket, struct message *message);
void tcp_resume_receive(struct socket *socket, struct message *message);
uint32_t tcp_poll(struct socket *socket);
int64_t tcp_ioctl(struct socket *socket, uint32_t command, const struct ioctl_arg *arg);
/* What the user has written and the peer has not taken. */
uint32_t tcp_backlog(const struct tcp_socket *self);
/* Wakes a writer that waits, if it can now get on. */
void tcp_offer_room(struct tcp_socket *self);

/* options.c */

int tcp_get_option(struct socket *socket, struct socket_option *option);
int tcp_set_option(struct socket *socket, const struct socket_option *option);
void tcp_option_changed(struct socket *socket, int name);

/* report.c */

struct abi_tcp_info tcp_describe(const struct tcp_socket *self, nanos now);

/* saved.c and saved_connection.c */

struct record;

extern const struct saved_type saved_tcp_socket;
/* All but its settings. The second is for one that is new, and leaves it to the owner to settle it. */
void save_connection(const struct tcp_connection *c);
void load_connection(const struct record *record, struct tcp_connection *c);
