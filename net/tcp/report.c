/* What TCP_INFO, sock_diag and /proc/net/tcp say about a socket. */
#include "net/tcp/socket.h"
#include "platform/base/text.h"

#define TICK (10 * MILLISECOND)
#define REORDERING_THRESHOLD 3
/* Linux pads the lines of the IPv4 table. */
#define LINE_WIDTH 149

enum {
	SHOWN_IDLE,
	SHOWN_RETRANSMIT,
	SHOWN_KEEPALIVE,
	SHOWN_TIME_WAIT,
	SHOWN_WINDOW_PROBE
};

static uint32_t in_micros(nanos time)
{
	return (uint32_t)((time + MICROSECOND - 1) / MICROSECOND);
}

static uint32_t millis_since(nanos time, nanos now)
{
	return time ? (uint32_t)((now - time) / MILLISECOND) : 0;
}

static uint32_t in_segments(const struct tcp_connection *c, uint32_t bytes)
{
	return (bytes + c->send.mss - 1) / c->send.mss;
}

static void describe_sender(const struct tcp_connection *c, struct abi_tcp_info *info)
{
	const struct tcp_recovery *recovery = &c->recovery;
	uint32_t threshold = recovery->cubic.threshold;
	info->ca_state = recovery->phase;
	info->retransmits = info->backoff = recovery->timeouts;
	info->probes = recovery->probes;
	info->rto = in_micros(tcp_retransmission_timeout(c));
	info->snd_mss = c->send.mss;
	info->unacked = in_segments(c, c->send.next - c->send.unacked);
	info->sacked = in_segments(c, recovery->board.bytes[FLIGHT_SACKED]);
	info->lost = in_segments(c, recovery->board.bytes[FLIGHT_LOST]);
	info->rtt = in_micros(recovery->rtt);
	info->rttvar = in_micros(recovery->rtt_variation);
	info->min_rtt = recovery->min_rtt ? in_micros(recovery->min_rtt) : UINT32_MAX;
	info->snd_ssthresh = threshold == CUBIC_NO_THRESHOLD ? threshold : in_segments(c, threshold);
	info->snd_cwnd = in_segments(c, recovery->cubic.window);
	info->snd_wnd = c->send.window;
	info->reord_seen = recovery->board.reordering_seen;
	info->notsent_bytes = tcp_unsent(c);
}

static void describe_totals(const struct tcp_totals *totals, struct abi_tcp_info *info)
{
	info->total_retrans = totals->retransmissions;
	info->bytes_acked = totals->bytes_acked;
	info->bytes_received = totals->bytes_received;
	info->bytes_sent = totals->bytes_sent;
	info->bytes_retrans = totals->bytes_resent;
	info->segs_out = totals->segments_out;
	info->segs_in = totals->segments_in;
	info->data_segs_out = totals->data_segments_out;
	info->data_segs_in = totals->data_segments_in;
}

struct abi_tcp_info tcp_describe(const struct tcp_socket *self, nanos now)
{
	const struct tcp_connection *c = &self->connection;
	struct abi_tcp_info info = {
		.state = c->state == TCP_TIME_WAIT ? TCP_CLOSE : c->state,
		.reordering = REORDERING_THRESHOLD,
		.pacing_rate = UINT64_MAX,
		.max_pacing_rate = UINT64_MAX,
	};
	if (c->state == TCP_LISTEN) {
		info.unacked = self->ready.count;
		info.sacked = self->backlog;
		return info;
	}
	info.options = (c->timestamps ? TCPI_OPT_TIMESTAMPS : 0) | (c->sack ? TCPI_OPT_SACK : 0) |
		       (c->scaling ? TCPI_OPT_WSCALE : 0);
	info.scales = (uint8_t)(c->send.scale | c->receive.scale << 4);
	info.ato = in_micros(TCP_DELAYED_ACK);
	info.rcv_mss = info.advmss = c->send.mss;
	info.last_data_sent = millis_since(c->send.data_sent_at, now);
	info.last_data_recv = millis_since(c->receive.data_heard_at, now);
	info.last_ack_recv = millis_since(c->receive.heard_at, now);
	info.pmtu = min(self->ip.path.mtu, (uint32_t)IP_PACKET_MAX);
	info.rcv_ssthresh = info.rcv_space = tcp_receive_capacity(c);
	info.rcv_wnd = c->receive.edge - c->receive.next;
	describe_sender(c, &info);
	describe_totals(&c->totals, &info);
	return info;
}

