/* The options of level IPPROTO_TCP, and what those of SOL_SOCKET mean to a connection. */
#include "net/tcp/socket.h"

/* Linux's limits. */
#define CONGESTION_NAME_MAX 16
#define KEEPALIVE_SECONDS_MAX 32767
#define COUNT_MAX 127
#define MSS_MAX 32767
#define ORPHAN_PATIENCE_MAX 120
#define WINDOW_CLAMP_MIN 1152
#define BACKOFF_SECONDS_MAX 120
#define DEFER_TIMEOUTS_MAX 255

static int get_number(const struct tcp_socket *self, struct socket_option *option)
{
	const struct tcp_connection *c = &self->connection;
	const struct tcp_settings *settings = &c->settings;
	switch (option->name) {
	case TCP_NODELAY:
		return option_write_int(option, settings->no_delay);
	case TCP_CORK:
		return option_write_int(option, settings->cork);
	case TCP_MAXSEG:
		return option_write_int(option,
					settings->mss && !self->ip.connected ? settings->mss : (int)c->send.mss);
	case TCP_KEEPIDLE:
		return option_write_int(option, settings->keepalive_idle);
	case TCP_KEEPINTVL:
		return option_write_int(option, settings->keepalive_interval);
	case TCP_KEEPCNT:
		return option_write_int(option, settings->keepalive_probes);
	case TCP_SYNCNT:
		return option_write_int(option, settings->syn_retries);
	case TCP_LINGER2:
		return option_write_int(option, settings->orphan_patience);
	case TCP_WINDOW_CLAMP:
		return option_write_int(option, (int32_t)settings->window_clamp);
	case TCP_USER_TIMEOUT:
		return option_write_int(option, settings->user_timeout_ms);
	case TCP_NOTSENT_LOWAT:
		return option_write_int(option, (int32_t)settings->unsent_low_water);
	case TCP_QUICKACK:
		return option_write_int(option, !c->receive.interactive);
	case TCP_DEFER_ACCEPT:
		return option_write_int(option, self->defer_seconds);
	case TCP_FASTOPEN:
		return option_write_int(option, self->fast_open_backlog);
	case TCP_FASTOPEN_CONNECT:
		return option_write_int(option, false);
	case TCP_INQ:
		return option_write_int(option, self->report_unread);
	default:
		return -ENOPROTOOPT;
	}
}

int tcp_get_option(struct socket *socket, struct socket_option *option)
{
	static const char congestion[CONGESTION_NAME_MAX] = TCP_CONGESTION_NAME;
	const struct tcp_socket *self = tcp_of(socket);
	if (option->level != SOL_TCP)
		return ip_get_option(socket, option);
	if (option->name == TCP_CONGESTION)
		return option_write(option, congestion, sizeof(congestion));
	if (option->name != TCP_INFO)
		return get_number(self, option);
	struct abi_tcp_info info = tcp_describe(self, clock_monotonic());
	return option_write(option, &info, sizeof(info));
}

static int set_congestion(const struct socket_option *option)
{
	char name[CONGESTION_NAME_MAX] = "";
	if (!option->length)
		return -EINVAL;
	int err = option_read(option, name, min((size_t)option->length, sizeof(name) - 1));
	return err ?: strcmp(name, TCP_CONGESTION_NAME) == 0 ? 0 : -ENOENT;
}

/* Linux counts the wait in retransmissions of the SYN-ACK, so it is rounded up to one of those. */
static int32_t round_deferral(int32_t seconds)
{
	int32_t total = 0;
	for (int count = 0, timeout = 1; total < seconds && count < DEFER_TIMEOUTS_MAX; count++) {
		total += timeout;
		timeout = min(2 * timeout, BACKOFF_SECONDS_MAX);
	}
	return total;
}

static bool is_in_range(const struct tcp_socket *self, int name, int32_t value)
{
	switch (name) {
	case TCP_MAXSEG:
		return !value || (value >= (int32_t)TCP_MSS_MIN && value <= MSS_MAX);
	case TCP_KEEPIDLE:
	case TCP_KEEPINTVL:
		return value >= 1 && value <= KEEPALIVE_SECONDS_MAX;
	case TCP_KEEPCNT:
	case TCP_SYNCNT:
		return value >= 1 && value <= COUNT_MAX;
	case TCP_USER_TIMEOUT:
		return value >= 0;
	case TCP_WINDOW_CLAMP:
		return value || self->connection.state == TCP_CLOSE;
	case TCP_FASTOPEN:
		return value >= 0 && !self->ip.connected;
	case TCP_INQ:
	case TCP_FASTOPEN_CONNECT:
		return value == 0 || value == 1;
	default:
		return true;
	}
}

