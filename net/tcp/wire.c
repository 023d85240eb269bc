/* Segments on their way: out through IP or the local queue, and in to the socket that they are for. */
#include <endian.h>

#include "net/tcp/secrets.h"
#include "net/tcp/socket.h"

#define LOCAL_SEGMENTS_MAX 64

struct local_segment {
	struct ip_flow flow; /* as the receiver sees it */
	struct tcp_segment segment; /* owns its data, which it seldom has */
};

static struct local_segment local_segments[LOCAL_SEGMENTS_MAX];
static uint32_t local_sent, local_delivered;
/* The one connection that may be holding an acknowledgement until the batch ends. */
static struct ip_flow holder;
static bool has_holder;

uint32_t tcp_path_mss(const struct ip_path *path)
{
	uint32_t headers = ip_header_bytes(path->destination) + TCP_HEADER_MIN;
	return max(min(path->mtu, (uint32_t)IP_PACKET_MAX), headers + TCP_MSS_MIN) - headers;
}

struct tcp_path tcp_path_for(const struct ip_path *path, const struct ip_flow *flow, nanos now)
{
	struct tcp_path out = {
		.mss = tcp_path_mss(path),
		.burst = IP_PACKET_MAX - ip_header_bytes(path->destination) - TCP_HEADER_MAX,
	};
	tcp_choose_numbers(&out, flow, now);
	return out;
}

static bool send_local(const struct ip_flow *flow, const struct tcp_segment *segment, const struct iovec data[2])
{
	uint8_t *copy = NULL;
	if (local_sent - local_delivered == LOCAL_SEGMENTS_MAX)
		return false;
	if (segment->length) {
		copy = kalloc_buffer(segment->length);
		if (!copy)
			return false;
		memcpy(mempcpy(copy, data[0].iov_base, data[0].iov_len), data[1].iov_base, data[1].iov_len);
	}
	struct local_segment *local = &local_segments[local_sent++ % LOCAL_SEGMENTS_MAX];
	*local = (struct local_segment){ { flow->remote, flow->local, flow->remote_port, flow->local_port }, *segment };
	local->segment.data = copy;
	return true;
}

/* A failure is like a loss on the way. */
static void send_remote(const struct ip_path *path, struct ip_marks marks, const struct tcp_segment *segment,
			const struct iovec data[2], uint32_t mss)
{
	uint8_t header[TCP_HEADER_MAX];
	struct packet_out packet = {
		.protocol = IPPROTO_TCP,
		.marks = marks,
		.header = header,
		.header_bytes = (uint32_t)tcp_segment_format(segment, header),
		.checksum_offset = TCP_CHECKSUM_OFFSET,
		.payload = data,
		.pieces = !!data[0].iov_len + !!data[1].iov_len,
		.payload_bytes = segment->length,
		.segment_bytes = mss,
	};
	net_counters.tcp.sent -= ip_output(path, &packet, clock_monotonic()) < 0;
}

static void label(const struct ip_flow *flow, struct tcp_segment *segment)
{
	segment->source_port = htobe16(flow->local_port);
	segment->destination_port = htobe16(flow->remote_port);
	net_counters.tcp.sent++;
	net_counters.tcp.resets_sent += !!(segment->flags & TH_RST);
}

bool tcp_transmit(struct tcp_connection *c, struct tcp_segment *segment, const struct iovec data[2], uint32_t mss)
{
	struct tcp_socket *self = container_of(c, struct tcp_socket, connection);
	struct ip_socket *ip = &self->ip;
	if (unlikely(self->dial)) {
		tcp_dial(self);
		return true;
	}
	int err = ip_socket_refresh_path(ip);
	if (err < 0) {
		c->soft_error = err;
		return true;
	}
	label(&ip->flow, segment);
	if (ip->path.kind == PATH_LOCAL)
		return send_local(&ip->flow, segment, data);
	send_remote(&ip->path, ip_socket_marks(ip, &ip->path), segment, data, mss);
	return true;
}

void tcp_reply(const struct ip_path *path, const struct ip_flow *flow, struct tcp_segment *segment)
{
	static const struct iovec nothing[2];
	label(flow, segment);
	if (path->kind == PATH_LOCAL)
		send_local(flow, segment, nothing);
	else
		send_remote(path, (struct ip_marks){ .dont_fragment = true }, segment, nothing, TCP_MSS_ASSUMED);
}

