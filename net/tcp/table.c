/* The life of a TCP socket, which may begin before its file does and go on long after. */
#include "net/tcp/socket.h"

struct port_table tcp_ports;
struct list tcp_connections;

static struct hash_table flows;
static struct list time_waits; /* those without a user, oldest first */

static void timer_fired(struct timer *timer)
{
	struct tcp_socket *self = container_of(timer, struct tcp_socket, timer);
	nanos now = clock_monotonic();
	tcp_expire(&self->connection, now);
	tcp_conclude(self, now);
}

struct tcp_socket *tcp_socket_new(void)
{
	struct tcp_socket *self = kalloc(sizeof(*self));
	if (!self)
		return NULL;
	self->timer.fire = timer_fired;
	tcp_init(&self->connection, tcp_transmit, &self->ip.socket.options);
	return self;
}

static uint64_t flow_hash(const struct ip_flow *flow)
{
	return hash_bytes(flow, sizeof(*flow), 0);
}

struct tcp_socket *tcp_find(const struct ip_flow *flow)
{
	uint64_t hash = flow_hash(flow);
	for (struct hash_node *node = NULL; (node = hash_find(&flows, hash, node));) {
		struct tcp_socket *self = container_of(node, struct tcp_socket, flow_node);
		if (!memcmp(&self->ip.flow, flow, sizeof(*flow)))
			return self;
	}
	return NULL;
}

void tcp_register(struct tcp_socket *self)
{
	hash_insert(&flows, &self->flow_node, flow_hash(&self->ip.flow));
	list_append(&tcp_connections, &self->node);
}

struct tcp_socket *tcp_other_end(const struct tcp_socket *self)
{
	const struct ip_flow *flow = &self->ip.flow;
	return tcp_find(&(struct ip_flow){ flow->remote, flow->local, flow->remote_port, flow->local_port });
}

void tcp_find_peer(struct tcp_socket *self)
{
	struct tcp_socket *peer = tcp_other_end(self);
	if (peer && !peer->peer && !tcp_in_state(&peer->connection, TCP_STATES_OVER)) {
		self->peer = peer;
		peer->peer = self;
	}
}

static void part_from_peer(struct tcp_socket *self)
{
	struct tcp_socket *peer = TAKE(self->peer);
	if (peer) {
		peer->peer = NULL;
		tcp_offer_room(peer);
	}
}

static void unregister(struct tcp_socket *self)
{
	if (!list_linked(&self->node))
		return;
	hash_remove(&flows, &self->flow_node);
	list_remove(&self->node);
	if (!self->ip.port_chosen)
		port_release(&self->ip);
}

static void destroy(struct tcp_socket *self)
{
	net_counters.tcp.time_waits -= list_linked(&self->time_wait_node);
	list_remove(&self->time_wait_node);
	unregister(self);
	timer_stop(&self->timer);
	tcp_forget(&self->connection);
	ip_socket_destroy(&self->ip);
	kfree(self);
}

static void end_oldest_time_wait(void)
{
	destroy(list_first(&time_waits, struct tcp_socket, time_wait_node));
}

static void end_time_waits(void)
{
	while (!list_empty(&time_waits))
		end_oldest_time_wait();
}

static void add_time_wait(struct tcp_socket *self)
{
	static struct reclaimer reclaimer = { .shrink = end_time_waits };
	reclaimer_register(&reclaimer);
	if (net_counters.tcp.time_waits == TCP_TIME_WAITS_MAX)
		end_oldest_time_wait();
	list_append(&time_waits, &self->time_wait_node);
	net_counters.tcp.time_waits++;
}

static void recount(uint64_t *counter, bool *counted, bool counts)
{
	*counter += counts - *counted;
	*counted = counts;
}

static void follow_state(struct tcp_socket *self)
{
	struct tcp_connection *c = &self->connection;
	struct socket *socket = &self->ip.socket;
	recount(&net_counters.tcp.established, &self->counted_as_established, tcp_in_state(c, TCP_STATES_SENDING));
	self->ip.connected = !tcp_in_state(c, TCP_STATES_OVER);
	if (c->state == TCP_ESTABLISHED && self->ip.path.kind == PATH_LOCAL && !self->peer)
		tcp_find_peer(self);
	if (c->receive.fin_reached)
		socket->shut |= SHUT_RECEIVE;
	if (tcp_in_state(c, TCP_STATES_OVER)) {
		socket->shut = SHUT_BOTH;
		part_from_peer(self);
	}
	if (c->state == TCP_CLOSE)
		unregister(self);
	socket->error = c->error ?: socket->error;
	c->error = 0;
	socket_wake(socket, POLL_READABLE | POLL_WRITABLE | POLLRDHUP | socket_poll_state(socket));
}

static void announce(struct tcp_socket *self, uint8_t events)
{
	const struct tcp_receiver *receive = &self->connection.receive;
	if (events & TCP_CHANGED_STATE)
		follow_state(self);
	if (events & TCP_GOT_URGENT)
		socket_wake(&self->ip.socket, POLLPRI);
	if (events & TCP_GOT_DATA)
		socket_wake(&self->ip.socket, POLL_READABLE | (receive->urgency == TCP_URGENT_ANNOUNCED ? POLLPRI : 0));
	if (events & TCP_GOT_ROOM)
		tcp_offer_room(self);
}

/* A timer that is due too early is left alone: most deadlines move on before they come. */
static void set_timer(struct tcp_socket *self)
{
	nanos deadline = min(tcp_deadline(&self->connection), self->deferred_until ?: FOREVER);
	if (deadline == FOREVER)
		timer_stop(&self->timer);
	else if (!timer_started(&self->timer) || deadline < (nanos)self->timer.node.key)
		timer_start(&self->timer, deadline);
}

void tcp_settle(struct tcp_socket *self, nanos now)
{
	struct tcp_connection *c = &self->connection;
	if (unlikely(self->ip.connected && self->ip.path.mtu && tcp_path_mss(&self->ip.path) < c->path.mss))
		tcp_lower_path_mss(c, tcp_path_mss(&self->ip.path), now);
	uint8_t events = c->events;
	c->events = 0;
	announce(self, events);
	if (self->listener)
		tcp_review_child(self, now);
	recount(&net_counters.tcp.orphans, &self->counted_as_orphan, c->orphan && self->ip.connected);
	if (c->orphan && c->state == TCP_CLOSE) {
		destroy(self);
		return;
	}
	if (c->orphan && c->state == TCP_TIME_WAIT && !list_linked(&self->time_wait_node))
		add_time_wait(self);
	set_timer(self);
}

void tcp_conclude(struct tcp_socket *self, nanos now)
{
	tcp_settle(self, now);
	tcp_deliver_local(now);
}
