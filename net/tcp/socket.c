/* The calls that open and close a TCP socket. */
#include "net/tcp/socket.h"

static int tcp_bind(struct socket *socket, const struct socket_address *address, UNUSED const struct fs_context *fs)
{
	return port_bind(&tcp_ports, ip_socket_of(socket), address);
}

/* Makes it ready for another connect() or listen(). */
static void disconnect(struct tcp_socket *self, nanos now)
{
	struct socket *socket = &self->ip.socket;
	if (socket->listening)
		tcp_stop_listening(self, now);
	if (self->connection.state != TCP_CLOSE) {
		tcp_abort(&self->connection, -ECONNRESET, now);
		tcp_conclude(self, now);
	}
	tcp_forget(&self->connection);
	ip_socket_disconnect(&self->ip);
	self->progress = TCP_UNCONNECTED;
	socket->shut = 0;
	socket_wake(socket, POLLHUP | POLL_READABLE | POLL_WRITABLE);
}

static bool is_new_flow(const struct ip_flow *flow)
{
	bool to_itself = flow->local_port == flow->remote_port && ip_equal(flow->local, flow->remote);
	return !to_itself && !tcp_find(flow);
}

static int claim_flow(struct tcp_socket *self, nanos now)
{
	if (!self->ip.port)
		return port_bind_outgoing(&tcp_ports, &self->ip, is_new_flow);
	struct tcp_socket *holder = tcp_find(&self->ip.flow);
	if (!holder)
		return 0;
	/* Timestamps keep the old connection's segments out of the new one. */
	if (holder->connection.state != TCP_TIME_WAIT || !holder->connection.timestamps)
		return -EADDRNOTAVAIL;
	tcp_drop(&holder->connection, 0);
	tcp_settle(holder, now);
	return 0;
}

static int start_connecting(struct tcp_socket *self, const struct socket_address *address, nanos now)
{
	struct ip_endpoint remote;
	int err = ip_parse_remote(&self->ip, address, &remote) ?: ip_socket_connect(&self->ip, &remote);
	if (err < 0)
		return err;
	err = claim_flow(self, now);
	if (err < 0) {
		ip_socket_disconnect(&self->ip);
		return err;
	}
	self->progress = TCP_CONNECTING;
	self->ip.socket.error = 0;
	self->ip.socket.shut = 0;
	tcp_register(self);
	tcp_choose_way(self);
	struct tcp_path path = tcp_path_for(&self->ip.path, &self->ip.flow, now);
	tcp_open(&self->connection, &path, now);
	tcp_conclude(self, now);
	return 0;
}

static int finish_connecting(struct tcp_socket *self, int if_unfinished, nanos now)
{
	if (tcp_in_state(&self->connection, TCP_STATES_OPENING))
		return if_unfinished;
	if (!tcp_in_state(&self->connection, TCP_STATES_OVER)) {
		self->progress = TCP_CONNECTED;
		return 0;
	}
	int err = socket_take_error(&self->ip.socket) ?: -ECONNABORTED;
	disconnect(self, now);
	return err;
}

static int tcp_connect(struct socket *socket, const struct socket_address *address, UNUSED const struct fs_context *fs)
{
	struct tcp_socket *self = tcp_of(socket);
	nanos now = clock_monotonic();
	if (address->length < sizeof(address->family))
		return -EINVAL;
	if (address->family == AF_UNSPEC) {
		disconnect(self, now);
		return 0;
	}
	if (self->progress == TCP_CONNECTED || socket->listening)
		return -EISCONN;
	if (self->progress == TCP_CONNECTING)
		return finish_connecting(self, -EALREADY, now);
	int err = start_connecting(self, address, now);
	if (err < 0)
		return err;
	/* A local connection has its outcome by now, but only a blocking call is told. */
	return socket->file && !(socket->file->flags & O_NONBLOCK) ? finish_connecting(self, -EINPROGRESS, now)
								   : -EINPROGRESS;
}

static int tcp_name(struct socket *socket, bool peer, struct socket_address *out)
{
	struct tcp_socket *self = tcp_of(socket);
	if (peer && tcp_in_state(&self->connection, TCP_STATES_OVER | 1U << TCP_SYN_SENT | 1U << TCP_LISTEN))
		return -ENOTCONN;
	ip_socket_name(&self->ip, peer, out);
	return 0;
}

static int tcp_shutdown(struct socket *socket, uint32_t directions)
{
	struct tcp_socket *self = tcp_of(socket);
	struct tcp_connection *c = &self->connection;
	nanos now = clock_monotonic();
	if (socket->listening || tcp_in_state(c, TCP_STATES_OPENING)) {
		if (!socket->listening || directions & SHUT_RECEIVE)
			disconnect(self, now);
		return 0;
	}
	socket->shut |= directions;
	socket_wake(socket, POLL_READABLE | POLL_WRITABLE | socket_poll_state(socket));
	if (tcp_in_state(c, TCP_STATES_OVER))
		return -ENOTCONN;
	self->progress = TCP_CONNECTED;
	c->receive.shut |= directions & SHUT_RECEIVE;
	if (directions & SHUT_SEND)
		tcp_finish(c, now);
	tcp_conclude(self, now);
	return 0;
}

static bool tcp_drain(struct socket *socket)
{
	struct tcp_socket *self = tcp_of(socket);
	struct tcp_connection *c = &self->connection;
	nanos now = clock_monotonic();
	/* Unread data makes the close a reset, which waits for nothing. */
	if (c->receive.queue.length)
		return true;
	tcp_finish(c, now);
	tcp_conclude(self, now);
	self->wants_room = true;
	return !tcp_backlog(self) && !c->recovery.board.count;
}

static void tcp_release(struct socket *socket)
{
	struct tcp_socket *self = tcp_of(socket);
	struct tcp_connection *c = &self->connection;
	nanos now = clock_monotonic();
	if (socket->listening)
		tcp_stop_listening(self, now);
	if (socket->options.linger && !socket->options.linger_seconds && c->state != TCP_TIME_WAIT)
		tcp_abort(c, 0, now);
	tcp_abandon(c, now);
	tcp_conclude(self, now);
}

static const struct socket_ops tcp_ops = {
	.saved = &saved_tcp_socket,
	.bind = tcp_bind,
	.connect = tcp_connect,
	.name = tcp_name,
	.send = tcp_send,
	.receive = tcp_receive,
	.poll = tcp_poll,
	.get_option = tcp_get_option,
	.set_option = tcp_set_option,
	.release = tcp_release,
	.listen = tcp_listen,
	.accept = tcp_accept,
	.shutdown = tcp_shutdown,
	.ioctl = tcp_ioctl,
	.option_changed = tcp_option_changed,
	.drain = tcp_drain,
	.resume_receive = tcp_resume_receive,
};

int tcp_create(int family, int type, UNUSED int protocol, struct socket **out)
{
	struct tcp_socket *self = tcp_socket_new();
	if (!self)
		return -ENOBUFS;
	ip_socket_init(&self->ip, &tcp_ops, family, type, IPPROTO_TCP);
	self->ip.socket.options.send_buffer = TCP_SEND_BUFFER_DEFAULT;
	self->ip.socket.options.receive_buffer = TCP_RECEIVE_BUFFER_DEFAULT;
	*out = &self->ip.socket;
	return 0;
}
