/* Alarms, interval timers, POSIX timers, timerfd and the limit on CPU time. */
#include <poll.h>
#include <sys/resource.h>
#include <sys/timerfd.h>

#include "tests/guest/signals.h"

static struct itimerspec setting(int64_t value, int64_t interval)
{
	return (struct itimerspec){ .it_value = timespec_of(value), .it_interval = timespec_of(interval) };
}

static timer_t start_timer(clockid_t clock, struct sigevent event, int64_t value, int64_t interval)
{
	timer_t timer;
	struct itimerspec wanted = setting(value, interval);
	OK(timer_create(clock, &event, &timer));
	OK(timer_settime(timer, 0, &wanted, NULL));
	return timer;
}

static struct sigevent by_signal(int signo)
{
	return (struct sigevent){ .sigev_notify = SIGEV_SIGNAL, .sigev_signo = signo, .sigev_value.sival_int = 7 };
}

static int64_t time_left(timer_t timer)
{
	struct itimerspec now;
	OK(timer_gettime(timer, &now));
	return nanos_of(now.it_value);
}

static void spin_until_seen(int count)
{
	while (seen.count < count)
		continue;
}

TEST(alarm_is_the_real_interval_timer)
{
	struct itimerval left;
	CHECK_EQ(alarm(1000), 0);
	OK(getitimer(ITIMER_REAL, &left));
	CHECK(left.it_value.tv_sec > 900 && left.it_value.tv_sec <= 1000 && !timerisset(&left.it_interval));
	CHECK(alarm(0) > 900);
	CHECK_EQ(alarm(0), 0);
	CHECK_ERRNO(getitimer(3, &left), EINVAL);
	CHECK_ERRNO(setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = 1000000 }, NULL), EINVAL);
}

TEST(a_one_shot_timer_fires_once_and_not_early)
{
	block(SIGALRM);
	int64_t start = now_on(CLOCK_MONOTONIC);
	ualarm(10000, 0);
	CHECK_EQ(await(SIGALRM).si_code, SI_KERNEL);
	CHECK(now_on(CLOCK_MONOTONIC) - start >= 10 * MS);
	sleep_ms(20);
	CHECK(!is_pending(SIGALRM) && alarm(0) == 0);
}

TEST(cancelling_an_alarm_leaves_its_signal_pending)
{
	block(SIGALRM);
	ualarm(1000, 1000);
	while (!is_pending(SIGALRM))
		sleep_ms(1);
	alarm(0);
	await(SIGALRM);
	sleep_ms(10);
	CHECK(!is_pending(SIGALRM));
}

TEST(cpu_timers_run_only_while_the_process_does)
{
	const int timers[] = { ITIMER_VIRTUAL, ITIMER_PROF }, signals[] = { SIGVTALRM, SIGPROF };
	for (int i = 0; i < 2; i++) {
		handle(signals[i], record_signal, 0);
		seen.count = 0;
		OK(setitimer(timers[i], &(struct itimerval){ { 0, 5000 }, { 0, 40000 } }, NULL));
		sleep_ms(60);
		CHECK_EQ(seen.count, 0);
		spin_until_seen(3);
		OK(setitimer(timers[i], &(struct itimerval){ 0 }, NULL));
		CHECK_EQ(seen.info.si_signo, signals[i]);
	}
}

TEST(a_thread_clock_can_drive_a_timer)
{
	handle(SIGUSR1, record_signal, 0);
	int64_t start = now_on(CLOCK_THREAD_CPUTIME_ID);
	start_timer(CLOCK_THREAD_CPUTIME_ID, by_signal(SIGUSR1), 10 * MS, 5 * MS);
	spin_until_seen(2);
	CHECK(now_on(CLOCK_THREAD_CPUTIME_ID) - start >= 15 * MS);
}

TEST(missed_periods_are_counted_as_overruns)
{
	block(SIGRTMIN);
	timer_t timer = start_timer(CLOCK_MONOTONIC, by_signal(SIGRTMIN), MS, MS);
	sleep_ms(30);
	CHECK(time_left(timer) > 0 && time_left(timer) <= MS);
	siginfo_t info = await(SIGRTMIN);
	CHECK(info.si_code == SI_TIMER && info.si_value.sival_int == 7);
	CHECK(info.si_overrun >= 28);
	CHECK_EQ(timer_getoverrun(timer), info.si_overrun);
	await(SIGRTMIN);
}

