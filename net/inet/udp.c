/* UDP (RFC 768). MSG_MORE and UDP_CORK gather several sends into one datagram. */
#include <netinet/udp.h>

#include "net/egress/egress.h"
#include "net/inet/endpoint.h"
#include "net/inet/groups.h"
#include "net/inet/icmp.h"
#include "net/inet/internal.h"
#include "net/inet/saved.h"
#include "platform/base/alloc.h"

/* The most datagrams that one packet from a link with offloads may stand for. */
#define SEGMENTS_MAX 128

struct udp_header {
	uint16_t source_port, destination_port, length, checksum;
};
_Static_assert(sizeof(struct udp_header) == 8, "udphdr");

/* A datagram that is still being written. The first send has settled its way. */
struct draft {
	struct dispatch dispatch;
	size_t length;
	uint8_t bytes[IP_PACKET_MAX];
};

struct udp_socket {
	struct endpoint endpoint;
	bool corked;
	struct draft *draft;
};

struct port_table udp_ports;

static struct udp_socket *udp_of(struct socket *socket)
{
	return container_of(endpoint_of(socket), struct udp_socket, endpoint);
}

static int transmit(const struct udp_socket *udp, const struct dispatch *dispatch, struct iovec data)
{
	IP_BATCH;
	const struct ip_socket *ip = &udp->endpoint.ip;
	bool unchecked = ip->socket.options.no_check && ip_is_v4(dispatch->path.destination);
	struct udp_header header = { htons(ip->flow.local_port), htons(dispatch->port),
				     htons(sizeof(header) + data.iov_len), 0 };
	struct packet_out packet = {
		.protocol = IPPROTO_UDP,
		.marks = dispatch->marks,
		.header = &header,
		.header_bytes = sizeof(header),
		.checksum_offset = unchecked ? 0 : offsetof(struct udp_header, checksum),
		.payload = &data,
		.pieces = 1,
		.payload_bytes = data.iov_len,
	};
	const struct ip_path *path = &dispatch->path;
	struct ip_flow flow = { path->source, path->destination, ip->flow.local_port, dispatch->port };
	int err;
	if (!egress_takes_datagram(&flow, path, (struct cursor){ data.iov_base, data.iov_len }, &err))
		err = ip_output(path, &packet, clock_monotonic());
	counters_for(dispatch->path.destination)->udp.sent += err == 0;
	return err;
}

static int64_t send_draft(struct udp_socket *udp, size_t result)
{
	AUTO_FREE struct draft *draft = TAKE(udp->draft);
	struct ip_path *path = &draft->dispatch.path;
	int err = path_is_current(path) ? 0
					: path_find(path->source, path->destination, udp->endpoint.ip.interface, path);
	err = err ?: transmit(udp, &draft->dispatch, (struct iovec){ draft->bytes, draft->length });
	return endpoint_sent(&udp->endpoint, &draft->dispatch, err, result);
}

static int64_t add_to_draft(struct udp_socket *udp, struct message *message, bool more)
{
	struct draft *draft = udp->draft;
	size_t length = message->data->left;
	size_t room = ip_payload_max(draft->dispatch.path.destination) - sizeof(struct udp_header) - draft->length;
	int err = length > room ? -EMSGSIZE : iter_get_all(message->data, draft->bytes + draft->length, length);
	if (err < 0) {
		kfree(TAKE(udp->draft));
		return err;
	}
	draft->length += length;
	return more ? (int64_t)length : send_draft(udp, length);
}

static int64_t udp_send(struct socket *socket, struct message *message)
{
	struct udp_socket *udp = udp_of(socket);
	bool more = udp->corked || message->flags & MSG_MORE;
	if (udp->draft)
		return add_to_draft(udp, message, more);
	struct dispatch dispatch;
	struct iovec data;
	int err = endpoint_plan(&udp->endpoint, message, &dispatch);
	if (err < 0)
		return err;
	if (!more)
		return endpoint_gather(message, &data)
			       ?: endpoint_sent(&udp->endpoint, &dispatch, transmit(udp, &dispatch, data),
						data.iov_len);
	udp->draft = kalloc_buffer(sizeof(*udp->draft));
	if (!udp->draft)
		return -ENOBUFS;
	udp->draft->dispatch = dispatch;
	udp->draft->length = 0;
	return add_to_draft(udp, message, true);
}

