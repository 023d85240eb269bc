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

int64_t host_cpu_time(int32_t id, bool is_thread)
{
	enum {
		CPUCLOCK_SCHED = 2,
		CPUCLOCK_THREAD = 4,
		CPUCLOCK_ID_SHIFT = 3
	};
	uint32_t clock = ~(uint32_t)id << CPUCLOCK_ID_SHIFT | CPUCLOCK_SCHED | (is_thread ? CPUCLOCK_THREAD : 0);
	struct timespec time = { 0 };
	host_call(clock_gettime, (int32_t)clock, &time);
	return time.tv_sec * SECOND + time.tv_nsec;
}
