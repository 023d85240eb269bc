/* One TCP connection (RFC 9293), with no knowledge of sockets, IP or clocks. Segments and the time
 * come in as arguments, and segments leave through `transmit`. After any call, the owner acts on
 * `events` and asks tcp_deadline() when to call tcp_expire(). Every segment is hostile. */
#pragma once

#include "net/options.h"
#include "net/tcp/cubic.h"
#include "net/tcp/ring.h"
#include "net/tcp/scoreboard.h"

/* As net.ipv4.tcp_rmem and tcp_wmem. */
#define TCP_RECEIVE_BUFFER_DEFAULT 131072U
#define TCP_RECEIVE_BUFFER_MAX ((uint32_t)(6 * MIB))
#define TCP_SEND_BUFFER_DEFAULT 16384U
#define TCP_SEND_BUFFER_MAX ((uint32_t)(4 * MIB))

#define TCP_MSS_MIN 88U
#define TCP_MSS_ASSUMED 536U
#define TCP_ISLANDS_MAX 32
#define TCP_DELAYED_ACK (40 * MILLISECOND)

enum tcp_event {
	TCP_GOT_DATA = 1,
	TCP_GOT_ROOM = 2,
	TCP_GOT_URGENT = 4,
	TCP_CHANGED_STATE = 8,
};

enum tcp_timer {
	/* At most one of these four runs. */
	TCP_TIMER_RETRANSMIT,
	TCP_TIMER_TAIL_PROBE,
	TCP_TIMER_REORDERING,
	TCP_TIMER_WINDOW_PROBE,

	TCP_TIMER_ACK,
	TCP_TIMER_PUSH, /* sends what a cork holds, or what there was no room for */
	TCP_TIMER_KEEPALIVE,
	TCP_TIMER_CLOSE,
	TCP_TIMERS,
};

/* The options of level IPPROTO_TCP that the protocol acts on. */
struct tcp_settings {
	bool no_delay, cork;
	uint8_t syn_retries, keepalive_probes;
	uint16_t mss; /* or 0 */
	uint32_t window_clamp; /* or 0 */
	uint32_t unsent_low_water; /* or 0 */
	int32_t keepalive_idle, keepalive_interval, orphan_patience; /* seconds; the last is -1 for none */
	int32_t user_timeout_ms; /* or 0 */
};

extern const struct tcp_settings tcp_default_settings;

struct tcp_sender {
	struct byte_ring queue; /* from the first byte that is not acknowledged */
	uint32_t queue_seq;
	uint32_t unacked, next; /* SND.UNA and SND.NXT */
	uint32_t window, largest_window, window_seq; /* the last is SND.WL1 */
	uint32_t mss; /* of data, beside the options that every segment has */
	uint16_t peer_mss;
	uint8_t scale;
	bool fin_queued;
	bool more; /* the last write had MSG_MORE */
	bool window_limited; /* the congestion window has held back data from `limited_at` on */
	uint32_t limited_at;
	bool has_urgent;
	uint32_t urgent_end;
	uint32_t short_end; /* of the last segment that was not full, for Nagle's rule */
	nanos data_sent_at;
};

struct tcp_recovery {
	struct scoreboard board;
	struct cubic cubic;
	nanos rtt, rtt_variation, min_rtt; /* 0 until measured */
	uint8_t phase; /* TCP_CA_Open, TCP_CA_Recovery or TCP_CA_Loss */
	uint8_t timeouts, probes; /* in a row */
	uint8_t duplicate_acks, reordering_steps;
	bool owes_retransmission; /* the first of a recovery goes whatever the window */
	bool probing_tail, tail_resent;
	uint32_t end; /* the phase, or the tail probe, is over when this is acknowledged */
	nanos stalled_since; /* when the wait for the peer began, or 0 */
	/* To take back a reduction that proves needless (RFC 3522). */
	bool undoable, has_resent;
	uint32_t resent_stamp;
	struct cubic before;
};

enum tcp_urgency {
	TCP_URGENT_NONE,
	TCP_URGENT_ANNOUNCED,
	TCP_URGENT_TAKEN
};

struct tcp_receiver {
	struct byte_ring queue; /* from the first byte that is not read; those out of order lie in place */
	uint32_t queue_seq;
	uint32_t next, edge; /* RCV.NXT, and the furthest end of a window that was offered */
	uint32_t acked; /* the last acknowledgement that was sent */
	uint8_t scale;
	bool shut; /* nobody will read any more */
	bool fin_announced, fin_reached;
	uint32_t fin_seq;
	uint8_t urgency;
	uint32_t urgent_seq;

	uint8_t island_count;
	struct seq_range islands[TCP_ISLANDS_MAX]; /* data out of order, the latest first */
	struct seq_range duplicate; /* to report once (RFC 2883), unless it is empty */

	bool ack_due;
	/* While segments come in a batch, one acknowledgement at its end serves for all that were in order. */
	bool in_batch, ack_held;
	bool interactive; /* data tends to go back soon, and can carry the acknowledgement */
	nanos heard_at, data_heard_at, challenged_at;
	/* For tuning the buffer: where the reader was when this round trip began. */
	nanos round_began;
	uint32_t round_seq;
};

struct tcp_totals {
	uint64_t bytes_sent, bytes_resent, bytes_acked, bytes_received;
	uint32_t segments_out, segments_in, data_segments_out, data_segments_in, retransmissions;
};

struct tcp_connection;

/* Sends a segment with this data, cut into pieces of `mss` bytes if it is longer. It fills in the ports, and
 * must not call back. False if it has no room for it now. */
typedef bool tcp_transmitter(struct tcp_connection *c, struct tcp_segment *segment, const struct iovec data[2],
			     uint32_t mss);

