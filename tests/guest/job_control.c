/* Controlling terminals, foreground groups and hang-ups. */
#include <signal.h>
#include <sys/wait.h>

#include "tests/guest/terminal.h"

static struct pty pty;

/* Like TEST, but the body runs as the leader of a session that `pty` controls. */
#define SESSION_TEST(name)                                         \
	static void name##_body(void);                             \
	TEST(name)                                                 \
	{                                                          \
		CHECK_EQ(wait_for(start_session(name##_body)), 0); \
	}                                                          \
	static void name##_body(void)

/* Processes outside the test's group are beyond the runner's reach, so each limits its own life. */
static pid_t start(void (*body)(void))
{
	pid_t child = OK(fork());
	if (child == 0) {
		alarm(10);
		body();
		_exit(0);
	}
	return child;
}

static void (*session_body)(void);

static void lead_session(void)
{
	OK(setsid());
	OK(ioctl(pty.slave, TIOCSCTTY, 0));
	session_body();
}

static pid_t start_session(void (*body)(void))
{
	pty = open_pty();
	session_body = body;
	return start(lead_session);
}

static sigset_t only(int signo)
{
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, signo);
	return set;
}

static void block(int signo)
{
	sigset_t set = only(signo);
	OK(sigprocmask(SIG_BLOCK, &set, NULL));
}

static void await(int signo)
{
	sigset_t set = only(signo);
	CHECK_EQ(sigwaitinfo(&set, NULL), signo);
}

static int stop_signal_of(pid_t child)
{
	int status;
	CHECK_EQ(waitpid(child, &status, WUNTRACED), child);
	CHECK(WIFSTOPPED(status));
	return WSTOPSIG(status);
}

static void bring_to_foreground(pid_t job)
{
	OK(tcsetpgrp(pty.slave, job));
	OK(kill(job, SIGCONT));
}

static void take_terminal_by_opening(void)
{
	OK(setsid());
	CHECK_ERRNO(open("/dev/tty", O_RDWR), ENXIO);
	OK(open(ptsname(pty.master), O_RDWR | O_NOCTTY));
	CHECK_ERRNO(tcgetpgrp(pty.slave), ENOTTY);
	OK(open(ptsname(pty.master), O_RDWR));
	CHECK_EQ(tcgetpgrp(pty.slave), getpid());
	CHECK_EQ(tcgetsid(pty.master), getpid());
	put(OK(open("/dev/tty", O_WRONLY)), "hello");
}

TEST(a_session_leader_takes_the_first_terminal_that_it_opens_until_it_exits)
{
	pty = open_pty();
	CHECK_EQ(wait_for(start(take_terminal_by_opening)), 0);
	EXPECT(pty.master, "hello");
	CHECK_EQ(tcgetpgrp(pty.master), 0);
	CHECK_ERRNO(ioctl(pty.slave, TIOCSCTTY, 0), EPERM);
}

static void try_to_take_terminal(void)
{
	OK(setsid());
	CHECK_ERRNO(open("/dev/tty", O_RDWR), ENXIO);
	CHECK_ERRNO(ioctl(pty.slave, TIOCSCTTY, 0), EPERM);
}

SESSION_TEST(a_terminal_and_a_session_belong_only_to_each_other)
{
	CHECK_EQ(wait_for(start(try_to_take_terminal)), 0);
	CHECK_ERRNO(ioctl(open_pty().slave, TIOCSCTTY, 0), EPERM);
	CHECK_ERRNO(tcsetpgrp(pty.slave, getpgid(getppid())), EPERM);
	CHECK_ERRNO(tcsetpgrp(pty.slave, -1), EINVAL);
}

SESSION_TEST(keys_and_resizing_signal_the_foreground_group)
{
	block(SIGINT), block(SIGQUIT), block(SIGTSTP), block(SIGWINCH);
	put(pty.master, "\3");
	await(SIGINT);
	put(pty.master, "\34");
	await(SIGQUIT);
	put(pty.master, "\32");
	await(SIGTSTP);
	OK(ioctl(pty.master, TIOCSWINSZ, &(struct winsize){ .ws_row = 1 }));
	await(SIGWINCH);
}

static void read_in_background(void)
{
	OK(setpgid(0, 0));
	CHECK_STR(get(pty.slave), "line\n");
}

SESSION_TEST(a_background_reader_stops_until_it_is_in_the_foreground)
{
	pid_t job = start(read_in_background);
	CHECK_EQ(stop_signal_of(job), SIGTTIN);
	bring_to_foreground(job);
	put(pty.master, "\32");
	CHECK_EQ(stop_signal_of(job), SIGTSTP);
	OK(kill(job, SIGCONT));
	put(pty.master, "line\n");
	CHECK_EQ(wait_for(job), 0);
}

static void write_in_background(void)
{
	OK(setpgid(0, 0));
	put(pty.slave, "x");
}

SESSION_TEST(a_background_writer_stops_only_with_tostop)
{
	CHECK_EQ(wait_for(start(write_in_background)), 0);
	toggle_local_flags(pty.slave, TOSTOP);
	pid_t job = start(write_in_background);
	CHECK_EQ(stop_signal_of(job), SIGTTOU);
	bring_to_foreground(job);
	CHECK_EQ(wait_for(job), 0);
	EXPECT(pty.master, "xx");
}

static void configure_in_background(void)
{
	OK(setpgid(0, 0));
	toggle_local_flags(pty.slave, ECHO);
}

SESSION_TEST(a_background_change_of_settings_stops_and_fails_in_an_orphaned_group)
{
	pid_t job = start(configure_in_background);
	CHECK_EQ(stop_signal_of(job), SIGTTOU);
	bring_to_foreground(job);
	CHECK_EQ(wait_for(job), 0);

	char byte;
	CHECK_ERRNO(read(pty.slave, &byte, 1), EIO);
	CHECK_ERRNO(tcflush(pty.slave, TCIFLUSH), EIO);
	CHECK_ERRNO(tcsetpgrp(pty.slave, getpid()), ENOTTY);
	block(SIGTTOU);
	OK(tcsetpgrp(pty.slave, getpid()));
}

static void read_with_signal_ignored(void)
{
	char byte;
	OK(setpgid(0, 0));
	signal(SIGTTIN, SIG_IGN);
	CHECK_ERRNO(read(pty.slave, &byte, 1), EIO);
}

SESSION_TEST(a_background_reader_that_cannot_be_stopped_fails)
{
	CHECK_EQ(wait_for(start(read_with_signal_ignored)), 0);
}

SESSION_TEST(a_leader_that_gives_up_its_terminal_hangs_up_the_foreground)
{
	block(SIGHUP);
	OK(ioctl(pty.slave, TIOCNOTTY));
	await(SIGHUP);
	CHECK_ERRNO(open("/dev/tty", O_RDWR), ENXIO);
	CHECK_ERRNO(ioctl(pty.slave, TIOCNOTTY), ENOTTY);
}

static void find_no_terminal(void)
{
	CHECK_ERRNO(open("/dev/tty", O_RDWR), ENXIO);
}

static void give_up_terminal(void)
{
	OK(ioctl(pty.slave, TIOCNOTTY));
	find_no_terminal();
	CHECK_EQ(wait_for(start(find_no_terminal)), 0);
}

SESSION_TEST(another_process_gives_up_the_terminal_only_for_itself_and_its_children)
{
	CHECK_EQ(wait_for(start(give_up_terminal)), 0);
	OK(open("/dev/tty", O_RDWR));
}

static void announce_and_pause(void)
{
	close(pty.master);
	put(pty.slave, "ready");
	pause();
}

TEST(closing_the_master_hangs_up_the_leader)
{
	pid_t leader = start_session(announce_and_pause);
	EXPECT(pty.master, "ready");
	close(pty.master);
	CHECK_EQ(wait_for(leader), 128 + SIGHUP);
}

static void report_hang_up(void)
{
	await(SIGHUP);
	put(pty.slave, "hung up");
}

static void leave_a_child_behind(void)
{
	block(SIGHUP);
	start(report_hang_up);
}

TEST(the_leaders_exit_hangs_up_the_foreground_group)
{
	CHECK_EQ(wait_for(start_session(leave_a_child_behind)), 0);
	EXPECT(pty.master, "hung up");
}
