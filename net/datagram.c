/* Queues of datagrams. */
#include "net/datagram.h"

#include "platform/base/alloc.h"

/* Near what Linux adds for each, so that about as many fit a buffer. */
#define DATAGRAM_OVERHEAD 768

void *datagram_new(size_t size, uint32_t length)
{
	struct datagram *datagram = kalloc_buffer(size + length);
	if (!datagram)
		return NULL;
	memset(datagram, 0, size);
	datagram->length = length;
	datagram->bytes = (uint8_t *)datagram + size;
	return datagram;
}

size_t datagram_cost(size_t length)
{
	return length + DATAGRAM_OVERHEAD;
}

void datagram_enqueue(struct datagram_queue *queue, struct datagram *datagram)
{
	list_append(&queue->datagrams, &datagram->node);
	queue->cost += datagram_cost(datagram->length);
	queue->count++;
}

void datagram_append(struct socket *socket, struct datagram_queue *queue, struct datagram *datagram)
{
	if (socket->options.timestamp)
		datagram->arrival = clock_realtime();
	datagram_enqueue(queue, datagram);
	socket_wake(socket, POLL_READABLE);
}

bool datagram_deliver(struct socket *socket, struct datagram_queue *queue, struct datagram *datagram)
{
	if (queue->cost >= socket->options.receive_buffer) {
		queue->drops++;
		kfree(datagram);
		return false;
	}
	datagram_append(socket, queue, datagram);
	return true;
}

void datagram_remove(struct datagram_queue *queue, struct datagram *datagram)
{
	list_remove(&datagram->node);
	queue->cost -= datagram_cost(datagram->length);
	queue->count--;
}

void datagram_queue_clear(struct datagram_queue *queue)
{
	list_for_each(&queue->datagrams, struct datagram, datagram, node) {
		datagram_remove(queue, datagram);
		kfree(datagram);
	}
}

static void put_timestamp(struct message *message, nanos time, bool in_nanos)
{
	int64_t stamp[2] = { time / SECOND, time % SECOND / (in_nanos ? 1 : MICROSECOND) };
	control_put(message, SOL_SOCKET, in_nanos ? SCM_TIMESTAMPNS : SCM_TIMESTAMP, stamp, sizeof(stamp));
}

int64_t datagram_copy_out(const struct socket *socket, const struct datagram_queue *queue,
			  const struct datagram *datagram, uint32_t offset, struct message *message)
{
	size_t length = datagram->length - offset, taken = min(length, message->data->left);
	if (iter_put_all(message->data, datagram->bytes + offset, taken) < 0)
		return -EFAULT;
	if (taken < length)
		message->result_flags |= MSG_TRUNC;
	if (socket->options.timestamp)
		put_timestamp(message, datagram->arrival ?: clock_realtime(), socket->options.timestamp_in_nanos);
	if (socket->options.count_drops && queue->drops)
		control_put(message, SOL_SOCKET, SO_RXQ_OVFL, &queue->drops, sizeof(queue->drops));
	return (int64_t)(message->flags & MSG_TRUNC ? length : taken);
}