static int udp_get_option(struct socket *socket, struct socket_option *option)
{
	if (option->level != SOL_UDP)
		return ip_get_option(socket, option);
	return option->name == UDP_CORK ? option_write_int(option, udp_of(socket)->corked) : -ENOPROTOOPT;
}

static int udp_set_option(struct socket *socket, const struct socket_option *option)
{
	struct udp_socket *udp = udp_of(socket);
	if (option->level != SOL_UDP)
		return endpoint_set_option(socket, option);
	int32_t value;
	int err = option_read_int(option, &value);
	if (err < 0 || option->name != UDP_CORK)
		return err ?: -ENOPROTOOPT;
	udp->corked = value;
	return !udp->corked && udp->draft ? (int)send_draft(udp, 0) : 0;
}

static void udp_release(struct socket *socket)
{
	kfree(udp_of(socket)->draft);
	endpoint_release(socket);
}

/* Its path is found again when it is sent. */
static const struct saved_member dispatch_members[] = {
	SAVED_BYTES("source", struct dispatch, path.source),
	SAVED_BYTES("destination", struct dispatch, path.destination),
	SAVED_NUMBER("port", struct dispatch, port),
	SAVED_NUMBER("hop-limit", struct dispatch, marks.hop_limit),
	SAVED_NUMBER("traffic-class", struct dispatch, marks.traffic_class),
	SAVED_NUMBER("dont-fragment", struct dispatch, marks.dont_fragment),
	SAVED_NUMBER("no-discovery", struct dispatch, marks.no_discovery),
	SAVED_NUMBER("host-only", struct dispatch, marks.host_only),
	SAVED_NUMBER("no-loop", struct dispatch, marks.no_loop),
	{ 0 },
};

static void save_udp(void *object)
{
	const struct udp_socket *udp = object;
	save_endpoint(object);
	save_uint("corked", udp->corked);
	if (!udp->draft)
		return;
	save_begin("draft");
	save_members(dispatch_members, &udp->draft->dispatch);
	save_bytes("bytes", udp->draft->bytes, udp->draft->length);
	save_end();
}

static struct draft *load_draft(const struct record *record)
{
	struct draft *draft = load_allocated(kalloc(sizeof(*draft)));
	load_members(record, dispatch_members, &draft->dispatch);
	size_t longest = ip_payload_max(draft->dispatch.path.destination) - sizeof(struct udp_header);
	const void *bytes = load_bytes(record, "bytes", longest, &draft->length);
	LOAD_CHECK(bytes);
	memcpy(draft->bytes, bytes, draft->length);
	return draft;
}

static void *create_udp(const struct record *record)
{
	struct udp_socket *udp = udp_of(&load_endpoint(record, &saved_udp_socket)->ip.socket);
	udp->corked = load_uint(record, "corked", true);
	if (load_field(record, "draft"))
		udp->draft = load_draft(load_field(record, "draft"));
	return udp;
}

SAVED_SOCKET_TYPE(saved_udp_socket, "udp-socket", .save = save_udp, .create = create_udp, .finish = finish_socket);

int udp_create(int family, int type, UNUSED int protocol, struct socket **out)
{
	static const struct socket_ops ops = {
		ENDPOINT_OPS,		.saved = &saved_udp_socket,   .bind = endpoint_bind,
		.send = udp_send,	.get_option = udp_get_option, .set_option = udp_set_option,
		.release = udp_release,
	};
	struct udp_socket *udp = kalloc(sizeof(*udp));
	if (!udp)
		return -ENOBUFS;
	ip_socket_init(&udp->endpoint.ip, &ops, family, type, IPPROTO_UDP);
	udp->endpoint.ports = &udp_ports;
	*out = &udp->endpoint.ip.socket;
	return 0;
}

