/* The life of a datagram socket, and the first and last steps of its sends. */
#include "net/inet/endpoint.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>

#include "net/egress/egress.h"
#include "net/inet/internal.h"
#include "platform/base/alloc.h"

int endpoint_bind(struct socket *socket, const struct socket_address *address, UNUSED const struct fs_context *fs)
{
	struct endpoint *endpoint = endpoint_of(socket);
	return port_bind(endpoint->ports, &endpoint->ip, address);
}

/* Linux gives EAGAIN when no port is free, but a send would then wait for good. */
static int ensure_port(struct endpoint *endpoint)
{
	return endpoint->ports && port_bind_any(endpoint->ports, &endpoint->ip) < 0 ? -ENOBUFS : 0;
}

static int parse_peer(const struct ip_socket *ip, const struct socket_address *address, struct ip_endpoint *out)
{
	int err = ip_parse_remote(ip, address, out);
	return err == 0 && ip->socket.protocol == IPPROTO_ICMPV6 && ip_is_v4(out->address) ? -EINVAL : err;
}

int endpoint_connect(struct socket *socket, const struct socket_address *address, UNUSED const struct fs_context *fs)
{
	struct endpoint *endpoint = endpoint_of(socket);
	struct ip_socket *ip = &endpoint->ip;
	if (address->length < sizeof(address->family))
		return -EINVAL;
	if (address->family == AF_UNSPEC) {
		ip_socket_disconnect(ip);
		ip->connected = false;
		ip->interface = 0;
		if (endpoint->ports && !ip->port)
			ip->flow.local_port = 0;
		return 0;
	}
	struct ip_endpoint remote;
	int err = ensure_port(endpoint) ?: parse_peer(ip, address, &remote) ?: ip_socket_connect(ip, &remote);
	ip->connected |= err == 0;
	return err;
}

int endpoint_name(struct socket *socket, bool peer, struct socket_address *out)
{
	const struct ip_socket *ip = ip_socket_of(socket);
	if (peer && (!ip->connected || !ip->flow.remote_port))
		return -ENOTCONN;
	ip_socket_name(ip, peer, out);
	return 0;
}

/* It takes effect even when it fails, which programs use to wake a reader. */
int endpoint_shutdown(struct socket *socket, uint32_t directions)
{
	socket->shut |= directions;
	socket_wake(socket, ANY_EVENT);
	return ip_socket_of(socket)->connected ? 0 : -ENOTCONN;
}

uint32_t endpoint_poll(struct socket *socket)
{
	const struct endpoint *endpoint = endpoint_of(socket);
	return socket_poll_state(socket) | POLL_WRITABLE | POLLWRBAND | (endpoint->received.count ? POLL_READABLE : 0) |
	       (endpoint->errors.count ? POLLERR : 0);
}

int64_t endpoint_ioctl(struct socket *socket, uint32_t command, const struct ioctl_arg *arg)
{
	const struct datagram *first = datagram_first(&endpoint_of(socket)->received);
	if (command != SIOCINQ && command != SIOCOUTQ)
		return -ENOTTY;
	return ioctl_put_count(arg, command == SIOCINQ && first ? first->length : 0);
}

int endpoint_set_option(struct socket *socket, const struct socket_option *option)
{
	struct endpoint *endpoint = endpoint_of(socket);
	int err = ip_set_option(socket, option);
	if (!endpoint->ip.options.queue_errors && !endpoint->ip.options.queue_errors6)
		datagram_queue_clear(&endpoint->errors);
	return err;
}

void endpoint_release(struct socket *socket)
{
	struct endpoint *endpoint = endpoint_of(socket);
	ip_socket_destroy(&endpoint->ip);
	datagram_queue_clear(&endpoint->received);
	datagram_queue_clear(&endpoint->errors);
	kfree(endpoint);
}

/* What a send's control messages change. */
struct wishes {
	struct ip_address source;
	uint32_t interface;
	int32_t hops, traffic_class, dont_fragment; /* -1 for the socket's own */
};

static int wish_for_source(struct wishes *wishes, struct ip_address source, int32_t interface)
{
	if (!ip_is_any(source))
		wishes->source = source;
	wishes->interface = (uint32_t)interface ?: wishes->interface;
	return ip_is_v4(source) || ip_is_any(source) || interface_with_address(source) ? 0 : -EINVAL;
}

static int read_wish(struct cursor data, int32_t least, int32_t most, int32_t *out)
{
	return data.left == sizeof(*out) && cursor_read(&data, out, sizeof(*out)) && *out >= least && *out <= most
		       ? 0
		       : -EINVAL;
}

static int read_wish_v4(struct control_item item, struct wishes *wishes)
{
	struct abi_in_pktinfo info;
	uint8_t byte;
	if (item.type == IP_PKTINFO && item.data.left == sizeof(info) && cursor_read(&item.data, &info, sizeof(info)))
		return wish_for_source(wishes, ip_from_v4(info.local), info.interface);
	if (item.type == IP_TOS && item.data.left == sizeof(byte) && cursor_read(&item.data, &byte, sizeof(byte))) {
		wishes->traffic_class = byte;
		return 0;
	}
	if (item.type == IP_TOS)
		return read_wish(item.data, 0, UINT8_MAX, &wishes->traffic_class);
	return item.type == IP_TTL ? read_wish(item.data, 1, UINT8_MAX, &wishes->hops) : -EINVAL;
}

