/* A socket as an open file, and the waiting that all protocols share. */
#include "net/socket.h"

#include <signal.h>

#include "fs/transfer.h"
#include "net/saved.h"
#include "platform/base/caller.h"

void socket_init(struct socket *socket, const struct socket_ops *ops, int family, int type, int protocol)
{
	*socket = (struct socket){ ops, family, type, protocol, .options = default_socket_options };
}

int socket_take_error(struct socket *socket)
{
	int error = socket->error;
	socket->error = 0;
	return error;
}

void socket_set_error(struct socket *socket, int error)
{
	socket->error = error;
	socket_wake(socket, POLLERR);
}

uint32_t socket_poll_state(const struct socket *socket)
{
	return (socket->error ? POLLERR : 0) | (socket->shut == SHUT_BOTH ? POLLHUP : 0) |
	       (socket->shut & SHUT_RECEIVE ? POLL_READABLE | POLLRDHUP : 0);
}

uint64_t socket_number(const struct socket *socket)
{
	return socket->file ? socket->file->inode->ino : 0;
}

uint32_t socket_owner(const struct socket *socket)
{
	return socket->file ? socket->file->inode->uid : 0;
}

int ioctl_put_count(const struct ioctl_arg *arg, size_t count)
{
	int32_t value = (int32_t)min(count, (size_t)INT32_MAX);
	return ioctl_put(arg, &value, sizeof(value));
}

int ioctl_put_at(const struct ioctl_arg *arg, uint64_t addr, const void *from, size_t length)
{
	/* Without ops, the address would be the sentry's own. */
	if (!arg->memory.ops || addr + length < addr)
		return -EFAULT;
	struct iter memory = { arg->memory.ops, arg->memory.memory, { addr, length }, NULL, length };
	return iter_put_all(&memory, from, length);
}

bool socket_ends_instead_of_waiting(const struct socket *socket, const struct message *message)
{
	return socket->shut & SHUT_RECEIVE && !(message->flags & (MSG_DONTWAIT | MSG_ERRQUEUE)) &&
	       !(socket->file->flags & O_NONBLOCK);
}

/* A call that has moved bytes reports those, so an error that it meets stays for the next call. */
static int64_t attempt(struct socket *socket, struct message *message, bool send)
{
	int pending = socket->error;
	int64_t count = send ? socket->ops->send(socket, message) : socket->ops->receive(socket, message);
	if (likely(count >= 0))
		message->done += count;
	else if (message->done && count == pending)
		socket->error = pending;
	else if (count == -EPIPE && send && !message->done && socket->type == SOCK_STREAM &&
		 !(message->flags & MSG_NOSIGNAL))
		caller_ops->raise(SIGPIPE);
	return count;
}

struct exchange {
	struct transfer transfer;
	struct message *message;
	size_t enough; /* the call ends once it has moved this much */
};

static int64_t attempt_exchange(struct transfer *transfer)
{
	const struct exchange *exchange = container_of(transfer, struct exchange, transfer);
	struct message *message = exchange->message;
	int64_t count = attempt(transfer->file->data, message, transfer->write);
	if (message->at_boundary || message->done >= exchange->enough)
		transfer->until_empty = NULL;
	return count;
}

/* For a call that was saved part done. transfer_run() skips the bytes. */
static void resume_exchange(struct socket *socket, struct message *message, bool send)
{
	message->done = min(current->progress.bytes, message->data->left);
	if (!send && socket->ops->resume_receive)
		socket->ops->resume_receive(socket, message);
}

static int64_t run_exchange(struct socket *socket, struct message *message, bool send, bool nonblocking, size_t enough)
{
	struct exchange exchange = {
		.transfer = { attempt_exchange, socket->file, send, nonblocking, .until_empty = message->data },
		.message = message,
		.enough = socket->type == SOCK_STREAM ? enough : 0,
	};
	if (unlikely(current->progress.bytes))
		resume_exchange(socket, message, send);
	return transfer_run(&exchange.transfer);
}

int64_t socket_send(struct socket *socket, struct message *message)
{
	return run_exchange(socket, message, true, message->flags & MSG_DONTWAIT, SIZE_MAX);
}

int64_t socket_receive(struct socket *socket, struct message *message)
{
	bool urgent = message->flags & MSG_OOB && socket->type == SOCK_STREAM;
	bool errors = message->flags & MSG_ERRQUEUE && socket->family != AF_UNIX;
	size_t enough = message->flags & MSG_WAITALL ? SIZE_MAX : socket->options.receive_low_water;
	return run_exchange(socket, message, false, urgent || errors || message->flags & MSG_DONTWAIT, enough);
}

struct connection_attempt {
	struct transfer transfer;
	const struct socket_address *address;
	const struct fs_context *fs;
	int unfinished; /* what to report if the wait ends first */
};

