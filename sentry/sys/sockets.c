/* Making, naming and connecting sockets, and their options. */
#include "generated/calls/sockets.h"

#include "sentry/sys/sockets.h"

#define TYPE_MASK 0xfu
#define TYPE_FLAGS ((uint32_t)(SOCK_CLOEXEC | SOCK_NONBLOCK))

int check_socket(const struct file *file, struct socket **out)
{
	if (!file)
		return -EBADF;
	*out = socket_of(file);
	return *out ? 0 : -ENOTSOCK;
}

int get_address(struct task *t, gptr_sockaddr p, int32_t length, struct socket_address *out)
{
	if (length < 0 || length > SOCKET_ADDRESS_MAX)
		return -EINVAL;
	*out = (struct socket_address){ .length = length, .bytes = { 0 } };
	return guest_read(t, p.addr, out->bytes, length);
}

int put_address(struct task *t, gptr_sockaddr p, gptr_i32 length, const struct socket_address *address)
{
	int32_t room, full = (int32_t)address->length;
	int err = get_i32(t, length, &room);
	if (err < 0)
		return err;
	if (room < 0)
		return -EINVAL;
	return guest_write(t, p.addr, address->bytes, min(room, full)) ?: put_i32(t, length, &full);
}

static int open_new(int family, uint32_t type, int protocol, struct file **out)
{
	if (type & ~(TYPE_MASK | TYPE_FLAGS))
		return -EINVAL;
	struct socket *socket;
	int err = socket_create(family, (int)(type & TYPE_MASK), protocol, &socket);
	if (err < 0)
		return err;
	*out = socket_open(socket, type & SOCK_NONBLOCK);
	return *out ? 0 : -ENOMEM;
}

int64_t sys_socket(struct task *t, int32_t family, uint32_t type, int32_t protocol)
{
	AUTO(file) *file = NULL;
	return open_new(family, type, protocol, &file) ?: fdtable_add(t->fds, file, 0, type & SOCK_CLOEXEC);
}

int64_t sys_socketpair(struct task *t, int32_t family, uint32_t type, int32_t protocol, gptr_fd_pair out)
{
	AUTO(file) *first = NULL;
	AUTO(file) *second = NULL;
	int err = open_new(family, type, protocol, &first) ?: open_new(family, type, protocol, &second);
	if (err < 0)
		return err;
	struct socket *socket = socket_of(first);
	if (!socket->ops->pair)
		return -EOPNOTSUPP;
	socket->ops->pair(socket, socket_of(second));

	struct abi_fd_pair pair;
	pair.fds[0] = fdtable_add(t->fds, first, 0, type & SOCK_CLOEXEC);
	if (pair.fds[0] < 0)
		return pair.fds[0];
	pair.fds[1] = fdtable_add(t->fds, second, 0, type & SOCK_CLOEXEC);
	err = min(pair.fds[1], 0) ?: put_fd_pair(t, out, &pair);
	if (err < 0) {
		fdtable_close(t->fds, pair.fds[0]);
		fdtable_close(t->fds, pair.fds[1]);
	}
	return err;
}

int64_t sys_bind(struct task *t, uint32_t fd, gptr_sockaddr name, int32_t length)
{
	AUTO(file) *file = fdtable_get(t->fds, fd);
	struct socket *socket;
	struct socket_address address;
	int err = check_socket(file, &socket) ?: get_address(t, name, length, &address);
	return err ?: socket->ops->bind(socket, &address, t->fs);
}

int64_t sys_connect(struct task *t, uint32_t fd, gptr_sockaddr name, int32_t length)
{
	AUTO(file) *file = fdtable_get(t->fds, fd);
	if (!file)
		return -EBADF;
	struct socket *socket;
	struct socket_address address;
	int err = get_address(t, name, length, &address) ?: check_socket(file, &socket);
	return err ?: socket_connect(socket, &address, t->fs);
}

