/* The receiver: putting data in order, when to acknowledge it, and how much more to invite.
 * Data is stored only within a window that was offered, so the buffer's size bounds it all. */
#include "net/tcp/protocol.h"

/* A round trip is taken to last at least this long, since the reader is not always running. */
#define TUNING_ROUND_MIN (300 * MICROSECOND)
#define TUNING_ROUND_ASSUMED (100 * MILLISECOND)

uint32_t tcp_receive_capacity(const struct tcp_connection *c)
{
	return min(c->options->receive_buffer, c->settings.window_clamp ?: BYTE_RING_MAX / 2);
}

/* The window that the buffer has room for, unless it is too little more than the last to be worth sending into. */
static uint32_t best_window(const struct tcp_connection *c)
{
	const struct tcp_receiver *receive = &c->receive;
	uint32_t capacity = tcp_receive_capacity(c), offered = receive->edge - receive->next;
	uint32_t room = min(capacity - min(capacity, receive->queue.length), (uint32_t)TCP_MAXWIN << receive->scale);
	room = (uint32_t)align_down(room, 1U << receive->scale);
	return room >= offered + min(capacity / 2, c->send.mss) ? room : offered;
}

uint32_t tcp_offer_window(struct tcp_connection *c)
{
	uint32_t window = best_window(c);
	c->receive.edge = c->receive.next + window;
	return window;
}

void tcp_consume(struct tcp_connection *c, uint32_t length)
{
	struct tcp_receiver *receive = &c->receive;
	if (receive->urgent_seq - receive->queue_seq < length)
		receive->urgency = TCP_URGENT_NONE;
	receive->queue_seq += length;
	byte_ring_drop(&receive->queue, length);
}

/* The sender may double its rate in each round trip, and needs as much again to recover from a loss. */
static void tune_buffer(struct tcp_connection *c, nanos now)
{
	struct tcp_receiver *receive = &c->receive;
	nanos round = max(c->recovery.rtt ?: TUNING_ROUND_ASSUMED, TUNING_ROUND_MIN);
	nanos elapsed = now - receive->round_began;
	if (elapsed < round || c->options->receive_buffer_chosen)
		return;
	uint64_t read_in_round = (receive->queue_seq - receive->round_seq) / (uint64_t)(elapsed / round);
	uint32_t wanted = (uint32_t)min(4 * read_in_round, (uint64_t)TCP_RECEIVE_BUFFER_MAX);
	c->options->receive_buffer = max(c->options->receive_buffer, wanted);
	receive->round_began = now;
	receive->round_seq = receive->queue_seq;
}

void tcp_reopen_window(struct tcp_connection *c, nanos now)
{
	if (!tcp_in_state(c, TCP_STATES_RECEIVING))
		return;
	tune_buffer(c, now);
	uint32_t offered = c->receive.edge - c->receive.next;
	if (best_window(c) > 2 * offered)
		tcp_send_empty(c, tcp_acceptable_seq(c), 0, now);
}

void tcp_take_urgent(struct tcp_connection *c, uint32_t seq)
{
	struct tcp_receiver *receive = &c->receive;
	if (seq_before(seq, receive->next) || (receive->urgency && !seq_after(seq, receive->urgent_seq)))
		return;
	/* The last urgent byte becomes ordinary data, unless the reader has got as far as that. */
	if (receive->urgency && receive->urgent_seq == receive->queue_seq && receive->queue.length &&
	    !c->options->oob_inline)
		tcp_consume(c, 1);
	receive->urgency = TCP_URGENT_ANNOUNCED;
	receive->urgent_seq = seq;
	c->events |= TCP_GOT_URGENT;
}

void tcp_note_duplicate(struct tcp_connection *c, const struct tcp_segment *segment)
{
	uint32_t end = segment->seq + segment->length, next = c->receive.next;
	if (segment->length && seq_before(segment->seq, next))
		c->receive.duplicate = (struct seq_range){ segment->seq, seq_before(end, next) ? end : next };
}

