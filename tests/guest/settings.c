/* Limits, usage, prctl, scheduling settings, and the machine's names and totals. */
#include <asm/prctl.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <sys/times.h>
#include <sys/utsname.h>

#include "tests/guest/children.h"

#define IO_PRIORITY(class, level) ((class) << 13 | (level))
enum {
	IO_REAL_TIME = 1,
	IO_BEST_EFFORT = 2,
	IO_OF_PROCESS = 1
};

static int set_limit(int resource, rlim_t soft, rlim_t hard)
{
	return setrlimit(resource, &(struct rlimit){ soft, hard });
}

TEST(a_hard_limit_only_falls_for_an_ordinary_user)
{
	become_ordinary_user();
	OK(set_limit(RLIMIT_NOFILE, 50, 100));
	OK(set_limit(RLIMIT_NOFILE, 100, 100));
	CHECK_ERRNO(set_limit(RLIMIT_NOFILE, 100, 101), EPERM);
	CHECK_ERRNO(set_limit(RLIMIT_NOFILE, 100, 99), EINVAL);
	CHECK_ERRNO(set_limit(RLIM_NLIMITS, 0, 0), EINVAL);
	CHECK_ERRNO(syscall(SYS_getrlimit, RLIMIT_NOFILE, NULL), EFAULT);
}

TEST(prlimit_swaps_a_childs_inherited_limit)
{
	OK(set_limit(RLIMIT_NOFILE, 50, 100));
	struct gate changed = gate_new();
	struct rlimit limit;
	pid_t child = SPAWN({
		gate_wait(changed);
		OK(getrlimit(RLIMIT_NOFILE, &limit));
		CHECK_EQ(limit.rlim_cur, 60);
	});
	OK(prlimit(child, RLIMIT_NOFILE, &(struct rlimit){ 60, 70 }, &limit));
	CHECK(limit.rlim_cur == 50 && limit.rlim_max == 100);
	gate_open(changed);
	CHECK_EQ(wait_for(child), 0);
	CHECK_ERRNO(prlimit(child, RLIMIT_NOFILE, NULL, &limit), ESRCH);
}

TEST(the_process_limit_makes_fork_and_threads_fail)
{
	pthread_t thread;
	become_ordinary_user();
	OK(set_limit(RLIMIT_NPROC, 1, 1));
	CHECK_ERRNO(fork(), EAGAIN);
	CHECK_EQ(pthread_create(&thread, NULL, pause_forever, NULL), EAGAIN);
}

static long microseconds_of(const struct rusage *usage)
{
	struct timeval user = usage->ru_utime, system = usage->ru_stime;
	return (user.tv_sec + system.tv_sec) * 1000000 + user.tv_usec + system.tv_usec;
}

static long microseconds_used(int who)
{
	struct rusage usage;
	OK(getrusage(who, &usage));
	return microseconds_of(&usage);
}

static void *use_30_ms(void *unused)
{
	while (microseconds_used(RUSAGE_THREAD) < 30000)
		continue;
	return unused;
}

TEST(a_process_is_charged_for_threads_that_have_exited)
{
	CHECK_EQ(pthread_join(start_thread(use_30_ms, NULL), NULL), 0);
	CHECK(microseconds_used(RUSAGE_SELF) >= 29000);
	CHECK_ERRNO(getrusage(5, &(struct rusage){ 0 }), EINVAL);
}

TEST(usage_of_descendants_is_added_once_they_are_waited_for)
{
	siginfo_t info;
	struct rusage usage;
	struct tms totals;
	pid_t child = SPAWN(IN_CHILD(use_30_ms(NULL)));
	OK(waitid(P_PID, child, &info, WEXITED | WNOWAIT));
	CHECK_EQ(microseconds_used(RUSAGE_CHILDREN), 0);
	CHECK_EQ(wait4(child, NULL, 0, &usage), child);
	CHECK(microseconds_of(&usage) >= 29000 && microseconds_used(RUSAGE_CHILDREN) >= 29000);
	times(&totals);
	CHECK(totals.tms_cutime + totals.tms_cstime >= 1);
}

TEST(a_sleep_counts_as_a_voluntary_switch)
{
	struct rusage before, after;
	OK(getrusage(RUSAGE_SELF, &before));
	sleep_ms(50);
	OK(getrusage(RUSAGE_SELF, &after));
	CHECK(after.ru_nvcsw > before.ru_nvcsw);
}

