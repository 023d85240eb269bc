/* Copies between descriptors. */
#include "cli/named/pump.h"

#include <limits.h>
#include <sys/ioctl.h>
#include <sys/uio.h>
#include <unistd.h>

static bool is_empty(const struct pump *pump)
{
	return pump->start == pump->end;
}

struct pollfd pump_watch(const struct pump *pump)
{
	if (is_empty(pump))
		return (struct pollfd){ .fd = pump->to < 0 ? -1 : pump->from, .events = POLLIN };
	return (struct pollfd){ .fd = pump->to, .events = POLLOUT };
}

/* Returns how much it has read. */
static size_t fill(struct pump *pump, size_t most)
{
	ssize_t length = read(pump->from, pump->bytes, min(most, sizeof(pump->bytes)));
	if (length == 0 || (length < 0 && errno != EAGAIN && errno != EINTR))
		pump->from = -1;
	size_t got = (size_t)max(length, 0);
	pump->start = 0;
	pump->end = pump->allowance ? min(got, *pump->allowance) : got;
	pump->has_overflowed |= pump->end < got;
	if (pump->allowance)
		*pump->allowance -= pump->end;
	return got;
}

/* A descriptor that polls as writable takes PIPE_BUF bytes without waiting, even where the host cannot promise more. */
static void drain(struct pump *pump)
{
	struct iovec part = { pump->bytes + pump->start, pump->end - pump->start };
	ssize_t length = pwritev2(pump->to, &part, 1, -1, RWF_NOWAIT);
	if (length < 0 && (errno == EOPNOTSUPP || errno == EAGAIN || errno == EINVAL))
		length = write(pump->to, part.iov_base, min(part.iov_len, (size_t)PIPE_BUF));
	if (length >= 0) {
		pump->start += (size_t)length;
	} else if (errno != EAGAIN && errno != EINTR) {
		pump->start = pump->end;
		pump->to = -1;
	}
}

void pump_serve(struct pump *pump)
{
	if (is_empty(pump))
		fill(pump, SIZE_MAX);
	else
		drain(pump);
}

bool pump_flush(struct pump *pump, int patience_ms)
{
	int waiting = 0;
	if (pump->from >= 0)
		ioctl(pump->from, FIONREAD, &waiting);
	while (pump->to >= 0 && (!is_empty(pump) || (waiting > 0 && pump->from >= 0))) {
		if (is_empty(pump)) {
			waiting -= (int)fill(pump, (size_t)waiting) ?: waiting;
			continue;
		}
		struct pollfd watch = pump_watch(pump);
		if (poll(&watch, 1, patience_ms) == 0)
			return false;
		drain(pump);
	}
	return true;
}