/* Takes out the islands that touch `range`, and gives it widened by them. */
static struct seq_range absorb_islands(struct tcp_receiver *receive, struct seq_range range)
{
	uint8_t kept = 0;
	for (int i = 0; i < receive->island_count; i++) {
		struct seq_range island = receive->islands[i];
		if (seq_after(island.start, range.end) || seq_before(island.end, range.start)) {
			receive->islands[kept++] = island;
			continue;
		}
		if (seq_before(island.start, range.start))
			range.start = island.start;
		if (seq_after(island.end, range.end))
			range.end = island.end;
	}
	receive->island_count = kept;
	return range;
}

/* With no room for it, the data is as good as lost. */
static void add_island(struct tcp_receiver *receive, struct seq_range range)
{
	uint8_t count = receive->island_count;
	struct seq_range island = absorb_islands(receive, range);
	if (receive->island_count == count && count == TCP_ISLANDS_MAX)
		return;
	memmove(receive->islands + 1, receive->islands, receive->island_count++ * sizeof(island));
	receive->islands[0] = island;
}

static void plan_ack(struct tcp_connection *c, const struct tcp_segment *segment, nanos now)
{
	struct tcp_receiver *receive = &c->receive;
	if (receive->next - receive->acked > c->send.mss || (segment->flags & TH_PUSH && !receive->interactive))
		*(receive->in_batch ? &receive->ack_held : &receive->ack_due) = true;
	else if (!c->timers[TCP_TIMER_ACK])
		c->timers[TCP_TIMER_ACK] = now + TCP_DELAYED_ACK;
}

static void take_data(struct tcp_connection *c, const struct tcp_segment *segment, nanos now)
{
	struct tcp_receiver *receive = &c->receive;
	uint32_t limit = receive->fin_announced ? receive->fin_seq : receive->edge,
		 end = segment->seq + segment->length;
	struct seq_range range = { seq_before(segment->seq, receive->next) ? receive->next : segment->seq,
				   seq_after(end, limit) ? limit : end };
	/* Anything but the plain next segment is news that the sender needs at once. */
	receive->ack_due |= segment->seq != receive->next || range.end != end || receive->island_count;
	tcp_note_duplicate(c, segment);
	if (!seq_before(range.start, range.end))
		return;
	uint32_t length = range.end - range.start;
	struct iter data = iter_of_buffer((void *)(segment->data + (range.start - segment->seq)), length);
	if (byte_ring_store(&receive->queue, range.start - receive->queue_seq, &data, length) < 0)
		return;
	if (range.start != receive->next) {
		add_island(receive, range);
		return;
	}
	range = absorb_islands(receive, range);
	length = (seq_after(range.end, limit) ? limit : range.end) - range.start;
	receive->next += length;
	receive->queue.length += length;
	receive->data_heard_at = now;
	c->totals.bytes_received += length;
	c->events |= TCP_GOT_DATA;
	plan_ack(c, segment, now);
}

static void reach_fin(struct tcp_connection *c, nanos now)
{
	struct tcp_receiver *receive = &c->receive;
	receive->fin_reached = true;
	receive->edge += receive->edge == receive->next;
	receive->next++;
	receive->island_count = 0;
	receive->ack_due = true;
	if (c->state == TCP_ESTABLISHED)
		tcp_enter(c, TCP_CLOSE_WAIT, now);
	else
		tcp_enter(c, c->state == TCP_FIN_WAIT1 ? TCP_CLOSING : TCP_TIME_WAIT, now);
}

void tcp_take_text(struct tcp_connection *c, const struct tcp_segment *segment, nanos now)
{
	struct tcp_receiver *receive = &c->receive;
	uint32_t end = segment->seq + segment->length;
	if (segment->flags & TH_FIN) {
		receive->ack_due = true;
		if (end - receive->next <= receive->edge - receive->next) {
			receive->fin_announced = true;
			receive->fin_seq = end;
		}
	}
	if (segment->length)
		take_data(c, segment, now);
	if (receive->fin_announced && receive->next == receive->fin_seq)
		reach_fin(c, now);
}
