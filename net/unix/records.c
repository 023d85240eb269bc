/* Sending and receiving on the Unix sockets that keep boundaries: datagram and seqpacket. */
#include "net/unix/internal.h"

/* Linux keeps this much of the send buffer back from the largest record. */
#define RECORD_RESERVE 32

bool unix_is_congested(const struct unix_socket *self, const struct unix_socket *target)
{
	return target != self && target->peer != self && target->packets.count > UNIX_DATAGRAMS_MAX;
}

static int find_target(struct unix_socket *self, const struct message *message, struct unix_socket **out)
{
	*out = self->peer;
	if (!unix_is_datagram(self))
		return 0;
	int err = unix_bind_if_needed(self);
	if (err >= 0 && message->address)
		err = unix_find(message->address, message->fs, SOCK_DGRAM, out);
	if (err < 0)
		return err;
	if ((*out)->closed) {
		unix_set_peer(self, NULL);
		return -ECONNREFUSED;
	}
	return unix_may_send(self, *out) ? 0 : -EPERM;
}

int64_t unix_send_record(struct socket *socket, struct message *message)
{
	struct unix_socket *self = unix_of(socket), *target;
	size_t length = message->data->left;
	if (message->flags & MSG_OOB)
		return -EOPNOTSUPP;
	if (!self->peer && !(message->address && unix_is_datagram(self)))
		return -ENOTCONN;
	if (length > socket->options.send_buffer - RECORD_RESERVE)
		return -EMSGSIZE;
	if (socket->error || socket->shut & SHUT_SEND)
		return socket_take_error(socket) ?: -EPIPE;
	int err = find_target(self, message, &target);
	if (err < 0)
		return err;
	if (target->socket.shut & SHUT_RECEIVE)
		return -EPIPE;
	if (unix_is_congested(self, target)) {
		unix_stall(self);
		return -EAGAIN;
	}
	return packet_send(self, target, message, length) ?: (int64_t)length;
}

/* The packet that SO_PEEK_OFF lies in, and how far in. */
static struct unix_packet *packet_to_peek(const struct unix_socket *self, uint32_t *offset)
{
	struct unix_packet *packet = unix_first_packet(self);
	for (*offset = max(self->peek_offset, 0); packet && *offset && *offset >= packet_left(packet);
	     packet = unix_next_packet(self, packet))
		*offset -= packet_left(packet);
	return packet;
}

static bool at_end(const struct unix_socket *self, const struct message *message)
{
	return unix_is_datagram(self) ? socket_ends_instead_of_waiting(&self->socket, message)
				      : self->socket.shut & SHUT_RECEIVE;
}

int64_t unix_receive_record(struct socket *socket, struct message *message)
{
	struct unix_socket *self = unix_of(socket);
	if (!unix_is_datagram(self) && !self->peer)
		return -ENOTCONN;
	if (message->flags & MSG_OOB)
		return -EOPNOTSUPP;
	if (socket->error)
		return socket_take_error(socket);
	bool peek = message->flags & MSG_PEEK;
	uint32_t offset = 0;
	struct unix_packet *packet = peek ? packet_to_peek(self, &offset) : unix_first_packet(self);
	if (!packet)
		return at_end(self, message) ? 0 : -EAGAIN;
	size_t room = message->data->left;
	int64_t count = datagram_copy_out(socket, &self->packets, &packet->datagram, offset, message);
	packet_describe(self, packet, message);
	unix_move_peek_offset(self, peek ? (int64_t)(room - message->data->left) : -(int64_t)packet_left(packet));
	if (!peek)
		packet_drop(self, packet);
	return count;
}
