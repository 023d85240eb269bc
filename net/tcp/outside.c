/* Connections that the warden makes. The guest's SYN goes nowhere: it is a request to the warden. Once the server has
 * answered, a socket that stands in for it opens the connection from the other side, as in a simultaneous open. From
 * then on the two are a local pair like any other, whatever the routes say. */
#include "net/egress/egress.h"
#include "net/tcp/socket.h"

struct ip_path tcp_local_path(const struct ip_flow *flow)
{
	return (struct ip_path){ .source = flow->local,
				 .destination = flow->remote,
				 .next_hop = flow->remote,
				 .interface = interface_by_index(LOOPBACK_INDEX),
				 .kind = PATH_LOCAL,
				 .mtu = IP_PACKET_MAX };
}

static void fix_path(struct ip_socket *ip)
{
	ip->path_is_fixed = true;
	ip->path = tcp_local_path(&ip->flow);
}

void tcp_choose_way(struct tcp_socket *self)
{
	self->dial = TCP_NO_DIAL;
	if (self->stands_in || !egress_takes_stream(&self->ip.flow, &self->ip.path))
		return;
	fix_path(&self->ip);
	self->dial = TCP_DIAL_DUE;
}

void tcp_dial(struct tcp_socket *self)
{
	if (self->dial == TCP_DIAL_DUE && egress_dial(&self->ip.flow))
		self->dial = TCP_DIAL_SENT;
}

static struct tcp_socket *find_dialler(const struct ip_flow *flow)
{
	struct tcp_socket *self = tcp_find(flow);
	return self && self->dial != TCP_NO_DIAL ? self : NULL;
}

void tcp_fail_dial(const struct ip_flow *flow, int error)
{
	struct tcp_socket *self = find_dialler(flow);
	if (!self)
		return;
	tcp_drop(&self->connection, error);
	tcp_conclude(self, clock_monotonic());
}

int tcp_stand_in(struct socket *socket, const struct ip_flow *flow)
{
	struct tcp_socket *self = tcp_of(socket), *guest = find_dialler(flow);
	nanos now = clock_monotonic();
	self->ip.flow = (struct ip_flow){ flow->remote, flow->local, flow->remote_port, flow->local_port };
	struct tcp_socket *former = tcp_find(&self->ip.flow);
	if (!guest || former == guest)
		return -ECONNREFUSED;
	if (former) {
		tcp_drop(&former->connection, -ECONNRESET);
		tcp_settle(former, now);
	}
	guest->dial = TCP_NO_DIAL;
	self->progress = TCP_CONNECTED;
	fix_path(&self->ip);
	tcp_register(self);
	struct tcp_path path = tcp_path_for(&self->ip.path, &self->ip.flow, now);
	tcp_open(&self->connection, &path, now);
	tcp_conclude(self, now);
	return 0;
}
