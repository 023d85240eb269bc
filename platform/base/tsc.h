/* Time from the processor's counter. The sentry and the vDSO compute it from the same numbers, so
 * they never disagree. This header is also built into the vDSO, which has no libc. */
#pragma once

#include "platform/base/clock.h"

#define TSC_RATE_BITS 32

/* A straight line from counter to monotonic time, good for `span` ticks from `start`. */
struct tsc_window {
	uint64_t start, span;
	uint64_t rate; /* nanoseconds a tick, shifted up by TSC_RATE_BITS */
	nanos base;
	nanos realtime_offset;
};

/* Not before any earlier load has completed. */
static inline uint64_t tsc_read(void)
{
	uint32_t low, high;
	__asm__ volatile("rdtscp" : "=a"(low), "=d"(high) : : "rcx", "memory");
	return (uint64_t)high << 32 | low;
}

static inline nanos tsc_time_after(const struct tsc_window *window, uint64_t ticks)
{
	return window->base + (nanos)(ticks * window->rate >> TSC_RATE_BITS);
}

/* Returns false outside the window. An empty one does not even read the counter. */
static inline bool tsc_time(const struct tsc_window *window, nanos *now)
{
	uint64_t ticks = window->span ? tsc_read() - window->start : 0;
	*now = tsc_time_after(window, ticks);
	return ticks < window->span;
}

/* One reading of the host's monotonic clock, made between two of the counter. */
struct tsc_sample {
	uint64_t before, after;
	nanos time;
};

/* Zeroed is uncalibrated. */
struct tsc_clock {
	struct tsc_window window;
	struct tsc_sample anchor; /* where the next measurement of the rate starts */
	uint64_t measured_rate;
};

bool tsc_sample_is_sharp(const struct tsc_sample *sample);
/* Opens a new window at `sample`. It is empty if the samples so far do not justify one. */
void tsc_calibrate(struct tsc_clock *clock, const struct tsc_sample *sample);

/* Whether the counter runs at one rate in all power states, and tsc_read() works. */
bool tsc_is_usable(void);

/* Makes the sandbox's clocks use the counter, which must be usable. `publish` gets each window. */
void clock_watch(void (*publish)(const struct tsc_window *window));
