/* The parts of Unix sockets. As on Linux, each write becomes packets on the receiver's queue, and
 * they count against the sender's buffer until they are read. */
#pragma once

#include "net/datagram.h"
#include "net/unix/unix.h"
#include "platform/base/cred.h"
#include "platform/base/hash.h"

/* A path with its terminator, or a zero and an abstract name. It never changes. */
struct unix_name {
	struct ref ref;
	uint32_t length;
	char bytes[];
};

/* A reference keeps the structure. Once closed, it has no peer, no packets and no place among the names. */
struct unix_socket {
	struct socket socket;
	struct ref ref;
	bool closed;
	struct list all_node;

	struct unix_name *name; /* an accepted socket shares its listener's */
	struct path path; /* of the socket file that it made */
	struct hash_node abstract_node;
	bool holds_abstract_name;

	struct unix_socket *peer; /* owns a reference */
	struct cred *peer_cred; /* for SO_PEERCRED; a listener has its own here */
	int32_t peer_pid;

	struct list pending, pending_node; /* a listener owns the connections that it has not accepted */
	uint32_t pending_count, backlog;

	struct datagram_queue packets;
	struct unix_packet *urgent; /* among them, the byte that MSG_OOB reads */
	size_t unread; /* bytes in `packets` */
	int32_t peek_offset; /* SO_PEEK_OFF, or negative */
	struct abi_ucred last_writer; /* of what was last read with SO_PASSCRED */
	size_t sent_cost; /* of its packets on any queue */
	struct list stalled_node; /* while it waits for room in another socket */

	/* Private to flight.c. */
	struct list carriers; /* the packets with files, of unix_packet.carrier_node */
	struct list flight_node;
	uint64_t times_in_flight, outside_refs;
	bool reachable;
};

struct unix_packet {
	struct datagram datagram;
	uint32_t consumed;
	struct unix_socket *sender; /* owns a reference */
	struct abi_ucred credentials;
	/* flight.c sets these. */
	struct bundle *files;
	struct flight_account *account;
	struct list carrier_node;
};

static inline struct unix_socket *unix_of(struct socket *socket)
{
	return container_of(socket, struct unix_socket, socket);
}

static inline bool unix_is_datagram(const struct unix_socket *self)
{
	return self->socket.type == SOCK_DGRAM;
}

/* saved.c */
extern const struct saved_type saved_unix_socket;

/* socket.c */
MUST_USE struct unix_socket *unix_new(int type);
struct unix_socket *unix_ref(struct unix_socket *self);
void unix_unref(struct unix_socket *self);
/* NULL for a file of another kind. */
struct unix_socket *unix_of_file(const struct file *file);
/* Every socket that is not closed, of unix_socket.all_node. */
extern struct list unix_sockets;
/* What SIOCINQ gives. */
size_t unix_readable_bytes(const struct unix_socket *self);

/* names.c */
int unix_bind(struct socket *socket, const struct socket_address *address, const struct fs_context *fs);
/* With SO_PASSCRED, a socket that has no name gets one before it connects or sends. */
MUST_USE int unix_bind_if_needed(struct unix_socket *self);
void unix_unbind(struct unix_socket *self);
/* For a restored socket. Only with `claims` can it be found by that name, as an abstract one. */
MUST_USE int unix_take_name(struct unix_socket *self, const char *bytes, uint32_t length, bool claims);
/* The socket of this type that is bound there, borrowed. */
MUST_USE int unix_find(const struct socket_address *address, const struct fs_context *fs, int type,
		       struct unix_socket **out);
struct unix_name *unix_name_ref(struct unix_name *name);
void unix_name_unref(struct unix_name *name);
/* `name` may be NULL. */
void unix_name_to_address(const struct unix_name *name, struct socket_address *out);

/* connect.c */
int unix_connect(struct socket *socket, const struct socket_address *address, const struct fs_context *fs);
int unix_listen(struct socket *socket, uint32_t backlog);
int unix_accept(struct socket *socket, struct socket **out, struct socket_address *peer);
void unix_pair(struct socket *socket, struct socket *other);
int unix_shutdown(struct socket *socket, uint32_t directions);
/* For a datagram socket. `peer` may be NULL. */
void unix_set_peer(struct unix_socket *self, struct unix_socket *peer);

/* Whether `target` takes datagrams from `self`. */
static inline bool unix_may_send(const struct unix_socket *self, const struct unix_socket *target)
{
	return !target->peer || target->peer == self;
}

/* packets.c */
static inline struct unix_packet *unix_first_packet(const struct unix_socket *self)
{
	return list_first(&self->packets.datagrams, struct unix_packet, datagram.node);
}

static inline struct unix_packet *unix_next_packet(const struct unix_socket *self, struct unix_packet *packet)
{
	return list_next(&self->packets.datagrams, packet, datagram.node);
}

static inline uint32_t packet_left(const struct unix_packet *packet)
{
	return packet->datagram.length - packet->consumed;
}

/* Queues `length` bytes of the message, and its files, on `target`. -EAGAIN if the sender's buffer is full. */
MUST_USE int packet_send(struct unix_socket *self, struct unix_socket *target, struct message *message,
			 uint32_t length);
/* Gives a receive the packet's source, credentials and files. */
void packet_describe(struct unix_socket *self, struct unix_packet *packet, struct message *message);
/* Takes it off the queue and frees it. */
void packet_drop(struct unix_socket *self, struct unix_packet *packet);
void unix_drop_packets(struct unix_socket *self);
/* Moves SO_PEEK_OFF, if it is on. */
void unix_move_peek_offset(struct unix_socket *self, int64_t by);
bool unix_is_writable(const struct unix_socket *self);
/* Has `self` woken for POLLOUT by the next unix_wake_stalled(), which is for when a full queue or
 * backlog gains room or stops mattering. */
void unix_stall(struct unix_socket *self);
void unix_wake_stalled(void);

/* stream.c */
int64_t unix_send_stream(struct socket *socket, struct message *message);
int64_t unix_receive_stream(struct socket *socket, struct message *message);
void unix_resume_receive(struct socket *socket, struct message *message);
bool unix_at_mark(const struct unix_socket *self);

/* records.c */
int64_t unix_send_record(struct socket *socket, struct message *message);
int64_t unix_receive_record(struct socket *socket, struct message *message);
/* Whether `target` holds too many datagrams to take one from `self`. */
bool unix_is_congested(const struct unix_socket *self, const struct unix_socket *target);

/* flight.c */
/* -ETOOMANYREFS if the current caller's user may send no more files. It may close unreachable
 * sockets, so call it before borrowing any. */
MUST_USE int flight_admit(void);
/* Moves the files into a packet for `target`. They count against the user, whom the second gives back. */
MUST_USE int flight_begin(struct unix_socket *target, struct unix_packet *packet, struct bundle **files, uint32_t uid);
uint32_t flight_user(const struct unix_packet *packet);
/* Gives up the packet's files, or NULL if it has none. */
MUST_USE struct bundle *flight_end(struct unix_packet *packet);
/* Looks for unreachable sockets soon. */
void flight_schedule_collection(void);
