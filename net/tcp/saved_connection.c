/* Saves one connection. What is not acknowledged comes back as one flight, and data that came out of order is left
 * out: both ends forget what SACK has told, and the sender's timer repairs the rest. */
#include "net/inet/saved.h"
#include "net/tcp/socket.h"

/* Far above any that is measured, and low enough to be multiplied. */
#define ROUND_TRIP_MAX ((int64_t)1 << 50)
#define WINDOW_MAX ((uint32_t)GIB)
#define STATES_AFTER_FIN_QUEUED (1U << TCP_FIN_WAIT1 | 1U << TCP_FIN_WAIT2 | 1U << TCP_CLOSING | 1U << TCP_LAST_ACK)

#define NUMBER(name, member) SAVED_NUMBER(name, struct tcp_connection, member)
#define BOUNDED(name, member, highest) SAVED_BOUNDED(name, struct tcp_connection, member, highest)
#define TIME(name, member) BOUNDED(name, member, SAVED_TIME_MAX)

static const struct saved_member connection_members[] = {
	BOUNDED("state", state, TCP_CLOSING),
	NUMBER("passive", passive),
	NUMBER("scaling", scaling),
	NUMBER("sack", sack),
	NUMBER("timestamps", timestamps),
	NUMBER("recent-stamp", recent_stamp),
	TIME("recent-stamp-at", recent_stamp_at),

	BOUNDED("path-mss", path.mss, IP_PACKET_MAX),
	BOUNDED("burst", path.burst, IP_PACKET_MAX),
	NUMBER("first-seq", path.first_seq),
	NUMBER("stamp-offset", path.stamp_offset),

	TIME("retransmit-at", timers[TCP_TIMER_RETRANSMIT]),
	TIME("probe-tail-at", timers[TCP_TIMER_TAIL_PROBE]),
	TIME("detect-loss-at", timers[TCP_TIMER_REORDERING]),
	TIME("probe-window-at", timers[TCP_TIMER_WINDOW_PROBE]),
	TIME("ack-at", timers[TCP_TIMER_ACK]),
	TIME("push-at", timers[TCP_TIMER_PUSH]),
	TIME("keep-alive-at", timers[TCP_TIMER_KEEPALIVE]),
	TIME("close-at", timers[TCP_TIMER_CLOSE]),

	NUMBER("bytes-sent", totals.bytes_sent),
	NUMBER("bytes-resent", totals.bytes_resent),
	NUMBER("bytes-acked", totals.bytes_acked),
	NUMBER("bytes-received", totals.bytes_received),
	NUMBER("segments-out", totals.segments_out),
	NUMBER("segments-in", totals.segments_in),
	NUMBER("data-segments-out", totals.data_segments_out),
	NUMBER("data-segments-in", totals.data_segments_in),
	NUMBER("retransmissions", totals.retransmissions),

	NUMBER("send-queue-seq", send.queue_seq),
	NUMBER("send-unacked", send.unacked),
	NUMBER("send-next", send.next),
	BOUNDED("send-window", send.window, WINDOW_MAX),
	BOUNDED("largest-window", send.largest_window, WINDOW_MAX),
	NUMBER("window-seq", send.window_seq),
	BOUNDED("send-mss", send.mss, IP_PACKET_MAX),
	NUMBER("peer-mss", send.peer_mss),
	BOUNDED("send-scale", send.scale, TCP_MAX_WINSHIFT),
	NUMBER("fin-queued", send.fin_queued),
	NUMBER("more", send.more),
	NUMBER("has-urgent", send.has_urgent),
	NUMBER("urgent-end", send.urgent_end),
	NUMBER("short-end", send.short_end),
	TIME("data-sent-at", send.data_sent_at),

	BOUNDED("congestion-window", recovery.cubic.window, CUBIC_WINDOW_MAX),
	BOUNDED("threshold", recovery.cubic.threshold, CUBIC_NO_THRESHOLD),
	BOUNDED("rtt", recovery.rtt, ROUND_TRIP_MAX),
	BOUNDED("rtt-variation", recovery.rtt_variation, ROUND_TRIP_MAX),
	BOUNDED("min-rtt", recovery.min_rtt, ROUND_TRIP_MAX),
	NUMBER("timeouts", recovery.timeouts),
	NUMBER("probes", recovery.probes),
	TIME("stalled-since", recovery.stalled_since),

	NUMBER("receive-queue-seq", receive.queue_seq),
	NUMBER("receive-next", receive.next),
	NUMBER("receive-edge", receive.edge),
	NUMBER("receive-acked", receive.acked),
	BOUNDED("receive-scale", receive.scale, TCP_MAX_WINSHIFT),
	NUMBER("receive-shut", receive.shut),
	NUMBER("fin-reached", receive.fin_reached),
	NUMBER("fin-seq", receive.fin_seq),
	BOUNDED("urgency", receive.urgency, TCP_URGENT_TAKEN),
	NUMBER("urgent-seq", receive.urgent_seq),
	TIME("heard-at", receive.heard_at),
	TIME("data-heard-at", receive.data_heard_at),
	TIME("round-began", receive.round_began),
	NUMBER("round-seq", receive.round_seq),
	{ 0 },
};

