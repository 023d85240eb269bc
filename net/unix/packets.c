/* The packets between Unix sockets, and waiting for room for them. */
#include "net/unix/internal.h"
#include "platform/base/alloc.h"
#include "platform/base/caller.h"

/* A sender is woken only once no more than this part of its buffer is in use, so that it sends in bulk. */
#define WRITABLE_PART 4

/* Threads may wait on one socket for several others at once. One list for all covers that, at the
 * price of some needless wake-ups. */
static struct list stalled;

void unix_stall(struct unix_socket *self)
{
	if (!list_linked(&self->stalled_node))
		list_append(&stalled, &self->stalled_node);
}

void unix_wake_stalled(void)
{
	/* A waiter that polls may join the list again. */
	const struct unix_socket *last = list_last(&stalled, struct unix_socket, stalled_node);
	for (struct unix_socket *woken = NULL; woken != last;) {
		woken = list_first(&stalled, struct unix_socket, stalled_node);
		list_remove(&woken->stalled_node);
		socket_wake(&woken->socket, POLL_WRITABLE);
	}
}

bool unix_is_writable(const struct unix_socket *self)
{
	return !self->socket.listening && self->sent_cost <= self->socket.options.send_buffer / WRITABLE_PART;
}

int packet_send(struct unix_socket *self, struct unix_socket *target, struct message *message, uint32_t length)
{
	if (self->sent_cost >= self->socket.options.send_buffer)
		return -EAGAIN;
	struct unix_packet *packet = datagram_new(sizeof(*packet), length);
	if (!packet)
		return -ENOBUFS;
	struct iter data = *message->data;
	int err = iter_get_all(&data, packet->datagram.bytes, length);
	if (err == 0 && message->files)
		err = flight_begin(target, packet, &message->files, current->cred->uid);
	if (err < 0) {
		kfree(packet);
		return err;
	}
	*message->data = data;
	packet->sender = unix_ref(self);
	packet->credentials = message->has_credentials ? message->credentials : caller_credentials();
	self->sent_cost += datagram_cost(length);
	target->unread += length;
	datagram_append(&target->socket, &target->packets, &packet->datagram);
	return 0;
}

void packet_describe(struct unix_socket *self, struct unix_packet *packet, struct message *message)
{
	if (message->address && !message->address->length && packet->sender->name)
		unix_name_to_address(packet->sender->name, message->address);
	if (self->socket.options.pass_credentials) {
		message->credentials = self->last_writer = packet->credentials;
		message->has_credentials = true;
	}
	if (!packet->files)
		return;
	message->files = message->flags & MSG_PEEK ? bundle_copy(packet->files) : flight_end(packet);
	message->at_boundary = true;
	if (!message->files)
		message->result_flags |= MSG_CTRUNC;
}

void packet_drop(struct unix_socket *self, struct unix_packet *packet)
{
	struct unix_socket *sender = packet->sender;
	struct bundle *files = flight_end(packet);
	bool was_full = unix_is_datagram(self) && self->packets.count > UNIX_DATAGRAMS_MAX;
	if (self->urgent == packet)
		self->urgent = NULL;
	self->unread -= packet_left(packet);
	sender->sent_cost -= datagram_cost(packet->datagram.length);
	datagram_remove(&self->packets, &packet->datagram);
	kfree(packet);
	if (unix_is_writable(sender))
		socket_wake(&sender->socket, POLL_WRITABLE);
	if (was_full)
		unix_wake_stalled();
	unix_unref(sender);
	/* Last, since it may close other sockets. */
	bundle_free(files);
}

void unix_drop_packets(struct unix_socket *self)
{
	for (struct unix_packet *packet; (packet = unix_first_packet(self));)
		packet_drop(self, packet);
}

void unix_move_peek_offset(struct unix_socket *self, int64_t by)
{
	if (unlikely(self->peek_offset >= 0))
		self->peek_offset = (int32_t)min(max(self->peek_offset + by, 0), INT32_MAX);
}
