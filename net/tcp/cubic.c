/* CUBIC's window: W(t) = C (t - K)^3 + W_max segments, with t in seconds and C = 0.4. */
#include "net/tcp/cubic.h"

#define INITIAL_SEGMENTS 10
/* Cubic milliseconds for each segment: 1000^3 / C. */
#define CUBE_PER_SEGMENT 2500000000
/* So that a cube times the largest segment fits 64 bits. */
#define DISTANCE_MAX_MS ((int64_t)50000)
/* Beta, (1 + beta) / 2, and 3 (1 - beta) / (1 + beta). */
#define BETA_PERCENT 70
#define CONVERGENCE_PERCENT 85
#define RENO_GAIN_PERCENT 53

static uint32_t percent_of(uint32_t value, uint32_t percent)
{
	return (uint32_t)((uint64_t)value * percent / 100);
}

static int64_t cube_root(int64_t value)
{
	int64_t root = 0;
	for (int64_t bit = 1 << 19; bit; bit >>= 1)
		if ((root + bit) * (root + bit) * (root + bit) <= value)
			root += bit;
	return root;
}

void cubic_init(struct cubic *cubic, uint32_t mss)
{
	*cubic = (struct cubic){ .window = INITIAL_SEGMENTS * mss, .threshold = CUBIC_NO_THRESHOLD };
}

static void start_epoch(struct cubic *cubic, uint32_t mss, nanos now)
{
	cubic->epoch = now;
	cubic->plateau = max(cubic->plateau, cubic->window);
	cubic->plateau_ms = cube_root((int64_t)(cubic->plateau - cubic->window) * CUBE_PER_SEGMENT / mss);
	cubic->reno_window = cubic->window;
	cubic->credit = cubic->reno_credit = 0;
}

static int64_t curve(const struct cubic *cubic, uint32_t mss, nanos time)
{
	int64_t distance = (time - cubic->epoch) / MILLISECOND - cubic->plateau_ms;
	distance = max(min(distance, DISTANCE_MAX_MS), -DISTANCE_MAX_MS);
	return cubic->plateau + distance * distance * distance * mss / CUBE_PER_SEGMENT;
}

/* The share of `gain`, which is for a whole window's worth of acknowledgements, that is due now. */
static uint32_t share(const struct cubic *cubic, uint64_t *credit, uint64_t gain, uint32_t acked)
{
	*credit += gain * min(acked, cubic->window);
	uint32_t due = (uint32_t)(*credit / cubic->window);
	*credit %= cubic->window;
	return due;
}

void cubic_grow(struct cubic *cubic, uint32_t acked, uint32_t mss, nanos rtt, nanos now)
{
	if (cubic->window < cubic->threshold) {
		cubic->window = min(min(cubic->window + acked, cubic->threshold), CUBIC_WINDOW_MAX);
		return;
	}
	if (!cubic->epoch)
		start_epoch(cubic, mss, now);
	int64_t gain = min(max(curve(cubic, mss, now + rtt) - cubic->window, (int64_t)0), (int64_t)cubic->window / 2);
	uint32_t reno_gain = cubic->reno_window < cubic->plateau ? percent_of(mss, RENO_GAIN_PERCENT) : mss;
	cubic->reno_window += share(cubic, &cubic->reno_credit, reno_gain, acked);
	cubic->window += share(cubic, &cubic->credit, gain, acked);
	cubic->window = min(max(cubic->window, cubic->reno_window), CUBIC_WINDOW_MAX);
}

void cubic_shrink(struct cubic *cubic, uint32_t mss)
{
	bool losing_ground = cubic->window < cubic->plateau;
	cubic->plateau = losing_ground ? percent_of(cubic->window, CONVERGENCE_PERCENT) : cubic->window;
	cubic->window = cubic->threshold = max(percent_of(cubic->window, BETA_PERCENT), 2 * mss);
	cubic->epoch = 0;
}

void cubic_resume(struct cubic *cubic, uint32_t mss, int64_t timeouts)
{
	uint32_t least = min(cubic->window, INITIAL_SEGMENTS * mss);
	cubic->threshold = max(cubic->threshold, cubic->window / 4 * 3);
	cubic->window = max(cubic->window >> min(timeouts, (int64_t)31), least);
	cubic->epoch = 0;
}
