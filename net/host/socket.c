/* Making, naming and connecting host sockets. */
#include "fs/host/descriptors.h"
#include "net/host/internal.h"
#include "platform/base/alloc.h"

#define WATCHED_EVENTS (POLL_READABLE | POLL_WRITABLE | POLLPRI | POLLRDHUP)

static const struct socket_ops host_ops;

static void host_ready(struct host_watch *watch, uint32_t events)
{
	struct host_socket *self = container_of(watch, struct host_socket, watch);
	host_buffers_changed(&self->socket, 0);
	socket_wake(&self->socket, events);
}

static void host_release(struct socket *socket)
{
	struct host_socket *self = container_of(socket, struct host_socket, socket);
	host_watch_stop(&self->watch);
	host_close(self->watch.fd);
	host_descriptor_release();
	host_buffers_release(self);
	uncharge(HOST_SOCKET_CHARGE);
	kfree(self);
}

/* A socket that has all but its descriptor, so that an accepted connection is not lost for want of room. */
static int reserve(int family, int type, int protocol, struct host_socket **out)
{
	AUTO_FREE struct host_socket *self = kalloc(sizeof(*self));
	if (!self || host_buffers_are_full() || !charge(HOST_SOCKET_CHARGE))
		return -ENOBUFS;
	int err = host_descriptor_reserve();
	if (err) {
		uncharge(HOST_SOCKET_CHARGE);
		return err;
	}
	socket_init(&self->socket, &host_ops, family, type, protocol);
	self->watch.ready = host_ready;
	*out = TAKE(self);
	return 0;
}

/* `fd` may be an error. The socket is released if this fails. */
static int adopt(struct host_socket *self, int fd, struct socket **out)
{
	self->watch.fd = fd;
	int err = fd < 0 ? fd : host_watch_start(&self->watch, fd, WATCHED_EVENTS);
	if (err < 0)
		host_release(&self->socket);
	else
		*out = &self->socket;
	return err;
}

static int check_kind(int family, int type, int protocol)
{
	if (family == AF_NETLINK && type != SOCK_RAW && type != SOCK_DGRAM)
		return -ESOCKTNOSUPPORT;
	if (family == AF_NETLINK)
		return protocol == NETLINK_ROUTE ? 0 : -EPROTONOSUPPORT;
	if (type == SOCK_STREAM)
		return IS_ONE_OF(protocol, HOST_STREAM_PROTOCOLS) ? 0 : -EPROTONOSUPPORT;
	if (type == SOCK_DGRAM)
		return IS_ONE_OF(protocol, HOST_DATAGRAM_PROTOCOLS) ? 0 : -EPROTONOSUPPORT;
	return type == SOCK_RAW ? -EPERM : -ESOCKTNOSUPPORT;
}

int host_socket_create(int family, int type, int protocol, struct socket **out)
{
	bool netlink = family == AF_NETLINK;
	int usual = type == SOCK_STREAM ? IPPROTO_TCP : IPPROTO_UDP;
	struct host_socket *self;
	int err = check_kind(family, type, protocol)
			  ?: reserve(family, type, protocol || netlink ? protocol : usual, &self);
	if (err)
		return err;
	return adopt(self, (int)host_call(socket, family, (netlink ? SOCK_RAW : type) | HOST_SOCKET_FLAGS, protocol),
		     out);
}

static int host_bind(struct socket *socket, const struct socket_address *address, UNUSED const struct fs_context *fs)
{
	return (int)host_call(bind, host_fd(socket), address->bytes, address->length);
}

static int host_connect(struct socket *socket, const struct socket_address *address, UNUSED const struct fs_context *fs)
{
	if (socket->family == AF_NETLINK && (address->nl.port || address->nl.groups))
		return -EPERM;
	/* A restore has reset the attempt that was under way. */
	if (socket->type == SOCK_STREAM && socket->error)
		return socket_take_error(socket);
	return (int)host_call(connect, host_fd(socket), address->bytes, address->length);
}

static int host_name(struct socket *socket, bool peer, struct socket_address *out)
{
	out->length = sizeof(out->bytes);
	return (int)(peer ? host_call(getpeername, host_fd(socket), out->bytes, &out->length)
			  : host_call(getsockname, host_fd(socket), out->bytes, &out->length));
}

static int host_listen(struct socket *socket, uint32_t backlog)
{
	int err = (int)host_call(listen, host_fd(socket), backlog);
	socket->listening |= err == 0;
	container_of(socket, struct host_socket, socket)->backlog = backlog;
	return err;
}

static int host_accept(struct socket *socket, struct socket **out, struct socket_address *peer)
{
	struct host_socket *accepted;
	int err = reserve(socket->family, socket->type, socket->protocol, &accepted);
	if (err)
		return err;
	accepted->socket.options = socket->options;
	peer->length = sizeof(peer->bytes);
	return adopt(accepted, (int)host_call(accept4, host_fd(socket), peer->bytes, &peer->length, HOST_SOCKET_FLAGS),
		     out);
}

static int host_shutdown(struct socket *socket, uint32_t directions)
{
	/* The host marks a datagram socket as shut even while it answers ENOTCONN. */
	if (socket->type == SOCK_DGRAM && socket->family != AF_NETLINK)
		socket->shut |= directions;
	if (directions & SHUT_RECEIVE)
		socket->listening = false;
	return (int)host_call(shutdown, host_fd(socket), directions - 1);
}

static uint32_t host_poll(struct socket *socket)
{
	struct pollfd entry = { host_fd(socket), WATCHED_EVENTS, 0 };
	struct timespec no_wait = { 0 };
	host_call(ppoll, &entry, 1, &no_wait);
	return (uint16_t)entry.revents | (socket->error ? POLLERR : 0);
}

static bool host_drain(struct socket *socket)
{
	int32_t unacknowledged = 0;
	return socket->type != SOCK_STREAM || host_call(shutdown, host_fd(socket), SHUT_WR) < 0 ||
	       host_call(ioctl, host_fd(socket), SIOCOUTQ, &unacknowledged) < 0 || !unacknowledged;
}

static const struct socket_ops host_ops = {
	.saved = &saved_host_socket,
	.bind = host_bind,
	.connect = host_connect,
	.name = host_name,
	.send = host_send,
	.receive = host_receive,
	.poll = host_poll,
	.get_option = host_get_option,
	.set_option = host_set_option,
	.release = host_release,
	.listen = host_listen,
	.accept = host_accept,
	.shutdown = host_shutdown,
	.ioctl = host_ioctl,
	.option_changed = host_option_changed,
	.drain = host_drain,
};
