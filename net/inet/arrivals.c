/* What a datagram socket receives: datagrams, errors, and the control messages that describe both. */
#include "net/inet/endpoint.h"
#include "net/inet/saved.h"
#include "platform/base/alloc.h"

#define IPV4_OPTIONS_MAX 40

/* SO_EE_ORIGIN_*. */
enum {
	ORIGIN_LOCAL = 1,
	ORIGIN_ICMP,
	ORIGIN_ICMP6
};

struct abi_extended_error {
	uint32_t error;
	uint8_t origin, type, code, padding;
	uint32_t info, data;
};
_Static_assert(sizeof(struct abi_extended_error) == 16, "sock_extended_err");

/* A datagram or an error. */
struct arrival {
	struct datagram datagram;
	struct ip_flow flow;
	struct ip_address own; /* the address to answer from */
	uint32_t interface;
	uint8_t hop_limit, traffic_class;
	uint8_t options[IPV4_OPTIONS_MAX], option_bytes;
	/* Errors only. */
	struct abi_extended_error error;
	struct ip_address reporter;
};

static struct arrival *arrival_new(const struct ip_flow *flow, struct cursor prefix, struct cursor data)
{
	struct arrival *arrival = datagram_new(sizeof(*arrival), prefix.left + data.left);
	if (!arrival)
		return NULL;
	if (prefix.left)
		memcpy(arrival->datagram.bytes, prefix.pos, prefix.left);
	if (data.left)
		memcpy(arrival->datagram.bytes + prefix.left, data.pos, data.left);
	arrival->flow = *flow;
	arrival->own = flow->local;
	return arrival;
}

static bool has_room(const struct endpoint *endpoint)
{
	return endpoint->received.cost + endpoint->errors.cost < endpoint->ip.socket.options.receive_buffer;
}

bool endpoint_deliver(struct endpoint *endpoint, const struct packet_in *packet, const struct ip_flow *flow,
		      struct cursor prefix, struct cursor data)
{
	struct arrival *arrival = has_room(endpoint) ? arrival_new(flow, prefix, data) : NULL;
	if (!arrival) {
		endpoint->received.drops++;
		return false;
	}
	const struct ip_address *own = packet->to_many ? source_for(packet->interface, packet->source) : NULL;
	if (own)
		arrival->own = *own;
	arrival->interface = packet->interface->index;
	arrival->hop_limit = packet->hop_limit;
	arrival->traffic_class = packet->traffic_class;
	struct cursor options = packet->header;
	if (ip_is_v4(packet->source) && cursor_skip(&options, IPV4_HEADER_BYTES)) {
		arrival->option_bytes = min(options.left, sizeof(arrival->options));
		memcpy(arrival->options, options.pos, arrival->option_bytes);
	}
	datagram_append(&endpoint->ip.socket, &endpoint->received, &arrival->datagram);
	return true;
}

bool endpoint_queues_errors(const struct endpoint *endpoint, struct ip_address remote)
{
	return ip_is_v4(remote) ? endpoint->ip.options.queue_errors : endpoint->ip.options.queue_errors6;
}

static void queue_error(struct endpoint *endpoint, const struct ip_error *error, uint8_t origin, struct cursor quote)
{
	struct arrival *arrival = has_room(endpoint) ? arrival_new(&error->flow, (struct cursor){ 0 }, quote) : NULL;
	if (!arrival)
		return;
	arrival->interface = error->interface;
	arrival->reporter = error->reporter;
	arrival->error =
		(struct abi_extended_error){ -error->error, origin, error->type, error->code, .info = error->info };
	datagram_append(&endpoint->ip.socket, &endpoint->errors, &arrival->datagram);
	socket_wake(&endpoint->ip.socket, POLLERR);
}

