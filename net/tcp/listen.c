/* Listeners. The backlog bounds both the connections that are opening and those that wait for accept().
 * Past the first bound SYNs are answered with cookies; past the second they are ignored, and come again. */
#include "net/tcp/secrets.h"
#include "net/tcp/socket.h"

struct waitq tcp_listener_changes;

int tcp_listen(struct socket *socket, uint32_t backlog)
{
	struct tcp_socket *self = tcp_of(socket);
	if (self->progress != TCP_UNCONNECTED)
		return -EINVAL;
	int err = socket->listening ? 0 : port_listen(&tcp_ports, &self->ip);
	if (err < 0)
		return err;
	self->backlog = backlog;
	self->connection.state = TCP_LISTEN;
	socket->shut = 0;
	waitq_wake(&tcp_listener_changes, POLLIN);
	return 0;
}

static struct tcp_socket *first_child(const struct tcp_children *children)
{
	return list_first(&children->sockets, struct tcp_socket, sibling_node);
}

void tcp_adopt(struct tcp_socket *listener, struct tcp_socket *child, struct tcp_children *siblings)
{
	child->listener = listener;
	child->siblings = siblings;
	list_append(&siblings->sockets, &child->sibling_node);
	siblings->count++;
}

static void leave(struct tcp_socket *child)
{
	list_remove(&child->sibling_node);
	TAKE(child->siblings)->count--;
	child->deferred_until = 0;
}

static void disown(struct tcp_socket *child)
{
	leave(child);
	child->listener = NULL;
	child->connection.orphan = true;
}

int tcp_accept(struct socket *socket, struct socket **out, struct socket_address *peer)
{
	struct tcp_socket *child = first_child(&tcp_of(socket)->ready);
	if (!child)
		return socket->listening ? -EAGAIN : -EINVAL;
	leave(child);
	child->listener = NULL;
	ip_socket_name(&child->ip, true, peer);
	*out = &child->ip.socket;
	return 0;
}

void tcp_stop_listening(struct tcp_socket *self, nanos now)
{
	port_stop_listening(&self->ip);
	self->ip.socket.listening = false;
	self->connection.state = TCP_CLOSE;
	waitq_wake(&tcp_listener_changes, POLLIN);
	for (struct tcp_socket *child; (child = first_child(&self->ready) ?: first_child(&self->opening));) {
		disown(child);
		tcp_abort(&child->connection, 0, now);
		tcp_conclude(child, now);
	}
}

static bool is_full(const struct tcp_socket *listener)
{
	return listener->ready.count > listener->backlog;
}

bool tcp_must_wait(const struct tcp_socket *child)
{
	return child->listener && child->connection.state == TCP_SYN_RECV && is_full(child->listener);
}

void tcp_review_child(struct tcp_socket *child, nanos now)
{
	struct tcp_socket *listener = child->listener;
	const struct tcp_connection *c = &child->connection;
	if (child->siblings == &listener->ready || c->state == TCP_SYN_RECV)
		return;
	if (c->state == TCP_CLOSE) {
		disown(child);
		return;
	}
	if (listener->defer_seconds && !c->receive.queue.length && !c->receive.fin_reached) {
		child->deferred_until = child->deferred_until ?: now + listener->defer_seconds * SECOND;
		if (now < child->deferred_until)
			return;
	}
	leave(child);
	tcp_adopt(listener, child, &listener->ready);
	socket_wake(&listener->ip.socket, POLL_READABLE);
}

static struct tcp_socket *new_child(struct tcp_socket *listener, const struct ip_flow *flow, const struct ip_path *path)
{
	struct tcp_socket *child = tcp_socket_new();
	if (!child)
		return NULL;
	ip_socket_inherit(&child->ip, &listener->ip, flow);
	if (ip_needs_scope(flow->remote) && path->kind == PATH_REMOTE)
		child->ip.interface = path->interface->index;
	child->ip.path = *path;
	child->connection.settings = listener->connection.settings;
	child->report_unread = listener->report_unread;
	child->progress = TCP_CONNECTED;
	tcp_adopt(listener, child, &listener->opening);
	tcp_register(child);
	return child;
}

static void take_syn(struct tcp_socket *self, const struct ip_flow *flow, const struct ip_path *path,
		     const struct tcp_segment *syn, nanos now)
{
	struct tcp_path numbers = tcp_path_for(path, flow, now);
	struct tcp_socket *child = self->opening.count > self->backlog ? NULL : new_child(self, flow, path);
	if (child) {
		tcp_open_passively(&child->connection, &numbers, syn, now);
		tcp_answer(&child->connection, now);
		tcp_settle(child, now);
		return;
	}
	struct tcp_segment answer = tcp_stateless_answer(&self->connection, &numbers, syn, now);
	tcp_cookie_bake(flow, syn, &answer, now);
	self->cookies_until = now + TCP_COOKIE_LIFETIME;
	net_counters.tcp.cookies_sent++;
	tcp_reply(path, flow, &answer);
}

static bool take_cookie(struct tcp_socket *self, const struct ip_flow *flow, const struct ip_path *path,
			const struct tcp_segment *ack, nanos now)
{
	struct tcp_segment syn;
	if (now >= self->cookies_until || ack->flags & TH_SYN || !tcp_cookie_open(flow, ack, &syn, now))
		return false;
	/* One whose accept is deferred would stay among those that are opening, past their bound. */
	bool unwanted = is_full(self) || (self->defer_seconds && !ack->length && !(ack->flags & TH_FIN));
	struct tcp_socket *child = unwanted ? NULL : new_child(self, flow, path);
	if (child) {
		struct tcp_path numbers = tcp_path_for(path, flow, now);
		numbers.first_seq = ack->ack - 1;
		tcp_open_passively(&child->connection, &numbers, &syn, now);
		tcp_input(&child->connection, ack, now);
		tcp_settle(child, now);
	}
	return true;
}

bool tcp_listener_input(struct tcp_socket *self, const struct ip_flow *flow, const struct ip_path *path,
			const struct tcp_segment *segment, nanos now)
{
	if (segment->flags & TH_ACK)
		return take_cookie(self, flow, path, segment, now);
	if ((segment->flags & (TH_SYN | TH_FIN)) != TH_SYN)
		net_counters.tcp.unacceptable++;
	else if (is_full(self))
		net_counters.tcp.listen_overflows++;
	else
		take_syn(self, flow, path, segment, now);
	return true;
}
