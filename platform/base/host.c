/* Host calls that need more than host_call(). */
#include "platform/base/host.h"

#include <time.h>

#include "platform/base/clock.h"

int64_t host_monotonic(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * SECOND + now.tv_nsec;
}
