/* Waiting for children, and the process groups and sessions that they form. */
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "tests/guest/children.h"

static int status_of(pid_t child, int options)
{
	int status;
	CHECK_EQ(waitpid(child, &status, options), child);
	return status;
}

static void check_report(pid_t child, int options, int code, int status)
{
	siginfo_t info;
	OK(waitid(P_PID, child, &info, options));
	CHECK_EQ(info.si_signo, SIGCHLD);
	CHECK_EQ(info.si_pid, child);
	CHECK_EQ(info.si_uid, getuid());
	CHECK_EQ(info.si_code, code);
	CHECK_EQ(info.si_status, status);
}

static void end_child(pid_t child)
{
	OK(kill(child, SIGKILL));
	CHECK_EQ(wait_for(child), 128 + SIGKILL);
}

static void do_nothing(int signo)
{
	(void)signo;
}

TEST(there_is_nothing_to_wait_for_without_children)
{
	CHECK_ERRNO(wait(NULL), ECHILD);
	CHECK_ERRNO(waitpid(getppid(), NULL, WNOHANG), ECHILD);
}

TEST(bad_options_and_ids_are_refused)
{
	siginfo_t info;
	CHECK_ERRNO(waitpid(-1, NULL, WNOWAIT), EINVAL);
	CHECK_ERRNO(waitpid(INT32_MIN, NULL, 0), ESRCH);
	CHECK_ERRNO(waitid(P_ALL, 0, &info, WNOHANG), EINVAL);
	CHECK_ERRNO(waitid(P_PID, 0, &info, WEXITED), EINVAL);
	CHECK_ERRNO(waitid(99, 0, &info, WEXITED), EINVAL);
	CHECK_ERRNO(waitid(P_PIDFD, gate_new().read_end, &info, WEXITED), EBADF);
}

TEST(wnohang_reports_nothing_of_a_running_child)
{
	pid_t child = SPAWN(pause());
	siginfo_t info = { .si_pid = 1 };
	CHECK_EQ(waitpid(child, NULL, WNOHANG), 0);
	OK(waitid(P_ALL, 0, &info, WEXITED | WNOHANG));
	CHECK_EQ(info.si_pid, 0);
	CHECK_ERRNO(waitid(P_PIDFD, OK(syscall(SYS_pidfd_open, child, O_NONBLOCK)), &info, WEXITED), EAGAIN);
	end_child(child);
}

TEST(wnowait_leaves_the_zombie)
{
	pid_t child = SPAWN(_exit(6));
	check_report(child, WEXITED | WNOWAIT, CLD_EXITED, 6);
	CHECK_EQ(getpgid(child), getpgrp());
	check_report(child, WEXITED, CLD_EXITED, 6);
	CHECK_ERRNO(getpgid(child), ESRCH);
}

TEST(stops_and_continues_are_reported_once)
{
	pid_t child = SPAWN(pause_forever(NULL));
	OK(kill(child, SIGSTOP));
	check_report(child, WSTOPPED | WNOWAIT, CLD_STOPPED, SIGSTOP);
	CHECK_EQ(waitpid(child, NULL, WNOHANG), 0);
	CHECK_EQ(status_of(child, WUNTRACED), W_STOPCODE(SIGSTOP));
	CHECK_EQ(waitpid(child, NULL, WUNTRACED | WNOHANG), 0);

	OK(kill(child, SIGCONT));
	check_report(child, WCONTINUED | WNOWAIT, CLD_CONTINUED, SIGCONT);
	CHECK(WIFCONTINUED(status_of(child, WCONTINUED)));
	CHECK_EQ(waitpid(child, NULL, WCONTINUED | WNOHANG), 0);

	OK(kill(child, SIGTERM));
	check_report(child, WEXITED, CLD_KILLED, SIGTERM);
}

TEST(a_wait_can_pick_a_process_group)
{
	pid_t inside = SPAWN(_exit(1)), outside = SPAWN(OK(setpgid(0, 0)));
	check_report(outside, WEXITED | WNOWAIT, CLD_EXITED, 0);
	CHECK_EQ(waitpid(0, NULL, 0), inside);
	CHECK_ERRNO(waitpid(0, NULL, 0), ECHILD);
	CHECK_EQ(waitpid(-outside, NULL, 0), outside);
}

TEST(a_child_without_sigchld_needs_wclone_or_wall)
{
	pid_t child = (pid_t)OK(syscall(SYS_clone, 0, NULL, NULL, NULL, 0));
	if (child == 0)
		_exit(2);
	CHECK_ERRNO(waitpid(child, NULL, 0), ECHILD);
	check_report(child, WEXITED | WNOWAIT | __WALL, CLD_EXITED, 2);
	CHECK_EQ(status_of(child, __WCLONE), W_EXITCODE(2, 0));
}