static void receive_without_connection(const struct ip_flow *flow, uint32_t interface,
				       const struct tcp_segment *segment, nanos now)
{
	struct ip_socket *listener = port_lookup(&tcp_ports, flow, interface);
	uint32_t way_back = ip_needs_scope(flow->remote) ? interface : listener ? listener->interface : 0;
	struct ip_path path;
	if (segment->flags & TH_RST || path_find(flow->local, flow->remote, way_back, &path) < 0 ||
	    (path.kind != PATH_REMOTE && path.kind != PATH_LOCAL))
		return;
	if (listener && tcp_listener_input(tcp_of(&listener->socket), flow, &path, segment, now))
		return;
	struct tcp_segment reset = tcp_segment_refusal(segment);
	tcp_reply(&path, flow, &reset);
}

/* No old segment can stray into a new connection within the sandbox. */
static bool gives_way(const struct tcp_socket *self, const struct tcp_segment *segment)
{
	if (self->ip.path.kind == PATH_LOCAL)
		return self->connection.state == TCP_TIME_WAIT && segment->flags == TH_SYN;
	return tcp_supersedes(&self->connection, segment);
}

static void send_held_ack(void)
{
	struct tcp_socket *self = has_holder ? tcp_find(&holder) : NULL;
	has_holder = false;
	if (self && self->connection.receive.ack_held) {
		nanos now = clock_monotonic();
		self->connection.receive.ack_due = true;
		tcp_output(&self->connection, now);
		tcp_settle(self, now);
	}
}

static void input_in_batch(struct tcp_socket *self, const struct tcp_segment *segment, nanos now)
{
	struct tcp_receiver *receiver = &self->connection.receive;
	bool was_holder = receiver->ack_held;
	receiver->in_batch = self->ip.path.kind == PATH_REMOTE;
	tcp_input(&self->connection, segment, now);
	receiver->in_batch = false;
	if (!receiver->ack_held || was_holder)
		return;
	if (has_holder && tcp_find(&holder) != self)
		send_held_ack();
	holder = self->ip.flow;
	has_holder = true;
}

static void receive(const struct ip_flow *flow, uint32_t interface, const struct tcp_segment *segment, nanos now)
{
	struct tcp_socket *self = tcp_find(flow);
	net_counters.tcp.received++;
	if (self && gives_way(self, segment)) {
		tcp_drop(&self->connection, 0);
		tcp_settle(TAKE(self), now);
	}
	if (!self) {
		receive_without_connection(flow, interface, segment, now);
	} else if (segment->flags & TH_RST || !tcp_must_wait(self)) {
		/* A local sender is back on the short cut as soon as it has its acknowledgement. */
		self->connection.receive.ack_due |= self->peer && segment->length;
		input_in_batch(self, segment, now);
		tcp_settle(self, now);
	}
}

void tcp_deliver_local(nanos now)
{
	while (local_delivered != local_sent) {
		struct local_segment local = local_segments[local_delivered++ % LOCAL_SEGMENTS_MAX];
		const struct interface *owner = interface_with_address(local.flow.local);
		receive(&local.flow, owner ? owner->index : LOOPBACK_INDEX, &local.segment, now);
		kfree((void *)local.segment.data);
	}
}

static void receive_packet(const struct packet_in *packet, nanos now)
{
	struct tcp_segment segment;
	if (packet->to_many || !tcp_segment_parse(packet->payload, &segment)) {
		net_counters.tcp.errors++;
	} else if (!packet_checksum_ok(packet)) {
		net_counters.tcp.errors++;
		net_counters.tcp.checksum_errors++;
	} else {
		struct ip_flow flow = { packet->destination, packet->source, be16toh(segment.destination_port),
					be16toh(segment.source_port) };
		receive(&flow, packet->interface->index, &segment, now);
		tcp_deliver_local(now);
	}
}

/* Only a connection that is still opening gives up on a report that anyone could have forged. */
static void receive_error(const struct ip_error *error, nanos now)
{
	struct tcp_socket *self = tcp_find(&error->flow);
	struct cursor quote = error->quote;
	uint32_t ports_and_seq[2];
	if (!self || !cursor_read(&quote, ports_and_seq, sizeof(ports_and_seq)) ||
	    !tcp_is_outstanding(&self->connection, be32toh(ports_and_seq[1])))
		return;
	struct tcp_connection *c = &self->connection;
	if (error->error == -EMSGSIZE) {
		path_lower_mtu(error->flow.remote, error->info, now);
		c->soft_error = ip_socket_refresh_path(&self->ip);
	} else if (tcp_in_state(c, TCP_STATES_OPENING)) {
		tcp_drop(c, error->error);
	} else {
		c->soft_error = error->error;
	}
	tcp_conclude(self, now);
}

const struct ip_transport tcp_transport = { .input = receive_packet,
					    .error = receive_error,
					    .batch_ended = send_held_ack };