void endpoint_report(struct endpoint *endpoint, const struct ip_error *error, struct cursor quote, nanos now)
{
	struct ip_socket *ip = &endpoint->ip;
	bool v4 = ip_is_v4(error->flow.remote), hard = error->hard;
	if (error->error == -EMSGSIZE) {
		int32_t discovery = v4 ? ip->options.mtu_discover : ip->options.mtu_discover6;
		if (discovery < IP_PMTUDISC_INTERFACE)
			path_lower_mtu(error->flow.remote, error->info, now);
		if (discovery == IP_PMTUDISC_DONT)
			return;
		hard = true;
	}
	if (endpoint_queues_errors(endpoint, error->flow.remote))
		queue_error(endpoint, error, v4 ? ORIGIN_ICMP : ORIGIN_ICMP6, quote);
	else if (!hard || !ip->connected)
		return;
	socket_set_error(&ip->socket, error->error);
}

void endpoint_report_too_large(struct endpoint *endpoint, const struct dispatch *dispatch)
{
	const struct ip_path *path = &dispatch->path;
	struct ip_error error = {
		.flow = { path->source, path->destination, endpoint->ip.flow.local_port, dispatch->port },
		.error = -EMSGSIZE,
		.info = path->mtu,
	};
	queue_error(endpoint, &error, ORIGIN_LOCAL, (struct cursor){ 0 });
}

static void put_number(struct message *message, int level, int type, int32_t value)
{
	control_put(message, level, type, &value, sizeof(value));
}

static void put_destination(struct message *message, int level, int type, const struct ip_socket *ip,
			    const struct arrival *arrival)
{
	struct socket_address address = { 0 };
	ip_format(ip, &(struct ip_endpoint){ arrival->flow.local, arrival->flow.local_port, arrival->interface },
		  &address);
	if (level == SOL_IP)
		address.in =
			(struct abi_sockaddr_in){ AF_INET, address.in.port, .address = ip_to_v4(arrival->flow.local) };
	control_put(message, level, type, address.bytes, level == SOL_IP ? sizeof(address.in) : sizeof(address.in6));
}

static void describe_v4(const struct ip_socket *ip, const struct arrival *arrival, struct message *message)
{
	struct abi_in_pktinfo info = { (int32_t)arrival->interface, ip_to_v4(arrival->own),
				       ip_to_v4(arrival->flow.local) };
	if (ip->options.want_info)
		control_put(message, SOL_IP, IP_PKTINFO, &info, sizeof(info));
	if (ip->options.want_ttl)
		put_number(message, SOL_IP, IP_TTL, arrival->hop_limit);
	if (ip->options.want_tos)
		control_put(message, SOL_IP, IP_TOS, &arrival->traffic_class, sizeof(arrival->traffic_class));
	if (ip->options.want_options && arrival->option_bytes)
		control_put(message, SOL_IP, IP_RECVOPTS, arrival->options, arrival->option_bytes);
	if (ip->options.want_raw_options && arrival->option_bytes)
		control_put(message, SOL_IP, IP_RETOPTS, arrival->options, arrival->option_bytes);
	if (ip->options.want_destination)
		put_destination(message, SOL_IP, IP_ORIGDSTADDR, ip, arrival);
}

static void describe(const struct ip_socket *ip, const struct arrival *arrival, struct message *message)
{
	struct abi_in6_pktinfo info = { arrival->flow.local, (int32_t)arrival->interface };
	if (ip->options.want_info6)
		control_put(message, SOL_IPV6, IPV6_PKTINFO, &info, sizeof(info));
	if (ip_is_v4(arrival->flow.remote)) {
		describe_v4(ip, arrival, message);
		return;
	}
	if (ip->options.want_hops)
		put_number(message, SOL_IPV6, IPV6_HOPLIMIT, arrival->hop_limit);
	if (ip->options.want_class)
		put_number(message, SOL_IPV6, IPV6_TCLASS, arrival->traffic_class);
	if (ip->options.want_destination6)
		put_destination(message, SOL_IPV6, IPV6_ORIGDSTADDR, ip, arrival);
}

