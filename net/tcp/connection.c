/* A connection's changes of state, and the ways in which its user ends it. */
#include "net/tcp/protocol.h"

const struct tcp_settings tcp_default_settings = {
	.syn_retries = 6,
	.keepalive_probes = 9,
	.keepalive_idle = 7200,
	.keepalive_interval = 75,
	.orphan_patience = 60,
};

void tcp_init(struct tcp_connection *c, tcp_transmitter *transmit, struct socket_options *options)
{
	*c = (struct tcp_connection){
		.transmit = transmit,
		.options = options,
		.settings = tcp_default_settings,
		.state = TCP_CLOSE,
		.send.mss = TCP_MSS_ASSUMED,
	};
	cubic_init(&c->recovery.cubic, c->send.mss);
}

void tcp_forget(struct tcp_connection *c)
{
	struct tcp_settings settings = c->settings;
	byte_ring_clear(&c->receive.queue);
	tcp_init(c, c->transmit, c->options);
	c->settings = settings;
}

/* What has arrived in order can still be read. */
static void wind_up(struct tcp_connection *c)
{
	byte_ring_clear(&c->send.queue);
	scoreboard_clear(&c->recovery.board);
	memset(c->timers, 0, sizeof(c->timers));
	c->receive.island_count = 0;
}

static void limit_orphan(struct tcp_connection *c, nanos now)
{
	if (!c->orphan || c->state != TCP_FIN_WAIT2)
		return;
	if (c->settings.orphan_patience < 0)
		tcp_abort(c, 0, now);
	else
		c->timers[TCP_TIMER_CLOSE] = now + c->settings.orphan_patience * SECOND;
}

void tcp_enter(struct tcp_connection *c, uint8_t state, nanos now)
{
	c->state = state;
	c->events |= TCP_CHANGED_STATE;
	if (tcp_in_state(c, TCP_STATES_OVER))
		wind_up(c);
	if (state == TCP_TIME_WAIT)
		c->timers[TCP_TIMER_CLOSE] = now + TCP_TIME_WAIT_SPAN;
	limit_orphan(c, now);
}

void tcp_drop(struct tcp_connection *c, int error)
{
	net_counters.tcp.attempt_failures += tcp_in_state(c, TCP_STATES_OPENING);
	net_counters.tcp.established_resets += tcp_in_state(c, TCP_STATES_SENDING);
	if (!tcp_in_state(c, TCP_STATES_OVER))
		c->error = error;
	c->state = TCP_CLOSE;
	c->events |= TCP_CHANGED_STATE;
	wind_up(c);
}

void tcp_abort(struct tcp_connection *c, int error, nanos now)
{
	if (tcp_in_state(c, TCP_STATES_OPEN | 1U << TCP_SYN_RECV) || tcp_unsent(c))
		tcp_send_empty(c, tcp_acceptable_seq(c), TH_RST, now);
	tcp_drop(c, error);
}

void tcp_finish(struct tcp_connection *c, nanos now)
{
	if (!tcp_in_state(c, TCP_STATES_SENDING))
		return;
	c->send.fin_queued = true;
	tcp_enter(c, c->state == TCP_ESTABLISHED ? TCP_FIN_WAIT1 : TCP_LAST_ACK, now);
	tcp_output(c, now);
}

void tcp_abandon(struct tcp_connection *c, nanos now)
{
	c->orphan = c->receive.shut = true;
	if (c->state != TCP_TIME_WAIT && (c->receive.queue.length || tcp_in_state(c, TCP_STATES_OPENING)))
		tcp_abort(c, 0, now);
	tcp_consume(c, c->receive.queue.length);
	tcp_finish(c, now);
	limit_orphan(c, now);
}
