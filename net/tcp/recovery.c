/* What acknowledgements tell the sender: the round trip's time (RFC 6298), what is lost (RFC 8985, or RFC 6582
 * for a peer without SACK), and how the congestion window should change. */
#include "net/tcp/protocol.h"

#define DUPLICATE_THRESHOLD 3
#define REORDERING_STEPS_MAX 32
/* Room for two windows, as Linux counts them, with its overhead. */
#define SEND_BUFFER_WINDOWS 4

void tcp_measure_rtt(struct tcp_connection *c, nanos rtt)
{
	struct tcp_recovery *recovery = &c->recovery;
	nanos error = rtt - recovery->rtt;
	if (recovery->rtt) {
		recovery->rtt += error / 8;
		recovery->rtt_variation += (max(error, -error) - recovery->rtt_variation) / 4;
		recovery->min_rtt = min(recovery->min_rtt, rtt);
	} else {
		recovery->rtt = recovery->min_rtt = rtt;
		recovery->rtt_variation = rtt / 2;
	}
}

void tcp_tune_send_buffer(struct tcp_connection *c)
{
	uint32_t wanted = min(SEND_BUFFER_WINDOWS * c->recovery.cubic.window, TCP_SEND_BUFFER_MAX);
	if (!c->options->send_buffer_chosen)
		c->options->send_buffer = max(c->options->send_buffer, wanted);
}

static void begin_phase(struct tcp_connection *c, uint8_t phase)
{
	struct tcp_recovery *recovery = &c->recovery;
	if (recovery->phase == TCP_CA_Open) {
		recovery->before = recovery->cubic;
		recovery->undoable = c->timestamps;
		recovery->has_resent = false;
		cubic_shrink(&recovery->cubic, c->send.mss);
	}
	recovery->phase = phase;
	recovery->end = c->send.next;
	recovery->probing_tail = false;
	recovery->owes_retransmission = true;
}

void tcp_assume_all_lost(struct tcp_connection *c)
{
	struct scoreboard *board = &c->recovery.board;
	begin_phase(c, TCP_CA_Loss);
	c->recovery.cubic.window = c->send.mss;
	c->recovery.cubic.epoch = 0;
	/* A receiver may throw away what it has reported, and then does not acknowledge it. */
	if (board->flights[0].state == FLIGHT_SACKED)
		scoreboard_mark_all(board, FLIGHT_SACKED, FLIGHT_LOST);
	scoreboard_mark_all(board, FLIGHT_UNDER_WAY, FLIGHT_LOST);
}

static nanos reordering_window(const struct tcp_connection *c)
{
	const struct tcp_recovery *recovery = &c->recovery;
	bool evident = recovery->phase != TCP_CA_Open ||
		       recovery->board.bytes[FLIGHT_SACKED] >= DUPLICATE_THRESHOLD * c->send.mss;
	if (evident && !recovery->board.reordering_seen)
		return 0;
	return min((recovery->reordering_steps + 1) * recovery->min_rtt / 4, recovery->rtt);
}

void tcp_detect_loss(struct tcp_connection *c, nanos now)
{
	struct tcp_recovery *recovery = &c->recovery;
	if (!c->sack || (recovery->phase == TCP_CA_Open && !recovery->board.bytes[FLIGHT_SACKED]))
		return;
	nanos again = scoreboard_detect_loss(&recovery->board, reordering_window(c), now);
	if (again) {
		tcp_stop_waiting(c);
		c->timers[TCP_TIMER_REORDERING] = again;
	}
	if (recovery->phase == TCP_CA_Open && recovery->board.bytes[FLIGHT_LOST])
		begin_phase(c, TCP_CA_Recovery);
}

static void lose_first_segment(struct tcp_connection *c)
{
	struct scoreboard *board = &c->recovery.board;
	scoreboard_split(board, 0, c->send.unacked + c->send.mss);
	scoreboard_mark(board, &board->flights[0], FLIGHT_LOST);
	c->recovery.owes_retransmission = true;
}

static void count_duplicates(struct tcp_connection *c, const struct tcp_segment *segment, uint32_t acked)
{
	struct tcp_recovery *recovery = &c->recovery;
	if (acked) {
		recovery->duplicate_acks = 0;
		if (recovery->phase == TCP_CA_Recovery)
			lose_first_segment(c);
	} else if (recovery->phase == TCP_CA_Open && !segment->length &&
		   (uint32_t)segment->window << c->send.scale == c->send.window &&
		   ++recovery->duplicate_acks == DUPLICATE_THRESHOLD) {
		begin_phase(c, TCP_CA_Recovery);
		lose_first_segment(c);
	}
}