static void describe_error(const struct ip_socket *ip, const struct arrival *arrival, struct message *message)
{
	struct {
		struct abi_extended_error error;
		struct abi_sockaddr_in6 reporter;
	} report = { .error = arrival->error };
	struct socket_address reporter = { 0 };
	if (arrival->error.origin != ORIGIN_LOCAL) {
		describe(ip, arrival, message);
		ip_format(ip, &(struct ip_endpoint){ arrival->reporter, 0, arrival->interface }, &reporter);
	}
	report.reporter = reporter.in6;
	if (ip->socket.family == AF_INET)
		control_put(message, SOL_IP, IP_RECVERR, &report, sizeof(report.error) + sizeof(reporter.in));
	else
		control_put(message, SOL_IPV6, IPV6_RECVERR, &report, sizeof(report));
}

static int64_t copy_out(struct endpoint *endpoint, const struct arrival *arrival, struct message *message)
{
	const struct ip_socket *ip = &endpoint->ip;
	if (message->address)
		ip_format(ip,
			  &(struct ip_endpoint){ arrival->flow.remote, arrival->flow.remote_port, arrival->interface },
			  message->address);
	return datagram_copy_out(&ip->socket, &endpoint->received, &arrival->datagram, 0, message);
}

static struct arrival *first_of(const struct datagram_queue *queue)
{
	return list_first(&queue->datagrams, struct arrival, datagram.node);
}

/* The pending error follows the queue. */
static int64_t receive_error(struct endpoint *endpoint, struct message *message)
{
	AUTO_FREE struct arrival *arrival = first_of(&endpoint->errors);
	if (!arrival)
		return -EAGAIN;
	datagram_remove(&endpoint->errors, &arrival->datagram);
	const struct arrival *next = first_of(&endpoint->errors);
	if (next && next->error.origin != ORIGIN_LOCAL)
		socket_set_error(&endpoint->ip.socket, -(int)next->error.error);
	else if (arrival->error.origin != ORIGIN_LOCAL)
		endpoint->ip.socket.error = 0;
	int64_t count = copy_out(endpoint, arrival, message);
	describe_error(&endpoint->ip, arrival, message);
	message->result_flags |= MSG_ERRQUEUE;
	return count;
}

int64_t endpoint_receive(struct socket *socket, struct message *message)
{
	struct endpoint *endpoint = endpoint_of(socket);
	if (message->flags & MSG_ERRQUEUE)
		return receive_error(endpoint, message);
	if (socket->error)
		return socket_take_error(socket);
	struct arrival *arrival = first_of(&endpoint->received);
	if (!arrival) {
		bool would_wait =
			!(message->flags & MSG_DONTWAIT) && socket->file && !(socket->file->flags & O_NONBLOCK);
		return socket->shut & SHUT_RECEIVE && would_wait ? 0 : -EAGAIN;
	}
	int64_t count = copy_out(endpoint, arrival, message);
	describe(&endpoint->ip, arrival, message);
	if (!(message->flags & MSG_PEEK)) {
		datagram_remove(&endpoint->received, &arrival->datagram);
		kfree(arrival);
	}
	return count;
}

static const struct saved_member arrival_members[] = {
	SAVED_FLOW(struct arrival, flow),
	SAVED_BYTES("own", struct arrival, own),
	SAVED_NUMBER("interface", struct arrival, interface),
	SAVED_NUMBER("hop-limit", struct arrival, hop_limit),
	SAVED_NUMBER("traffic-class", struct arrival, traffic_class),
	SAVED_BYTES("options", struct arrival, options),
	SAVED_BOUNDED("option-bytes", struct arrival, option_bytes, IPV4_OPTIONS_MAX),
	SAVED_BYTES("extended-error", struct arrival, error),
	SAVED_BYTES("reporter", struct arrival, reporter),
	{ 0 },
};

void save_arrivals(const char *name, const struct datagram_queue *queue)
{
	list_for_each(&queue->datagrams, struct arrival, arrival, datagram.node) {
		save_begin(name);
		save_datagram(&arrival->datagram);
		save_members(arrival_members, arrival);
		save_end();
	}
}

void load_arrivals(const struct record *record, const char *name, struct datagram_queue *queue)
{
	load_each(record, name, field) {
		struct arrival *arrival = load_datagram(field, queue, sizeof(*arrival));
		load_members(field, arrival_members, arrival);
		LOAD_CHECK(arrival->error.error <= SOCKET_ERROR_MAX);
	}
}
