/* The sandbox's clocks, in nanoseconds. Call them with the kernel lock held. */
#pragma once

#include "platform/base/base.h"

typedef int64_t nanos;

#define MICROSECOND ((nanos)1000)
#define MILLISECOND ((nanos)1000000)
#define SECOND ((nanos)1000000000)
#define FOREVER INT64_MAX

nanos clock_monotonic(void);
nanos clock_realtime(void);
/* For a restored sandbox, before anything has read the monotonic clock. */
void clock_go_on_from(nanos time);

/* Neither is negative. Saturates at FOREVER. */
static inline nanos nanos_add(nanos time, nanos duration)
{
	nanos sum;
	return __builtin_add_overflow(time, duration, &sum) ? FOREVER : sum;
}

/* The monotonic time after `duration`, which is not negative. Saturates at FOREVER. */
static inline nanos deadline_after(nanos duration)
{
	return duration == FOREVER ? FOREVER : nanos_add(clock_monotonic(), duration);
}
