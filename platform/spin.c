/* Decides when to spin, and gives it up when the host has other work. */
#include "platform/spin.h"

#include <sched.h>

#include "platform/base/host.h"
#include "platform/base/stats.h"
#include "platform/entry.h"

/* In hand-offs. The average interval starts high, and again whenever spinning ends, since moving to another core
 * costs several. */
#define INTERVAL_TO_START 7
#define INTERVAL_TO_STOP 14
#define INTERVAL_AT_REST 20
#define INTERVAL_MAX 40
#define SPIN_TIME 50

/* A gap this long between two looks at the slot means that something else had the core. */
#define PREEMPTED_GAP (500 * MICROSECOND)
#define INTERVAL_WEIGHT 8
#define LOOKS_PER_GLANCE 32
#define BACKOFF_MIN (2 * MILLISECOND)
#define BACKOFF_MAX SECOND
#define SAVINGS_MAX (20 * MILLISECOND)
#define CPU_MASK 0xfff

static nanos handoff_time;
static int cpu_count;
static cpu_set_t allowed_cpus;
/* Runnable contexts, plus the sentry threads that spin for them. */
static int cores_wanted;
/* Hints about other load on the host; a lost update does no harm. */
static nanos no_spinning_until, backoff;

void spin_init(unsigned cpus, nanos handoff)
{
	handoff_time = handoff;
	cpu_count = host_call(sched_getaffinity, 0, sizeof(allowed_cpus), &allowed_cpus) > 0 ? (int)cpus : 1;
}

void spin_count_runnable(int change)
{
	__atomic_add_fetch(&cores_wanted, change, __ATOMIC_RELAXED);
}

static bool core_is_free(const struct spinner *spinner)
{
	return READ_ONCE(cores_wanted) + !spinner->spinning <= cpu_count;
}

void spin_end(struct spinner *spinner)
{
	if (spinner->spinning)
		spin_count_runnable(-1);
	spinner->spinning = false;
	spinner->interval = INTERVAL_AT_REST * handoff_time;
}

bool spin_decide(struct spinner *spinner)
{
	nanos now = host_monotonic(), latest = min(now - spinner->resumed_at, INTERVAL_MAX * handoff_time);
	spinner->interval += (latest - spinner->interval) / INTERVAL_WEIGHT;
	spinner->resumed_at = now;
	bool frequent = spinner->interval < (spinner->spinning ? INTERVAL_TO_STOP : INTERVAL_TO_START) * handoff_time;
	bool spin = frequent && core_is_free(spinner) && now >= READ_ONCE(no_spinning_until);
	if (spin && !spinner->spinning)
		spin_count_runnable(1);
	else if (!spin && spinner->spinning)
		spin_end(spinner);
	spinner->spinning = spin;
	return spin;
}

/* Spinning beside other load loses whole time slices, so each such loss bans it for longer. */
static void back_off(nanos now)
{
	nanos last = READ_ONCE(backoff);
	nanos next = now - READ_ONCE(no_spinning_until) < 4 * last ? min(2 * last, BACKOFF_MAX) : BACKOFF_MIN;
	WRITE_ONCE(backoff, next);
	WRITE_ONCE(no_spinning_until, now + next);
	__atomic_add_fetch(&stats.backoffs, 1, __ATOMIC_RELAXED);
}

/* Other work on the host is reason to stop only once it has cost more than spinning has saved. */
static void pay_for_gap(struct spinner *spinner, nanos gap, nanos now)
{
	if (gap > spinner->saved)
		back_off(now);
	spinner->saved -= min(gap, spinner->saved);
}

uint32_t this_cpu(void)
{
	unsigned signature;
	__builtin_ia32_rdtscp(&signature);
	return signature & CPU_MASK;
}

/* Left to itself, a host may keep two tasks that wake each other on one core, however idle the rest are. */
static void leave_core(uint32_t cpu)
{
	cpu_set_t others = allowed_cpus;
	CPU_CLR(cpu, &others);
	if (host_call(sched_setaffinity, 0, sizeof(others), &others) == 0)
		host_call(sched_setaffinity, 0, sizeof(allowed_cpus), &allowed_cpus);
	__atomic_add_fetch(&stats.splits, 1, __ATOMIC_RELAXED);
}

static bool glance(const uint32_t *turn)
{
	for (int i = 0; i < LOOKS_PER_GLANCE; i++) {
		if (__atomic_load_n(turn, __ATOMIC_SEQ_CST) != TURN_GUEST)
			return true;
		__builtin_ia32_pause();
	}
	return false;
}

bool spin_for_turn(struct spinner *spinner, const uint32_t *turn, const uint32_t *guest_cpu)
{
	nanos start = host_monotonic();
	for (nanos last = start, now;; last = now) {
		uint32_t cpu = this_cpu();
		if (READ_ONCE(*guest_cpu) == cpu)
			leave_core(cpu);
		bool has_turn = glance(turn);
		now = host_monotonic();
		if (now - last > PREEMPTED_GAP) {
			pay_for_gap(spinner, now - last, now);
			return has_turn;
		}
		if (has_turn)
			spinner->saved = min(spinner->saved + handoff_time, SAVINGS_MAX);
		if (has_turn || now - start > SPIN_TIME * handoff_time || !core_is_free(spinner))
			return has_turn;
	}
}
