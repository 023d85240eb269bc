/* Stopping and continuing, and what a parent hears of its children. */
#include <sys/mman.h>

#include "tests/guest/signals.h"

static void expect_sigchld(pid_t child, int code, int status)
{
	siginfo_t info = await(SIGCHLD);
	CHECK_EQ(info.si_pid, child);
	CHECK_EQ(info.si_code, code);
	CHECK_EQ(info.si_status, status);
}

TEST(a_parent_hears_of_stop_continue_and_death_once_each)
{
	int status;
	block(SIGCHLD);
	pid_t child = start_child(pause_forever);
	stop_and_wait(child);
	expect_sigchld(child, CLD_STOPPED, SIGSTOP);
	CHECK_EQ(waitpid(child, &status, WUNTRACED | WNOHANG), 0);
	OK(kill(child, SIGCONT));
	expect_sigchld(child, CLD_CONTINUED, SIGCONT);
	CHECK(waitpid(child, &status, WCONTINUED) == child && WIFCONTINUED(status));
	CHECK_EQ(waitpid(child, &status, WCONTINUED | WNOHANG), 0);
	OK(kill(child, SIGTERM));
	expect_sigchld(child, CLD_KILLED, SIGTERM);
}

TEST(sa_nocldstop_leaves_only_the_wait_report)
{
	handle(SIGCHLD, record_signal, SA_NOCLDSTOP);
	stop_and_wait(start_child(pause_forever));
	CHECK_EQ(seen.count, 0);
}

static void do_nothing(void)
{
}

TEST(a_parent_can_decline_zombies)
{
	signal(SIGCHLD, SIG_IGN);
	CHECK_ERRNO(waitpid(start_child(do_nothing), NULL, 0), ECHILD);
	handle(SIGCHLD, record_signal, SA_NOCLDWAIT | SA_RESTART);
	CHECK_ERRNO(waitpid(start_child(do_nothing), NULL, 0), ECHILD);
	while (!seen.count)
		sleep_ms(1);
	CHECK_EQ(seen.info.si_code, CLD_EXITED);
}

TEST(only_sigkill_ends_a_stopped_process)
{
	pid_t patient = start_child(pause_forever), victim = start_child(pause_forever);
	stop_and_wait(patient);
	stop_and_wait(victim);
	CHECK(kill(patient, SIGTERM) == 0 && kill(victim, SIGKILL) == 0);
	CHECK_EQ(wait_for(victim), KILLED_BY(SIGKILL));
	sleep_ms(10);
	CHECK_EQ(waitpid(patient, NULL, WNOHANG), 0);
	OK(kill(patient, SIGCONT));
	CHECK_EQ(wait_for(patient), KILLED_BY(SIGTERM));
}

static volatile long *progress;

static void *count_forever(void *counter)
{
	for (;;)
		++*(volatile long *)counter;
	return NULL;
}

static void count_on_two_threads(void)
{
	start_thread(count_forever, (void *)&progress[1]);
	count_forever((void *)&progress[0]);
}

TEST(a_stop_holds_every_thread)
{
	progress = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pid_t child = start_child(count_on_two_threads);
	long first = 0, second = 0;
	for (int round = 0; round < 3; round++) {
		while (progress[0] == first || progress[1] == second)
			sleep_ms(1);
		stop_and_wait(child);
		first = progress[0];
		second = progress[1];
		sleep_ms(10);
		CHECK(progress[0] == first && progress[1] == second);
		OK(kill(child, SIGCONT));
	}
}

TEST(stop_and_continue_signals_cancel_each_other)
{
	block(SIGTSTP);
	block(SIGCONT);
	raise(SIGTSTP);
	raise(SIGCONT);
	CHECK(!is_pending(SIGTSTP) && is_pending(SIGCONT));
	raise(SIGTSTP);
	CHECK(is_pending(SIGTSTP) && !is_pending(SIGCONT));
}

static void suspend_own_group(void)
{
	OK(setpgid(0, 0));
	raise(SIGTSTP);
}

static void suspend_own_session(void)
{
	OK(setsid());
	CHECK(raise(SIGTSTP) == 0 && raise(SIGTTIN) == 0 && raise(SIGTTOU) == 0);
}

TEST(terminal_stops_spare_an_orphaned_group)
{
	int status;
	pid_t job = start_child(suspend_own_group);
	CHECK(waitpid(job, &status, WUNTRACED) == job && WIFSTOPPED(status) && WSTOPSIG(status) == SIGTSTP);
	OK(kill(job, SIGCONT));
	CHECK_EQ(wait_for(job), 0);
	OK(waitpid(start_child(suspend_own_session), &status, WUNTRACED));
	CHECK_EQ(status, 0);
}

static void sleep_a_fifth_of_a_second(void)
{
	int64_t start = now_on(CLOCK_MONOTONIC);
	OK(nanosleep(&(struct timespec){ .tv_nsec = 200 * MS }, NULL));
	CHECK(now_on(CLOCK_MONOTONIC) - start >= 200 * MS);
}

/* A sleep that began anew at each continue would never end. */
TEST(a_sleep_keeps_its_deadline_across_stops)
{
	int status;
	pid_t child = start_child(sleep_a_fifth_of_a_second);
	do {
		OK(kill(child, SIGCONT));
		sleep_ms(20);
		OK(kill(child, SIGSTOP));
		CHECK_EQ(waitpid(child, &status, WUNTRACED), child);
	} while (WIFSTOPPED(status));
	CHECK_EQ(status, 0);
}
