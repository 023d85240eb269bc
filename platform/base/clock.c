/* The sandbox's clocks. They come from the processor's counter, and from the host whenever the
 * counter has left its window, so an idle sandbox needs no tick to stay in step. */
#include "platform/base/clock.h"

#include <time.h>

#include "platform/base/tsc.h"

static struct tsc_clock state;
static nanos lead; /* of the monotonic clock over the host's */
static void (*watcher)(const struct tsc_window *window);

static nanos host_clock(clockid_t id)
{
	struct timespec now;
	clock_gettime(id, &now);
	return now.tv_sec * SECOND + now.tv_nsec + (id == CLOCK_MONOTONIC ? lead : 0);
}

void clock_go_on_from(nanos time)
{
	lead += time - host_clock(CLOCK_MONOTONIC);
}

static struct tsc_sample take_sample(void)
{
	struct tsc_sample sample = { .before = tsc_read() };
	sample.time = host_clock(CLOCK_MONOTONIC);
	sample.after = tsc_read();
	return sample;
}

/* Moves the offset only as far as the host's clocks prove it wrong, so that it does not jitter. */
static void follow_realtime(nanos earlier)
{
	nanos realtime = host_clock(CLOCK_REALTIME), later = host_clock(CLOCK_MONOTONIC);
	nanos offset = max(state.window.realtime_offset, realtime - later);
	state.window.realtime_offset = min(offset, realtime - earlier);
}

static nanos recalibrate(void)
{
	struct tsc_sample sample = take_sample();
	/* The first is often slow, with cold caches. */
	if (!tsc_sample_is_sharp(&sample))
		sample = take_sample();
	tsc_calibrate(&state, &sample);
	follow_realtime(sample.time);
	watcher(&state.window);
	return state.window.base;
}

void clock_watch(void (*publish)(const struct tsc_window *window))
{
	watcher = publish;
	recalibrate();
}

nanos clock_monotonic(void)
{
	nanos now;
	if (!watcher)
		return host_clock(CLOCK_MONOTONIC);
	return likely(tsc_time(&state.window, &now)) ? now : recalibrate();
}

nanos clock_realtime(void)
{
	if (!watcher)
		return host_clock(CLOCK_REALTIME);
	nanos now = clock_monotonic();
	return now + state.window.realtime_offset;
}