static void deliver(struct ip_socket *ip, const struct packet_in *packet, const struct ip_flow *flow,
		    struct cursor data)
{
	struct udp_counters *counters = &counters_for(packet->source)->udp;
	size_t step = packet->segment_bytes ?: data.left;
	do {
		struct cursor datagram;
		bool queued = cursor_take(&data, min(step, data.left), &datagram) &&
			      endpoint_deliver(endpoint_of(&ip->socket), packet, flow, (struct cursor){ 0 }, datagram);
		counters->received += queued;
		counters->errors += !queued;
		counters->buffer_errors += !queued;
	} while (data.left);
}

static void deliver_to_all(const struct packet_in *packet, const struct ip_flow *flow, struct cursor data)
{
	uint32_t interface = packet->interface->index;
	for (struct ip_socket *ip = NULL; (ip = port_next_match(&udp_ports, flow, interface, ip));)
		if (!ip_is_multicast(flow->local) || group_is_wanted(ip, flow->local, interface))
			deliver(ip, packet, flow, data);
}

static bool parse(const struct packet_in *packet, struct udp_header *header, struct cursor *data)
{
	struct cursor rest = packet->payload;
	if (!cursor_read(&rest, header, sizeof(*header)) || ntohs(header->length) < sizeof(*header) ||
	    !cursor_take(&rest, ntohs(header->length) - sizeof(*header), data) ||
	    (packet->segment_bytes && data->left / packet->segment_bytes > SEGMENTS_MAX))
		return false;
	struct packet_in trimmed = *packet;
	trimmed.payload.left = ntohs(header->length);
	if (header->checksum ? packet_checksum_ok(&trimmed) : ip_is_v4(packet->source) || packet->checksum_trusted)
		return true;
	counters_for(packet->source)->udp.checksum_errors++;
	return false;
}

static void udp_input(const struct packet_in *packet, nanos now)
{
	struct udp_counters *counters = &counters_for(packet->source)->udp;
	struct udp_header header;
	struct cursor data;
	if (!parse(packet, &header, &data)) {
		counters->errors++;
		return;
	}
	struct ip_flow flow = { packet->destination, packet->source, ntohs(header.destination_port),
				ntohs(header.source_port) };
	if (packet->to_many) {
		deliver_to_all(packet, &flow, data);
		return;
	}
	struct ip_socket *ip = port_lookup(&udp_ports, &flow, packet->interface->index);
	if (ip) {
		if (!interface_is_loopback(packet->interface))
			egress_expect_answer(&flow);
		deliver(ip, packet, &flow, data);
	} else {
		counters->no_ports++;
		icmp_complain(packet, COMPLAINT_NO_PORT, now);
	}
}

static void udp_error(const struct ip_error *error, nanos now)
{
	struct ip_socket *ip = port_lookup(&udp_ports, &error->flow, error->interface);
	struct cursor data = error->quote;
	if (ip && cursor_skip(&data, sizeof(struct udp_header)))
		endpoint_report(endpoint_of(&ip->socket), error, data, now);
}

static struct interface *interface_of(const struct ip_flow *flow)
{
	return interface_with_address(flow->local) ?: interface_by_index(LOOPBACK_INDEX);
}

void udp_inject(const struct ip_flow *flow, struct cursor data)
{
	struct packet_in packet = { flow->remote, flow->local, interface_of(flow), .protocol = IPPROTO_UDP,
				    .hop_limit = IP_DEFAULT_HOP_LIMIT };
	struct ip_socket *ip = port_lookup(&udp_ports, flow, packet.interface->index);
	if (ip)
		deliver(ip, &packet, flow, data);
}

void udp_inject_error(const struct ip_flow *flow, int error)
{
	static const struct udp_header header;
	udp_error(&(struct ip_error){ *flow,
				      interface_of(flow)->index,
				      { (const uint8_t *)&header, sizeof(header) },
				      error,
				      .hard = true,
				      .reporter = flow->remote },
		  clock_monotonic());
}

const struct ip_transport udp_transport = { .input = udp_input, .error = udp_error };
