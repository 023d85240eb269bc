/* Raw sockets, for ICMP and ICMPv6 only. The guest never writes an IP header, so it cannot forge a
 * source, and the checksum of what it sends is always ours. */
#include "net/inet/endpoint.h"
#include "net/inet/icmp.h"
#include "net/inet/saved.h"
#include "platform/base/alloc.h"
#include "platform/base/caller.h"

/* Both ICMP_FILTER and ICMP6_FILTER. */
#define OPTION_FILTER 1
#define FILTER_WORD_BITS 32

struct raw_socket {
	struct endpoint endpoint;
	struct list node;
	uint32_t blocked[(UINT8_MAX + 1) / FILTER_WORD_BITS]; /* a bit for each type; IPv4 has only the first word */
};

static struct list raw_sockets;

static struct raw_socket *raw_of(struct socket *socket)
{
	return container_of(endpoint_of(socket), struct raw_socket, endpoint);
}

static int raw_bind(struct socket *socket, const struct socket_address *address, UNUSED const struct fs_context *fs)
{
	struct ip_socket *ip = ip_socket_of(socket);
	struct ip_endpoint local;
	int err = ip->connected ? -EINVAL : ip_parse_local(ip, address, &local);
	if (err < 0)
		return err;
	ip->flow.local = local.address;
	ip->address_chosen = !ip_is_any(local.address);
	ip->interface = local.scope ?: ip->interface;
	return 0;
}

static int64_t raw_send(struct socket *socket, struct message *message)
{
	IP_BATCH;
	struct endpoint *endpoint = endpoint_of(socket);
	size_t length = message->data->left;
	struct icmp_header header = { 0 };
	struct dispatch dispatch;
	struct iovec body;
	int err = endpoint_plan(endpoint, message, &dispatch);
	err = err ?: length < sizeof(header) ? -EINVAL : iter_get_all(message->data, &header, sizeof(header));
	err = err ?: endpoint_gather(message, &body);
	if (err < 0)
		return err;
	err = icmp_output(&dispatch.path, header, &body, 1, dispatch.marks, clock_monotonic());
	return endpoint_sent(endpoint, &dispatch, err, length);
}

/* The size of the filter that the option names, or 0 if it is another. */
static size_t filter_size(struct socket *socket, const struct socket_option *option)
{
	if (option->name != OPTION_FILTER || option->level != (socket->family == AF_INET ? SOL_RAW : SOL_ICMPV6))
		return 0;
	return socket->family == AF_INET ? sizeof(uint32_t) : sizeof(raw_of(socket)->blocked);
}

static bool is_checksum_option(const struct socket *socket, const struct socket_option *option)
{
	return socket->family == AF_INET6 && option->level == SOL_RAW && option->name == IPV6_CHECKSUM;
}

static int raw_get_option(struct socket *socket, struct socket_option *option)
{
	size_t size = filter_size(socket, option);
	if (is_checksum_option(socket, option))
		return option_write_int(option, offsetof(struct icmp_header, checksum));
	return size ? option_write(option, raw_of(socket)->blocked, size) : ip_get_option(socket, option);
}

static int raw_set_option(struct socket *socket, const struct socket_option *option)
{
	size_t size = filter_size(socket, option);
	int32_t offset;
	if (is_checksum_option(socket, option))
		return option_read_int(option, &offset)
			       ?: offset == offsetof(struct icmp_header, checksum) ? 0
										   : -EINVAL;
	if (size)
		return option_read(option, raw_of(socket)->blocked, min(size, (size_t)option->length));
	return endpoint_set_option(socket, option);
}

static void raw_release(struct socket *socket)
{
	list_remove(&raw_of(socket)->node);
	endpoint_release(socket);
}

static void save_raw(void *object)
{
	const struct raw_socket *raw = object;
	save_endpoint(object);
	save_bytes("filter", raw->blocked, sizeof(raw->blocked));
}

static void *create_raw(const struct record *record)
{
	struct raw_socket *raw = raw_of(&load_endpoint(record, &saved_raw_socket)->ip.socket);
	load_exactly(record, "filter", raw->blocked, sizeof(raw->blocked));
	return raw;
}

SAVED_SOCKET_TYPE(saved_raw_socket, "raw-socket", .save = save_raw, .create = create_raw, .finish = finish_socket);

int raw_create(int family, int type, int protocol, struct socket **out)
{
	static const struct socket_ops ops = {
		ENDPOINT_OPS,		.saved = &saved_raw_socket,   .bind = raw_bind,
		.send = raw_send,	.get_option = raw_get_option, .set_option = raw_set_option,
		.release = raw_release,
	};
	if (!cred_capable(current->cred, CAP_NET_RAW))
		return -EPERM;
	struct raw_socket *raw = kalloc(sizeof(*raw));
	if (!raw)
		return -ENOBUFS;
	struct ip_socket *ip = &raw->endpoint.ip;
	ip_socket_init(ip, &ops, family, type, protocol);
	ip->options.v6_only = family == AF_INET6;
	ip->flow.local_port = protocol;
	list_append(&raw_sockets, &raw->node);
	*out = &ip->socket;
	return 0;
}

void raw_deliver(const struct packet_in *packet, uint8_t type)
{
	struct ip_flow flow = { .local = packet->destination, .remote = packet->source };
	struct cursor header = ip_is_v4(packet->source) ? packet->header : (struct cursor){ 0 };
	list_for_each(&raw_sockets, struct raw_socket, raw, node)
		if (ip_socket_matches(&raw->endpoint.ip, &flow, packet->interface->index) &&
		    !(raw->blocked[type / FILTER_WORD_BITS] >> type % FILTER_WORD_BITS & 1))
			endpoint_deliver(&raw->endpoint, packet, &flow, header, packet->payload);
}

void raw_report(const struct ip_error *error, nanos now)
{
	struct ip_error ours = *error;
	ours.flow.local_port = ours.flow.remote_port = 0;
	list_for_each(&raw_sockets, struct raw_socket, raw, node)
		if (ip_socket_matches(&raw->endpoint.ip, &ours.flow, error->interface))
			endpoint_report(&raw->endpoint, &ours, error->quote, now);
}

void raw_for_each(void (*visit)(struct ip_socket *ip, void *data), void *data)
{
	list_for_each(&raw_sockets, struct raw_socket, raw, node)
		visit(&raw->endpoint.ip, data);
}
