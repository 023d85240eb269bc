/* Sending and receiving on sockets. */
#include "generated/calls/sendrecv.h"

#include <limits.h>

#include "sentry/sys/sockets.h"

#define FIELD_AT(base, type, field) ((base) + offsetof(type, field))

int64_t sys_sendto(struct task *t, uint32_t fd, gptr_bytes buffer, uint64_t length, uint32_t flags, gptr_sockaddr name,
		   int32_t name_length)
{
	AUTO(file) *file = fdtable_get(t->fds, fd);
	struct socket *socket;
	struct iter data;
	struct socket_address address;
	int err = guest_iter(t, buffer.addr, length, &data) ?: check_socket(file, &socket);
	if (err == 0 && name.addr)
		err = get_address(t, name, name_length, &address);
	if (err)
		return err;
	struct message message = { &data, flags, .address = name.addr ? &address : NULL, .fs = t->fs };
	return socket_send(socket, &message);
}

int64_t sys_recvfrom(struct task *t, uint32_t fd, gptr_bytes buffer, uint64_t length, uint32_t flags,
		     gptr_sockaddr name, gptr_i32 name_length)
{
	AUTO(file) *file = fdtable_get(t->fds, fd);
	struct socket *socket;
	struct iter data;
	int err = guest_iter(t, buffer.addr, length, &data) ?: check_socket(file, &socket);
	if (err)
		return err;
	struct socket_address address = { .bytes = { 0 } };
	AUTO_MESSAGE message = { &data, flags, .address = name.addr ? &address : NULL };
	int64_t count = socket_receive(socket, &message);
	if (count < 0 || !name.addr)
		return count;
	return put_address(t, name, name_length, &address) ?: count;
}

static int get_header(struct task *t, gptr_msghdr p, struct abi_msghdr *header, struct guest_vector *buffers)
{
	int err = get_msghdr(t, p, header);
	if (err)
		return err;
	if (!header->name.addr)
		header->name_length = 0;
	if (header->name_length < 0)
		return -EINVAL;
	if (header->vector_count > IOV_MAX)
		return -EMSGSIZE;
	return guest_vector_get(t, header->vector, header->vector_count, buffers);
}

/* `copy` receives the memory that the message's cursor points into. */
static int get_control(struct task *t, const struct abi_msghdr *header, int family, struct message *message,
		       void **copy)
{
	size_t length = header->control_length;
	*copy = length < CONTROL_MAX ? kalloc_buffer(length) : NULL;
	if (!*copy)
		return -ENOBUFS;
	message->control = (struct cursor){ *copy, length };
	int err = guest_read(t, header->control.addr, *copy, length) ?: control_parse(message, family, t->fds);
	if (err)
		return err;
	return message->has_credentials && !task_find(message->credentials.pid) ? -ESRCH : 0;
}

/* `*whole` says whether nothing was left over. */
static int64_t send_one(struct task *t, struct socket *socket, gptr_msghdr p, uint32_t flags, bool *whole)
{
	struct abi_msghdr header;
	struct socket_address address;
	AUTO_VECTOR buffers = { 0 };
	AUTO_FREE void *control = NULL;
	AUTO_MESSAGE message = { &buffers.iter, flags, .fs = t->fs };
	int err = get_header(t, p, &header, &buffers);
	if (err == 0 && header.name_length) {
		message.address = &address;
		err = get_address(t, header.name, min(header.name_length, SOCKET_ADDRESS_MAX), &address);
	}
	if (err == 0 && header.control_length)
		err = get_control(t, &header, socket->family, &message, &control);
	if (err)
		return err;
	size_t length = buffers.iter.left;
	int64_t count = socket_send(socket, &message);
	*whole = (size_t)count == length;
	return count;
}

int64_t sys_sendmsg(struct task *t, uint32_t fd, gptr_msghdr header, uint32_t flags)
{
	AUTO(file) *file = fdtable_get(t->fds, fd);
	struct socket *socket;
	bool whole;
	return check_socket(file, &socket) ?: send_one(t, socket, header, flags, &whole);
}

static gptr_msghdr header_at(gptr_mmsghdr headers, uint32_t index)
{
	return (gptr_msghdr){ headers.addr + index * sizeof(struct abi_mmsghdr) };
}

/* Records the result of one message of a batch, or passes its error on. */
static int put_result(struct task *t, gptr_msghdr header, int64_t result)
{
	uint32_t length = (uint32_t)result;
	gptr_u32 field = { FIELD_AT(header.addr, struct abi_mmsghdr, length) };
	return result < 0 ? (int)result : put_u32(t, field, &length);
}

/* How many messages a restored call has behind it. */
static uint32_t messages_done(const struct task *t)
{
	return (uint32_t)min(t->caller.progress.items, (uint64_t)IOV_MAX);
}