static void save_ring(const char *name, const struct byte_ring *ring)
{
	struct iovec pieces[2];
	byte_ring_view(ring, 0, ring->length, pieces);
	for (size_t i = 0; i < ARRAY_SIZE(pieces); i++)
		if (pieces[i].iov_len)
			save_bytes(name, pieces[i].iov_base, pieces[i].iov_len);
}

static void load_ring(const struct record *record, const char *name, struct byte_ring *ring)
{
	load_each(record, name, field) {
		size_t length;
		const void *bytes = load_bytes(field, NULL, BYTE_RING_MAX - ring->length, &length);
		LOAD_CHECK(length > 0);
		struct iter data = iter_of_buffer((void *)bytes, length);
		load_must(byte_ring_append(ring, &data, (uint32_t)length));
	}
}

void save_connection(const struct tcp_connection *c)
{
	save_members(connection_members, c);
	save_int("soft-error", c->soft_error);
	save_ring("to-send", &c->send.queue);
	save_ring("received", &c->receive.queue);
}

static void check_sender(const struct tcp_connection *c)
{
	const struct tcp_sender *send = &c->send;
	LOAD_CHECK(send->mss >= TCP_MSS_MIN - TCP_TIMESTAMP_ROOM && c->recovery.cubic.window > 0);
	if (tcp_in_state(c, TCP_STATES_OVER)) {
		LOAD_CHECK(!send->queue.length);
		return;
	}
	LOAD_CHECK(send->fin_queued == tcp_in_state(c, STATES_AFTER_FIN_QUEUED));
	if (tcp_in_state(c, TCP_STATES_OPENING))
		LOAD_CHECK(!send->queue.length && send->next == send->queue_seq && send->next == send->unacked + 1);
	else if (c->state == TCP_FIN_WAIT2)
		LOAD_CHECK(!send->queue.length && send->next == send->queue_seq + 1 && send->next == send->unacked);
	else
		LOAD_CHECK(send->unacked == send->queue_seq &&
			   send->next - send->unacked <= send->queue.length + send->fin_queued);
}

static void check_receiver(const struct tcp_connection *c)
{
	const struct tcp_receiver *receive = &c->receive;
	LOAD_CHECK(receive->next == receive->queue_seq + receive->queue.length + receive->fin_reached);
	LOAD_CHECK(receive->edge - receive->next <= WINDOW_MAX);
	LOAD_CHECK(!receive->fin_reached || !tcp_in_state(c, TCP_STATES_OPENING | TCP_STATES_RECEIVING));
	LOAD_CHECK(!receive->queue.length || !tcp_in_state(c, TCP_STATES_OPENING));
}

/* The timers that resend count on there being something to resend. */
static void put_in_flight(struct tcp_connection *c)
{
	const struct tcp_sender *send = &c->send;
	if (send->next != send->unacked && !tcp_in_state(c, TCP_STATES_OPENING | TCP_STATES_OVER)) {
		load_must(scoreboard_reserve(&c->recovery.board) ? 0 : -ENOMEM);
		scoreboard_add(&c->recovery.board, send->unacked, send->next, send->data_sent_at);
		return;
	}
	c->timers[TCP_TIMER_TAIL_PROBE] = c->timers[TCP_TIMER_REORDERING] = 0;
	if (!tcp_in_state(c, TCP_STATES_OPENING))
		c->timers[TCP_TIMER_RETRANSMIT] = 0;
}

void load_connection(const struct record *record, struct tcp_connection *c)
{
	load_members(record, connection_members, c);
	LOAD_CHECK(c->state && c->state != TCP_LISTEN);
	c->soft_error = (int)load_int(record, "soft-error", -SOCKET_ERROR_MAX, 0);
	c->receive.fin_announced = c->receive.fin_reached;
	load_ring(record, "to-send", &c->send.queue);
	load_ring(record, "received", &c->receive.queue);
	check_sender(c);
	check_receiver(c);
	put_in_flight(c);
	if (c->state == TCP_CLOSE)
		memset(c->timers, 0, sizeof(c->timers));
	c->events = TCP_CHANGED_STATE;
}
