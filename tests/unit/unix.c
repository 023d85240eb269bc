/* Unix sockets give back all their memory, wherever an allocation fails. */
#include "net/unix/unix.h"

#include "platform/base/alloc.h"
#include "platform/base/caller.h"
#include "tests/unit/unit.h"

static struct caller_ids some_ids(void)
{
	return (struct caller_ids){ 1, 1, 1, 1 };
}

static uint64_t no_limit(UNUSED int resource)
{
	return UINT64_MAX;
}

static struct file *open_unix(void)
{
	struct socket *socket;
	return unix_create(AF_UNIX, SOCK_STREAM, 0, &socket) == 0 ? socket_open(socket, true) : NULL;
}

static bool send_file(struct file *through, struct file *file)
{
	char byte = 0;
	struct iter data = iter_of_buffer(&byte, 1);
	AUTO_MESSAGE message = { &data, .files = kalloc(sizeof(struct bundle) + sizeof(file)) };
	if (!message.files)
		return false;
	message.files->files[message.files->count++] = file_ref(file);
	return socket_send(socket_of(through), &message) == 1;
}

static bool peek(struct file *file)
{
	char byte;
	struct iter data = iter_of_buffer(&byte, 1);
	AUTO_MESSAGE message = { &data, .flags = MSG_PEEK };
	return socket_receive(socket_of(file), &message) == 1 && message.files;
}

/* Leaves sockets that hold each other, through a queue and through a backlog. False if memory ran out. */
static bool tie_knot(void)
{
	static const struct socket_address name = { 4, .un = { AF_UNIX, "\0k" } };
	AUTO(file) *listener = open_unix();
	AUTO(file) *first = open_unix();
	AUTO(file) *second = open_unix();
	if (!listener || !first || !second)
		return false;
	struct socket *socket = socket_of(listener), *accepted;
	if (socket->ops->bind(socket, &name, NULL) || socket->ops->listen(socket, 5) ||
	    socket_connect(socket_of(first), &name, NULL) || socket_connect(socket_of(second), &name, NULL) ||
	    socket_accept(socket, &accepted, &(struct socket_address){ 0 }))
		return false;
	AUTO(file) *server = socket_open(accepted, true);
	return server && send_file(first, listener) && send_file(second, server) && send_file(server, second) &&
	       send_file(first, first) && peek(server);
}

UNIT_TEST(nothing_is_left_behind_at_any_memory_limit)
{
	static const struct caller_ops ops = { .ids = some_ids, .limit = no_limit };
	caller_ops = &ops;
	ck_assert(tie_knot());
	reclaim();
	uint64_t before = charge_used();
	bool done = false;
	for (uint64_t room = 0; !done; room += sizeof(void *)) {
		charge_set_limit(before + room);
		done = tie_knot();
		reclaim();
		ck_assert_uint_eq(charge_used(), before);
	}
}
