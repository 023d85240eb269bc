/* The options of level SOL_SOCKET. */
#include "net/options.h"

#include "net/socket.h"
#include "platform/base/caller.h"

/* The highest that needs no privilege. */
#define PRIORITY_MAX 6

struct abi_linger {
	int32_t on, seconds;
};
_Static_assert(sizeof(struct abi_linger) == 8, "linger");

struct abi_timeout {
	int64_t sec, usec;
};
_Static_assert(sizeof(struct abi_timeout) == 16, "timeval");

const struct socket_options default_socket_options = {
	.send_buffer = SOCKET_BUFFER_DEFAULT,
	.receive_buffer = SOCKET_BUFFER_DEFAULT,
	.receive_low_water = 1,
	.send_timeout = FOREVER,
	.receive_timeout = FOREVER,
};

int option_read(const struct socket_option *option, void *to, size_t length)
{
	struct iter value = option->value;
	return option->length < length ? -EINVAL : iter_get_all(&value, to, length);
}

int option_read_int(const struct socket_option *option, int32_t *out)
{
	return option_read(option, out, sizeof(*out));
}

int option_write(struct socket_option *option, const void *from, size_t length)
{
	struct iter value = option->value;
	option->length = min((size_t)option->length, length);
	return iter_put_all(&value, from, option->length);
}

int option_write_int(struct socket_option *option, int32_t value)
{
	return option_write(option, &value, sizeof(value));
}

/* NULL for an option that is more than on or off. */
static bool *switch_of(struct socket_options *options, int name)
{
	switch (name) {
	case SO_REUSEADDR:
		return &options->reuse_address;
	case SO_REUSEPORT:
		return &options->reuse_port;
	case SO_KEEPALIVE:
		return &options->keep_alive;
	case SO_BROADCAST:
		return &options->broadcast;
	case SO_DONTROUTE:
		return &options->dont_route;
	case SO_OOBINLINE:
		return &options->oob_inline;
	case SO_NO_CHECK:
		return &options->no_check;
	case SO_DEBUG:
		return &options->debug;
	case SO_PASSCRED:
		return &options->pass_credentials;
	case SO_PASSSEC:
		return &options->pass_security;
	case SO_RXQ_OVFL:
		return &options->count_drops;
	default:
		return NULL;
	}
}

static int get_timeout(struct socket_option *option, nanos timeout)
{
	nanos time = timeout == FOREVER ? 0 : timeout;
	struct abi_timeout value = { time / SECOND, time % SECOND / MICROSECOND };
	return option_write(option, &value, sizeof(value));
}

static int get_number(struct socket *socket, struct socket_option *option)
{
	const struct socket_options *options = &socket->options;
	switch (option->name) {
	case SO_DOMAIN:
		return option_write_int(option, socket->family);
	case SO_TYPE:
		return option_write_int(option, socket->type);
	case SO_PROTOCOL:
		return option_write_int(option, socket->protocol);
	case SO_ACCEPTCONN:
		return option_write_int(option, socket->listening);
	case SO_ERROR:
		return option_write_int(option, -socket_take_error(socket));
	case SO_SNDBUF:
		return option_write_int(option, (int32_t)options->send_buffer);
	case SO_RCVBUF:
		return option_write_int(option, (int32_t)options->receive_buffer);
	case SO_SNDLOWAT:
		return option_write_int(option, 1);
	case SO_RCVLOWAT:
		return option_write_int(option, (int32_t)options->receive_low_water);
	case SO_PRIORITY:
		return option_write_int(option, options->priority);
	case SO_MARK:
		return option_write_int(option, options->mark);
	case SO_TIMESTAMP:
	case SO_TIMESTAMPNS:
		return option_write_int(option, options->timestamp && options->timestamp_in_nanos ==
									      (option->name == SO_TIMESTAMPNS));
	default:
		return -ENOPROTOOPT;
	}
}

static int get_generic(struct socket *socket, struct socket_option *option)
{
	static const struct abi_ucred nobody = { 0, UINT32_MAX, UINT32_MAX };
	struct socket_options *options = &socket->options;
	const bool *on = switch_of(options, option->name);
	switch (option->name) {
	case SO_LINGER:
		return option_write(option, &(struct abi_linger){ options->linger, options->linger_seconds },
				    sizeof(struct abi_linger));
	case SO_RCVTIMEO_OLD:
	case SO_RCVTIMEO_NEW:
		return get_timeout(option, options->receive_timeout);
	case SO_SNDTIMEO_OLD:
	case SO_SNDTIMEO_NEW:
		return get_timeout(option, options->send_timeout);
	case SO_PEERCRED:
		return option_write(option, &nobody, sizeof(nobody));
	case SO_COOKIE: {
		uint64_t cookie = socket_number(socket);
		return option->length < sizeof(cookie) ? -EINVAL : option_write(option, &cookie, sizeof(cookie));
	}
	default:
		return on ? option_write_int(option, *on) : get_number(socket, option);
	}
}