/* True if the first block reports data that came twice. */
static bool take_sacks(struct tcp_connection *c, const struct tcp_segment *segment, struct delivery *delivery)
{
	const struct seq_range *blocks = segment->sacks;
	uint32_t outstanding = c->send.next - segment->ack;
	if (!c->sack || !segment->sack_count)
		return false;
	for (int i = 0; i < segment->sack_count; i++) {
		uint32_t start = blocks[i].start - segment->ack, end = blocks[i].end - segment->ack;
		if (start < end && end <= outstanding)
			scoreboard_sack(&c->recovery.board, blocks[i], delivery);
	}
	return seq_before(blocks[0].start, segment->ack) ||
	       (segment->sack_count > 1 && !seq_before(blocks[0].start, blocks[1].start) &&
		!seq_after(blocks[0].end, blocks[1].end));
}

static void release_acked(struct tcp_connection *c, uint32_t ack, struct delivery *delivery)
{
	struct tcp_sender *send = &c->send;
	uint32_t bytes = min(ack - send->queue_seq, send->queue.length);
	scoreboard_acknowledge(&c->recovery.board, ack, delivery);
	byte_ring_drop(&send->queue, bytes);
	send->queue_seq += bytes;
	c->totals.bytes_acked += ack - send->unacked;
	send->unacked = ack;
	send->has_urgent &= seq_before(ack, send->urgent_end);
	if (seq_before(send->short_end, ack))
		send->short_end = ack;
	c->recovery.timeouts = 0;
	c->recovery.stalled_since = 0;
	c->events |= TCP_GOT_ROOM;
	tcp_stop_waiting(c);
}

/* The first acknowledgement after a retransmission shows by its echo which of the two copies it answers. */
static void review_phase(struct tcp_connection *c, const struct tcp_segment *segment)
{
	struct tcp_recovery *recovery = &c->recovery;
	bool needless = recovery->undoable && recovery->has_resent && segment->has_timestamp &&
			seq_before(segment->echo, recovery->resent_stamp);
	recovery->undoable = false;
	if (needless) {
		recovery->cubic = recovery->before;
		scoreboard_mark_all(&recovery->board, FLIGHT_LOST, FLIGHT_UNDER_WAY);
	}
	if (needless || !seq_before(segment->ack, recovery->end))
		recovery->phase = TCP_CA_Open;
}

/* A probe that did not arrive twice has repaired a loss. */
static void review_tail_probe(struct tcp_connection *c, uint32_t ack, bool came_twice)
{
	struct tcp_recovery *recovery = &c->recovery;
	if (!recovery->probing_tail || seq_before(ack, recovery->end))
		return;
	if (!recovery->tail_resent || came_twice) {
		recovery->probing_tail = false;
	} else if (seq_after(ack, recovery->end)) {
		recovery->probing_tail = false;
		cubic_shrink(&recovery->cubic, c->send.mss);
	}
}

void tcp_take_ack(struct tcp_connection *c, const struct tcp_segment *segment, nanos now)
{
	struct tcp_recovery *recovery = &c->recovery;
	struct delivery delivery = { now, recovery->min_rtt, 0 };
	uint32_t acked = segment->ack - c->send.unacked;
	if (acked)
		release_acked(c, segment->ack, &delivery);
	bool came_twice = take_sacks(c, segment, &delivery);
	if (came_twice && recovery->reordering_steps < REORDERING_STEPS_MAX)
		recovery->reordering_steps++;
	if (delivery.rtt)
		tcp_measure_rtt(c, delivery.rtt);
	review_tail_probe(c, segment->ack, came_twice);
	if (acked && recovery->phase != TCP_CA_Recovery && c->send.window_limited) {
		cubic_grow(&recovery->cubic, acked, c->send.mss, recovery->rtt, now);
		tcp_tune_send_buffer(c);
	}
	c->send.window_limited &= seq_before(segment->ack, c->send.limited_at);
	if (acked && recovery->phase != TCP_CA_Open)
		review_phase(c, segment);
	if (!recovery->board.count)
		recovery->duplicate_acks = 0;
	else if (c->sack)
		tcp_detect_loss(c, now);
	else
		count_duplicates(c, segment, acked);
}
