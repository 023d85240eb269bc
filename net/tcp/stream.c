/* Writing to and reading from a TCP socket. When the peer is in this sandbox too, its receive queue
 * also holds what would have waited in our send queue, so each byte is copied once in and once out. */
#include <linux/sockios.h>
#include <sys/ioctl.h>

#include "net/tcp/socket.h"

/* The room that a local peer's own buffer has. It is negative once that holds some of ours. */
static int64_t peer_room(const struct tcp_socket *self)
{
	if (!self->peer)
		return 0;
	const struct tcp_connection *peer = &self->peer->connection;
	return (int64_t)tcp_receive_capacity(peer) - peer->receive.queue.length;
}

static uint32_t overflow(const struct tcp_socket *self)
{
	return (uint32_t)max(-peer_room(self), (int64_t)0);
}

uint32_t tcp_backlog(const struct tcp_socket *self)
{
	return self->connection.send.queue.length + overflow(self);
}

static bool is_above_low_water(const struct tcp_socket *self)
{
	uint32_t low_water = self->connection.settings.unsent_low_water;
	return low_water && tcp_unsent(&self->connection) + overflow(self) >= low_water;
}

static uint32_t send_buffer(const struct tcp_socket *self)
{
	return min(self->ip.socket.options.send_buffer, BYTE_RING_MAX / 2);
}

/* A writer waits for a third of the buffer, so that each wake-up is worth its cost. */
static bool is_writable(const struct tcp_socket *self)
{
	return tcp_backlog(self) <= send_buffer(self) / 3 * 2 && !is_above_low_water(self);
}

void tcp_offer_room(struct tcp_socket *self)
{
	if (self->wants_room && is_writable(self)) {
		self->wants_room = false;
		socket_wake(&self->ip.socket, POLL_WRITABLE);
	}
}

static uint32_t cut_to(size_t length, int64_t room)
{
	return (uint32_t)min(length, (size_t)max(room, (int64_t)0));
}

/* What is to be held back, marked or timed needs the send queue. */
static bool may_pass(const struct tcp_socket *self, const struct message *message)
{
	const struct tcp_connection *c = &self->connection;
	size_t length = message->data->left;
	if (message->flags & MSG_OOB || (c->settings.user_timeout_ms && (int64_t)length > peer_room(self)))
		return false;
	return !(c->settings.cork || c->send.more) || c->send.queue.length + length >= c->send.mss;
}

static int64_t pass_to_peer(struct tcp_socket *self, struct iter *data, nanos now)
{
	struct tcp_socket *peer = self->peer;
	uint32_t length = cut_to(data->left, send_buffer(self) + peer_room(self));
	if (!length)
		return -EAGAIN;
	int64_t count = tcp_pass(&self->connection, &peer->connection, data, length, now);
	tcp_settle(peer, now);
	return count;
}

static int64_t enqueue(struct tcp_socket *self, struct message *message, nanos now)
{
	struct tcp_connection *c = &self->connection;
	uint32_t length = cut_to(message->data->left, (int64_t)send_buffer(self) - tcp_backlog(self));
	if (!length)
		return -EAGAIN;
	int64_t count = byte_ring_append(&c->send.queue, message->data, length);
	if (count > 0 && message->flags & MSG_OOB && !message->data->left) {
		c->send.has_urgent = true;
		c->send.urgent_end = tcp_queue_end(c);
	}
	tcp_output(c, now);
	tcp_conclude(self, now);
	return count;
}

static int64_t send_bytes(struct tcp_socket *self, struct message *message, nanos now)
{
	struct tcp_connection *c = &self->connection;
	bool direct = self->peer && may_pass(self, message);
	if (unlikely(direct && c->send.queue.length)) {
		tcp_push(c, now);
		tcp_conclude(self, now);
		if (!tcp_in_state(c, TCP_STATES_SENDING))
			return socket_take_error(&self->ip.socket) ?: -EPIPE;
	}
	if (direct && self->peer && tcp_can_pass(c, &self->peer->connection))
		return pass_to_peer(self, message->data, now);
	return enqueue(self, message, now);
}

int64_t tcp_send(struct socket *socket, struct message *message)
{
	struct tcp_socket *self = tcp_of(socket);
	struct tcp_connection *c = &self->connection;
	if (unlikely(message->flags & MSG_FASTOPEN))
		return -EOPNOTSUPP;
	if (unlikely(socket->error))
		return socket_take_error(socket);
	if (unlikely(!tcp_in_state(c, TCP_STATES_SENDING)))
		return tcp_in_state(c, TCP_STATES_OPENING) ? -EAGAIN : -EPIPE;
	if (unlikely(!message->data->left))
		return 0;
	c->send.more = message->flags & MSG_MORE;
	int64_t count = is_above_low_water(self) ? -EAGAIN : send_bytes(self, message, clock_monotonic());
	if (message->data->left) {
		self->wants_room = true;
		tcp_offer_room(self);
	}
	return count;
}

/* How many bytes lie before the urgent one. Without one, more than any queue holds. */
static uint32_t mark_offset(const struct tcp_receiver *receive)
{
	return receive->urgency ? receive->urgent_seq - receive->queue_seq : UINT32_MAX;
}

static bool has_urgent_byte(const struct tcp_receiver *receive)
{
	return receive->urgency == TCP_URGENT_ANNOUNCED && mark_offset(receive) < receive->queue.length;
}

