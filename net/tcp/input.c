/* What an arriving segment must pass, in the order of RFC 9293 section 3.10.7, with the defences of
 * RFC 5961 against a sender who cannot see the connection. */
#include "net/tcp/protocol.h"

#define CHALLENGE_INTERVAL (500 * MILLISECOND)
/* After this long the peer's clock may have wrapped. */
#define STAMP_LIFETIME (SECOND * 24 * 24 * 3600)

/* The limit is for each connection: a shared one would tell an outsider about the others. */
static void challenge(struct tcp_connection *c, nanos now)
{
	if (c->receive.challenged_at && now - c->receive.challenged_at < CHALLENGE_INTERVAL)
		return;
	c->receive.challenged_at = now;
	c->receive.ack_due = true;
}

static bool is_stale(const struct tcp_connection *c, const struct tcp_segment *segment, nanos now)
{
	return c->timestamps && segment->has_timestamp && seq_before(segment->timestamp, c->recent_stamp) &&
	       now - c->recent_stamp_at < STAMP_LIFETIME;
}

/* Both ends count as inside, so that a closed window still lets acknowledgements and FIN in. */
static bool touches_window(const struct tcp_connection *c, const struct tcp_segment *segment)
{
	uint32_t window = c->receive.edge - c->receive.next;
	return segment->seq - c->receive.next <= window ||
	       c->receive.next - segment->seq <= tcp_segment_end(segment) - segment->seq;
}

static void take_reset(struct tcp_connection *c, const struct tcp_segment *segment, nanos now)
{
	/* Some systems number a reset that follows their FIN as that was. */
	bool exact = segment->seq == c->receive.next || (c->receive.fin_reached && segment->seq == c->receive.fin_seq);
	if (exact)
		tcp_drop(c, c->state == TCP_SYN_RECV	 ? -ECONNREFUSED
			    : c->state == TCP_CLOSE_WAIT ? -EPIPE
							 : -ECONNRESET);
	else if (touches_window(c, segment))
		challenge(c, now);
}

static void turn_away(struct tcp_connection *c, const struct tcp_segment *segment, nanos now)
{
	net_counters.tcp.unacceptable++;
	/* Two sides that disagree could answer each other's bare acknowledgements for ever. */
	if (segment->length || segment->flags & TH_FIN)
		c->receive.ack_due = true;
	else
		challenge(c, now);
}

/* False if the segment goes no further. */
static bool take_handshake_end(struct tcp_connection *c, const struct tcp_segment *segment, nanos now)
{
	bool repeats_syn = segment->flags & TH_SYN && segment->seq + 1 == c->receive.next;
	if (!(segment->flags & TH_ACK)) {
		if (repeats_syn)
			tcp_send_syn(c, now);
		return false;
	}
	if (segment->flags & TH_SYN && (c->passive || !repeats_syn))
		return false;
	if (segment->ack != c->send.next) {
		tcp_refuse(c, segment);
		return false;
	}
	tcp_establish(c, segment, now);
	return !repeats_syn;
}

static void take_window(struct tcp_connection *c, const struct tcp_segment *segment, bool advanced)
{
	struct tcp_sender *send = &c->send;
	uint32_t window = (uint32_t)segment->window << send->scale;
	if (advanced || seq_after(segment->seq, send->window_seq) ||
	    (segment->seq == send->window_seq && (window > send->window || !window))) {
		send->window = window;
		send->window_seq = segment->seq;
		send->largest_window = max(send->largest_window, window);
	}
}

static void take_fin_ack(struct tcp_connection *c, nanos now)
{
	if (c->state == TCP_FIN_WAIT1)
		tcp_enter(c, TCP_FIN_WAIT2, now);
	else if (c->state == TCP_CLOSING)
		tcp_enter(c, TCP_TIME_WAIT, now);
	else if (c->state == TCP_LAST_ACK)
		tcp_enter(c, TCP_CLOSE, now);
}

