/* The calls on timers: alarms, interval timers, POSIX timers and timerfd. */
#include "generated/calls/timer.h"

#include <sys/time.h>
#include <sys/timerfd.h>

#include "sentry/time/internal.h"

/* `fraction` is in `unit`s. Saturates at FOREVER. */
static int to_nanos(int64_t seconds, int64_t fraction, nanos unit, nanos *out)
{
	if (seconds < 0 || fraction < 0 || fraction >= SECOND / unit)
		return -EINVAL;
	*out = seconds >= FOREVER / SECOND ? FOREVER : seconds * SECOND + fraction * unit;
	return 0;
}

static int get_coarse_setting(struct task *t, gptr_itimerval p, struct timer_setting *setting)
{
	struct abi_itimerval given;
	if (get_itimerval(t, p, &given) < 0)
		return -EFAULT;
	return to_nanos(given.value.sec, given.value.usec, MICROSECOND, &setting->value)
		       ?: to_nanos(given.interval.sec, given.interval.usec, MICROSECOND, &setting->interval);
}

static int put_coarse_setting(struct task *t, gptr_itimerval p, struct timer_setting setting)
{
	/* A timer that is about to fire must not look disarmed. */
	nanos value = setting.value ? max(setting.value, MICROSECOND) : 0;
	return put_itimerval(t, p, &(struct abi_itimerval){ timeval_of(setting.interval), timeval_of(value) });
}

static int get_setting(struct task *t, gptr_itimerspec p, struct timer_setting *setting)
{
	struct abi_itimerspec given;
	if (get_itimerspec(t, p, &given) < 0)
		return -EFAULT;
	return to_nanos(given.value.sec, given.value.nsec, 1, &setting->value)
		       ?: to_nanos(given.interval.sec, given.interval.nsec, 1, &setting->interval);
}

static int put_setting(struct task *t, gptr_itimerspec p, struct timer_setting setting)
{
	return put_itimerspec(t, p,
			      &(struct abi_itimerspec){ timespec_of(setting.interval), timespec_of(setting.value) });
}

int64_t sys_alarm(struct task *t, uint32_t seconds)
{
	nanos left =
		interval_timer_set(t->process, ITIMER_REAL, (struct timer_setting){ .value = seconds * SECOND }).value;
	return left ? max(nanos_add(left, SECOND / 2) / SECOND, (nanos)1) : 0;
}

int64_t sys_getitimer(struct task *t, uint32_t which, gptr_itimerval out)
{
	if (which >= INTERVAL_TIMER_COUNT)
		return -EINVAL;
	return put_coarse_setting(t, out, countdown_get(&t->process->timers.interval[which].countdown));
}

int64_t sys_setitimer(struct task *t, uint32_t which, gptr_itimerval setting, gptr_itimerval old)
{
	struct timer_setting wanted = { 0 };
	int err = setting.addr ? get_coarse_setting(t, setting, &wanted) : 0;
	if (err < 0)
		return err;
	if (which >= INTERVAL_TIMER_COUNT)
		return -EINVAL;
	struct timer_setting previous = interval_timer_set(t->process, (int)which, wanted);
	return old.addr ? put_coarse_setting(t, old, previous) : 0;
}

int64_t sys_timer_create(struct task *t, int32_t clock_id, gptr_sigevent event, gptr_i32 out)
{
	struct abi_sigevent given;
	if (event.addr && get_sigevent(t, event, &given) < 0)
		return -EFAULT;
	struct guest_clock clock;
	int32_t id = guest_clock_find_for_wait(t, clock_id, &clock)
			     ?: posix_timer_create(t, &clock, event.addr ? &given : NULL);
	if (id < 0)
		return id;
	int err = put_i32(t, out, &id);
	if (err < 0)
		posix_timer_delete(posix_timer_find(t->process, id));
	return err;
}

int64_t sys_timer_settime(struct task *t, int32_t id, uint32_t flags, gptr_itimerspec setting, gptr_itimerspec old)
{
	struct timer_setting wanted;
	int err = setting.addr ? get_setting(t, setting, &wanted) : -EINVAL;
	if (err < 0)
		return err;
	struct posix_timer *timer = posix_timer_find(t->process, id);
	if (!timer)
		return -EINVAL;
	struct timer_setting previous = posix_timer_get(timer);
	posix_timer_set(timer, wanted, flags & TIMER_ABSTIME);
	return old.addr ? put_setting(t, old, previous) : 0;
}

int64_t sys_timer_gettime(struct task *t, int32_t id, gptr_itimerspec out)
{
	const struct posix_timer *timer = posix_timer_find(t->process, id);
	return timer ? put_setting(t, out, posix_timer_get(timer)) : -EINVAL;
}

int64_t sys_timer_getoverrun(struct task *t, int32_t id)
{
	const struct posix_timer *timer = posix_timer_find(t->process, id);
	return timer ? posix_timer_overrun(timer) : -EINVAL;
}

int64_t sys_timer_delete(struct task *t, int32_t id)
{
	struct posix_timer *timer = posix_timer_find(t->process, id);
	if (!timer)
		return -EINVAL;
	posix_timer_delete(timer);
	return 0;
}

int64_t sys_timerfd_create(struct task *t, int32_t clock_id, uint32_t flags)
{
	bool supported = clock_id == CLOCK_MONOTONIC || clock_id == CLOCK_REALTIME || clock_id == CLOCK_BOOTTIME ||
			 clock_id == CLOCK_REALTIME_ALARM || clock_id == CLOCK_BOOTTIME_ALARM;
	if (!supported || (flags & ~(O_CLOEXEC | O_NONBLOCK)))
		return -EINVAL;
	struct guest_clock clock;
	if ((clock_id == CLOCK_REALTIME_ALARM || clock_id == CLOCK_BOOTTIME_ALARM) &&
	    !cred_capable(t->caller.cred, CAP_WAKE_ALARM))
		return -EPERM;
	int err = guest_clock_find(t, clock_id, &clock);
	if (err < 0)
		return err;
	AUTO(file) *file = timerfd_new(clock_id, &clock, flags & O_NONBLOCK);
	return file ? fdtable_add(t->fds, file, 0, flags & O_CLOEXEC) : -ENOMEM;
}

/* The result is borrowed from the descriptor table. */
static int find_timerfd(const struct task *t, uint32_t fd, struct timerfd **timerfd)
{
	AUTO(file) *file = fdtable_get(t->fds, fd);
	if (!file)
		return -EBADF;
	*timerfd = timerfd_of(file);
	return *timerfd ? 0 : -EINVAL;
}

int64_t sys_timerfd_settime(struct task *t, uint32_t fd, uint32_t flags, gptr_itimerspec setting, gptr_itimerspec old)
{
	struct timer_setting wanted;
	int err = get_setting(t, setting, &wanted);
	if (err < 0)
		return err;
	if (flags & ~(TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET))
		return -EINVAL;
	struct timerfd *timerfd;
	err = find_timerfd(t, fd, &timerfd);
	if (err < 0)
		return err;
	struct timer_setting previous = timerfd_get(timerfd);
	timerfd_set(timerfd, wanted, flags);
	return old.addr ? put_setting(t, old, previous) : 0;
}

int64_t sys_timerfd_gettime(struct task *t, uint32_t fd, gptr_itimerspec out)
{
	struct timerfd *timerfd;
	return find_timerfd(t, fd, &timerfd) ?: put_setting(t, out, timerfd_get(timerfd));
}