int64_t sys_listen(struct task *t, uint32_t fd, int32_t backlog)
{
	AUTO(file) *file = fdtable_get(t->fds, fd);
	struct socket *socket;
	int err = check_socket(file, &socket);
	if (err < 0)
		return err;
	if (!socket->ops->listen)
		return -EOPNOTSUPP;
	return socket->ops->listen(socket, min((uint32_t)backlog, (uint32_t)SOCKET_BACKLOG_MAX));
}

int64_t sys_accept4(struct task *t, uint32_t fd, gptr_sockaddr name, gptr_i32 length, uint32_t flags)
{
	AUTO(file) *file = fdtable_get(t->fds, fd);
	if (!file)
		return -EBADF;
	if (flags & ~TYPE_FLAGS)
		return -EINVAL;
	if (!fdtable_has_room(t->fds))
		return -EMFILE;
	struct socket *socket, *accepted;
	struct socket_address peer = { .bytes = { 0 } };
	int err = check_socket(file, &socket) ?: socket_accept(socket, &accepted, &peer);
	if (err < 0)
		return err;
	AUTO(file) *connection = socket_open(accepted, flags & SOCK_NONBLOCK);
	if (!connection)
		return -ENOMEM;
	err = name.addr ? put_address(t, name, length, &peer) : 0;
	return err ?: fdtable_add(t->fds, connection, 0, flags & SOCK_CLOEXEC);
}

int64_t sys_accept(struct task *t, uint32_t fd, gptr_sockaddr name, gptr_i32 length)
{
	return sys_accept4(t, fd, name, length, 0);
}

int64_t sys_shutdown(struct task *t, uint32_t fd, int32_t how)
{
	AUTO(file) *file = fdtable_get(t->fds, fd);
	struct socket *socket;
	int err = check_socket(file, &socket);
	if (err < 0)
		return err;
	if (!socket->ops->shutdown)
		return -EOPNOTSUPP;
	return how < SHUT_RD || how > SHUT_RDWR ? -EINVAL : socket->ops->shutdown(socket, how + 1);
}

static int put_name(struct task *t, uint32_t fd, bool peer, gptr_sockaddr name, gptr_i32 length)
{
	AUTO(file) *file = fdtable_get(t->fds, fd);
	struct socket *socket;
	struct socket_address address = { .bytes = { 0 } };
	int err = check_socket(file, &socket) ?: socket->ops->name(socket, peer, &address);
	return err ?: put_address(t, name, length, &address);
}

int64_t sys_getsockname(struct task *t, uint32_t fd, gptr_sockaddr name, gptr_i32 length)
{
	return put_name(t, fd, false, name, length);
}

int64_t sys_getpeername(struct task *t, uint32_t fd, gptr_sockaddr name, gptr_i32 length)
{
	return put_name(t, fd, true, name, length);
}

static int get_value(struct task *t, gptr_bytes value, int32_t length, struct socket_option *option)
{
	option->length = length;
	return length < 0 ? -EINVAL : guest_iter(t, value.addr, length, &option->value);
}

int64_t sys_setsockopt(struct task *t, uint32_t fd, int32_t level, int32_t name, gptr_bytes value, int32_t length)
{
	AUTO(file) *file = fdtable_get(t->fds, fd);
	struct socket *socket;
	struct socket_option option = { .level = level, .name = name };
	int err = check_socket(file, &socket) ?: get_value(t, value, length, &option);
	return err ?: socket_set_option(socket, &option);
}

int64_t sys_getsockopt(struct task *t, uint32_t fd, int32_t level, int32_t name, gptr_bytes value, gptr_i32 length)
{
	AUTO(file) *file = fdtable_get(t->fds, fd);
	struct socket *socket;
	struct socket_option option = { .level = level, .name = name };
	int32_t size;
	int err = check_socket(file, &socket) ?: get_i32(t, length, &size) ?: get_value(t, value, size, &option);
	if (err < 0)
		return err;
	err = socket_get_option(socket, &option);
	if (err < 0 && err != -ERANGE)
		return err;
	size = (int32_t)option.length;
	return put_i32(t, length, &size) ?: err;
}