static int change_setting(struct tcp_settings *settings, int name, int32_t value)
{
	switch (name) {
	case TCP_NODELAY:
		settings->no_delay = value;
		return 0;
	case TCP_CORK:
		settings->cork = value;
		return 0;
	case TCP_MAXSEG:
		settings->mss = (uint16_t)value;
		return 0;
	case TCP_KEEPIDLE:
		settings->keepalive_idle = value;
		return 0;
	case TCP_KEEPINTVL:
		settings->keepalive_interval = value;
		return 0;
	case TCP_KEEPCNT:
		settings->keepalive_probes = (uint8_t)value;
		return 0;
	case TCP_SYNCNT:
		settings->syn_retries = (uint8_t)value;
		return 0;
	case TCP_LINGER2:
		settings->orphan_patience =
			value < 0 ? -1 : min(value, ORPHAN_PATIENCE_MAX) ?: tcp_default_settings.orphan_patience;
		return 0;
	case TCP_WINDOW_CLAMP:
		settings->window_clamp = value ? max(value, WINDOW_CLAMP_MIN) : 0;
		return 0;
	case TCP_USER_TIMEOUT:
		settings->user_timeout_ms = value;
		return 0;
	case TCP_NOTSENT_LOWAT:
		settings->unsent_low_water = (uint32_t)value;
		return 0;
	default:
		return -ENOPROTOOPT;
	}
}

static int set_number(struct tcp_socket *self, int name, int32_t value)
{
	struct tcp_connection *c = &self->connection;
	switch (name) {
	case TCP_QUICKACK:
		c->receive.interactive = !value;
		c->receive.ack_due |= value && c->timers[TCP_TIMER_ACK];
		return 0;
	case TCP_DEFER_ACCEPT:
		self->defer_seconds = round_deferral(value);
		return 0;
	case TCP_INQ:
		self->report_unread = value;
		return 0;
	/* These two behave as on a Linux whose net.ipv4.tcp_fastopen is 0. */
	case TCP_FASTOPEN:
		self->fast_open_backlog = min(value, SOCKET_BACKLOG_MAX);
		return 0;
	case TCP_FASTOPEN_CONNECT:
		return -EOPNOTSUPP;
	default:
		return change_setting(&c->settings, name, value);
	}
}

static void apply(struct tcp_socket *self, bool push)
{
	nanos now = clock_monotonic();
	if (push)
		tcp_push(&self->connection, now);
	else
		tcp_output(&self->connection, now);
	tcp_offer_room(self);
	tcp_conclude(self, now);
}

int tcp_set_option(struct socket *socket, const struct socket_option *option)
{
	struct tcp_socket *self = tcp_of(socket);
	int32_t name = option->name, value;
	if (option->level != SOL_TCP)
		return ip_set_option(socket, option);
	if (name == TCP_CONGESTION)
		return set_congestion(option);
	int err = option_read_int(option, &value);
	if (err < 0)
		return err;
	err = is_in_range(self, name, value) ? set_number(self, name, value) : -EINVAL;
	if (err < 0)
		return err;
	if (name == TCP_KEEPIDLE)
		tcp_plan_keepalive(&self->connection);
	apply(self, (name == TCP_NODELAY && value) || (name == TCP_CORK && !value));
	return 0;
}

/* The buffer must be able to hold what a reader waits for. */
static void fit_low_water(struct socket_options *options)
{
	uint32_t most = options->receive_buffer_chosen ? options->receive_buffer : TCP_RECEIVE_BUFFER_MAX;
	options->receive_low_water = min(options->receive_low_water, most / 2);
	options->receive_buffer = max(options->receive_buffer, 2 * options->receive_low_water);
}

void tcp_option_changed(struct socket *socket, int name)
{
	struct tcp_socket *self = tcp_of(socket);
	if (name == SO_KEEPALIVE)
		tcp_plan_keepalive(&self->connection);
	if (name == SO_RCVLOWAT) {
		fit_low_water(&socket->options);
		self->connection.events |= self->connection.receive.queue.length ? TCP_GOT_DATA : 0;
	}
	if (self->peer)
		tcp_offer_room(self->peer);
	apply(self, false);
}