static int read_wish_v6(struct control_item item, struct wishes *wishes)
{
	struct abi_in6_pktinfo info;
	switch (item.type) {
	case IPV6_PKTINFO:
		return cursor_read(&item.data, &info, sizeof(info))
			       ? wish_for_source(wishes, info.address, info.interface)
			       : -EINVAL;
	case IPV6_HOPLIMIT:
		return read_wish(item.data, -1, UINT8_MAX, &wishes->hops);
	case IPV6_TCLASS:
		return read_wish(item.data, -1, UINT8_MAX, &wishes->traffic_class);
	case IPV6_DONTFRAG:
		return read_wish(item.data, 0, 1, &wishes->dont_fragment);
	default:
		return -EINVAL;
	}
}

/* Each version heeds its own level, but an IPv6 socket names even an IPv4 source at its own. */
static int read_wishes(const struct socket *socket, struct cursor control, bool v4, struct wishes *wishes)
{
	int err = 0;
	for (struct control_item item; !err && control_next(&control, &item);) {
		if (item.level == SOL_IP && v4)
			err = read_wish_v4(item, wishes);
		else if (item.level == SOL_IPV6 && socket->family == AF_INET6 && (!v4 || item.type == IPV6_PKTINFO))
			err = read_wish_v6(item, wishes);
		else if (item.level == IPPROTO_UDP && socket->protocol == IPPROTO_UDP)
			err = -EINVAL;
	}
	return err;
}

static int find_destination(const struct ip_socket *ip, const struct socket_address *address, struct ip_endpoint *out)
{
	/* To IPv4, AF_UNSPEC is another name for itself. To IPv6 it means the peer. */
	if (!address || (address->family == AF_UNSPEC && ip->socket.family == AF_INET6)) {
		*out = (struct ip_endpoint){ ip->flow.remote, ip->flow.remote_port, 0 };
		return ip->connected ? 0 : -EDESTADDRREQ;
	}
	struct socket_address given = *address;
	given.family = given.family ?: AF_INET;
	int err = parse_peer(ip, &given, out);
	return err == 0 && ip->socket.protocol == IPPROTO_UDP && !out->port ? -EINVAL : err;
}

static int find_path(struct ip_socket *ip, const struct message *message, struct ip_address destination,
		     const struct wishes *wishes, struct ip_path *out)
{
	if (message->address || message->control.left)
		return ip_socket_find_path(ip, wishes->source, destination, wishes->interface, out);
	int err = ip_socket_refresh_path(ip);
	*out = ip->path;
	return err;
}

/* The warden carries no ICMP. */
static int find_way(struct ip_socket *ip, const struct message *message, const struct ip_endpoint *remote,
		    const struct wishes *wishes, struct ip_path *out)
{
	int err = find_path(ip, message, remote->address, wishes, out);
	if (ip->socket.protocol != IPPROTO_UDP)
		return err == 0 && egress_forbids(out) ? -EPERM : err;
	if (err == -ENETUNREACH)
		err = egress_without_route(ip, remote, out);
	if (err == -ENETUNREACH)
		egress_note_unreachable(remote);
	return err;
}

int endpoint_plan(struct endpoint *endpoint, const struct message *message, struct dispatch *out)
{
	struct ip_socket *ip = &endpoint->ip;
	if (message->data->left > IP_PACKET_MAX)
		return -EMSGSIZE;
	if (message->flags & MSG_OOB)
		return -EOPNOTSUPP;
	struct ip_endpoint remote;
	int err = ensure_port(endpoint) ?: find_destination(ip, message->address, &remote);
	if (err < 0)
		return err;
	struct wishes wishes = { ip->flow.local, remote.scope ?: ip->interface, -1, -1, -1 };
	err = read_wishes(&ip->socket, message->control, ip_is_v4(remote.address), &wishes) ?:
		      find_way(ip, message, &remote, &wishes, &out->path) ?: socket_take_error(&ip->socket);
	if (err < 0)
		return err;
	if (ip->socket.shut & SHUT_SEND)
		return -EPIPE;
	out->port = remote.port;
	out->marks = ip_socket_marks(ip, &out->path);
	if (wishes.hops >= 0)
		out->marks.hop_limit = max(wishes.hops, 1);
	if (wishes.traffic_class >= 0)
		out->marks.traffic_class = wishes.traffic_class;
	if (wishes.dont_fragment >= 0)
		out->marks.dont_fragment = wishes.dont_fragment;
	return 0;
}

int endpoint_gather(struct message *message, struct iovec *out)
{
	static uint8_t buffer[IP_PACKET_MAX];
	*out = (struct iovec){ buffer, message->data->left };
	return out->iov_len > sizeof(buffer) ? -EMSGSIZE : iter_get_all(message->data, buffer, out->iov_len);
}

int64_t endpoint_sent(struct endpoint *endpoint, const struct dispatch *dispatch, int err, size_t length)
{
	bool wants_errors = endpoint_queues_errors(endpoint, dispatch->path.destination);
	if (err == -EMSGSIZE && wants_errors)
		endpoint_report_too_large(endpoint, dispatch);
	/* A datagram that is dropped here is as one that is dropped on the way. */
	return err == 0 || (err == -ENOBUFS && !wants_errors) ? (int64_t)length : err;
}