static void find_timer(const struct tcp_connection *c, struct tcp_report *report, nanos now)
{
	static const uint8_t shown_as[TCP_TIMERS] = {
		[TCP_TIMER_RETRANSMIT] = SHOWN_RETRANSMIT, [TCP_TIMER_TAIL_PROBE] = SHOWN_RETRANSMIT,
		[TCP_TIMER_REORDERING] = SHOWN_RETRANSMIT, [TCP_TIMER_WINDOW_PROBE] = SHOWN_WINDOW_PROBE,
		[TCP_TIMER_KEEPALIVE] = SHOWN_KEEPALIVE,   [TCP_TIMER_CLOSE] = SHOWN_TIME_WAIT,
	};
	for (int timer = 0; timer < TCP_TIMERS && !report->timer; timer++) {
		if (c->timers[timer] && shown_as[timer]) {
			report->timer = shown_as[timer];
			report->timer_left = max(c->timers[timer] - now, (nanos)0);
		}
	}
}

struct walk {
	void (*visit)(const struct tcp_report *report, void *data);
	void *data;
	nanos now;
};

static void report_on(struct tcp_socket *self, const struct walk *walk)
{
	const struct tcp_connection *c = &self->connection;
	bool listening = c->state == TCP_LISTEN;
	struct tcp_report report = {
		.ip = &self->ip,
		.state = c->state,
		.unread = listening ? self->ready.count : c->receive.queue.length,
		.unacknowledged = listening ? self->backlog : tcp_backlog(self),
		.info = tcp_describe(self, walk->now),
	};
	find_timer(c, &report, walk->now);
	walk->visit(&report, walk->data);
}

static void report_on_listener(struct ip_socket *ip, void *walk)
{
	if (ip->socket.listening)
		report_on(tcp_of(&ip->socket), walk);
}

void tcp_for_each(void (*visit)(const struct tcp_report *report, void *data), void *data)
{
	struct walk walk = { visit, data, clock_monotonic() };
	port_for_each(&tcp_ports, report_on_listener, &walk);
	list_for_each(&tcp_connections, struct tcp_socket, self, node)
		if (!self->stands_in)
			report_on(self, &walk);
}

struct listing {
	struct text *out;
	int family;
	uint32_t rows;
};

static void end_line(const struct listing *listing, size_t start)
{
	size_t width = listing->family == AF_INET ? LINE_WIDTH : 0;
	text_printf(listing->out, "%*s\n", (int)(width - min(width, listing->out->length - start)), "");
}

static void show_row(const struct tcp_report *report, void *data)
{
	struct listing *listing = data;
	struct text *out = listing->out;
	const struct socket *socket = &report->ip->socket;
	const struct abi_tcp_info *info = &report->info;
	size_t start = out->length;
	if (socket->family != listing->family)
		return;
	text_printf(out, "%4u: ", listing->rows++);
	ip_show_flow(out, listing->family, &report->ip->flow);
	text_printf(out, " %02X %08X:%08X %02X:%08lX %08X %5u %8u %lu 1 %016x", report->state,
		    socket->listening ? 0 : report->unacknowledged, report->unread, report->timer,
		    report->timer_left / TICK, info->retransmits, socket_owner(socket), info->probes,
		    socket_number(socket), 0);
	if (report->state != TCP_TIME_WAIT)
		text_printf(out, " %ld %ld 0 %u %d", info->rto * MICROSECOND / TICK, info->ato * MICROSECOND / TICK,
			    info->snd_cwnd, info->snd_ssthresh == CUBIC_NO_THRESHOLD ? -1 : (int)info->snd_ssthresh);
	end_line(listing, start);
}

void tcp_show_table(struct text *out, int family)
{
	struct listing listing = { out, family, 0 };
	size_t start = out->length;
	text_printf(out, "  sl  %s st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode",
		    family == AF_INET ? "local_address rem_address  "
				      : "local_address                         remote_address                       ");
	end_line(&listing, start);
	tcp_for_each(show_row, &listing);
}
