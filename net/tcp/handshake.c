/* The three-way handshake, and what the two sides agree on in it. */
#include "net/tcp/protocol.h"

static uint8_t choose_scale(const struct tcp_connection *c)
{
	uint32_t most = c->options->receive_buffer_chosen ? c->options->receive_buffer : TCP_RECEIVE_BUFFER_MAX;
	uint8_t scale = 0;
	while (most >> scale > TCP_MAXWIN && scale < TCP_MAX_WINSHIFT)
		scale++;
	return scale;
}

static uint32_t own_mss(const struct tcp_connection *c)
{
	return min(c->path.mss, (uint32_t)(c->settings.mss ?: UINT16_MAX));
}

void tcp_update_mss(struct tcp_connection *c)
{
	uint32_t mss = max(min(own_mss(c), (uint32_t)c->send.peer_mss), TCP_MSS_MIN);
	c->send.mss = mss - (c->timestamps ? TCP_TIMESTAMP_ROOM : 0);
}

static void begin(struct tcp_connection *c, const struct tcp_path *path, uint8_t state, nanos now)
{
	struct tcp_sender *send = &c->send;
	c->path = *path;
	c->scaling = c->sack = c->timestamps = true;
	c->receive.scale = choose_scale(c);
	send->unacked = send->short_end = path->first_seq;
	send->next = send->queue_seq = path->first_seq + 1;
	tcp_enter(c, state, now);
}

static void take_syn(struct tcp_connection *c, const struct tcp_segment *syn, nanos now)
{
	struct tcp_receiver *receive = &c->receive;
	c->scaling = syn->has_scale;
	c->sack = syn->sack_permitted;
	c->timestamps = syn->has_timestamp;
	c->recent_stamp = syn->timestamp;
	c->recent_stamp_at = receive->heard_at = receive->round_began = now;
	c->send.scale = c->scaling ? min(syn->scale, TCP_MAX_WINSHIFT) : 0;
	c->send.peer_mss = syn->mss ?: TCP_MSS_ASSUMED;
	tcp_update_mss(c);
	if (!c->scaling)
		receive->scale = 0;
	receive->next = receive->queue_seq = receive->round_seq = receive->acked = syn->seq + 1;
	receive->edge = receive->next + min(tcp_receive_capacity(c), (uint32_t)TCP_MAXWIN);
}

static struct tcp_segment compose_syn(const struct tcp_connection *c, nanos now)
{
	return (struct tcp_segment){
		.seq = c->path.first_seq,
		.ack = c->receive.next,
		.flags = c->state == TCP_SYN_SENT ? TH_SYN : TH_SYN | TH_ACK,
		.window = min(tcp_receive_capacity(c), (uint32_t)TCP_MAXWIN),
		.mss = own_mss(c),
		.has_scale = c->scaling,
		.scale = c->receive.scale,
		.sack_permitted = c->sack,
		.has_timestamp = c->timestamps,
		.timestamp = tcp_stamp(c, now),
		.echo = c->recent_stamp,
	};
}

void tcp_send_syn(struct tcp_connection *c, nanos now)
{
	struct tcp_segment syn = compose_syn(c, now);
	tcp_emit(c, &syn);
}

void tcp_answer(struct tcp_connection *c, nanos now)
{
	c->send.data_sent_at = now;
	tcp_send_syn(c, now);
	tcp_start_waiting(c, now);
}

void tcp_open(struct tcp_connection *c, const struct tcp_path *path, nanos now)
{
	net_counters.tcp.active_opens++;
	begin(c, path, TCP_SYN_SENT, now);
	tcp_answer(c, now);
}

void tcp_open_passively(struct tcp_connection *c, const struct tcp_path *path, const struct tcp_segment *syn, nanos now)
{
	c->passive = true;
	begin(c, path, TCP_SYN_RECV, now);
	take_syn(c, syn, now);
}

struct tcp_segment tcp_stateless_answer(const struct tcp_connection *listener, const struct tcp_path *path,
					const struct tcp_segment *syn, nanos now)
{
	struct tcp_connection c = { .options = listener->options, .settings = listener->settings };
	tcp_open_passively(&c, path, syn, now);
	return compose_syn(&c, now);
}

void tcp_establish(struct tcp_connection *c, const struct tcp_segment *segment, nanos now)
{
	struct tcp_sender *send = &c->send;
	if (send->data_sent_at && !c->recovery.timeouts)
		tcp_measure_rtt(c, max(now - send->data_sent_at, (nanos)1));
	send->data_sent_at = now;
	send->unacked = send->next;
	send->window = send->largest_window = (uint32_t)segment->window << (segment->flags & TH_SYN ? 0 : send->scale);
	send->window_seq = segment->seq;
	c->recovery.timeouts = 0;
	c->recovery.stalled_since = 0;
	c->soft_error = 0;
	c->totals.bytes_acked += !c->passive;
	net_counters.tcp.passive_opens += c->passive;
	cubic_init(&c->recovery.cubic, send->mss);
	tcp_tune_send_buffer(c);
	tcp_stop_waiting(c);
	tcp_enter(c, TCP_ESTABLISHED, now);
	tcp_plan_keepalive(c);
}

void tcp_input_syn_sent(struct tcp_connection *c, const struct tcp_segment *segment, nanos now)
{
	bool has_ack = segment->flags & TH_ACK;
	if (has_ack && segment->ack != c->send.next) {
		tcp_refuse(c, segment);
	} else if (segment->flags & TH_RST) {
		if (has_ack)
			tcp_drop(c, -ECONNREFUSED);
	} else if (segment->flags & TH_SYN) {
		take_syn(c, segment, now);
		if (has_ack) {
			tcp_establish(c, segment, now);
			tcp_send_empty(c, tcp_acceptable_seq(c), 0, now);
		} else {
			/* Both sides opened at once, or a socket connected to itself. */
			tcp_enter(c, TCP_SYN_RECV, now);
			tcp_send_syn(c, now);
		}
	}
}