static int64_t attempt_connect(struct transfer *transfer)
{
	struct connection_attempt *call = container_of(transfer, struct connection_attempt, transfer);
	struct socket *socket = transfer->file->data;
	int err = socket->ops->connect(socket, call->address, call->fs);
	if (err != -EINPROGRESS && err != -EALREADY)
		return err;
	if (call->unfinished == -EAGAIN)
		call->unfinished = err;
	current->progress.items = call->unfinished == -EINPROGRESS;
	return -EAGAIN;
}

int socket_connect(struct socket *socket, const struct socket_address *address, const struct fs_context *fs)
{
	/* A datagram socket has nothing to wait for: its EAGAIN says that no port is free. */
	bool nonblocking = socket->type != SOCK_STREAM && socket->type != SOCK_SEQPACKET;
	struct connection_attempt call = {
		{ attempt_connect, socket->file, true, nonblocking, NULL }, address, fs, -EAGAIN
	};
	/* A restored call finds the attempt that it began itself. */
	if (unlikely(current->progress.items))
		call.unfinished = -EINPROGRESS;
	int err = (int)transfer_run(&call.transfer);
	current->progress.items = 0;
	return err == -EAGAIN ? call.unfinished : err;
}

struct acceptance {
	struct transfer transfer;
	struct socket **out;
	struct socket_address *peer;
};

static int64_t attempt_accept(struct transfer *transfer)
{
	const struct acceptance *call = container_of(transfer, struct acceptance, transfer);
	struct socket *socket = transfer->file->data;
	return socket->ops->accept(socket, call->out, call->peer);
}

int socket_accept(struct socket *socket, struct socket **out, struct socket_address *peer)
{
	struct acceptance call = { { .attempt = attempt_accept, .file = socket->file }, out, peer };
	return socket->ops->accept ? (int)transfer_run(&call.transfer) : -EOPNOTSUPP;
}

void socket_linger(struct file *file)
{
	struct socket *socket = socket_of(file);
	if (!socket || file->ref.count > 1 || !socket->ops->drain || !socket->options.linger ||
	    !socket->options.linger_seconds)
		return;
	nanos deadline = deadline_after(socket->options.linger_seconds * SECOND);
	current->progress.all = true;
	while (!socket->ops->drain(socket) && file_wait(file, POLL_WRITABLE, deadline) == 0)
		;
	current->progress.all = false;
}

/* These two serve splice() and sendfile(). */
static int64_t socket_read(struct file *file, struct iter *to, UNUSED int64_t *offset)
{
	AUTO_MESSAGE message = { .data = to };
	return to->left ? attempt(file->data, &message, false) : 0;
}

static int64_t socket_write(struct file *file, struct iter *from, UNUSED int64_t *offset, UNUSED bool append)
{
	struct message message = { .data = from };
	return attempt(file->data, &message, true);
}

static uint32_t socket_poll(struct file *file)
{
	struct socket *socket = file->data;
	return socket->ops->poll(socket);
}

static nanos socket_patience(struct file *file, bool write, int *result)
{
	const struct socket *socket = file->data;
	*result = -EAGAIN;
	return write ? socket->options.send_timeout : socket->options.receive_timeout;
}

static int64_t socket_ioctl(struct file *file, uint32_t command, const struct ioctl_arg *arg)
{
	struct socket *socket = file->data;
	int64_t result = socket->ops->ioctl ? socket->ops->ioctl(socket, command, arg) : -ENOTTY;
	return result == -ENOTTY ? network_ioctl(socket->family, command, arg) : result;
}

static void socket_release(struct file *file)
{
	struct socket *socket = file->data;
	socket->file = NULL;
	socket->ops->release(socket);
}

static const struct file_ops socket_file_ops;

static void save_socket_file(void *object)
{
	const struct file *file = object;
	const struct socket *socket = file->data;
	save_file_common(file);
	save_needed("socket", socket->ops->saved, socket);
}

static void *create_socket_file(const struct record *record)
{
	struct socket *socket = load_object(record, "socket", "socket");
	LOAD_CHECK(!socket->file);
	socket->file = load_anonymous_file(record, S_IFSOCK, &socket_file_ops, socket);
	socket->file->queue = &socket->queue;
	return socket->file;
}

SAVED_FILE_TYPE(saved_socket_file, "socket-file", .save = save_socket_file, .create = create_socket_file);

static const struct file_ops socket_file_ops = {
	.saved = &saved_socket_file,
	.read = socket_read,
	.write = socket_write,
	.poll = socket_poll,
	.patience = socket_patience,
	.ioctl = socket_ioctl,
	.release = socket_release,
};

struct file *socket_open(struct socket *socket, bool nonblocking)
{
	uint32_t flags = O_RDWR | (nonblocking ? O_NONBLOCK : 0);
	struct file *file = file_new_anonymous(S_IFSOCK, "socket", &socket_file_ops, socket, flags);
	if (!file) {
		socket->ops->release(socket);
		return NULL;
	}
	file->queue = &socket->queue;
	socket->file = file;
	return file;
}

struct socket *socket_of(const struct file *file)
{
	return file->ops == &socket_file_ops ? file->data : NULL;
}