int socket_get_option(struct socket *socket, struct socket_option *option)
{
	int err = socket->ops->get_option(socket, option);
	return err == -ENOPROTOOPT && option->level == SOL_SOCKET ? get_generic(socket, option) : err;
}

static int set_timeout(const struct socket_option *option, nanos *timeout)
{
	struct abi_timeout value;
	int err = option_read(option, &value, sizeof(value));
	if (err < 0)
		return err;
	if (value.usec < 0 || value.usec >= SECOND / MICROSECOND)
		return -EDOM;
	if ((!value.sec && !value.usec) || value.sec >= FOREVER / SECOND)
		*timeout = FOREVER;
	else
		*timeout = value.sec < 0 ? 0 : value.sec * SECOND + value.usec * MICROSECOND;
	return 0;
}

static int set_linger(const struct socket_option *option, struct socket_options *options)
{
	struct abi_linger value;
	int err = option_read(option, &value, sizeof(value));
	if (err < 0)
		return err;
	options->linger = value.on;
	if (value.on)
		options->linger_seconds = value.seconds < 0 ? INT32_MAX : value.seconds;
	return 0;
}

/* Linux doubles what was asked for, to allow for its own bookkeeping. */
static uint32_t buffer_size(int32_t wanted, bool forced, uint32_t least)
{
	uint32_t size = forced ? (uint32_t)min(max(wanted, 0), INT32_MAX / 2)
			       : min((uint32_t)wanted, (uint32_t)SOCKET_BUFFER_MAX);
	return max(2 * size, least);
}

static int check_privilege(int name, int32_t value)
{
	if (cred_capable(current->cred, CAP_NET_ADMIN))
		return 0;
	if (name == SO_DEBUG && value)
		return -EACCES;
	if (name == SO_MARK || (name == SO_PRIORITY && (value < 0 || value > PRIORITY_MAX)))
		return cred_capable(current->cred, CAP_NET_RAW) ? 0 : -EPERM;
	return name == SO_SNDBUFFORCE || name == SO_RCVBUFFORCE ? -EPERM : 0;
}

static int set_generic(struct socket_options *options, const struct socket_option *option, int32_t value)
{
	switch (option->name) {
	case SO_SNDBUF:
	case SO_SNDBUFFORCE:
		options->send_buffer = buffer_size(value, option->name == SO_SNDBUFFORCE, SEND_BUFFER_MIN);
		options->send_buffer_chosen = true;
		return 0;
	case SO_RCVBUF:
	case SO_RCVBUFFORCE:
		options->receive_buffer = buffer_size(value, option->name == SO_RCVBUFFORCE, RECEIVE_BUFFER_MIN);
		options->receive_buffer_chosen = true;
		return 0;
	case SO_RCVLOWAT:
		options->receive_low_water = value < 0 ? INT32_MAX : max(value, 1);
		return 0;
	case SO_PRIORITY:
		options->priority = value;
		return 0;
	case SO_MARK:
		options->mark = value;
		return 0;
	case SO_TIMESTAMP:
	case SO_TIMESTAMPNS:
		options->timestamp = value;
		options->timestamp_in_nanos = option->name == SO_TIMESTAMPNS;
		return 0;
	case SO_LINGER:
		return set_linger(option, options);
	case SO_RCVTIMEO_OLD:
	case SO_RCVTIMEO_NEW:
		return set_timeout(option, &options->receive_timeout);
	case SO_SNDTIMEO_OLD:
	case SO_SNDTIMEO_NEW:
		return set_timeout(option, &options->send_timeout);
	}
	bool *on = switch_of(options, option->name);
	if (on)
		*on = value;
	return on ? 0 : -ENOPROTOOPT;
}

int socket_set_option(struct socket *socket, const struct socket_option *option)
{
	int err = socket->ops->set_option(socket, option);
	if (err != -ENOPROTOOPT || option->level != SOL_SOCKET)
		return err;
	int32_t value;
	err = option_read_int(option, &value) ?: check_privilege(option->name, value);
	err = err ?: set_generic(&socket->options, option, value);
	if (err == 0 && socket->ops->option_changed)
		socket->ops->option_changed(socket, option->name);
	return err;
}
