/* Sending and receiving on host sockets, through a buffer that the guest cannot change after the checks. */
#include "net/host/internal.h"
#include "net/netlink/parse.h"

#define SEND_FLAGS (MSG_OOB | MSG_DONTROUTE | MSG_EOR | MSG_CONFIRM | MSG_MORE)
#define RECEIVE_FLAGS (MSG_OOB | MSG_PEEK | MSG_TRUNC | MSG_ERRQUEUE)
#define RECEIVED_CONTROL_MAX 1024
/* Bounds how long a stream holds the kernel lock. */
#define PIECES_AT_ONCE 16

/* Larger than any datagram. The kernel lock guards it. */
static uint8_t buffer[128 * KIB];

static int check_control(struct cursor control)
{
	for (struct control_item item; control_next(&control, &item);)
		if (!(item.level == IPPROTO_IP && IS_ONE_OF(item.type, IP_PKTINFO, IP_TTL, IP_TOS)) &&
		    !(item.level == IPPROTO_IPV6 && IS_ONE_OF(item.type, IPV6_PKTINFO, IPV6_HOPLIMIT, IPV6_TCLASS)))
			return -EINVAL;
	return 0;
}

/* Only questions, and only to the kernel. */
static int check_netlink(const struct message *message, struct cursor requests)
{
	if (message->address && (message->address->nl.port || message->address->nl.groups))
		return -EPERM;
	for (struct netlink_request request; netlink_next(&requests, &request);)
		if (!IS_ONE_OF(request.header.type, RTM_GETLINK, RTM_GETADDR, RTM_GETROUTE, RTM_GETNEIGH))
			return -EPERM;
	return 0;
}

/* Sends as much of the message as the buffer holds. */
static int64_t send_piece(struct socket *socket, struct message *message)
{
	struct iter ahead = *message->data;
	struct iovec piece = { buffer, min(ahead.left, sizeof(buffer)) };
	int err = iter_get_all(&ahead, buffer, piece.iov_len);
	if (err == 0 && socket->family == AF_NETLINK)
		err = check_netlink(message, (struct cursor){ buffer, piece.iov_len });
	if (err < 0)
		return err;
	struct msghdr header = {
		.msg_name = message->address ? message->address->bytes : NULL,
		.msg_namelen = message->address ? message->address->length : 0,
		.msg_iov = &piece,
		.msg_iovlen = 1,
		.msg_control = (void *)message->control.pos,
		.msg_controllen = message->control.left,
	};
	uint32_t flags = message->flags & SEND_FLAGS & (ahead.left ? ~MSG_OOB : ~0);
	int64_t count = host_call(sendmsg, host_fd(socket), &header, flags | MSG_NOSIGNAL);
	iter_skip(message->data, max(count, 0));
	host_buffers_changed(socket, (uint64_t)max(count, 0));
	return count;
}

static int64_t receive_piece(struct socket *socket, struct message *message)
{
	uint8_t control[RECEIVED_CONTROL_MAX];
	struct iovec piece = { buffer, min(message->data->left, sizeof(buffer)) };
	struct msghdr header = {
		.msg_name = message->address ? message->address->bytes : NULL,
		.msg_namelen = SOCKET_ADDRESS_MAX,
		.msg_iov = &piece,
		.msg_iovlen = 1,
		.msg_control = control,
		.msg_controllen = sizeof(control),
	};
	int64_t count = host_call(recvmsg, host_fd(socket), &header, message->flags & RECEIVE_FLAGS);
	if (count < 0)
		return count;
	/* On a stream, MSG_TRUNC discards: the buffer still holds another socket's bytes. */
	if (socket->type == SOCK_STREAM && message->flags & MSG_TRUNC)
		iter_skip(message->data, count);
	else if (iter_put_all(message->data, buffer, min((size_t)count, piece.iov_len)) < 0)
		return -EFAULT;
	if (message->address)
		message->address->length = header.msg_namelen;
	message->result_flags |= header.msg_flags;
	struct cursor items = { control, header.msg_controllen };
	for (struct control_item item; control_next(&items, &item);)
		control_put(message, item.level, item.type, item.data.pos, item.data.left);
	return count;
}

static int64_t move_pieces(struct socket *socket, struct message *message,
			   int64_t (*move)(struct socket *socket, struct message *message), uint32_t events)
{
	int64_t done = 0;
	for (int i = 0; i < PIECES_AT_ONCE; i++) {
		int64_t count = move(socket, message);
		if (count < 0) {
			/* The host has forgotten the error, so it is kept for the next call. */
			if ((done || message->done) && count != -EAGAIN && count != -EFAULT && count != -EPIPE)
				socket->error = (int)count;
			return done ?: count;
		}
		done += count;
		if ((size_t)count < sizeof(buffer) || !message->data->left || message->at_boundary)
			return done;
	}
	/* After a short count, a program may wait for a new edge. */
	socket_wake(socket, events);
	return done;
}

int64_t host_send(struct socket *socket, struct message *message)
{
	if (message->flags & MSG_FASTOPEN)
		return -EOPNOTSUPP;
	if (socket->type != SOCK_STREAM && message->data->left >= sizeof(buffer))
		return -EMSGSIZE;
	if (host_buffers_are_full())
		return -ENOBUFS;
	return check_control(message->control) ?: socket_take_error(socket) ?: move_pieces(socket, message, send_piece, POLL_WRITABLE);
}

int64_t host_receive(struct socket *socket, struct message *message)
{
	message->at_boundary = socket->type != SOCK_STREAM || message->flags & MSG_PEEK;
	int64_t count = socket_take_error(socket) ?: move_pieces(socket, message, receive_piece, POLL_READABLE);
	return count == -EAGAIN && socket_ends_instead_of_waiting(socket, message) ? 0 : count;
}
