/* The life of a Unix socket, its readiness, options and ioctls. */
#include <linux/sockios.h>
#include <sys/ioctl.h>

#include "net/unix/internal.h"
#include "platform/base/alloc.h"

struct list unix_sockets;

struct unix_socket *unix_ref(struct unix_socket *self)
{
	if (self)
		ref_get(&self->ref);
	return self;
}

void unix_unref(struct unix_socket *self)
{
	if (!self || !ref_put(&self->ref))
		return;
	unix_name_unref(self->name);
	cred_unref(self->peer_cred);
	kfree(self);
}

/* The peer learns by ECONNRESET that something it sent was never looked at. */
static void close_end(struct unix_socket *self, bool accepted)
{
	struct unix_socket *peer = TAKE(self->peer);
	self->closed = true;
	self->socket.shut = SHUT_BOTH;
	list_remove(&self->all_node);
	list_remove(&self->stalled_node);
	unix_unbind(self);
	if (peer && !unix_is_datagram(self)) {
		peer->socket.shut = SHUT_BOTH;
		if (self->packets.count || !accepted)
			peer->socket.error = -ECONNRESET;
		socket_wake(&peer->socket, POLL_READABLE | POLL_WRITABLE | POLLRDHUP | POLLHUP);
	}
	unix_drop_packets(self);
	unix_unref(peer);
	unix_unref(self);
}

static void unix_release(struct socket *socket)
{
	struct unix_socket *self = unix_of(socket);
	bool was_full = self->pending_count > self->backlog;
	list_for_each(&self->pending, struct unix_socket, connection, pending_node) {
		list_remove(&connection->pending_node);
		close_end(connection, false);
	}
	close_end(self, true);
	if (was_full)
		unix_wake_stalled();
	flight_schedule_collection();
}

static int unix_get_name(struct socket *socket, bool peer, struct socket_address *out)
{
	const struct unix_socket *named = peer ? unix_of(socket)->peer : unix_of(socket);
	if (!named)
		return -ENOTCONN;
	unix_name_to_address(named->name, out);
	return 0;
}

static uint32_t unix_poll(struct socket *socket)
{
	struct unix_socket *self = unix_of(socket);
	uint32_t events = socket_poll_state(socket);
	if (self->packets.count || self->pending_count)
		events |= POLL_READABLE;
	if (self->urgent)
		events |= POLLPRI;
	if (!unix_is_datagram(self) && !self->peer && !socket->listening)
		events |= POLLHUP;
	if (unix_is_datagram(self) && self->peer && unix_is_congested(self, self->peer))
		unix_stall(self);
	else if (unix_is_writable(self))
		events |= POLL_WRITABLE | POLLWRBAND;
	return events;
}

static int get_peer_groups(const struct cred *cred, struct socket_option *option)
{
	if (!cred)
		return -ENODATA;
	uint32_t length = cred->group_count * sizeof(*cred->groups);
	if (option->length >= length)
		return option_write(option, cred->groups, length);
	option->length = length;
	return -ERANGE;
}

static int unix_get_option(struct socket *socket, struct socket_option *option)
{
	const struct unix_socket *self = unix_of(socket);
	const struct cred *cred = self->peer_cred;
	if (option->level != SOL_SOCKET)
		return -EOPNOTSUPP;
	if (option->name == SO_PEERCRED && cred) {
		struct abi_ucred peer = credentials_shown((struct abi_ucred){ self->peer_pid, cred->euid, cred->egid });
		return option_write(option, &peer, sizeof(peer));
	}
	if (option->name == SO_PEERGROUPS)
		return get_peer_groups(cred, option);
	return option->name == SO_PEEK_OFF ? option_write_int(option, self->peek_offset) : -ENOPROTOOPT;
}

static int unix_set_option(struct socket *socket, const struct socket_option *option)
{
	if (option->level != SOL_SOCKET)
		return -EOPNOTSUPP;
	if (option->name != SO_PEEK_OFF)
		return -ENOPROTOOPT;
	int32_t offset;
	int err = option_read_int(option, &offset);
	if (err == 0)
		unix_of(socket)->peek_offset = offset;
	return err;
}

static void unix_option_changed(struct socket *socket, int name)
{
	if (name == SO_SNDBUF || name == SO_SNDBUFFORCE)
		socket_wake(socket, POLL_WRITABLE);
}

size_t unix_readable_bytes(const struct unix_socket *self)
{
	const struct unix_packet *first = unix_first_packet(self);
	return first && unix_is_datagram(self) ? packet_left(first) : self->unread;
}

static int64_t unix_ioctl(struct socket *socket, uint32_t command, const struct ioctl_arg *arg)
{
	const struct unix_socket *self = unix_of(socket);
	switch (command) {
	case SIOCINQ:
		return socket->listening ? -EINVAL : ioctl_put_count(arg, unix_readable_bytes(self));
	case SIOCOUTQ:
		return ioctl_put_count(arg, self->sent_cost);
	case SIOCATMARK:
		return ioctl_put_count(arg, socket->type == SOCK_STREAM && unix_at_mark(self));
	default:
		return -ENOTTY;
	}
}

static int64_t unix_send(struct socket *socket, struct message *message)
{
	int err = message->files ? flight_admit() : 0;
	if (err < 0)
		return err;
	if (message->address && !message->address->length)
		message->address = NULL;
	return socket->type == SOCK_STREAM ? unix_send_stream(socket, message) : unix_send_record(socket, message);
}

static int64_t unix_receive(struct socket *socket, struct message *message)
{
	return socket->type == SOCK_STREAM ? unix_receive_stream(socket, message)
					   : unix_receive_record(socket, message);
}

static const struct socket_ops unix_ops = {
	.saved = &saved_unix_socket,
	.bind = unix_bind,
	.connect = unix_connect,
	.name = unix_get_name,
	.send = unix_send,
	.receive = unix_receive,
	.poll = unix_poll,
	.get_option = unix_get_option,
	.set_option = unix_set_option,
	.release = unix_release,
	.listen = unix_listen,
	.accept = unix_accept,
	.shutdown = unix_shutdown,
	.pair = unix_pair,
	.ioctl = unix_ioctl,
	.option_changed = unix_option_changed,
	.resume_receive = unix_resume_receive,
};

struct unix_socket *unix_of_file(const struct file *file)
{
	struct socket *socket = socket_of(file);
	return socket && socket->ops == &unix_ops ? unix_of(socket) : NULL;
}

struct unix_socket *unix_new(int type)
{
	struct unix_socket *self = kalloc(sizeof(*self));
	if (!self)
		return NULL;
	socket_init(&self->socket, &unix_ops, AF_UNIX, type, 0);
	ref_init(&self->ref);
	self->peek_offset = -1;
	list_append(&unix_sockets, &self->all_node);
	return self;
}

int unix_create(UNUSED int family, int type, int protocol, struct socket **out)
{
	if (protocol && protocol != AF_UNIX)
		return -EPROTONOSUPPORT;
	if (type == SOCK_RAW)
		type = SOCK_DGRAM;
	if (type != SOCK_STREAM && type != SOCK_DGRAM && type != SOCK_SEQPACKET)
		return -ESOCKTNOSUPPORT;
	struct unix_socket *self = unix_new(type);
	if (!self)
		return -ENOMEM;
	*out = &self->socket;
	return 0;
}