/* What the owner knows of the way to the peer. */
struct tcp_path {
	uint32_t mss; /* the MTU, less the fixed headers */
	uint32_t burst; /* the most data for one call of the transmitter */
	uint32_t first_seq, stamp_offset;
};

struct tcp_connection {
	tcp_transmitter *transmit;
	struct socket_options *options; /* borrowed; the buffers' sizes are tuned in place */
	struct tcp_settings settings;
	struct tcp_path path;

	uint8_t state; /* TCP_ESTABLISHED and so on */
	uint8_t events; /* the owner clears them */
	bool passive, orphan;
	int error; /* why it closed, as -errno; the owner clears it */
	int soft_error; /* to report in place of a timeout */

	bool scaling, sack, timestamps;
	uint32_t recent_stamp; /* TS.Recent */
	nanos recent_stamp_at;

	nanos timers[TCP_TIMERS]; /* 0 for one that is stopped */
	struct tcp_totals totals;
	struct tcp_sender send;
	struct tcp_recovery recovery;
	struct tcp_receiver receive;
};

static inline bool tcp_in_state(const struct tcp_connection *c, uint32_t states)
{
	return states >> c->state & 1;
}

#define TCP_STATES_OPENING (1U << TCP_SYN_SENT | 1U << TCP_SYN_RECV)
#define TCP_STATES_SENDING (1U << TCP_ESTABLISHED | 1U << TCP_CLOSE_WAIT)
#define TCP_STATES_RECEIVING (1U << TCP_ESTABLISHED | 1U << TCP_FIN_WAIT1 | 1U << TCP_FIN_WAIT2)
#define TCP_STATES_OPEN (TCP_STATES_RECEIVING | 1U << TCP_CLOSE_WAIT) /* in at least one direction */
#define TCP_STATES_OVER (1U << TCP_CLOSE | 1U << TCP_TIME_WAIT)

/* Opening and closing: connection.c and handshake.c. */

void tcp_init(struct tcp_connection *c, tcp_transmitter *transmit, struct socket_options *options);
/* Frees what a closed connection holds and makes it as new, but for its settings. */
void tcp_forget(struct tcp_connection *c);
void tcp_open(struct tcp_connection *c, const struct tcp_path *path, nanos now);
/* Enters SYN-RECEIVED. Follow it with tcp_answer(), unless a cookie has done that. */
void tcp_open_passively(struct tcp_connection *c, const struct tcp_path *path, const struct tcp_segment *syn,
			nanos now);
void tcp_answer(struct tcp_connection *c, nanos now);
/* The SYN-ACK that a listener with these options would send. */
struct tcp_segment tcp_stateless_answer(const struct tcp_connection *listener, const struct tcp_path *path,
					const struct tcp_segment *syn, nanos now);
/* Sends FIN after the queued data. */
void tcp_finish(struct tcp_connection *c, nanos now);
/* The user is gone: finishes, or resets if data is unread. */
void tcp_abandon(struct tcp_connection *c, nanos now);
/* Closes at once, and tells the peer if it still expects anything. `error` may be 0. */
void tcp_abort(struct tcp_connection *c, int error, nanos now);
/* The same in silence. */
void tcp_drop(struct tcp_connection *c, int error);

/* From the network: input.c. */

void tcp_input(struct tcp_connection *c, const struct tcp_segment *segment, nanos now);
/* Whether this segment may start a new connection in place of one in TIME-WAIT (RFC 6191). */
bool tcp_supersedes(const struct tcp_connection *c, const struct tcp_segment *segment);
/* Whether an ICMP error that quotes this number can be genuine (RFC 5927). */
bool tcp_is_outstanding(const struct tcp_connection *c, uint32_t seq);
void tcp_lower_path_mss(struct tcp_connection *c, uint32_t mss, nanos now);

/* Sending: output.c. The user appends to `send.queue`, then calls one of these. */

void tcp_output(struct tcp_connection *c, nanos now);
/* Also sends what a cork or Nagle's rule holds back. */
void tcp_push(struct tcp_connection *c, nanos now);

static inline uint32_t tcp_queue_end(const struct tcp_connection *c)
{
	return c->send.queue_seq + c->send.queue.length;
}

static inline uint32_t tcp_unsent(const struct tcp_connection *c)
{
	return (uint32_t)min(max((int32_t)(tcp_queue_end(c) - c->send.next), 0), (int32_t)c->send.queue.length);
}

/* Receiving: reassembly.c. The user reads `receive.queue`. */

/* Drops what was read. Follow it with tcp_reopen_window(). */
void tcp_consume(struct tcp_connection *c, uint32_t length);
void tcp_reopen_window(struct tcp_connection *c, nanos now);
/* The most that the queue should hold. */
uint32_t tcp_receive_capacity(const struct tcp_connection *c);

/* Between the two ends of a connection that are both here: direct.c. */

/* Whether all that `from` was given has arrived, and `to` would take more. */
bool tcp_can_pass(const struct tcp_connection *from, const struct tcp_connection *to);
/* Copies straight into the receiver's queue, whatever its window. Gives what byte_ring_append() does. */
MUST_USE int64_t tcp_pass(struct tcp_connection *from, struct tcp_connection *to, struct iter *data, uint32_t length,
			  nanos now);
/* In place of tcp_reopen_window(), if tcp_can_pass(). */
void tcp_pass_window(struct tcp_connection *from, struct tcp_connection *to);

/* Time: timers.c. */

/* FOREVER if no timer runs. */
nanos tcp_deadline(const struct tcp_connection *c);
void tcp_expire(struct tcp_connection *c, nanos now);
/* Call it when SO_KEEPALIVE or its settings change. */
void tcp_plan_keepalive(struct tcp_connection *c);
nanos tcp_retransmission_timeout(const struct tcp_connection *c);
