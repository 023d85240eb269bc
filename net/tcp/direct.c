/* The short cut for a connection whose two ends are both here. Bytes go from the writer into the reader's
 * queue, and both ends are left as if a segment and its acknowledgement had passed, so the ordinary
 * protocol can take over at any time. */
#include "net/tcp/protocol.h"

bool tcp_can_pass(const struct tcp_connection *from, const struct tcp_connection *to)
{
	const struct tcp_receiver *receive = &to->receive;
	return tcp_in_state(from, TCP_STATES_SENDING) && tcp_in_state(to, TCP_STATES_RECEIVING) &&
	       !from->send.queue.length && from->send.next == receive->next && !receive->island_count &&
	       !receive->fin_announced && !(receive->shut && to->send.fin_queued);
}

void tcp_pass_window(struct tcp_connection *from, struct tcp_connection *to)
{
	from->send.window = tcp_offer_window(to);
	from->send.window_seq = to->send.next;
	from->send.largest_window = max(from->send.largest_window, from->send.window);
}

static void count_as_sent(struct tcp_connection *c, uint32_t length, nanos now)
{
	struct tcp_sender *send = &c->send;
	send->next += length;
	send->unacked = send->queue_seq = send->short_end = send->next;
	send->data_sent_at = c->receive.heard_at = now;
	c->totals.bytes_sent += length;
	c->totals.bytes_acked += length;
	c->totals.segments_out++;
	c->totals.data_segments_out++;
}

static void count_as_received(struct tcp_connection *c, uint32_t length, nanos now)
{
	struct tcp_receiver *receive = &c->receive;
	receive->edge += length - min(length, receive->edge - receive->next);
	receive->next += length;
	receive->acked = receive->next;
	receive->heard_at = receive->data_heard_at = now;
	c->totals.bytes_received += length;
	c->totals.segments_in++;
	c->totals.data_segments_in++;
	c->events |= TCP_GOT_DATA;
}

int64_t tcp_pass(struct tcp_connection *from, struct tcp_connection *to, struct iter *data, uint32_t length, nanos now)
{
	int64_t count = byte_ring_append(&to->receive.queue, data, length);
	if (count > 0) {
		count_as_sent(from, (uint32_t)count, now);
		count_as_received(to, (uint32_t)count, now);
		tcp_pass_window(from, to);
	}
	return count;
}
