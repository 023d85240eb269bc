/* The sender: what may go out now, and the segments that carry it. */
#include "net/tcp/protocol.h"

#define SACK_OPTION_ROOM(blocks) ((blocks) ? 4 + (blocks) * (uint32_t)sizeof(struct seq_range) : 0)
#define RETRY_DELAY (10 * MILLISECOND)

static bool has_duplicate(const struct tcp_connection *c)
{
	return c->receive.duplicate.start != c->receive.duplicate.end;
}

static uint8_t sack_count(const struct tcp_connection *c)
{
	return c->sack ? min(has_duplicate(c) + c->receive.island_count, TCP_SACK_BLOCKS_MAX - c->timestamps) : 0;
}

static uint32_t current_mss(const struct tcp_connection *c)
{
	return c->send.mss - SACK_OPTION_ROOM(sack_count(c));
}

static struct tcp_segment compose(struct tcp_connection *c, uint32_t seq, uint8_t flags, nanos now)
{
	const struct tcp_receiver *receive = &c->receive;
	struct tcp_segment segment = {
		.seq = seq,
		.ack = receive->next,
		.flags = flags | TH_ACK,
		.window = min(tcp_offer_window(c) >> receive->scale, (uint32_t)TCP_MAXWIN),
		.has_timestamp = c->timestamps,
		.timestamp = tcp_stamp(c, now),
		.echo = c->recent_stamp,
		.sack_count = sack_count(c),
		.sacks = { receive->duplicate },
	};
	for (int i = has_duplicate(c), island = 0; i < segment.sack_count; i++)
		segment.sacks[i] = receive->islands[island++];
	if (c->send.has_urgent && seq_before(seq, c->send.urgent_end) && c->send.urgent_end - seq <= UINT16_MAX) {
		segment.flags |= TH_URG;
		segment.urgent = c->send.urgent_end - seq;
	}
	return segment;
}

bool tcp_emit(struct tcp_connection *c, struct tcp_segment *segment)
{
	struct iovec data[2];
	byte_ring_view(&c->send.queue, segment->seq - c->send.queue_seq, segment->length, data);
	uint32_t mss = current_mss(c), pieces = max((segment->length + mss - 1) / mss, 1U);
	if (!c->transmit(c, segment, data, mss))
		return false;
	c->totals.segments_out += pieces;
	c->totals.data_segments_out += segment->length ? pieces : 0;
	c->totals.bytes_sent += segment->length;
	c->receive.acked = c->receive.next;
	c->receive.ack_due = c->receive.ack_held = false;
	c->receive.duplicate = (struct seq_range){ 0 };
	c->timers[TCP_TIMER_ACK] = 0;
	return true;
}

void tcp_send_empty(struct tcp_connection *c, uint32_t seq, uint8_t flags, nanos now)
{
	struct tcp_segment segment = compose(c, seq, flags, now);
	if (!tcp_emit(c, &segment))
		c->timers[TCP_TIMER_ACK] = now + RETRY_DELAY;
}

void tcp_refuse(struct tcp_connection *c, const struct tcp_segment *segment)
{
	static const struct iovec nothing[2];
	struct tcp_segment reset = tcp_segment_refusal(segment);
	if (!(segment->flags & TH_RST))
		c->transmit(c, &reset, nothing, c->send.mss);
}

/* The range may end with FIN. */
static bool send_range(struct tcp_connection *c, uint32_t start, uint32_t end, nanos now)
{
	bool fin = end == tcp_queue_end(c) + 1;
	bool last = end - fin == tcp_queue_end(c) && end - fin != start;
	struct tcp_segment segment = compose(c, start, (fin ? TH_FIN : 0) | (last ? TH_PUSH : 0), now);
	segment.length = end - fin - start;
	if (tcp_emit(c, &segment))
		return true;
	c->timers[TCP_TIMER_PUSH] = now + RETRY_DELAY;
	return false;
}

/* In whole segments. */
static uint32_t congestion_room(const struct tcp_connection *c, uint32_t mss)
{
	uint32_t window = c->recovery.cubic.window;
	return (window - min(window, c->recovery.board.bytes[FLIGHT_UNDER_WAY])) / mss * mss;
}

static uint32_t burst(const struct tcp_connection *c, uint32_t mss)
{
	/* A link that cuts segments would repeat the urgent pointer in each. */
	return c->send.has_urgent ? mss : max(c->path.burst / mss, 1U) * mss;
}

static bool resend(struct tcp_connection *c, uint32_t index, uint32_t most, nanos now)
{
	struct tcp_recovery *recovery = &c->recovery;
	scoreboard_split(&recovery->board, index, recovery->board.flights[index].start + most);
	struct flight *flight = &recovery->board.flights[index];
	uint32_t length = min(flight->end - flight->start, most);
	if (!send_range(c, flight->start, flight->start + length, now))
		return false;
	scoreboard_mark_resent(&recovery->board, flight, now);
	if (!recovery->has_resent)
		recovery->resent_stamp = tcp_stamp(c, now);
	recovery->has_resent = true;
	recovery->owes_retransmission = false;
	c->totals.bytes_resent += length;
	c->totals.retransmissions += (length + c->send.mss - 1) / c->send.mss;
	net_counters.tcp.retransmitted++;
	return true;
}

static void note_window_limit(struct tcp_sender *send)
{
	send->window_limited = true;
	send->limited_at = send->next;
}

