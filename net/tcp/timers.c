/* A connection's timers. None runs while it is idle, unless its user has asked for keepalives. */
#include "net/tcp/protocol.h"

#define RTO_INITIAL SECOND
#define TAIL_PROBE_SLACK (2 * MILLISECOND)
#define BACKOFF_MAX 16

nanos tcp_retransmission_timeout(const struct tcp_connection *c)
{
	const struct tcp_recovery *recovery = &c->recovery;
	nanos base = recovery->rtt ? recovery->rtt + max(4 * recovery->rtt_variation, TCP_RTO_MIN) : RTO_INITIAL;
	return min(min(base, TCP_RTO_MAX) << min(recovery->timeouts, BACKOFF_MAX), TCP_RTO_MAX);
}

/* When TCP_USER_TIMEOUT runs out. */
static nanos user_deadline(const struct tcp_connection *c, nanos since)
{
	return c->settings.user_timeout_ms ? since + c->settings.user_timeout_ms * MILLISECOND : FOREVER;
}

void tcp_stop_waiting(struct tcp_connection *c)
{
	for (int timer = 0; timer <= TCP_TIMER_WINDOW_PROBE; timer++)
		c->timers[timer] = 0;
}

static bool may_probe_tail(const struct tcp_connection *c)
{
	const struct tcp_recovery *recovery = &c->recovery;
	return c->sack && recovery->rtt && recovery->board.count && recovery->phase == TCP_CA_Open &&
	       !recovery->probing_tail;
}

void tcp_start_waiting(struct tcp_connection *c, nanos now)
{
	struct tcp_recovery *recovery = &c->recovery;
	bool outstanding = c->send.unacked != c->send.next;
	if (!outstanding && (c->send.window || !tcp_unsent(c))) {
		tcp_stop_waiting(c);
		return;
	}
	for (int timer = 0; timer <= TCP_TIMER_WINDOW_PROBE; timer++)
		if (c->timers[timer])
			return;
	recovery->stalled_since = recovery->stalled_since ?: now;
	nanos due = min(now + tcp_retransmission_timeout(c), max(user_deadline(c, recovery->stalled_since), now));
	if (may_probe_tail(c)) {
		/* The acknowledgement of a lone segment may be delayed. */
		nanos slack = c->send.next - c->send.unacked > c->send.mss ? TAIL_PROBE_SLACK : TCP_RTO_MIN;
		c->timers[TCP_TIMER_TAIL_PROBE] = min(now + 2 * recovery->rtt + slack, due);
	} else {
		c->timers[outstanding ? TCP_TIMER_RETRANSMIT : TCP_TIMER_WINDOW_PROBE] = due;
	}
}

static uint8_t retries_allowed(const struct tcp_connection *c)
{
	if (tcp_in_state(c, TCP_STATES_OPENING))
		return c->passive ? TCP_SYN_ACK_RETRIES : c->settings.syn_retries;
	return c->orphan ? TCP_ORPHAN_RETRIES : TCP_RETRIES;
}

/* Closes the connection if the peer has had its chances. Otherwise backs off. */
static bool give_up(struct tcp_connection *c, uint8_t tries, nanos now)
{
	bool by_count = !c->settings.user_timeout_ms || c->orphan || tcp_in_state(c, TCP_STATES_OPENING);
	if (now >= user_deadline(c, c->recovery.stalled_since) || (by_count && tries >= retries_allowed(c))) {
		tcp_drop(c, c->soft_error ?: -ETIMEDOUT);
		return true;
	}
	c->recovery.timeouts += c->recovery.timeouts < UINT8_MAX;
	return false;
}

static void retransmit(struct tcp_connection *c, nanos now)
{
	/* A peer that has taken back its window is alive as long as it answers. */
	bool held_up = !c->send.window && !c->orphan && now - c->receive.heard_at < 2 * TCP_RTO_MAX;
	bool opening = tcp_in_state(c, TCP_STATES_OPENING);
	if (give_up(c, held_up && !opening ? 0 : c->recovery.timeouts, now))
		return;
	if (opening) {
		c->totals.retransmissions++;
		net_counters.tcp.retransmitted++;
		tcp_send_syn(c, now);
		tcp_start_waiting(c, now);
	} else {
		tcp_assume_all_lost(c);
	}
}

/* An old number draws an acknowledgement, with the window, from a peer that is there. */
static void send_probe(struct tcp_connection *c, nanos now)
{
	c->recovery.probes += c->recovery.probes < UINT8_MAX;
	tcp_send_empty(c, c->send.unacked - 1, 0, now);
}

static void probe_window(struct tcp_connection *c, nanos now)
{
	if (!give_up(c, c->orphan ? c->recovery.timeouts : c->recovery.probes, now))
		send_probe(c, now);
}

void tcp_plan_keepalive(struct tcp_connection *c)
{
	bool wanted = c->options->keep_alive && tcp_in_state(c, TCP_STATES_OPEN);
	c->timers[TCP_TIMER_KEEPALIVE] = wanted ? c->receive.heard_at + c->settings.keepalive_idle * SECOND : 0;
}

static void keep_alive(struct tcp_connection *c, nanos now)
{
	const struct tcp_settings *settings = &c->settings;
	tcp_plan_keepalive(c);
	nanos *timer = &c->timers[TCP_TIMER_KEEPALIVE];
	if (!*timer || *timer > now)
		return;
	if (c->send.queue.length || c->recovery.board.count) {
		*timer = now + settings->keepalive_idle * SECOND;
	} else if (settings->user_timeout_ms ? c->recovery.probes && now >= user_deadline(c, c->receive.heard_at)
					     : c->recovery.probes >= settings->keepalive_probes) {
		tcp_abort(c, c->soft_error ?: -ETIMEDOUT, now);
	} else {
		*timer = now + settings->keepalive_interval * SECOND;
		send_probe(c, now);
	}
}

static void send_delayed_ack(struct tcp_connection *c, UNUSED nanos now)
{
	c->receive.interactive = false;
	c->receive.ack_due = true;
}

static void stop_lingering(struct tcp_connection *c, UNUSED nanos now)
{
	tcp_drop(c, 0);
}

nanos tcp_deadline(const struct tcp_connection *c)
{
	nanos deadline = FOREVER;
	for (int timer = 0; timer < TCP_TIMERS; timer++)
		deadline = min(deadline, c->timers[timer] ?: FOREVER);
	return deadline;
}

void tcp_expire(struct tcp_connection *c, nanos now)
{
	static void (*const actions[TCP_TIMERS])(struct tcp_connection *, nanos) = {
		[TCP_TIMER_RETRANSMIT] = retransmit,	  [TCP_TIMER_TAIL_PROBE] = tcp_send_tail_probe,
		[TCP_TIMER_REORDERING] = tcp_detect_loss, [TCP_TIMER_WINDOW_PROBE] = probe_window,
		[TCP_TIMER_ACK] = send_delayed_ack,	  [TCP_TIMER_PUSH] = tcp_push,
		[TCP_TIMER_KEEPALIVE] = keep_alive,	  [TCP_TIMER_CLOSE] = stop_lingering,
	};
	for (int timer = 0; timer < TCP_TIMERS; timer++) {
		if (c->timers[timer] && c->timers[timer] <= now) {
			c->timers[timer] = 0;
			actions[timer](c, now);
		}
	}
	tcp_output(c, now);
}
