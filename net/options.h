/* Socket options: how a value passes to and from the guest, and those that all sockets have. */
#pragma once

#include "platform/base/clock.h"
#include "platform/base/iter.h"

/* As net.core.{r,w}mem_default and _max. */
#define SOCKET_BUFFER_DEFAULT 212992
#define SOCKET_BUFFER_MAX (4 << 20)
/* Linux's least sizes. */
#define SEND_BUFFER_MIN 4608
#define RECEIVE_BUFFER_MIN 2304

/* The arguments of one getsockopt() or setsockopt(). */
struct socket_option {
	int32_t level, name;
	struct iter value;
	uint32_t length; /* of the guest's buffer; a get leaves the length to report, even with -ERANGE */
};

/* Both give -EINVAL if the guest's value is shorter. */
MUST_USE int option_read(const struct socket_option *option, void *to, size_t length);
MUST_USE int option_read_int(const struct socket_option *option, int32_t *out);
/* Both cut the value to the guest's buffer. */
MUST_USE int option_write(struct socket_option *option, const void *from, size_t length);
MUST_USE int option_write_int(struct socket_option *option, int32_t value);

/* Level SOL_SOCKET. The protocol acts on those that mean something to it. */
struct socket_options {
	bool reuse_address, reuse_port, keep_alive, broadcast, dont_route, oob_inline, no_check, debug;
	bool pass_credentials, pass_security, count_drops;
	bool timestamp, timestamp_in_nanos;
	bool linger;
	bool send_buffer_chosen, receive_buffer_chosen; /* by the guest, which ends auto-tuning */
	int32_t linger_seconds;
	uint32_t send_buffer, receive_buffer; /* bounds on the memory of each queue */
	uint32_t receive_low_water;
	int32_t priority, mark;
	nanos send_timeout, receive_timeout; /* or FOREVER */
};

extern const struct socket_options default_socket_options;

struct socket;

MUST_USE int socket_get_option(struct socket *socket, struct socket_option *option);
MUST_USE int socket_set_option(struct socket *socket, const struct socket_option *option);
