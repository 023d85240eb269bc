/* The port table. Each port lists its receivers apart from its other holders. */
#include "net/inet/ports.h"

#include "net/inet/saved.h"
#include "platform/base/alloc.h"
#include "platform/base/hash.h"
#include "platform/base/random.h"

#define EPHEMERAL_PORTS (EPHEMERAL_PORT_LAST - EPHEMERAL_PORT_FIRST + 1)

struct port {
	struct tree_node node; /* its key is the number */
	struct port_table *table;
	struct list receivers; /* newest first */
	struct list others;
	bool only_outgoing; /* all its holders got it from port_bind_outgoing() */
};

static uint64_t last_turn;

static struct port *find(const struct port_table *table, uint16_t number)
{
	return tree_entry(tree_find(&table->ports, number), struct port, node);
}

static void link_holder(struct ip_socket *ip)
{
	bool receives = ip->socket.type != SOCK_STREAM || ip->socket.listening;
	ip->port_turn = ++last_turn;
	list_remove(&ip->port_node);
	list_prepend(receives ? &ip->port->receivers : &ip->port->others, &ip->port_node);
}

static void join(struct port *port, struct ip_socket *ip)
{
	ip->port = port;
	ip->flow.local_port = (uint16_t)port->node.key;
	COUNT_UP(port->table->holders);
	link_holder(ip);
}

static int hold(struct port_table *table, struct ip_socket *ip, uint16_t number, bool outgoing)
{
	struct port *port = find(table, number);
	if (!port) {
		port = kalloc(sizeof(*port));
		if (!port)
			return -ENOBUFS;
		*port = (struct port){ .table = table, .only_outgoing = true };
		tree_insert(&table->ports, &port->node, number);
	}
	port->only_outgoing &= outgoing;
	join(port, ip);
	return 0;
}

void port_share(struct ip_socket *ip, const struct ip_socket *holder)
{
	if (holder->port)
		join(holder->port, ip);
}

void port_release(struct ip_socket *ip)
{
	struct port *port = TAKE(ip->port);
	if (!port)
		return;
	list_remove(&ip->port_node);
	COUNT_DOWN(port->table->holders);
	if (list_empty(&port->receivers) && list_empty(&port->others)) {
		tree_remove(&port->table->ports, &port->node);
		kfree(port);
	}
}

static bool overlap(const struct ip_socket *a, const struct ip_socket *b)
{
	return (!a->interface || !b->interface || a->interface == b->interface) &&
	       (ip_socket_covers(a, b->flow.local) || ip_socket_covers(b, a->flow.local));
}

static bool may_share(const struct ip_socket *newcomer, const struct ip_socket *holder)
{
	const struct socket_options *ours = &newcomer->socket.options, *theirs = &holder->socket.options;
	return (ours->reuse_address && theirs->reuse_address && !holder->socket.listening) ||
	       (ours->reuse_port && theirs->reuse_port && newcomer->owner == holder->owner);
}

static bool conflicts_in(const struct list *holders, const struct ip_socket *ip, bool sharing)
{
	list_for_each(holders, struct ip_socket, holder, port_node)
		if (holder != ip && overlap(ip, holder) && !(sharing && may_share(ip, holder)))
			return true;
	return false;
}

static bool conflicts(const struct port *port, const struct ip_socket *ip, bool sharing)
{
	return port && (conflicts_in(&port->receivers, ip, sharing) || conflicts_in(&port->others, ip, sharing));
}

/* With `usable` it looks for an outgoing connection's port. It starts at random (RFC 6056). */
static int hold_ephemeral(struct port_table *table, struct ip_socket *ip, bool (*usable)(const struct ip_flow *flow))
{
	uint32_t start = random_u64() % EPHEMERAL_PORTS;
	struct ip_flow flow = ip->flow;
	for (uint32_t i = 0; i < EPHEMERAL_PORTS; i++) {
		flow.local_port = EPHEMERAL_PORT_FIRST + (start + i) % EPHEMERAL_PORTS;
		const struct port *port = find(table, flow.local_port);
		if (usable ? (!port || port->only_outgoing) && usable(&flow) : !conflicts(port, ip, false))
			return hold(table, ip, flow.local_port, usable);
	}
	return usable ? -EADDRNOTAVAIL : -EADDRINUSE;
}

int port_bind_any(struct port_table *table, struct ip_socket *ip)
{
	return ip->port ? 0 : hold_ephemeral(table, ip, NULL);
}

int port_bind_outgoing(struct port_table *table, struct ip_socket *ip, bool (*usable)(const struct ip_flow *flow))
{
	return hold_ephemeral(table, ip, usable);
}

