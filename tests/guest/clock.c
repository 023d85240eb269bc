/* Clocks, sleeps and the vDSO. */
#include <dlfcn.h>
#include <elf.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/timex.h>

#include "tests/guest/signals.h"

static int64_t now_by_call(clockid_t clock)
{
	struct timespec now;
	OK(syscall(SYS_clock_gettime, clock, &now));
	return nanos_of(now);
}

TEST(the_vdso_and_the_call_never_disagree)
{
	const clockid_t clocks[] = { CLOCK_MONOTONIC, CLOCK_BOOTTIME, CLOCK_MONOTONIC_RAW, CLOCK_REALTIME };
	int64_t last[4] = { 0 };
	for (int64_t end = now_on(CLOCK_MONOTONIC) + 150 * MS; last[0] < end; sleep_ms(1)) {
		for (int i = 0; i < 40; i++) {
			int64_t first = now_on(clocks[i % 4]), second = now_by_call(clocks[i % 4]);
			CHECK(last[i % 4] <= first && first <= second);
			last[i % 4] = second;
		}
	}
}

TEST(all_ways_to_tell_the_time_of_day_agree)
{
	struct timeval fast, slow;
	int64_t before = now_on(CLOCK_REALTIME_COARSE) / SECOND_NS;
	CHECK(gettimeofday(&fast, NULL) == 0 && syscall(SYS_gettimeofday, &slow, NULL) == 0);
	time_t stored, times[] = { fast.tv_sec, slow.tv_sec, syscall(SYS_time, NULL), time(&stored) };
	CHECK_EQ(stored, times[3]);
	for (int i = 0; i < 4; i++)
		CHECK(before <= times[i] && times[i] <= now_on(CLOCK_REALTIME) / SECOND_NS);
	CHECK(!timercmp(&slow, &fast, <));
	struct timex state = { 0 };
	OK(adjtimex(&state));
	CHECK(state.time.tv_sec >= before);
}

TEST(unknown_clocks_and_bad_pointers_are_refused)
{
	struct timespec time;
	OK(clock_getres(CLOCK_MONOTONIC, &time));
	CHECK(nanos_of(time) > 0 && nanos_of(time) <= 10 * MS);
	OK(clock_getres(CLOCK_PROCESS_CPUTIME_ID, NULL));
	CHECK_ERRNO(clock_gettime(10, &time), EINVAL);
	CHECK_ERRNO(clock_gettime(99, &time), EINVAL);
	CHECK_ERRNO(clock_getres(99, &time), EINVAL);
	CHECK_ERRNO(clock_gettime(INT32_MIN + 2, &time), EINVAL);
	CHECK_ERRNO(syscall(SYS_clock_gettime, CLOCK_REALTIME, BAD_POINTER), EFAULT);
	CHECK_ERRNO(syscall(SYS_gettimeofday, BAD_POINTER, NULL), EFAULT);
	CHECK_ERRNO(syscall(SYS_time, BAD_POINTER), EFAULT);
	CHECK_ERRNO(clock_settime(CLOCK_MONOTONIC, &time), EINVAL);
}

static void burn(int64_t duration)
{
	for (int64_t end = now_on(CLOCK_THREAD_CPUTIME_ID) + duration; now_on(CLOCK_THREAD_CPUTIME_ID) < end;)
		for (volatile int i = 0; i < 100000; i++)
			continue;
}

static void *burn_then_await(void *unused)
{
	(void)unused;
	burn(20 * MS);
	OK(kill(getpid(), SIGUSR1));
	await(SIGUSR2);
	return NULL;
}

TEST(a_process_clock_counts_living_and_dead_threads)
{
	block(SIGUSR1);
	block(SIGUSR2);
	pthread_t thread = start_thread(burn_then_await, NULL);
	await(SIGUSR1);
	clockid_t clock;
	CHECK_EQ(pthread_getcpuclockid(thread, &clock), 0);
	CHECK(now_on(clock) >= 20 * MS);
	int64_t living = now_on(CLOCK_PROCESS_CPUTIME_ID);
	CHECK(living >= 20 * MS);
	CHECK_EQ(pthread_kill(thread, SIGUSR2), 0);
	join(thread);
	CHECK(now_on(CLOCK_PROCESS_CPUTIME_ID) >= living);
}

static void nap_then_burn(void)
{
	sleep_ms(30);
	burn(SECOND_NS);
	pause_forever();
}

TEST(a_sleep_can_follow_the_clock_of_another_process)
{
	pid_t child = start_child(nap_then_burn);
	clockid_t clock;
	CHECK_EQ(clock_getcpuclockid(child, &clock), 0);
	CHECK_EQ(clock_nanosleep(clock, 0, &(struct timespec){ .tv_nsec = 20 * MS }, NULL), 0);
	CHECK(now_on(clock) >= 20 * MS);
	OK(kill(child, SIGKILL));
	wait_for(child);
	CHECK_EQ(clock_getcpuclockid(child, &clock), ESRCH);
}