TEST(overruns_saturate)
{
	block(SIGUSR1);
	timer_t timer = start_timer(CLOCK_REALTIME, by_signal(SIGUSR1), 0, 0);
	struct itimerspec long_ago = setting(1, 1);
	OK(timer_settime(timer, TIMER_ABSTIME, &long_ago, NULL));
	CHECK_EQ(await(SIGUSR1).si_overrun, INT32_MAX);
}

TEST(a_periodic_timer_outlasts_being_ignored)
{
	signal(SIGUSR1, SIG_IGN);
	start_timer(CLOCK_MONOTONIC, by_signal(SIGUSR1), MS, MS);
	sleep_ms(10);
	handle(SIGUSR1, record_signal, 0);
	while (seen.count < 2)
		pause();
	CHECK_EQ(seen.info.si_code, SI_TIMER);
}

static void *await_own_timer(void *unused)
{
	(void)unused;
	struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGUSR1, ._sigev_un._tid = gettid() };
	start_timer(CLOCK_MONOTONIC, event, MS, 0);
	while (!seen.count)
		sleep_ms(1);
	return (void *)(long)gettid();
}

TEST(a_timer_can_aim_at_one_thread)
{
	handle(SIGUSR1, record_signal, 0);
	long tid = join(start_thread(await_own_timer, NULL));
	CHECK_EQ(seen.tid, tid);
}

TEST(a_silent_timer_still_counts_down)
{
	timer_t timer = start_timer(CLOCK_REALTIME, (struct sigevent){ .sigev_notify = SIGEV_NONE }, 60 * SECOND_NS, 0);
	struct itimerspec soon = setting(MS, 0), old;
	OK(timer_settime(timer, 0, &soon, &old));
	CHECK(old.it_value.tv_sec > 30 && old.it_value.tv_sec <= 60);
	sleep_ms(5);
	CHECK_EQ(time_left(timer), 0);
}

TEST(bad_timers_are_refused)
{
	int id;
	struct itimerspec malformed = { .it_value.tv_nsec = -1 };
	struct sigevent no_signal = by_signal(65), no_kind = { .sigev_notify = 77 };
	struct sigevent foreign = { .sigev_notify = SIGEV_THREAD_ID,
				    .sigev_signo = SIGURG,
				    ._sigev_un._tid = getppid() };
	CHECK_ERRNO(syscall(SYS_timer_create, 99, NULL, &id), EINVAL);
	CHECK_ERRNO(syscall(SYS_timer_create, CLOCK_MONOTONIC_COARSE, NULL, &id), EOPNOTSUPP);
	CHECK_ERRNO(syscall(SYS_timer_create, CLOCK_MONOTONIC, &no_signal, &id), EINVAL);
	CHECK_ERRNO(syscall(SYS_timer_create, CLOCK_MONOTONIC, &no_kind, &id), EINVAL);
	CHECK_ERRNO(syscall(SYS_timer_create, CLOCK_MONOTONIC, &foreign, &id), EINVAL);
	CHECK_ERRNO(syscall(SYS_timer_create, CLOCK_MONOTONIC, NULL, BAD_POINTER), EFAULT);
	OK(syscall(SYS_timer_create, CLOCK_MONOTONIC, NULL, &id));
	CHECK_ERRNO(syscall(SYS_timer_settime, id, 0, &malformed, NULL), EINVAL);
	OK(syscall(SYS_timer_delete, id));
	CHECK_ERRNO(syscall(SYS_timer_delete, id), EINVAL);
	CHECK_ERRNO(syscall(SYS_timer_getoverrun, -1), EINVAL);
	OK(setrlimit(RLIMIT_SIGPENDING, &(struct rlimit){ 0 }));
	CHECK_ERRNO(syscall(SYS_timer_create, CLOCK_MONOTONIC, NULL, &id), EAGAIN);
}

static void check_no_timers(void)
{
	CHECK_EQ(alarm(0), 0);
	CHECK_ERRNO(syscall(SYS_timer_getoverrun, 0), EINVAL);
}

