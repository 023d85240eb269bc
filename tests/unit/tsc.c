/* Calibration, against a simulated counter and host clock. */
#include "platform/base/tsc.h"

#include <stdlib.h>

#include "tests/unit/unit.h"

#define SAMPLE_TICKS 200

struct machine {
	uint64_t counter;
	double time, nanos_per_tick;
	struct tsc_clock clock;
	nanos last_reading;
	int calibrations;
};

static struct machine machine_new(void)
{
	return (struct machine){ .counter = 123456789, .time = 5e12, .nanos_per_tick = 0.37 };
}

static void run(struct machine *m, uint64_t ticks)
{
	m->counter += ticks;
	m->time += (double)ticks * m->nanos_per_tick;
}

/* Reads the clock as the sentry does, and returns how far it is from the host's. */
static nanos read_error(struct machine *m)
{
	const struct tsc_window *window = &m->clock.window;
	nanos reading = tsc_time_after(window, m->counter - window->start);
	if (m->counter - window->start >= window->span) {
		struct tsc_sample sample = { m->counter, m->counter + SAMPLE_TICKS, 0 };
		/* The host's reading falls anywhere in the sample. */
		uint64_t early = (uint64_t)m->calibrations++ * 77 % SAMPLE_TICKS;
		run(m, early);
		sample.time = (nanos)m->time;
		run(m, SAMPLE_TICKS - early);
		tsc_calibrate(&m->clock, &sample);
		reading = window->base;
	}
	ck_assert(reading >= m->last_reading);
	m->last_reading = reading;
	return labs(reading - (nanos)m->time);
}

/* Reads often at first and then more seldom, for about a second. */
static nanos worst_error(struct machine *m)
{
	nanos worst = 0;
	for (uint64_t step = 1; step < 2000; step++) {
		run(m, step * step);
		worst = max(worst, read_error(m));
	}
	return worst;
}

UNIT_TEST(the_clock_stays_within_a_microsecond_with_few_calibrations)
{
	struct machine m = machine_new();
	ck_assert_int_lt(worst_error(&m), MICROSECOND);
	m.calibrations = 0;
	ck_assert_int_lt(worst_error(&m), MICROSECOND);
	ck_assert_int_le(m.calibrations, 12);
}

UNIT_TEST(the_clock_follows_a_host_that_slows_down_without_going_back)
{
	struct machine m = machine_new();
	worst_error(&m);
	m.nanos_per_tick *= 1 - 500e-6;
	ck_assert_int_lt(worst_error(&m), 100 * MICROSECOND);
	ck_assert_int_lt(worst_error(&m), MICROSECOND);
}

UNIT_TEST(the_clock_recovers_when_the_counter_jumps)
{
	struct machine m = machine_new();
	const int64_t jumps[] = { 1000 * SECOND, -1001 * SECOND };
	for (size_t i = 0; i < ARRAY_SIZE(jumps); i++) {
		worst_error(&m);
		m.counter += (uint64_t)jumps[i];
		ck_assert_int_lt(worst_error(&m), 100 * MILLISECOND);
		ck_assert_int_lt(worst_error(&m), MICROSECOND);
	}
}

UNIT_TEST(slow_samples_never_open_a_window)
{
	struct tsc_clock clock = { 0 };
	for (uint64_t ticks = MIB; ticks < 20 * MIB; ticks += MIB) {
		tsc_calibrate(&clock, &(struct tsc_sample){ ticks, ticks + 5000, (nanos)ticks / 3 });
		ck_assert_uint_eq(clock.window.span, 0);
		ck_assert_int_eq(clock.window.base, ticks / 3);
	}
}