TEST(peak_memory_is_reported_after_it_was_freed)
{
	size_t size = 16 << 20;
	struct rusage usage;
	pid_t child = SPAWN({
		char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		CHECK(memory != MAP_FAILED);
		OK(munmap(memset(memory, 1, size), size));
	});
	CHECK_EQ(wait4(child, NULL, 0, &usage), child);
	CHECK(usage.ru_maxrss >= 15 << 10);
}

TEST(a_name_is_cut_to_15_bytes_and_inherited)
{
	char name[16];
	OK(prctl(PR_SET_NAME, "0123456789abcdefgh"));
	IN_CHILD({
		OK(prctl(PR_GET_NAME, name));
		CHECK_STR(name, "0123456789abcde");
	});
	CHECK_ERRNO(prctl(PR_SET_NAME, 8), EFAULT);
}

static int get_option(int option)
{
	int value;
	OK(prctl(option, &value));
	return value;
}

TEST(fork_keeps_some_options_and_clears_others)
{
	OK(prctl(PR_SET_PDEATHSIG, SIGKILL));
	OK(prctl(PR_SET_CHILD_SUBREAPER, 1));
	OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	OK(prctl(PR_SET_TIMERSLACK, 1234));
	OK(prctl(PR_SET_DUMPABLE, 0));
	CHECK(get_option(PR_GET_PDEATHSIG) == SIGKILL && get_option(PR_GET_CHILD_SUBREAPER) == 1);
	IN_CHILD({
		CHECK(get_option(PR_GET_PDEATHSIG) == 0 && get_option(PR_GET_CHILD_SUBREAPER) == 0);
		CHECK_EQ(prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0), 1);
		CHECK_EQ(prctl(PR_GET_TIMERSLACK), 1234);
		CHECK_EQ(prctl(PR_GET_DUMPABLE), 0);
	});
}

TEST(prctl_refuses_bad_values)
{
	CHECK_ERRNO(prctl(9999, 0, 0, 0, 0), EINVAL);
	CHECK_ERRNO(prctl(PR_SET_PDEATHSIG, 65), EINVAL);
	CHECK_ERRNO(prctl(PR_SET_DUMPABLE, 2), EINVAL);
	CHECK_ERRNO(prctl(PR_SET_NO_NEW_PRIVS, 0, 0, 0, 0), EINVAL);
}

TEST(the_segment_bases_can_be_read_and_set)
{
	static const uint64_t word = 77;
	uint64_t base, value;
	OK(syscall(SYS_arch_prctl, ARCH_GET_FS, &base));
	CHECK_EQ(base, pthread_self());
	OK(syscall(SYS_arch_prctl, ARCH_SET_GS, &word));
	IN_CHILD({
		__asm__ volatile("mov %%gs:0, %0" : "=r"(value));
		CHECK_EQ(value, word);
	});
	OK(syscall(SYS_arch_prctl, ARCH_GET_GS, &base));
	CHECK_EQ(base, &word);
	CHECK_ERRNO(syscall(SYS_arch_prctl, ARCH_SET_GS, 1UL << 63), EPERM);
	CHECK_ERRNO(syscall(SYS_arch_prctl, 0, 0), EINVAL);
}

TEST(an_ordinary_user_can_only_become_nicer)
{
	become_ordinary_user();
	OK(set_limit(RLIMIT_NICE, 0, 0));
	OK(setpriority(PRIO_PGRP, 0, 100));
	IN_CHILD(CHECK_EQ(getpriority(PRIO_PROCESS, 0), 19));
	CHECK_ERRNO(setpriority(PRIO_PROCESS, 0, 18), EACCES);
	CHECK_ERRNO(setpriority(PRIO_PROCESS, NO_SUCH_PID, 19), ESRCH);
	CHECK_ERRNO(syscall(SYS_getpriority, 3, 0), EINVAL);
}

TEST(a_policy_is_checked_kept_and_inherited)
{
	become_ordinary_user();
	OK(set_limit(RLIMIT_RTPRIO, 0, 0));
	struct sched_param none = { 0 }, some = { 1 };
	CHECK_ERRNO(sched_setscheduler(0, SCHED_FIFO, &some), EPERM);
	CHECK_ERRNO(sched_setscheduler(0, SCHED_FIFO, &none), EINVAL);
	CHECK_ERRNO(sched_setscheduler(0, 99, &none), EINVAL);
	CHECK_ERRNO(sched_setparam(0, &some), EINVAL);
	OK(sched_setscheduler(0, SCHED_BATCH | SCHED_RESET_ON_FORK, &none));
	CHECK_EQ(sched_getscheduler(0), SCHED_BATCH | SCHED_RESET_ON_FORK);
	IN_CHILD(CHECK_EQ(sched_getscheduler(0), SCHED_BATCH));
	CHECK_ERRNO(sched_setscheduler(0, SCHED_OTHER, &none), EPERM);
	CHECK(sched_get_priority_min(SCHED_RR) == 1 && sched_get_priority_max(SCHED_RR) == 99);
	CHECK_EQ(sched_yield(), 0);
}

