/* The sandbox's clocks, read from the host. */
#include "platform/base/clock.h"

#include <time.h>

static nanos host_clock(clockid_t id)
{
	struct timespec now;
	clock_gettime(id, &now);
	return now.tv_sec * SECOND + now.tv_nsec;
}

nanos clock_monotonic(void)
{
	return host_clock(CLOCK_MONOTONIC);
}

nanos clock_realtime(void)
{
	return host_clock(CLOCK_REALTIME);
}