static void *wait_from_thread(void *child)
{
	CHECK_ERRNO(waitpid(*(pid_t *)child, NULL, __WNOTHREAD), ECHILD);
	CHECK_EQ(wait_for(*(pid_t *)child), 8);
	return NULL;
}

TEST(any_thread_may_wait_unless_it_says_wnothread)
{
	pid_t child = SPAWN(_exit(8));
	CHECK_EQ(pthread_join(start_thread(wait_from_thread, &child), NULL), 0);
}

TEST(ignoring_sigchld_leaves_no_zombie)
{
	signal(SIGCHLD, SIG_IGN);
	pid_t child = SPAWN(sleep_ms(10));
	CHECK_ERRNO(wait(NULL), ECHILD);
	/* Linux wakes the parent just before the child lets go of its id. */
	while (getpgid(child) >= 0)
		sleep_ms(1);
	CHECK_EQ(errno, ESRCH);
}

TEST(a_handler_interrupts_a_wait)
{
	OK(sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = do_nothing }, NULL));
	pid_t self = getpid(), child = SPAWN(for (; kill(self, SIGUSR1) == 0;) sleep_ms(10));
	CHECK_ERRNO(wait(NULL), EINTR);
	end_child(child);
}

TEST(a_bad_status_pointer_still_reaps)
{
	pid_t child = SPAWN(_exit(0));
	CHECK_ERRNO(syscall(SYS_wait4, child, 8, 0, NULL), EFAULT);
	CHECK_ERRNO(wait(NULL), ECHILD);
}

TEST(a_childs_descriptors_are_closed_before_it_is_reported)
{
	int ends[2];
	char byte;
	OK(pipe2(ends, O_NONBLOCK));
	pid_t child = SPAWN(sleep_ms(5));
	close(ends[1]);
	CHECK_EQ(wait_for(child), 0);
	CHECK_EQ(read(ends[0], &byte, 1), 0);
}

TEST(setsid_makes_a_session_and_a_group)
{
	CHECK_ERRNO(setsid(), EPERM);
	pid_t old_group = getpgrp();
	IN_CHILD({
		CHECK_EQ(setsid(), getpid());
		CHECK_EQ(getsid(0), getpid());
		CHECK_EQ(getpgrp(), getpid());
		CHECK_ERRNO(setpgid(0, 0), EPERM);
		IN_CHILD(CHECK_ERRNO(setpgid(0, old_group), EPERM));
	});
}

TEST(setpgid_moves_only_the_caller_or_its_child)
{
	CHECK_ERRNO(setpgid(0, -1), EINVAL);
	CHECK_ERRNO(setpgid(getppid(), 0), ESRCH);
	CHECK_ERRNO(setpgid(0, NO_SUCH_PID), EPERM);
	CHECK_ERRNO(getsid(NO_SUCH_PID), ESRCH);
	pid_t child = SPAWN(pause());
	OK(setpgid(child, 0));
	CHECK_EQ(getpgid(child), child);
	OK(setpgid(child, getpgrp()));
	CHECK_EQ(getpgid(child), getpgrp());
	CHECK_ERRNO(setpgid(0, child), EPERM);
	end_child(child);
}

TEST(a_group_outlives_its_leader)
{
	pid_t leader = SPAWN(pause()), member = SPAWN(pause()), latecomer = SPAWN(pause());
	OK(setpgid(leader, leader));
	OK(setpgid(member, leader));
	end_child(leader);
	OK(setpgid(latecomer, leader));
	OK(kill(-leader, SIGTERM));
	CHECK_EQ(wait_for(member), 128 + SIGTERM);
	CHECK_EQ(wait_for(latecomer), 128 + SIGTERM);
}

HELPER(announce_and_pause)
{
	gate_open((struct gate){ .write_end = STDOUT_FILENO });
	return pause();
}

TEST(a_child_that_executions_cannot_be_moved)
{
	struct gate running = gate_new();
	pid_t child = SPAWN({
		OK(dup2(running.write_end, STDOUT_FILENO));
		OK(execl(test_program, test_program, "--helper", "announce_and_pause", NULL));
	});
	gate_wait(running);
	CHECK_ERRNO(setpgid(child, child), EACCES);
	end_child(child);
}

TEST(a_stopped_group_is_hung_up_when_it_is_orphaned)
{
	OK(prctl(PR_SET_CHILD_SUBREAPER, 1));
	IN_CHILD({
		OK(setsid());
		pid_t job = SPAWN({
			OK(setpgid(0, 0));
			raise(SIGSTOP);
		});
		CHECK(WIFSTOPPED(status_of(job, WUNTRACED)));
	});
	int status;
	OK(wait(&status));
	CHECK_EQ(status, SIGHUP);
}

TEST(an_orphaned_group_is_not_stopped_from_the_keyboard)
{
	pid_t child = SPAWN({
		OK(setsid());
		raise(SIGTSTP);
	});
	CHECK_EQ(status_of(child, WUNTRACED), 0);
}
