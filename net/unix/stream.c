/* Sending and receiving on Unix stream sockets. A read joins packets, but ends after one with files
 * and before an urgent byte or, with SO_PASSCRED, another writer's data. An urgent byte that has
 * been read leaves an empty packet as its mark. */
#include "net/unix/internal.h"

#define PACKET_MAX ((uint32_t)(32 * KIB))

static int send_urgent_byte(struct unix_socket *self, struct message *message)
{
	struct unix_socket *peer = self->peer;
	int err = packet_send(self, peer, message, 1);
	if (err < 0)
		return err;
	peer->urgent = list_last(&peer->packets.datagrams, struct unix_packet, datagram.node);
	socket_wake(&peer->socket, POLLPRI);
	return 0;
}

int64_t unix_send_stream(struct socket *socket, struct message *message)
{
	struct unix_socket *self = unix_of(socket);
	struct iter *data = message->data;
	size_t length = data->left, urgent = message->flags & MSG_OOB ? 1 : 0;
	if (length < urgent)
		return -EOPNOTSUPP;
	if (message->address)
		return self->peer ? -EISCONN : -EOPNOTSUPP;
	if (!self->peer)
		return -ENOTCONN;
	if (socket->shut & SHUT_SEND)
		return -EPIPE;
	/* Two packets fit the buffer, so that the reader and the writer can overlap. */
	size_t most = min(socket->options.send_buffer / 2, PACKET_MAX);
	int err = 0;
	while (err == 0 && data->left > urgent)
		err = packet_send(self, self->peer, message, min(data->left - urgent, most));
	if (err == 0 && urgent)
		err = send_urgent_byte(self, message);
	return (int64_t)(length - data->left) ?: err;
}

static void consume(struct unix_socket *self, struct unix_packet *packet, uint32_t length)
{
	packet->consumed += length;
	self->unread -= length;
}

static int64_t receive_urgent_byte(struct unix_socket *self, struct message *message)
{
	if (!self->urgent || self->socket.options.oob_inline)
		return -EINVAL;
	if (iter_put_all(message->data, self->urgent->datagram.bytes, 1) < 0)
		return -EFAULT;
	if (!(message->flags & MSG_PEEK))
		consume(self, TAKE(self->urgent), 1);
	message->result_flags |= MSG_OOB;
	message->at_boundary = true;
	return 1;
}

static bool is_mark(const struct unix_socket *self, struct unix_packet *packet)
{
	if (packet_left(packet))
		return packet == self->urgent;
	return !self->urgent || unix_next_packet(self, packet) == self->urgent;
}

bool unix_at_mark(const struct unix_socket *self)
{
	struct unix_packet *first = unix_first_packet(self);
	return first && is_mark(self, first);
}

/* Whether a read that has some bytes already must stop before this packet. */
static bool starts_anew(const struct unix_socket *self, struct unix_packet *packet, const struct message *message)
{
	return is_mark(self, packet) || (message->has_credentials && memcmp(&message->credentials, &packet->credentials,
									    sizeof(packet->credentials)) != 0);
}

static uint32_t ordinary_bytes(const struct unix_socket *self, const struct unix_packet *packet)
{
	return packet == self->urgent && !self->socket.options.oob_inline ? 0 : packet_left(packet);
}

/* Copies from `skip` bytes into what is left of the packet. */
static int64_t read_packet(struct unix_socket *self, struct unix_packet *packet, uint32_t skip, struct message *message)
{
	const uint8_t *bytes = packet->datagram.bytes + packet->consumed + skip;
	uint32_t length = min((size_t)packet_left(packet) - skip, message->data->left);
	if (iter_put_all(message->data, bytes, length) < 0)
		return -EFAULT;
	packet_describe(self, packet, message);
	bool peek = message->flags & MSG_PEEK;
	unix_move_peek_offset(self, peek ? length : -(int64_t)length);
	if (!peek)
		consume(self, packet, length);
	return length;
}

/* -EAGAIN if there are no bytes to read. */
static int64_t read_packets(struct unix_socket *self, struct message *message)
{
	bool peek = message->flags & MSG_PEEK;
	uint32_t skip = peek ? max(self->peek_offset, 0) : 0;
	int64_t done = 0;
	for (struct unix_packet *packet = unix_first_packet(self), *next; packet; packet = next) {
		next = unix_next_packet(self, packet);
		if ((done || message->done) && starts_anew(self, packet, message)) {
			message->at_boundary = true;
			return done;
		}
		uint32_t available = ordinary_bytes(self, packet);
		bool wanted = skip < available;
		int64_t count = wanted ? read_packet(self, packet, skip, message) : 0;
		if (count < 0) {
			message->at_boundary = true;
			return done ?: count;
		}
		done += count;
		skip -= min(skip, available);
		if (!peek && !ordinary_bytes(self, packet))
			packet_drop(self, packet);
		if (wanted && (message->at_boundary || !message->data->left))
			return done;
	}
	return done ?: -EAGAIN;
}

int64_t unix_receive_stream(struct socket *socket, struct message *message)
{
	struct unix_socket *self = unix_of(socket);
	if (!self->peer)
		return -EINVAL;
	if (message->flags & MSG_OOB)
		return receive_urgent_byte(self, message);
	int64_t count = read_packets(self, message);
	if (count == -EAGAIN)
		return socket_take_error(socket) ?: socket->shut & SHUT_RECEIVE ? 0 : -EAGAIN;
	/* A peek takes what is there, in spite of MSG_WAITALL. */
	if (message->flags & MSG_PEEK)
		message->at_boundary = true;
	return count;
}

void unix_resume_receive(struct socket *socket, struct message *message)
{
	const struct unix_socket *self = unix_of(socket);
	if (message->address && self->peer && self->peer->name)
		unix_name_to_address(self->peer->name, message->address);
	message->credentials = self->last_writer;
	message->has_credentials = socket->options.pass_credentials;
}