/* False if the segment goes no further. */
static bool take_acknowledgement(struct tcp_connection *c, const struct tcp_segment *segment, nanos now)
{
	struct tcp_sender *send = &c->send;
	uint32_t oldest = send->unacked - (uint32_t)min((uint64_t)send->largest_window, c->totals.bytes_acked);
	if (segment->ack - oldest > send->next - oldest) {
		challenge(c, now);
		return false;
	}
	c->receive.heard_at = now;
	c->recovery.probes = 0;
	c->soft_error = 0;
	if (seq_before(segment->ack, send->unacked))
		return true;
	bool advanced = segment->ack != send->unacked;
	tcp_take_ack(c, segment, now);
	take_window(c, segment, advanced);
	if (send->fin_queued && send->unacked == tcp_queue_end(c) + 1)
		take_fin_ack(c, now);
	return true;
}

static void take_content(struct tcp_connection *c, const struct tcp_segment *segment, nanos now)
{
	bool new_data = segment->length && seq_after(segment->seq + segment->length, c->receive.next);
	if (!tcp_in_state(c, TCP_STATES_RECEIVING)) {
		c->receive.ack_due |= tcp_segment_end(segment) != segment->seq;
		if (c->state == TCP_TIME_WAIT && segment->flags & TH_FIN)
			c->timers[TCP_TIMER_CLOSE] = now + TCP_TIME_WAIT_SPAN;
	} else if (new_data && c->receive.shut && c->send.fin_queued) {
		tcp_abort(c, -ECONNRESET, now);
	} else {
		/* As everywhere but in RFC 1122, the pointer is to the byte after the urgent one. */
		if (segment->flags & TH_URG && segment->urgent)
			tcp_take_urgent(c, segment->seq + segment->urgent - 1);
		tcp_take_text(c, segment, now);
	}
}

static void take_segment(struct tcp_connection *c, const struct tcp_segment *segment, nanos now)
{
	if (segment->flags & TH_RST) {
		take_reset(c, segment, now);
		return;
	}
	if (is_stale(c, segment, now) || !touches_window(c, segment)) {
		tcp_note_duplicate(c, segment);
		turn_away(c, segment, now);
		return;
	}
	if (c->state == TCP_SYN_RECV && !take_handshake_end(c, segment, now))
		return;
	if (segment->flags & TH_SYN) {
		challenge(c, now);
		return;
	}
	if (!(segment->flags & TH_ACK) || !take_acknowledgement(c, segment, now))
		return;
	if (c->timestamps && segment->has_timestamp && !seq_after(segment->seq, c->receive.acked)) {
		c->recent_stamp = segment->timestamp;
		c->recent_stamp_at = now;
	}
	take_content(c, segment, now);
}

void tcp_input(struct tcp_connection *c, const struct tcp_segment *segment, nanos now)
{
	c->totals.segments_in++;
	c->totals.data_segments_in += segment->length > 0;
	if (c->state == TCP_CLOSE) {
		tcp_refuse(c, segment);
	} else if (c->state == TCP_SYN_SENT) {
		tcp_input_syn_sent(c, segment, now);
	} else {
		take_segment(c, segment, now);
		tcp_output(c, now);
	}
}

bool tcp_supersedes(const struct tcp_connection *c, const struct tcp_segment *segment)
{
	if (c->state != TCP_TIME_WAIT || (segment->flags & (TH_SYN | TH_ACK | TH_RST)) != TH_SYN)
		return false;
	if (c->timestamps && segment->has_timestamp && segment->timestamp != c->recent_stamp)
		return seq_after(segment->timestamp, c->recent_stamp);
	return !seq_before(segment->seq, c->receive.next);
}

bool tcp_is_outstanding(const struct tcp_connection *c, uint32_t seq)
{
	return !tcp_in_state(c, TCP_STATES_OVER) && seq - c->send.unacked <= c->send.next - c->send.unacked;
}

void tcp_lower_path_mss(struct tcp_connection *c, uint32_t mss, nanos now)
{
	uint32_t old = c->send.mss;
	c->path.mss = min(c->path.mss, mss);
	if (c->state == TCP_SYN_SENT)
		return;
	tcp_update_mss(c);
	if (c->send.mss >= old)
		return;
	/* What was too large is lost, but says nothing of congestion. */
	scoreboard_mark_all(&c->recovery.board, FLIGHT_UNDER_WAY, FLIGHT_LOST);
	tcp_output(c, now);
}
