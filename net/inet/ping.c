/* Ping sockets, which let anyone send echo requests. The identifier of an echo serves as its port. */
#include "net/inet/endpoint.h"
#include "net/inet/icmp.h"
#include "net/inet/saved.h"
#include "net/inet/sysctl.h"
#include "platform/base/alloc.h"
#include "platform/base/caller.h"

struct port_table ping_ports;

static int64_t ping_send(struct socket *socket, struct message *message)
{
	IP_BATCH;
	struct endpoint *endpoint = endpoint_of(socket);
	size_t length = message->data->left;
	struct icmp_header header;
	int err = length < sizeof(header) ? -EINVAL : iter_get_all(message->data, &header, sizeof(header));
	if (err < 0)
		return err;
	if (header.type != icmp_echo_request_type(socket->family) || header.code)
		return -EINVAL;
	struct dispatch dispatch;
	struct iovec body;
	err = endpoint_plan(endpoint, message, &dispatch) ?: endpoint_gather(message, &body);
	if (err < 0)
		return err;
	header.id = htons(endpoint->ip.flow.local_port);
	err = icmp_output(&dispatch.path, header, &body, 1, dispatch.marks, clock_monotonic());
	return endpoint_sent(endpoint, &dispatch, err, length);
}

static bool may_ping(const struct cred *cred)
{
	for (uint32_t i = 0; i <= cred->group_count; i++) {
		uint32_t group = i < cred->group_count ? cred->groups[i] : cred->egid;
		if (group >= ip_settings.ping_groups[0] && group <= ip_settings.ping_groups[1])
			return true;
	}
	return false;
}

static void *create_ping(const struct record *record)
{
	return load_endpoint(record, &saved_ping_socket);
}

SAVED_SOCKET_TYPE(saved_ping_socket, "ping-socket", .save = save_endpoint, .create = create_ping,
		  .finish = finish_socket);

int ping_create(int family, int type, int protocol, struct socket **out)
{
	static const struct socket_ops ops = {
		ENDPOINT_OPS,
		.saved = &saved_ping_socket,
		.bind = endpoint_bind,
		.send = ping_send,
		.get_option = ip_get_option,
		.set_option = endpoint_set_option,
		.release = endpoint_release,
	};
	if (!may_ping(current->cred))
		return -EACCES;
	struct endpoint *endpoint = kalloc(sizeof(*endpoint));
	if (!endpoint)
		return -ENOBUFS;
	ip_socket_init(&endpoint->ip, &ops, family, type, protocol);
	endpoint->ip.options.v6_only = family == AF_INET6;
	endpoint->ports = &ping_ports;
	*out = &endpoint->ip.socket;
	return 0;
}

void ping_deliver(const struct packet_in *packet, uint16_t id)
{
	struct ip_flow flow = { packet->destination, packet->source, id, 0 };
	struct ip_socket *ip = port_lookup(&ping_ports, &flow, packet->interface->index);
	if (ip)
		endpoint_deliver(endpoint_of(&ip->socket), packet, &flow, (struct cursor){ 0 }, packet->payload);
}

void ping_report(const struct ip_error *error, nanos now)
{
	struct cursor quote = error->quote;
	struct icmp_header header;
	if (!cursor_read(&quote, &header, sizeof(header)) ||
	    header.type != icmp_echo_request_type(ip_family(error->flow.local)))
		return;
	struct ip_error ours = *error;
	ours.flow.local_port = ntohs(header.id);
	ours.flow.remote_port = 0;
	struct ip_socket *ip = port_lookup(&ping_ports, &ours.flow, error->interface);
	if (ip)
		endpoint_report(endpoint_of(&ip->socket), &ours, error->quote, now);
}
