/* Decides when to spin, and does it. */
#include "platform/spin.h"

#include "platform/base/host.h"
#include "platform/base/lock.h"
#include "platform/base/mutex.h"
#include "platform/entry.h"

/* Times, in hand-offs. */
#define INTERVAL_TO_START 7
#define INTERVAL_TO_STOP 14
#define INTERVAL_MAX 40
#define SPIN_TIME 50
#define POLL_TIME 40
#define SLEEP_MAX 160

/* One guest that stops this often does more with two cores than two guests do with one each. So it may put off
 * waking another, while it goes on so and for a bounded time. */
#define INTERVAL_TO_KEEP_CORE 1
#define OWING_TIME 100
#define OWING_SPIN_TIME 4

/* Moving to another core costs as much as some twenty stops. So the fewer stops its spells have had, the higher
 * a guest's average interval is set after one, and the more quick stops it needs for the next. */
#define POOR_SPELL 24U
#define GOOD_SPELL 48U
#define SPELL_MAX 256U
#define INTERVAL_AFTER_POOR 400
#define INTERVAL_AFTER_FAIR 20

#define INTERVAL_WEIGHT 8
#define SPELL_WEIGHT 4
#define SLEEP_WEIGHT 4
/* A gap this long between two looks means that something else had the core. */
#define PREEMPTED_GAP (500 * MICROSECOND)
#define LOOKS_PER_GLANCE 32

static nanos handoff_time;

static __thread nanos owing_since;
static __thread nanos slept, usual_sleep; /* since its guest last resumed; a moving average */

void spin_init(unsigned cpus, nanos handoff)
{
	handoff_time = handoff;
	cores_init(cpus);
}

static void rest(struct spinner *spinner)
{
	if (spinner->usual_stops < GOOD_SPELL)
		spinner->interval = max(spinner->interval, INTERVAL_AFTER_FAIR * handoff_time);
}

void spin_end(struct spinner *spinner)
{
	if (!spinner->spinning)
		return;
	cores_count_spinning(-1);
	spinner->spinning = false;
	uint32_t before = spinner->usual_stops ?: POOR_SPELL;
	spinner->usual_stops = (before * (SPELL_WEIGHT - 1) + spinner->stops) / SPELL_WEIGHT;
	spinner->stops = 0;
	if (spinner->usual_stops < POOR_SPELL)
		spinner->interval = INTERVAL_AFTER_POOR * handoff_time;
	rest(spinner);
}

bool spin_decide(struct spinner *spinner)
{
	nanos now = host_monotonic();
	nanos latest = min(max(now - spinner->resumed_at - slept, (nanos)0), INTERVAL_MAX * handoff_time);
	if (slept || !spinner->resumed_at)
		rest(spinner);
	slept = 0;
	spinner->interval += (latest - spinner->interval) / INTERVAL_WEIGHT;
	spinner->resumed_at = now;
	bool frequent = spinner->interval < (spinner->spinning ? INTERVAL_TO_STOP : INTERVAL_TO_START) * handoff_time;
	if (!frequent || !cores_are_free(!spinner->spinning) || !cores_allow_spinning(now)) {
		spin_end(spinner);
		return false;
	}
	if (!spinner->spinning)
		cores_count_spinning(1);
	spinner->spinning = true;
	spinner->stops += spinner->stops < SPELL_MAX;
	return true;
}

void spin_pay_wakes(const struct spinner *spinner)
{
	bool keeps_core = wakes_are_owed() && spinner->spinning &&
			  spinner->interval < INTERVAL_TO_KEEP_CORE * handoff_time && !cores_are_free(1);
	owing_since = owing_since ?: spinner->resumed_at;
	if (keeps_core && spinner->resumed_at - owing_since < OWING_TIME * handoff_time)
		return;
	wakes_pay();
	owing_since = 0;
}

static bool glance(const uint32_t *word, uint32_t value)
{
	for (int i = 0; i < LOOKS_PER_GLANCE; i++) {
		if (__atomic_load_n(word, __ATOMIC_SEQ_CST) != value)
			return true;
		__builtin_ia32_pause();
	}
	return false;
}

/* Returns whether this thread was preempted during its latest glance. */
static bool keep_account(bool has_succeeded, nanos last, nanos now)
{
	bool was_preempted = now - last > PREEMPTED_GAP;
	if (was_preempted)
		cores_note_loss(now - last, now);
	else if (has_succeeded)
		cores_note_saving(handoff_time);
	return was_preempted;
}

bool spin_for_turn(struct spinner *spinner, const uint32_t *turn, const uint32_t *guest_cpu)
{
	nanos start = host_monotonic(), arrived_at = start;
	for (nanos last = start, now;; last = now) {
		uint32_t cpu = this_cpu();
		if (READ_ONCE(*guest_cpu) == cpu) {
			cores_leave(cpu);
			arrived_at = host_monotonic();
			spinner->resumed_at += arrived_at - last; /* the move says nothing of how often it stops */
		}
		bool has_turn = glance(turn, TURN_GUEST);
		now = host_monotonic();
		if (keep_account(has_turn, last, now) || has_turn || now - start > SPIN_TIME * handoff_time ||
		    !cores_are_free(0))
			return has_turn;
		if (now - arrived_at > OWING_SPIN_TIME * handoff_time)
			wakes_pay();
	}
}

/* It yields, since the thread that is to wake this one may be waiting for this core. */
static bool poll_for_wake(const uint32_t *word, uint32_t value, nanos start)
{
	for (nanos last = start, now;; last = now) {
		host_call(sched_yield);
		bool is_woken = glance(word, value);
		now = host_monotonic();
		if (keep_account(is_woken, last, now) || is_woken || now - start > POLL_TIME * handoff_time ||
		    !cores_are_free(1))
			return is_woken;
	}
}

void spin_sleep(const uint32_t *word, uint32_t value, nanos timeout)
{
	nanos start = host_monotonic(), poll_time = POLL_TIME * handoff_time;
	bool polls = usual_sleep && usual_sleep < poll_time && timeout > poll_time && cores_are_free(1) &&
		     cores_allow_spinning(start);
	owing_since = 0;
	bool is_woken = polls && poll_for_wake(word, value, start);
	if (polls && timeout != FOREVER)
		timeout = max(timeout - (host_monotonic() - start), (nanos)0);
	if (!is_woken)
		host_futex_wait(word, value, timeout, false);
	nanos length = host_monotonic() - start;
	slept += length;
	usual_sleep += (min(length, SLEEP_MAX * handoff_time) - usual_sleep) / SLEEP_WEIGHT;
}