static int hold_as_asked(struct port_table *table, struct ip_socket *ip, uint16_t number)
{
	if (!number)
		return ip->options.bind_no_port ? 0 : port_bind_any(table, ip);
	return conflicts(find(table, number), ip, true) ? -EADDRINUSE : hold(table, ip, number, false);
}

int port_bind(struct port_table *table, struct ip_socket *ip, const struct socket_address *address)
{
	struct ip_endpoint local;
	int err = ip_parse_local(ip, address, &local);
	if (err < 0)
		return err;
	if (ip->port)
		return -EINVAL;
	struct ip_address old_address = ip->flow.local;
	uint32_t old_interface = ip->interface;
	ip->flow.local = local.address;
	ip->interface = local.scope ?: ip->interface;
	err = hold_as_asked(table, ip, local.port);
	if (err < 0) {
		ip->flow.local = old_address;
		ip->interface = old_interface;
		return err;
	}
	ip->address_chosen = !ip_is_any(local.address);
	ip->port_chosen = local.port != 0;
	return 0;
}

int port_listen(struct port_table *table, struct ip_socket *ip)
{
	int err = conflicts(ip->port, ip, true) ? -EADDRINUSE : port_bind_any(table, ip);
	if (err < 0)
		return err;
	ip->port->only_outgoing = false;
	ip->socket.listening = true;
	link_holder(ip);
	return 0;
}

void port_stop_listening(struct ip_socket *ip)
{
	ip->socket.listening = false;
	if (ip->port)
		link_holder(ip);
}

/* The more a socket has pinned down, the better it suits. */
static uint32_t rank(const struct ip_socket *ip)
{
	return 1 + (ip->socket.family == AF_INET) + 2 * (ip->interface != 0) + 4 * ip->connected +
	       8 * !ip_is_any(ip->flow.local);
}

static struct ip_socket *next_match(const struct port *port, const struct ip_flow *flow, uint32_t interface,
				    const struct ip_socket *after)
{
	struct ip_socket *ip = list_owner(&port->receivers, after ? after->port_node.next : port->receivers.next,
					  offsetof(struct ip_socket, port_node));
	while (ip && !ip_socket_matches(ip, flow, interface))
		ip = list_next(&port->receivers, ip, port_node);
	return ip;
}

struct ip_socket *port_next_match(const struct port_table *table, const struct ip_flow *flow, uint32_t interface,
				  const struct ip_socket *after)
{
	const struct port *port = find(table, flow->local_port);
	return port ? next_match(port, flow, interface, after) : NULL;
}

/* The highest draw wins, so a flow keeps its socket when others come and go. */
static uint64_t draw(const struct ip_socket *ip, const struct ip_flow *flow)
{
	return hash_bytes(flow, sizeof(*flow), socket_number(&ip->socket));
}

struct ip_socket *port_lookup(const struct port_table *table, const struct ip_flow *flow, uint32_t interface)
{
	const struct port *port = find(table, flow->local_port);
	struct ip_socket *best = NULL;
	for (struct ip_socket *ip = NULL; port && (ip = next_match(port, flow, interface, ip));)
		if (!best || rank(ip) > rank(best) ||
		    (rank(ip) == rank(best) && ip->socket.options.reuse_port && draw(ip, flow) > draw(best, flow)))
			best = ip;
	return best;
}

void port_for_each(const struct port_table *table, void (*visit)(struct ip_socket *ip, void *data), void *data)
{
	for (struct tree_node *node = tree_at_least(&table->ports, 0); node; node = tree_next(node)) {
		const struct port *port = container_of(node, struct port, node);
		list_for_each(&port->receivers, struct ip_socket, ip, port_node)
			visit(ip, data);
		list_for_each(&port->others, struct ip_socket, ip, port_node)
			visit(ip, data);
	}
}

void save_port(const struct ip_socket *ip)
{
	if (!ip->port)
		return;
	save_uint("port-turn", ip->port_turn);
	save_uint("port-is-outgoing", ip->port->only_outgoing);
}

/* Who may share a port was settled when each took it, by the options of that time. */
void load_port(const struct record *record, struct port_table *table, struct ip_socket *ip)
{
	if (!load_field(record, "port-turn"))
		return;
	load_must(hold(table, ip, ip->flow.local_port, load_uint(record, "port-is-outgoing", true)) ? -ENOMEM : 0);
	ip->port_turn = load_uint(record, "port-turn", INT64_MAX);
	last_turn = max(last_turn, ip->port_turn);
	struct list *receivers = &ip->port->receivers;
	if (list_first(receivers, struct ip_socket, port_node) != ip)
		return;
	for (struct ip_socket *next; (next = list_next(receivers, ip, port_node)) && next->port_turn > ip->port_turn;) {
		list_remove(&ip->port_node);
		list_insert_after(&next->port_node, &ip->port_node);
	}
}
