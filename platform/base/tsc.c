/* Calibrates the processor's counter against the host's clock, without ever waiting.
 * A rate that was measured over some stretch of time is trusted for a few times as long, which
 * keeps the error to a few times that of one sample. So windows start short and soon grow. */
#include "platform/base/tsc.h"

#include <cpuid.h>

/* In ticks. A sample is wider if it was interrupted, or if the host itself does not trust the counter. */
#define WIDEST_SAMPLE 1024
#define SHORTEST_BASELINE (32 * WIDEST_SAMPLE)
/* About a tenth of a second: the host may change its clock's rate at any time. */
#define LONGEST_SPAN ((uint64_t)1 << 28)
#define SPAN_PER_BASELINE 4
/* No counter is this slow, and the products in tsc.h rely on that. */
#define HIGHEST_RATE ((uint64_t)8 << TSC_RATE_BITS)
/* A rate that changes by more than this part comes from a suspend or a migration. */
#define RATE_TOLERANCE 8

#define CPUID_EXTENDED_FEATURES 0x80000001
#define CPUID_HAS_RDTSCP (1U << 27)
#define CPUID_POWER_MANAGEMENT 0x80000007
#define CPUID_HAS_INVARIANT_TSC (1U << 8)

static bool cpuid_has(uint32_t leaf, uint32_t bit)
{
	uint32_t eax, ebx, ecx, edx;
	return __get_cpuid(leaf, &eax, &ebx, &ecx, &edx) && (edx & bit);
}

bool tsc_is_usable(void)
{
	return cpuid_has(CPUID_EXTENDED_FEATURES, CPUID_HAS_RDTSCP) &&
	       cpuid_has(CPUID_POWER_MANAGEMENT, CPUID_HAS_INVARIANT_TSC);
}

bool tsc_sample_is_sharp(const struct tsc_sample *sample)
{
	return sample->after - sample->before <= WIDEST_SAMPLE;
}

static uint64_t midpoint(const struct tsc_sample *sample)
{
	return sample->before + (sample->after - sample->before) / 2;
}

/* Measures the rate since the anchor. Returns for how many ticks it can be trusted. */
static uint64_t measure_rate(struct tsc_clock *clock, const struct tsc_sample *sample)
{
	uint64_t baseline = midpoint(sample) - midpoint(&clock->anchor);
	if (!tsc_sample_is_sharp(sample) || baseline < SHORTEST_BASELINE)
		return 0;
	unsigned __int128 elapsed = (uint64_t)(sample->time - clock->anchor.time);
	uint64_t previous = clock->measured_rate;
	uint64_t rate = clock->anchor.after ? min((elapsed << TSC_RATE_BITS) / baseline, HIGHEST_RATE) : 0;
	clock->anchor = *sample;
	clock->measured_rate = rate;

	bool steady = max(rate, previous) - min(rate, previous) <= previous / RATE_TOLERANCE;
	if (!steady || !rate || rate == HIGHEST_RATE)
		return 0;
	return min(baseline, LONGEST_SPAN / SPAN_PER_BASELINE) * SPAN_PER_BASELINE;
}

void tsc_calibrate(struct tsc_clock *clock, const struct tsc_sample *sample)
{
	struct tsc_window *window = &clock->window;
	nanos latest_seen = tsc_time_after(window, window->span);
	window->base = max(sample->time, latest_seen);
	window->start = midpoint(sample);
	window->span = measure_rate(clock, sample);
	if (!window->span)
		return;

	/* Time that ran ahead cannot go back, so it runs slower until the host has caught up. */
	unsigned __int128 lead = (uint64_t)(window->base - sample->time);
	window->rate = clock->measured_rate - min((lead << TSC_RATE_BITS) / window->span, clock->measured_rate / 2);
}