HELPER(check_timers_after_exec)
{
	CHECK(alarm(0) > 0);
	check_no_timers();
	return 0;
}

TEST(only_interval_timers_survive_exec_and_none_fork)
{
	alarm(1000);
	start_timer(CLOCK_MONOTONIC, by_signal(SIGUSR1), 1000 * SECOND_NS, 0);
	CHECK_EQ(wait_for(start_child(check_no_timers)), 0);
	OK(execl(test_program, test_program, "--helper", "check_timers_after_exec", NULL));
}

static void spin_past_a_hard_limit(void)
{
	OK(setrlimit(RLIMIT_CPU, &(struct rlimit){ 0, 0 }));
	spin_until_seen(1);
}

TEST(the_cpu_limit_warns_and_then_kills)
{
	CHECK_EQ(wait_for(start_child(spin_past_a_hard_limit)), KILLED_BY(SIGKILL));
	struct rlimit limit = { 0, 100 };
	handle(SIGXCPU, record_signal, 0);
	OK(setrlimit(RLIMIT_CPU, &limit));
	spin_until_seen(1);
	OK(getrlimit(RLIMIT_CPU, &limit));
	CHECK_EQ(limit.rlim_cur, 1);
}

static int start_timerfd(clockid_t clock, int flags, struct itimerspec wanted)
{
	int fd = OK(timerfd_create(clock, 0));
	OK(timerfd_settime(fd, flags, &wanted, NULL));
	return fd;
}

static uint64_t expirations(int fd)
{
	uint64_t count;
	CHECK_EQ(read(fd, &count, sizeof(count)), sizeof(count));
	return count;
}

static bool is_readable(int fd, int timeout)
{
	return OK(poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, timeout));
}

TEST(timerfd_becomes_readable_at_its_time)
{
	const clockid_t clocks[] = { CLOCK_MONOTONIC, CLOCK_REALTIME, CLOCK_BOOTTIME };
	for (int i = 0; i < 3; i++) {
		int64_t end = now_on(clocks[i]) + 5 * MS;
		int fd = start_timerfd(clocks[i], TFD_TIMER_ABSTIME, setting(end, 0));
		CHECK(is_readable(fd, -1) && now_on(clocks[i]) >= end);
		CHECK_EQ(expirations(fd), 1);
		CHECK(!is_readable(fd, 0));
	}
}

TEST(timerfd_counts_every_period_however_short)
{
	int fd = start_timerfd(CLOCK_MONOTONIC, 0, setting(1, 1));
	sleep_ms(10);
	CHECK(expirations(fd) >= 10 * MS);
	CHECK(expirations(fd) >= 1);
}

TEST(setting_a_timerfd_forgets_its_expirations)
{
	int fd = start_timerfd(CLOCK_MONOTONIC, 0, setting(MS, MS));
	struct itimerspec later = setting(60 * SECOND_NS, 0), old;
	CHECK(is_readable(fd, -1));
	OK(timerfd_settime(fd, 0, &later, &old));
	CHECK_EQ(nanos_of(old.it_interval), MS);
	CHECK(!is_readable(fd, 0));
	OK(timerfd_gettime(fd, &old));
	CHECK(old.it_value.tv_sec > 30);
}

TEST(timerfd_refuses_bad_arguments)
{
	uint64_t count;
	struct itimerspec none = { 0 };
	int fd = OK(timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK)), ends[2];
	CHECK_ERRNO(read(fd, &count, sizeof(count)), EAGAIN);
	CHECK_ERRNO(read(fd, &count, 4), EINVAL);
	CHECK_ERRNO(timerfd_settime(fd, 4, &none, NULL), EINVAL);
	CHECK_ERRNO(timerfd_create(CLOCK_PROCESS_CPUTIME_ID, 0), EINVAL);
	CHECK_ERRNO(timerfd_create(CLOCK_MONOTONIC, 1), EINVAL);
	CHECK_ERRNO(timerfd_gettime(-1, &none), EBADF);
	OK(pipe(ends));
	CHECK_ERRNO(timerfd_gettime(ends[0], &none), EINVAL);
}
