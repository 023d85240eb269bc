/* Making and ending connections between Unix sockets. A connection is complete as soon as it has a
 * place in the listener's backlog. */
#include "net/unix/internal.h"
#include "platform/base/caller.h"

static void set_peer_identity(struct unix_socket *self, int32_t pid, struct cred *cred)
{
	cred_unref(self->peer_cred);
	self->peer_cred = cred_ref(cred);
	self->peer_pid = pid;
}

static void identify_caller_to(struct unix_socket *self)
{
	set_peer_identity(self, caller_ops->ids().pid, current->cred);
}

void unix_pair(struct socket *socket, struct socket *other)
{
	struct unix_socket *first = unix_of(socket), *second = unix_of(other);
	first->peer = unix_ref(second);
	second->peer = unix_ref(first);
	identify_caller_to(first);
	identify_caller_to(second);
}

void unix_set_peer(struct unix_socket *self, struct unix_socket *peer)
{
	struct unix_socket *old = self->peer;
	self->peer = unix_ref(peer);
	if (old && old != peer && self->packets.count) {
		if (old->peer == self)
			socket_set_error(&old->socket, -ECONNRESET);
		unix_drop_packets(self);
	}
	unix_unref(old);
	unix_wake_stalled();
}

static int connect_datagram(struct unix_socket *self, const struct socket_address *address, const struct fs_context *fs)
{
	struct unix_socket *target = NULL;
	if (address->length < sizeof(address->family))
		return -EINVAL;
	if (address->family != AF_UNSPEC) {
		int err = unix_bind_if_needed(self) ?: unix_find(address, fs, SOCK_DGRAM, &target);
		if (err)
			return err;
		if (!unix_may_send(self, target))
			return -EPERM;
	}
	unix_set_peer(self, target);
	return 0;
}

static int join_backlog(struct unix_socket *self, struct unix_socket *listener)
{
	struct unix_socket *server = unix_new(self->socket.type);
	if (!server)
		return -ENOMEM;
	server->name = unix_name_ref(listener->name);
	unix_pair(&self->socket, &server->socket);
	set_peer_identity(self, listener->peer_pid, listener->peer_cred);
	list_append(&listener->pending, &server->pending_node);
	listener->pending_count++;
	socket_wake(&listener->socket, POLL_READABLE);
	return 0;
}

int unix_connect(struct socket *socket, const struct socket_address *address, const struct fs_context *fs)
{
	struct unix_socket *self = unix_of(socket), *listener;
	if (unix_is_datagram(self))
		return connect_datagram(self, address, fs);
	int err = unix_bind_if_needed(self) ?: unix_find(address, fs, socket->type, &listener);
	if (err)
		return err;
	if (!listener->socket.listening || listener->socket.shut & SHUT_RECEIVE)
		return -ECONNREFUSED;
	if (listener->pending_count > listener->backlog) {
		unix_stall(self);
		return -EAGAIN;
	}
	if (self->peer)
		return -EISCONN;
	return socket->listening ? -EINVAL : join_backlog(self, listener);
}

int unix_listen(struct socket *socket, uint32_t backlog)
{
	struct unix_socket *self = unix_of(socket);
	if (unix_is_datagram(self))
		return -EOPNOTSUPP;
	if (!self->name || self->peer)
		return -EINVAL;
	if (self->pending_count > self->backlog)
		unix_wake_stalled();
	self->backlog = backlog;
	socket->listening = true;
	identify_caller_to(self);
	return 0;
}

int unix_accept(struct socket *socket, struct socket **out, struct socket_address *peer)
{
	struct unix_socket *self = unix_of(socket);
	if (unix_is_datagram(self))
		return -EOPNOTSUPP;
	if (!socket->listening)
		return -EINVAL;
	struct unix_socket *server = list_first(&self->pending, struct unix_socket, pending_node);
	if (!server)
		return socket->shut & SHUT_RECEIVE && !(socket->file->flags & O_NONBLOCK) ? -EINVAL : -EAGAIN;
	list_remove(&server->pending_node);
	if (self->pending_count-- > self->backlog)
		unix_wake_stalled();
	server->socket.options.pass_credentials = socket->options.pass_credentials;
	server->socket.options.pass_security = socket->options.pass_security;
	unix_name_to_address(server->peer->name, peer);
	*out = &server->socket;
	return 0;
}

static void shut(struct socket *socket, uint32_t directions)
{
	socket->shut |= directions;
	socket_wake(socket, POLL_WRITABLE | socket_poll_state(socket));
}

int unix_shutdown(struct socket *socket, uint32_t directions)
{
	struct unix_socket *self = unix_of(socket);
	uint32_t mirrored = (directions & SHUT_RECEIVE ? SHUT_SEND : 0) | (directions & SHUT_SEND ? SHUT_RECEIVE : 0);
	shut(socket, directions);
	if (self->peer && !unix_is_datagram(self))
		shut(&self->peer->socket, mirrored);
	else
		unix_wake_stalled();
	return 0;
}