static int64_t receive_urgent_byte(struct socket *socket, struct message *message)
{
	struct tcp_connection *c = &tcp_of(socket)->connection;
	struct tcp_receiver *receive = &c->receive;
	if (socket->options.oob_inline || receive->urgency != TCP_URGENT_ANNOUNCED)
		return -EINVAL;
	if (c->state == TCP_CLOSE && !receive->fin_reached)
		return -ENOTCONN;
	if (!has_urgent_byte(receive))
		return socket->shut & SHUT_RECEIVE ? 0 : -EAGAIN;
	if (!(message->flags & MSG_PEEK))
		receive->urgency = TCP_URGENT_TAKEN;
	message->result_flags |= MSG_OOB | (message->data->left ? 0 : MSG_TRUNC);
	message->at_boundary = true;
	return message->data->left ? byte_ring_load(&receive->queue, mark_offset(receive), message->data, 1) : 0;
}

static int explain_silence(struct socket *socket)
{
	const struct tcp_connection *c = &tcp_of(socket)->connection;
	if (c->receive.fin_reached)
		return 0;
	if (socket->error)
		return socket_take_error(socket);
	if (socket->shut & SHUT_RECEIVE)
		return 0;
	return c->state == TCP_CLOSE ? -ENOTCONN : -EAGAIN;
}

static void consume(struct tcp_socket *self, uint32_t length)
{
	struct tcp_connection *c = &self->connection;
	struct tcp_socket *peer = self->peer;
	tcp_consume(c, length);
	if (peer)
		tcp_offer_room(peer);
	if (peer && tcp_can_pass(&peer->connection, c)) {
		tcp_pass_window(&peer->connection, c);
	} else {
		nanos now = clock_monotonic();
		tcp_reopen_window(c, now);
		tcp_conclude(self, now);
	}
}

static int64_t copy_out(const struct byte_ring *queue, uint32_t offset, uint32_t length, struct message *message)
{
	if (!(message->flags & MSG_TRUNC))
		return byte_ring_load(queue, offset, message->data, length);
	iter_skip(message->data, length);
	return length;
}

/* A read ends before the urgent byte, and the next one passes over it. */
static int64_t receive_bytes(struct tcp_socket *self, struct message *message)
{
	struct socket *socket = &self->ip.socket;
	const struct tcp_receiver *receive = &self->connection.receive;
	bool peek = message->flags & MSG_PEEK;
	uint32_t offset = peek ? (uint32_t)message->done : 0, mark = mark_offset(receive), end = receive->queue.length;
	if (unlikely(mark == offset && message->done))
		return 0;
	if (unlikely(mark < end)) {
		if (mark > offset)
			end = mark;
		else if (!socket->options.oob_inline)
			offset++;
	}
	uint32_t length = cut_to(message->data->left, (int64_t)end - offset);
	int64_t count = length ? copy_out(&receive->queue, offset, length, message) : 0;
	if (!peek && count >= 0 && offset + count)
		consume(self, offset + (uint32_t)count);
	return offset < end ? count : explain_silence(socket);
}

static void put_unread(const struct tcp_socket *self, struct message *message)
{
	/* The end of the stream counts as something to read. */
	int32_t unread = (int32_t)self->connection.receive.queue.length ?: self->connection.receive.fin_reached;
	control_put(message, SOL_TCP, TCP_CM_INQ, &unread, sizeof(unread));
}

void tcp_resume_receive(struct socket *socket, struct message *message)
{
	if (tcp_of(socket)->report_unread)
		put_unread(tcp_of(socket), message);
}

int64_t tcp_receive(struct socket *socket, struct message *message)
{
	struct tcp_socket *self = tcp_of(socket);
	if (unlikely(message->flags & MSG_ERRQUEUE))
		return -EAGAIN;
	if (unlikely(socket->listening))
		return -ENOTCONN;
	if (unlikely(message->flags & MSG_OOB))
		return receive_urgent_byte(socket, message);
	int64_t count = receive_bytes(self, message);
	if (unlikely(self->report_unread) && count >= 0 && !message->done)
		put_unread(self, message);
	return count;
}

static bool is_readable(const struct tcp_socket *self)
{
	const struct tcp_connection *c = &self->connection;
	const struct socket_options *options = c->options;
	uint32_t enough = min(options->receive_low_water, max(tcp_receive_capacity(c) / 2, 1U));
	return c->receive.queue.length >= enough + (mark_offset(&c->receive) == 0 && !options->oob_inline);
}

uint32_t tcp_poll(struct socket *socket)
{
	struct tcp_socket *self = tcp_of(socket);
	const struct tcp_connection *c = &self->connection;
	if (socket->listening)
		return self->ready.count ? POLL_READABLE : 0;
	uint32_t events = socket_poll_state(socket) | (c->state == TCP_CLOSE ? POLLHUP : 0);
	if (tcp_in_state(c, TCP_STATES_OPENING))
		return events;
	if (socket->shut & SHUT_SEND || is_writable(self))
		events |= POLL_WRITABLE;
	else
		self->wants_room = true;
	return events | (is_readable(self) ? POLL_READABLE : 0) | (has_urgent_byte(&c->receive) ? POLLPRI : 0);
}

int64_t tcp_ioctl(struct socket *socket, uint32_t command, const struct ioctl_arg *arg)
{
	const struct tcp_socket *self = tcp_of(socket);
	const struct tcp_connection *c = &self->connection;
	uint32_t count, mark = mark_offset(&c->receive);
	switch (command) {
	case SIOCATMARK:
		return ioctl_put_count(arg, mark == 0);
	case SIOCINQ:
		count = socket->options.oob_inline ? c->receive.queue.length : min(c->receive.queue.length, mark);
		break;
	case SIOCOUTQ:
		count = tcp_backlog(self);
		break;
	case SIOCOUTQNSD:
		count = tcp_unsent(c) + overflow(self);
		break;
	default:
		return -ENOTTY;
	}
	return socket->listening ? -EINVAL : ioctl_put_count(arg, count);
}