TEST(a_sleep_never_ends_early)
{
	const clockid_t clocks[] = { CLOCK_MONOTONIC, CLOCK_REALTIME, CLOCK_BOOTTIME };
	for (int i = 0; i < 30; i++) {
		clockid_t clock = clocks[i % 3];
		int64_t duration = i * MS / 30, end = now_on(clock) + duration;
		struct timespec time = timespec_of(i % 2 ? end : duration);
		CHECK_EQ(clock_nanosleep(clock, i % 2 ? TIMER_ABSTIME : 0, &time, NULL), 0);
		CHECK(now_on(clock) >= end);
	}
}

TEST(a_handler_cuts_a_sleep_short_and_the_rest_is_reported)
{
	struct timespec minute = { .tv_sec = 60 }, left = { 0 }, ages = { .tv_sec = INT64_MAX };
	keep_interrupting(SA_RESTART);
	CHECK_ERRNO(nanosleep(&minute, &left), EINTR);
	CHECK(left.tv_sec > 30 && left.tv_sec <= 60);
	CHECK_ERRNO(nanosleep(&ages, NULL), EINTR);
	CHECK_EQ(clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &ages, NULL), EINTR);
	CHECK_ERRNO(syscall(SYS_nanosleep, &minute, BAD_POINTER), EFAULT);
}

TEST(bad_sleeps_are_refused)
{
	struct timespec none = { 0 };
	CHECK_ERRNO(nanosleep(&(struct timespec){ .tv_nsec = SECOND_NS }, NULL), EINVAL);
	CHECK_ERRNO(nanosleep(&(struct timespec){ .tv_sec = -1 }, NULL), EINVAL);
	CHECK_EQ(clock_nanosleep(99, 0, &none, NULL), EINVAL);
	CHECK_EQ(clock_nanosleep(CLOCK_MONOTONIC_RAW, 0, &none, NULL), EOPNOTSUPP);
	CHECK_ERRNO(syscall(SYS_clock_nanosleep, CLOCK_THREAD_CPUTIME_ID, 0, &none, NULL), EOPNOTSUPP);
}

TEST(the_vdso_has_versioned_symbols_and_unwind_tables)
{
	void *vdso = dlopen("linux-vdso.so.1", RTLD_NOW | RTLD_NOLOAD);
	CHECK(vdso);
	const char *names[] = { "__vdso_clock_gettime", "__vdso_gettimeofday", "__vdso_time",
				"__vdso_clock_getres",	"__vdso_getcpu",       "clock_gettime" };
	for (size_t i = 0; i < sizeof(names) / sizeof(*names); i++)
		CHECK(dlvsym(vdso, names[i], "LINUX_2.6"));

	const Elf64_Ehdr *header = (void *)getauxval(AT_SYSINFO_EHDR);
	const Elf64_Phdr *segments = (void *)((char *)header + header->e_phoff);
	int unwind_tables = 0;
	for (int i = 0; i < header->e_phnum; i++)
		unwind_tables += segments[i].p_type == PT_GNU_EH_FRAME;
	CHECK_EQ(unwind_tables, 1);
}

static void try_to_wipe_the_vdso(void)
{
	char *maps = read_file("/proc/self/maps"), *line = strstr(maps, "[vvar]");
	CHECK(line);
	while (line > maps && line[-1] != '\n')
		line--;
	void *data = (void *)strtoul(line, NULL, 16), *image = (void *)getauxval(AT_SYSINFO_EHDR);
	CHECK_ERRNO(mprotect(data, 4096, PROT_READ | PROT_WRITE), EACCES);
	CHECK(madvise(data, 4096, MADV_REMOVE) < 0 && madvise(image, 4096, MADV_REMOVE) < 0);
	if (mprotect(image, 4096, PROT_READ | PROT_WRITE) == 0)
		memset(image, 0, 4096);
}

TEST(no_process_can_change_the_vdso_of_another)
{
	int64_t before = now_on(CLOCK_MONOTONIC);
	CHECK_EQ(wait_for(start_child(try_to_wipe_the_vdso)), 0);
	CHECK_EQ(memcmp((void *)getauxval(AT_SYSINFO_EHDR), ELFMAG, SELFMAG), 0);
	CHECK(now_on(CLOCK_MONOTONIC) > before);
}

TEST(getcpu_keeps_within_the_affinity)
{
	cpu_set_t allowed, one;
	unsigned found;
	OK(sched_getaffinity(0, sizeof(allowed), &allowed));
	OK(getcpu(&found, NULL));
	CHECK(CPU_ISSET(found, &allowed));
	for (unsigned cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (!CPU_ISSET(cpu, &allowed))
			continue;
		CPU_ZERO(&one);
		CPU_SET(cpu, &one);
		OK(sched_setaffinity(0, sizeof(one), &one));
		OK(getcpu(&found, NULL));
		CHECK_EQ(found, cpu);
	}
}
