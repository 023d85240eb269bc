/* What the files behind connection.h share. */
#pragma once

#include "net/inet/counters.h"
#include "net/tcp/connection.h"

#define TCP_RTO_MIN (200 * MILLISECOND)
#define TCP_RTO_MAX (120 * SECOND)
#define TCP_TIME_WAIT_SPAN (60 * SECOND)
#define TCP_CORK_PATIENCE (200 * MILLISECOND)
/* As net.ipv4.tcp_retries2, tcp_orphan_retries and tcp_synack_retries. */
#define TCP_RETRIES 15
#define TCP_ORPHAN_RETRIES 8
#define TCP_SYN_ACK_RETRIES 5

static inline uint32_t tcp_stamp(const struct tcp_connection *c, nanos now)
{
	return (uint32_t)(now / MILLISECOND) + c->path.stamp_offset;
}

/* For a segment without data: SND.NXT, unless the peer would turn that away as beyond its window. */
static inline uint32_t tcp_acceptable_seq(const struct tcp_connection *c)
{
	const struct tcp_sender *send = &c->send;
	return send->unacked + min(send->next - send->unacked, c->state == TCP_SYN_RECV ? 1 : send->window);
}

/* connection.c */
void tcp_enter(struct tcp_connection *c, uint8_t state, nanos now);

/* handshake.c */
void tcp_send_syn(struct tcp_connection *c, nanos now);
void tcp_input_syn_sent(struct tcp_connection *c, const struct tcp_segment *segment, nanos now);
/* For a segment that acknowledges our SYN. */
void tcp_establish(struct tcp_connection *c, const struct tcp_segment *segment, nanos now);
void tcp_update_mss(struct tcp_connection *c);

/* output.c */
bool tcp_emit(struct tcp_connection *c, struct tcp_segment *segment);
void tcp_send_empty(struct tcp_connection *c, uint32_t seq, uint8_t flags, nanos now);
void tcp_refuse(struct tcp_connection *c, const struct tcp_segment *segment);
void tcp_send_tail_probe(struct tcp_connection *c, nanos now);

/* recovery.c */
void tcp_measure_rtt(struct tcp_connection *c, nanos rtt);
/* For an acknowledgement between SND.UNA and SND.NXT, before its window is taken. */
void tcp_take_ack(struct tcp_connection *c, const struct tcp_segment *segment, nanos now);
void tcp_detect_loss(struct tcp_connection *c, nanos now);
void tcp_assume_all_lost(struct tcp_connection *c);
void tcp_tune_send_buffer(struct tcp_connection *c);

/* reassembly.c */
/* Moves the window's edge if that is worth it, and gives the window in bytes. */
uint32_t tcp_offer_window(struct tcp_connection *c);
void tcp_take_urgent(struct tcp_connection *c, uint32_t seq);
/* Takes the data and FIN of an acceptable segment. */
void tcp_take_text(struct tcp_connection *c, const struct tcp_segment *segment, nanos now);
void tcp_note_duplicate(struct tcp_connection *c, const struct tcp_segment *segment);

/* timers.c */
/* Stops the four timers that wait for the peer to acknowledge. */
void tcp_stop_waiting(struct tcp_connection *c);
/* Starts the right one of them, unless one runs. */
void tcp_start_waiting(struct tcp_connection *c, nanos now);
