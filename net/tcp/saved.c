/* Saves TCP sockets. Only one that has a user is an object: those yet to be accepted are part of their listener, and
 * orphans of the table, since the protocol may free them at any time. The two ends find each other by their flows. */
#include "net/inet/saved.h"
#include "net/tcp/socket.h"

#define SETTING(name, member) SAVED_NUMBER(name, struct tcp_socket, connection.settings.member)
#define POSITIVE_SETTING(name, member) SAVED_BOUNDED(name, struct tcp_socket, connection.settings.member, INT32_MAX)

static const struct saved_member tcp_members[] = {
	SAVED_NUMBER("listening", struct tcp_socket, ip.socket.listening),
	SAVED_BOUNDED("progress", struct tcp_socket, progress, TCP_CONNECTED),
	SAVED_NUMBER("wants-room", struct tcp_socket, wants_room),
	SAVED_NUMBER("report-unread", struct tcp_socket, report_unread),
	SAVED_BOUNDED("defer-seconds", struct tcp_socket, defer_seconds, INT32_MAX),
	SAVED_BOUNDED("fast-open-backlog", struct tcp_socket, fast_open_backlog, SOCKET_BACKLOG_MAX),
	SAVED_BOUNDED("backlog", struct tcp_socket, backlog, SOCKET_BACKLOG_MAX),
	SAVED_NUMBER("interactive", struct tcp_socket, connection.receive.interactive),
	SETTING("no-delay", no_delay),
	SETTING("cork", cork),
	SETTING("syn-retries", syn_retries),
	SETTING("keepalive-probes", keepalive_probes),
	SETTING("mss", mss),
	SETTING("unsent-low-water", unsent_low_water),
	SETTING("orphan-patience", orphan_patience),
	POSITIVE_SETTING("window-clamp", window_clamp),
	POSITIVE_SETTING("keepalive-idle", keepalive_idle),
	POSITIVE_SETTING("keepalive-interval", keepalive_interval),
	POSITIVE_SETTING("user-timeout-ms", user_timeout_ms),
	{ 0 },
};

/* Whether its peer is beyond a link or a tunnel. A fixed path with nothing at its end has lost its tunnel. */
static bool leads_outside(const struct tcp_socket *self)
{
	if (!list_linked(&self->node))
		return false;
	const struct tcp_socket *other = tcp_other_end(self);
	return self->ip.path.kind != PATH_LOCAL || self->dial || (other ? other->stands_in : self->ip.path_is_fixed);
}

static void save_one(const struct tcp_socket *self)
{
	save_ip_socket(&self->ip);
	save_members(tcp_members, self);
	if (self->progress != TCP_UNCONNECTED)
		save_connection(&self->connection);
	if (leads_outside(self))
		save_as_cut_off();
}

static void save_userless(const char *name, const struct tcp_socket *self)
{
	save_begin(name);
	save_one(self);
	save_int("deferred-until", self->deferred_until);
	save_end();
}

static void save_tcp(void *object)
{
	const struct tcp_socket *self = object;
	save_one(self);
	list_for_each(&self->ready.sockets, struct tcp_socket, child, sibling_node)
		save_userless("ready", child);
	list_for_each(&self->opening.sockets, struct tcp_socket, child, sibling_node)
		if (!leads_outside(child))
			save_userless("opening", child);
}

static void enter_table(const struct record *record, struct tcp_socket *self)
{
	struct ip_socket *ip = &self->ip;
	LOAD_CHECK(!tcp_find(&ip->flow));
	tcp_register(self);
	ip->path = tcp_local_path(&ip->flow);
	/* It may run between addresses of a link that the old host gave. */
	ip->path_is_fixed = !interface_with_address(ip->flow.local) || !interface_with_address(ip->flow.remote);
	if (load_uint(record, "cut-off", true))
		tcp_drop(&self->connection, -ECONNRESET);
	else if (self->connection.state != TCP_TIME_WAIT)
		tcp_find_peer(self);
}

static struct tcp_socket *load_one(const struct record *record)
{
	struct tcp_socket *self = tcp_of(&load_ip_socket(record, &saved_tcp_socket)->socket);
	struct tcp_connection *c = &self->connection;
	load_members(record, tcp_members, self);
	LOAD_CHECK(c->settings.keepalive_idle > 0 && c->settings.keepalive_interval > 0);
	load_port(record, &tcp_ports, &self->ip);
	if (self->ip.socket.listening) {
		LOAD_CHECK(self->progress == TCP_UNCONNECTED);
		c->state = TCP_LISTEN;
		waitq_wake(&tcp_listener_changes, POLLIN);
	}
	if (self->progress != TCP_UNCONNECTED)
		load_connection(record, c);
	if (self->progress != TCP_UNCONNECTED && c->state != TCP_CLOSE)
		enter_table(record, self);
	return self;
}

static struct tcp_socket *load_userless(const struct record *record)
{
	struct tcp_socket *self = load_one(record);
	LOAD_CHECK(self->progress != TCP_UNCONNECTED);
	return self;
}

static void load_children(const struct record *record, const char *name, struct tcp_socket *listener,
			  struct tcp_children *siblings)
{
	load_each(record, name, field) {
		LOAD_CHECK(listener->ip.socket.listening);
		struct tcp_socket *child = load_userless(field);
		if (siblings == &listener->opening)
			child->deferred_until = load_int(field, "deferred-until", 0, SAVED_TIME_MAX);
		tcp_adopt(listener, child, siblings);
		tcp_settle(child, clock_monotonic());
	}
}

/* Nobody polls it yet, so to settle it wakes nobody. */
static void *create_tcp(const struct record *record)
{
	struct tcp_socket *self = load_one(record);
	load_children(record, "ready", self, &self->ready);
	load_children(record, "opening", self, &self->opening);
	tcp_settle(self, clock_monotonic());
	return self;
}

SAVED_SOCKET_TYPE(saved_tcp_socket, "tcp-socket", .save = save_tcp, .create = create_tcp, .finish = finish_socket);

/* A socket that only a sleeping call holds is saved to be closed, so that its peer gets its data and its end. */
static void save_table(UNUSED void *object)
{
	list_for_each(&tcp_connections, struct tcp_socket, self, node) {
		if (self->stands_in || leads_outside(self))
			continue;
		if (self->connection.orphan)
			save_userless("orphan", self);
		else
			save_link("socket", &saved_tcp_socket, self->listener ?: self);
	}
}

static void *create_table(const struct record *record)
{
	load_each(record, "orphan", field) {
		struct tcp_socket *self = load_userless(field);
		self->connection.orphan = true;
		tcp_settle(self, clock_monotonic());
	}
	return &tcp_connections;
}

SAVED_TYPE(saved_tcp_table, .name = "tcp-table", .save = save_table, .create = create_table);