int64_t sys_sendmmsg(struct task *t, uint32_t fd, gptr_mmsghdr headers, uint32_t count, uint32_t flags)
{
	AUTO(file) *file = fdtable_get(t->fds, fd);
	struct socket *socket;
	int err = check_socket(file, &socket);
	uint32_t done = messages_done(t);
	for (bool whole = true; err == 0 && whole && done < min(count, (uint32_t)IOV_MAX); done += err == 0) {
		gptr_msghdr header = header_at(headers, done);
		t->caller.progress.items = done;
		err = put_result(t, header, send_one(t, socket, header, flags, &whole));
	}
	t->caller.progress.items = 0;
	return (int64_t)done ?: err;
}

/* Updates the fields of the guest's header that a receive changes. */
static int put_header(struct task *t, gptr_msghdr p, const struct abi_msghdr *header, const struct message *message,
		      uint64_t control_length)
{
	gptr_i32 name_field = { FIELD_AT(p.addr, struct abi_msghdr, name_length) };
	gptr_u32 flags_field = { FIELD_AT(p.addr, struct abi_msghdr, flags) };
	gptr_u64 control_field = { FIELD_AT(p.addr, struct abi_msghdr, control_length) };
	uint32_t flags = message->result_flags | (message->flags & MSG_CMSG_CLOEXEC);
	int err = message->address ? put_address(t, header->name, name_field, message->address) : 0;
	return err ?: put_u32(t, flags_field, &flags) ?: put_u64(t, control_field, &control_length);
}

static int64_t receive_one(struct task *t, struct socket *socket, gptr_msghdr p, uint32_t flags)
{
	struct abi_msghdr header;
	AUTO_VECTOR buffers = { 0 };
	int err = get_header(t, p, &header, &buffers);
	if (err)
		return err;
	struct socket_address address = { .bytes = { 0 } };
	AUTO_MESSAGE message = { &buffers.iter, flags, .address = header.name.addr ? &address : NULL };
	/* As on Linux, a bad control buffer costs the control messages and not the data. */
	if (!header.control.addr ||
	    guest_iter(t, header.control.addr, header.control_length, &message.control_room) < 0)
		message.control_room = (struct iter){ 0 };
	size_t room = message.control_room.left;
	int64_t count = socket_receive(socket, &message);
	if (count < 0)
		return count;
	control_finish(&message, t->fds);
	return put_header(t, p, &header, &message, room - message.control_room.left) ?: count;
}

int64_t sys_recvmsg(struct task *t, uint32_t fd, gptr_msghdr header, uint32_t flags)
{
	AUTO(file) *file = fdtable_get(t->fds, fd);
	struct socket *socket;
	return check_socket(file, &socket) ?: receive_one(t, socket, header, flags);
}

/* As on Linux, the deadline is looked at only after each message. */
static int64_t receive_batch(struct task *t, struct socket *socket, gptr_mmsghdr headers, uint32_t count,
			     uint32_t flags, nanos deadline)
{
	uint32_t done = messages_done(t);
	int err = done || flags & MSG_ERRQUEUE ? 0 : socket_take_error(socket);
	while (err == 0 && done < min(count, (uint32_t)IOV_MAX)) {
		gptr_msghdr header = header_at(headers, done);
		uint32_t hurry = done && flags & MSG_WAITFORONE ? MSG_DONTWAIT : 0;
		t->caller.progress.items = done;
		err = put_result(t, header, receive_one(t, socket, header, (flags & ~MSG_WAITFORONE) | hurry));
		done += err == 0;
		if (deadline != FOREVER && clock_monotonic() >= deadline)
			break;
	}
	t->caller.progress.items = 0;
	if (done && err < 0 && err != -EAGAIN && err != -EINTR && err != -ERESTARTSYS)
		socket->error = err;
	return (int64_t)done ?: err;
}

int64_t sys_recvmmsg(struct task *t, uint32_t fd, gptr_mmsghdr headers, uint32_t count, uint32_t flags,
		     gptr_timespec timeout)
{
	AUTO(file) *file = fdtable_get(t->fds, fd);
	struct socket *socket;
	nanos duration = FOREVER;
	int err = (timeout.addr ? get_nanos(t, timeout, &duration) : 0) ?: check_socket(file, &socket);
	if (err)
		return err;
	nanos deadline = task_deadline(t, duration);
	int64_t done = receive_batch(t, socket, headers, count, flags, deadline);
	if (done <= 0 || !timeout.addr)
		return done;
	struct abi_timespec left = timespec_of(max(deadline - clock_monotonic(), 0));
	return put_timespec(t, timeout, &left) ?: done;
}
