/* Datagrams that wait to be received. Each is one charged block, and a queue's bound counts what
 * they cost, so empty ones fill it too. */
#pragma once

#include "net/socket.h"

/* The first member of a protocol's own structure, which says where it came from. kfree() frees it. */
struct datagram {
	struct list node;
	nanos arrival; /* real time, if the receiver wants it */
	uint32_t length;
	uint8_t *bytes;
};

/* Zeroed is empty. */
struct datagram_queue {
	struct list datagrams;
	size_t cost;
	uint32_t count, drops;
};

/* A zeroed structure of `size` bytes that starts with a datagram, whose bytes are yet to be filled. */
MUST_USE void *datagram_new(size_t size, uint32_t length);
/* What a datagram of this length counts against a socket's buffer. */
size_t datagram_cost(size_t length);

static inline struct datagram *datagram_first(const struct datagram_queue *queue)
{
	return list_first(&queue->datagrams, struct datagram, node);
}

/* Appends it whatever the bound. The second also stamps it, and wakes the readers of `socket`. */
void datagram_enqueue(struct datagram_queue *queue, struct datagram *datagram);
void datagram_append(struct socket *socket, struct datagram_queue *queue, struct datagram *datagram);
/* The same within the socket's receive buffer. Otherwise frees it, counts the drop and gives false. */
bool datagram_deliver(struct socket *socket, struct datagram_queue *queue, struct datagram *datagram);
/* Takes it off the queue without freeing it. */
void datagram_remove(struct datagram_queue *queue, struct datagram *datagram);
void datagram_queue_clear(struct datagram_queue *queue);

/* Copies it out from `offset` on, minding MSG_TRUNC, and adds the timestamp and count of drops if the
 * socket wants them. Gives the receive's result. Unless that is a peek, remove the datagram whatever it was. */
MUST_USE int64_t datagram_copy_out(const struct socket *socket, const struct datagram_queue *queue,
				   const struct datagram *datagram, uint32_t offset, struct message *message);