TEST(scheduling_attributes_hold_the_policy_and_the_nice_value)
{
	struct {
		uint32_t size, policy;
		uint64_t flags;
		int32_t nice;
		uint32_t priority;
		uint64_t times[3];
	} attr = { .size = sizeof(attr), .policy = SCHED_BATCH, .nice = 19 };
	OK(syscall(SYS_sched_setattr, 0, &attr, 0));
	memset(&attr, 0, sizeof(attr));
	OK(syscall(SYS_sched_getattr, 0, &attr, sizeof(attr), 0));
	CHECK(attr.size == sizeof(attr) && attr.policy == SCHED_BATCH && attr.nice == 19);
	attr.size = 8;
	CHECK_ERRNO(syscall(SYS_sched_setattr, 0, &attr, 0), E2BIG);
}

TEST(a_task_is_on_a_processor_of_its_affinity)
{
	cpu_set_t allowed, one;
	OK(sched_getaffinity(0, sizeof(allowed), &allowed));
	CHECK(CPU_ISSET(OK(sched_getcpu()), &allowed));
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (!CPU_ISSET(cpu, &allowed))
			continue;
		CPU_ZERO(&one);
		CPU_SET(cpu, &one);
		OK(sched_setaffinity(0, sizeof(one), &one));
		IN_CHILD(CHECK_EQ(sched_getcpu(), cpu));
	}
	CPU_ZERO(&one);
	CHECK_ERRNO(sched_setaffinity(0, sizeof(one), &one), EINVAL);
	CHECK_ERRNO(syscall(SYS_sched_getaffinity, 0, 1, &one), EINVAL);
}

TEST(an_io_priority_is_checked_and_kept)
{
	become_ordinary_user();
	OK(syscall(SYS_ioprio_set, IO_OF_PROCESS, 0, IO_PRIORITY(IO_BEST_EFFORT, 6)));
	CHECK_EQ(syscall(SYS_ioprio_get, IO_OF_PROCESS, 0), IO_PRIORITY(IO_BEST_EFFORT, 6));
	CHECK_ERRNO(syscall(SYS_ioprio_set, IO_OF_PROCESS, 0, IO_PRIORITY(IO_REAL_TIME, 0)), EPERM);
	CHECK_ERRNO(syscall(SYS_ioprio_get, 0, 0), EINVAL);
}

TEST(uname_follows_the_personality)
{
	struct utsname names;
	OK(uname(&names));
	CHECK_STR(names.sysname, "Linux");
	CHECK_STR(names.machine, "x86_64");
	OK(personality(PER_LINUX32 | UNAME26));
	CHECK_EQ(personality(0xffffffff), PER_LINUX32 | UNAME26);
	OK(uname(&names));
	CHECK_STR(names.machine, "i686");
	CHECK_EQ(strncmp(names.release, "2.6.", 4), 0);
}

/* The length is bad too, so no kernel can carry this out. */
TEST(an_ordinary_user_cannot_rename_the_machine)
{
	become_ordinary_user();
	CHECK_ERRNO(syscall(SYS_sethostname, "", -1), EPERM);
	CHECK_ERRNO(syscall(SYS_setdomainname, "", -1), EPERM);
}

TEST(sysinfo_gives_totals_that_add_up)
{
	struct sysinfo info;
	OK(sysinfo(&info));
	CHECK(info.uptime > 0 && info.procs >= 2 && info.mem_unit >= 1);
	CHECK(info.freeram > 0 && info.freeram < info.totalram);
}

TEST(getrandom_fills_the_whole_buffer_with_new_bytes)
{
	static char first[100000], second[sizeof(first)];
	CHECK_EQ(syscall(SYS_getrandom, first, sizeof(first), 0), sizeof(first));
	CHECK_EQ(syscall(SYS_getrandom, second, sizeof(second), GRND_NONBLOCK), sizeof(second));
	CHECK(memcmp(first + sizeof(first) - 16, second + sizeof(second) - 16, 16) != 0);
	CHECK_EQ(syscall(SYS_getrandom, NULL, 0, 0), 0);
	CHECK_ERRNO(syscall(SYS_getrandom, NULL, 1, 0), EFAULT);
	CHECK_ERRNO(syscall(SYS_getrandom, first, 1, 0x100), EINVAL);
}
