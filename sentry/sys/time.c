/* The calls that read the clocks and sleep on them. No guest may set one. */
#include "generated/calls/time.h"

#include <sys/timex.h>
#include <time.h>

#include "sentry/system.h"
#include "sentry/time/countdown.h"
#include "sentry/vdso/data.h"

/* Spin locks back off with the shortest sleep there is, and count on giving up the processor. */
#define SHORTEST_SLEEP (2 * MICROSECOND)

int64_t sys_clock_gettime(struct task *t, int32_t id, gptr_timespec out)
{
	struct guest_clock clock;
	if (guest_clock_find(t, id, &clock) < 0)
		return -EINVAL;
	struct abi_timespec now = timespec_of(guest_clock_read(&clock));
	return put_timespec(t, out, &now);
}

int64_t sys_clock_getres(struct task *t, int32_t id, gptr_timespec out)
{
	struct guest_clock clock;
	if (guest_clock_find(t, id, &clock) < 0)
		return -EINVAL;
	struct abi_timespec resolution = timespec_of(clock_resolution(id));
	return out.addr ? put_timespec(t, out, &resolution) : 0;
}

int64_t sys_gettimeofday(struct task *t, gptr_timeval out, gptr_timezone zone)
{
	struct abi_timeval now = timeval_of(clock_realtime());
	if (out.addr && put_timeval(t, out, &now) < 0)
		return -EFAULT;
	return zone.addr ? put_timezone(t, zone, &(struct abi_timezone){ 0 }) : 0;
}

int64_t sys_time(struct task *t, gptr_i64 out)
{
	int64_t now = clock_realtime() / SECOND;
	return out.addr && put_i64(t, out, &now) < 0 ? -EFAULT : now;
}

int64_t sys_clock_settime(struct task *t, int32_t id, gptr_timespec time)
{
	struct guest_clock clock;
	if ((id != CLOCK_REALTIME && id >= 0) || guest_clock_find(t, id, &clock) < 0)
		return -EINVAL;
	nanos wanted;
	return get_nanos(t, time, &wanted) ?: -EPERM;
}

int64_t sys_settimeofday(struct task *t, gptr_timeval time, gptr_timezone zone)
{
	struct abi_timeval wanted = { 0 };
	struct abi_timezone wanted_zone;
	if ((time.addr && get_timeval(t, time, &wanted) < 0) || (zone.addr && get_timezone(t, zone, &wanted_zone) < 0))
		return -EFAULT;
	return wanted.sec < 0 || wanted.usec < 0 || wanted.usec >= SECOND / MICROSECOND ? -EINVAL : -EPERM;
}

int64_t sys_clock_adjtime(struct task *t, int32_t id, gptr_timex state)
{
	struct abi_timex request;
	struct guest_clock clock;
	if (get_timex(t, state, &request) < 0)
		return -EFAULT;
	if (id != CLOCK_REALTIME)
		return guest_clock_find(t, id, &clock) ?: -EOPNOTSUPP;
	if (request.modes != 0 && request.modes != ADJ_OFFSET_SS_READ)
		return -EPERM;
	/* Whatever steers the clock is on the host: there is no adjustment to report. */
	struct abi_timex answer = {
		.modes = request.modes,
		.precision = 1,
		.time = timeval_of(clock_realtime()),
		.tick = SECOND / MICROSECOND / TICKS_PER_SECOND,
	};
	return put_timex(t, state, &answer) ?: TIME_OK;
}

int64_t sys_adjtimex(struct task *t, gptr_timex state)
{
	return sys_clock_adjtime(t, CLOCK_REALTIME, state);
}

struct cpu_sleeper {
	struct countdown countdown;
	struct caller *caller;
};

static void wake_cpu_sleeper(struct countdown *countdown)
{
	caller_wake(container_of(countdown, struct cpu_sleeper, countdown)->caller);
}

/* Returns the time that is left when it was interrupted, or else 0. */
static nanos sleep_until(const struct guest_clock *clock, nanos end)
{
	struct cpu_sleeper sleeper = { .caller = current };
	bool on_cpu_clock = clock->kind == CLOCK_KIND_CPU;
	guest_clock_hold(clock);
	if (on_cpu_clock)
		countdown_set(&sleeper.countdown, clock, (struct timer_setting){ .value = end }, true,
			      wake_cpu_sleeper);
	nanos left;
	for (int err = 0; (left = end - guest_clock_read(clock)) > 0 && err != -ERESTARTSYS;)
		err = caller_sleep(on_cpu_clock ? FOREVER : deadline_after(left));
	countdown_stop(&sleeper.countdown);
	guest_clock_release(clock);
	return max(left, (nanos)0);
}

int64_t sys_clock_nanosleep(struct task *t, int32_t id, uint32_t flags, gptr_timespec time, gptr_timespec remaining)
{
	if (id == CLOCK_THREAD_CPUTIME_ID)
		return -EOPNOTSUPP;
	struct guest_clock clock;
	nanos wanted = 0;
	int err = guest_clock_find_for_wait(t, id, &clock) ?: get_nanos(t, time, &wanted);
	if (err < 0)
		return err;
	if (clock.task == t)
		return -EINVAL;
	if (flags & TIMER_ABSTIME)
		return sleep_until(&clock, wanted) ? -ERESTARTNOHAND : 0;

	/* The deadline that is kept for a restart is on the sleep's own clock. */
	clock = guest_clock_for(&clock, false);
	if (!t->restart.resuming)
		t->restart.deadline = nanos_add(guest_clock_read(&clock), wanted ? max(wanted, SHORTEST_SLEEP) : 0);
	nanos left = sleep_until(&clock, t->restart.deadline);
	if (!left)
		return 0;
	struct abi_timespec rest = timespec_of(left);
	return remaining.addr && put_timespec(t, remaining, &rest) < 0 ? -EFAULT : -ERESTART_RESTARTBLOCK;
}

int64_t sys_nanosleep(struct task *t, gptr_timespec duration, gptr_timespec remaining)
{
	return sys_clock_nanosleep(t, CLOCK_MONOTONIC, 0, duration, remaining);
}