static bool resend_lost(struct tcp_connection *c, nanos now)
{
	uint32_t mss = current_mss(c), room = congestion_room(c, mss);
	if (!room && !c->recovery.owes_retransmission) {
		note_window_limit(&c->send);
		return false;
	}
	return resend(c, scoreboard_find(&c->recovery.board, FLIGHT_LOST), min(room ?: mss, burst(c, mss)), now);
}

static uint32_t window_room(const struct tcp_sender *send)
{
	return send->window - min(send->window, send->next - send->unacked);
}

/* Of the last `length` bytes in the queue, how many need not wait for more to fill a segment. */
static uint32_t trim_tail(struct tcp_connection *c, uint32_t length, uint32_t mss, nanos now)
{
	const struct tcp_sender *send = &c->send;
	if (send->fin_queued || send->has_urgent)
		return length;
	if (c->settings.cork || send->more) {
		if (length % mss && !c->timers[TCP_TIMER_PUSH])
			c->timers[TCP_TIMER_PUSH] = now + TCP_CORK_PATIENCE;
		return length - length % mss;
	}
	return length < mss && !c->settings.no_delay && seq_after(send->short_end, send->unacked) ? 0 : length;
}

/* Of the `length` bytes that a window lets through, how many are worth sending before it opens further. */
static uint32_t trim_to_window(const struct tcp_connection *c, uint32_t length, uint32_t mss)
{
	const struct tcp_recovery *recovery = &c->recovery;
	if (length < mss)
		return !recovery->board.count || length >= c->send.largest_window / 2 ? length : 0;
	/* Acknowledgements are on their way, and one large segment costs no more than a small one. */
	bool can_wait = recovery->phase == TCP_CA_Open && !recovery->board.bytes[FLIGHT_SACKED] &&
			length < burst(c, mss) && length < recovery->board.bytes[FLIGHT_UNDER_WAY] / 2;
	return can_wait ? 0 : length - length % mss;
}

static bool send_new(struct tcp_connection *c, uint32_t length, nanos now)
{
	struct tcp_sender *send = &c->send;
	uint32_t end = send->next + length;
	end += send->fin_queued && end == tcp_queue_end(c);
	if (end == send->next)
		return false;
	if (!scoreboard_reserve(&c->recovery.board)) {
		if (!c->recovery.board.count)
			c->timers[TCP_TIMER_PUSH] = now + TCP_RTO_MIN;
		return false;
	}
	if (!send_range(c, send->next, end, now))
		return false;
	if (!c->recovery.board.count) {
		c->recovery.timeouts = 0;
		c->recovery.stalled_since = 0;
	}
	if (!c->recovery.board.count || c->timers[TCP_TIMER_TAIL_PROBE])
		tcp_stop_waiting(c);
	scoreboard_add(&c->recovery.board, send->next, end, now);
	if (length % current_mss(c))
		send->short_end = end;
	send->next = end;
	send->data_sent_at = now;
	c->receive.interactive |= c->receive.data_heard_at && now - c->receive.data_heard_at < TCP_DELAYED_ACK;
	c->events |= TCP_GOT_ROOM;
	return true;
}

static bool send_next(struct tcp_connection *c, bool push, nanos now)
{
	uint32_t unsent = tcp_unsent(c), mss = current_mss(c), room = congestion_room(c, mss);
	uint32_t length = min(min(unsent, room), min(window_room(&c->send), burst(c, mss)));
	if (room < unsent && room <= window_room(&c->send))
		note_window_limit(&c->send);
	if (length < unsent)
		length = trim_to_window(c, length, mss);
	else if (!push)
		length = trim_tail(c, length, mss, now);
	return send_new(c, length, now);
}

static void resume(struct tcp_connection *c, nanos now)
{
	int64_t timeouts = (now - c->send.data_sent_at) / tcp_retransmission_timeout(c);
	if (timeouts > 0)
		cubic_resume(&c->recovery.cubic, c->send.mss, timeouts);
}

static void send_all(struct tcp_connection *c, bool push, nanos now)
{
	const struct scoreboard *board = &c->recovery.board;
	if (!tcp_in_state(c, TCP_STATES_OPENING | TCP_STATES_OVER | 1U << TCP_LISTEN)) {
		if (!board->count && tcp_unsent(c))
			resume(c, now);
		while (board->bytes[FLIGHT_LOST] ? resend_lost(c, now) : send_next(c, push, now))
			;
		if (c->send.next == tcp_queue_end(c) + c->send.fin_queued && !board->bytes[FLIGHT_LOST])
			c->timers[TCP_TIMER_PUSH] = 0;
		tcp_start_waiting(c, now);
	}
	if (c->receive.ack_due && c->state != TCP_CLOSE)
		tcp_send_empty(c, tcp_acceptable_seq(c), 0, now);
}

void tcp_output(struct tcp_connection *c, nanos now)
{
	send_all(c, false, now);
}

void tcp_push(struct tcp_connection *c, nanos now)
{
	send_all(c, true, now);
}

void tcp_send_tail_probe(struct tcp_connection *c, nanos now)
{
	struct tcp_recovery *recovery = &c->recovery;
	struct scoreboard *board = &recovery->board;
	uint32_t mss = current_mss(c);
	recovery->tail_resent = !send_new(c, min(min(tcp_unsent(c), mss), window_room(&c->send)), now);
	if (recovery->tail_resent)
		resend(c, scoreboard_split(board, board->count - 1, c->send.next - mss), mss, now);
	recovery->probing_tail = true;
	recovery->end = c->send.next;
}
