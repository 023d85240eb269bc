/* Actions, masks, queueing and the choice of thread. */
#include <fcntl.h>
#include <linux/sched.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

#include "tests/guest/signals.h"

#define NOBODY 65534

TEST(a_handler_learns_the_sender)
{
	handle(SIGUSR1, record_signal, 0);
	OK(kill(getpid(), SIGUSR1));
	CHECK_EQ(seen.count, 1);
	CHECK_EQ(seen.info.si_code, SI_USER);
	CHECK_EQ(seen.info.si_pid, getpid());
	CHECK_EQ(seen.info.si_uid, getuid());
	OK(tgkill(getpid(), gettid(), SIGUSR1));
	CHECK_EQ(seen.info.si_code, SI_TKILL);
}

TEST(default_actions_kill_or_ignore)
{
	OK(setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 }));
	const int fatal[] = { SIGHUP, SIGQUIT, SIGKILL, SIGTERM, SIGSYS, SIGRTMAX };
	for (size_t i = 0; i < sizeof(fatal) / sizeof(*fatal); i++) {
		pid_t child = start_child(pause_forever);
		OK(kill(child, fatal[i]));
		CHECK_EQ(wait_for(child), KILLED_BY(fatal[i]));
	}
	CHECK(raise(SIGCHLD) == 0 && raise(SIGURG) == 0 && raise(SIGWINCH) == 0 && raise(SIGCONT) == 0);
}

TEST(bad_arguments_are_refused)
{
	uint64_t words[4] = { 0 };
	CHECK_ERRNO(syscall(SYS_rt_sigaction, 0, NULL, words, 8), EINVAL);
	CHECK_ERRNO(syscall(SYS_rt_sigaction, 65, NULL, words, 8), EINVAL);
	CHECK_ERRNO(syscall(SYS_rt_sigaction, SIGKILL, words, NULL, 8), EINVAL);
	CHECK_ERRNO(syscall(SYS_rt_sigaction, SIGUSR1, words, NULL, 4), EINVAL);
	CHECK_ERRNO(syscall(SYS_rt_sigaction, SIGUSR1, BAD_POINTER, NULL, 8), EFAULT);
	CHECK_ERRNO(syscall(SYS_rt_sigprocmask, 3, words, NULL, 8), EINVAL);
	CHECK_ERRNO(syscall(SYS_rt_sigprocmask, SIG_BLOCK, BAD_POINTER, NULL, 8), EFAULT);
	CHECK_ERRNO(syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, BAD_POINTER, 8), EFAULT);
	CHECK_ERRNO(syscall(SYS_rt_sigpending, words, 9), EINVAL);
	CHECK_ERRNO(syscall(SYS_rt_sigsuspend, words, 4), EINVAL);
	CHECK_ERRNO(syscall(SYS_rt_sigtimedwait, words, NULL, &(struct timespec){ .tv_nsec = -1 }, 8), EINVAL);
	CHECK_ERRNO(kill(getpid(), 65), EINVAL);
	CHECK_ERRNO(kill(getpid(), -1), EINVAL);
	CHECK_ERRNO(kill(INT32_MAX, 0), ESRCH);
	CHECK_ERRNO(kill(INT32_MIN, 0), ESRCH);
	CHECK_ERRNO(tgkill(0, gettid(), 0), EINVAL);
	CHECK_ERRNO(tgkill(getppid(), gettid(), 0), ESRCH);
}

TEST(kill_and_stop_cannot_be_blocked)
{
	sigset_t all;
	sigfillset(&all);
	OK(sigprocmask(SIG_SETMASK, &all, NULL));
	CHECK(is_blocked(SIGTERM) && !is_blocked(SIGKILL) && !is_blocked(SIGSTOP));
}

TEST(standard_signals_merge_and_arrive_on_unblocking)
{
	handle(SIGUSR1, record_signal, 0);
	/* Enough rounds for the call site to have become hot. */
	for (int round = 0; round < 300; round++) {
		block(SIGUSR1);
		CHECK(kill(getpid(), SIGUSR1) == 0 && kill(getpid(), SIGUSR1) == 0);
		CHECK(is_pending(SIGUSR1));
		CHECK_EQ(seen.count, round);
		unblock(SIGUSR1);
		CHECK_EQ(seen.count, round + 1);
	}
}

TEST(real_time_signals_queue_by_number_then_age)
{
	sigset_t both = set_of(SIGRTMIN);
	sigaddset(&both, SIGRTMIN + 1);
	OK(sigprocmask(SIG_BLOCK, &both, NULL));
	for (int i = 0; i < 40; i++)
		OK(sigqueue(getpid(), SIGRTMIN + 1 - i / 20, (union sigval){ .sival_int = (i + 20) % 40 }));
	for (int i = 0; i < 40; i++) {
		siginfo_t info;
		CHECK_EQ(sigwaitinfo(&both, &info), SIGRTMIN + i / 20);
		CHECK(info.si_code == SI_QUEUE && info.si_value.sival_int == i);
	}
	CHECK_ERRNO(sigtimedwait(&both, NULL, &(struct timespec){ .tv_nsec = MS }), EAGAIN);
}

TEST(the_pending_limit_stops_sigqueue_but_not_kill)
{
	OK(setrlimit(RLIMIT_SIGPENDING, &(struct rlimit){ 0 }));
	block(SIGRTMIN);
	CHECK_ERRNO(sigqueue(getpid(), SIGRTMIN, (union sigval){ 0 }), EAGAIN);
	OK(kill(getpid(), SIGRTMIN));
	CHECK_EQ(await(SIGRTMIN).si_pid, 0);
}

TEST(ignoring_discards_a_pending_signal_but_a_blocked_one_still_queues)
{
	block(SIGUSR1);
	raise(SIGUSR1);
	signal(SIGUSR1, SIG_IGN);
	CHECK(!is_pending(SIGUSR1));
	raise(SIGUSR1);
	CHECK(is_pending(SIGUSR1));
}

static void note_mask(int signo, siginfo_t *info, void *context)
{
	(void)info, (void)context;
	seen.count = is_blocked(signo) + 2 * is_blocked(SIGUSR2);
}

TEST(a_handler_runs_under_its_mask)
{
	struct sigaction action = { .sa_sigaction = note_mask, .sa_mask = set_of(SIGUSR2), .sa_flags = SA_SIGINFO };
	OK(sigaction(SIGUSR1, &action, NULL));
	raise(SIGUSR1);
	CHECK_EQ(seen.count, 3);
	CHECK(!is_blocked(SIGUSR1) && !is_blocked(SIGUSR2));
	handle(SIGUSR1, note_mask, SA_NODEFER | SA_RESETHAND);
	raise(SIGUSR1);
	CHECK_EQ(seen.count, 0);
	CHECK(signal(SIGUSR1, SIG_IGN) == SIG_DFL);
}

TEST(a_temporary_mask_is_undone_after_the_handler)
{
	sigset_t other = set_of(SIGUSR2);
	handle(SIGUSR1, note_mask, SA_RESTART);
	block(SIGUSR1);
	raise(SIGUSR1);
	CHECK_ERRNO(sigsuspend(&other), EINTR);
	CHECK_EQ(seen.count, 3);
	CHECK(is_blocked(SIGUSR1) && !is_blocked(SIGUSR2));
	raise(SIGUSR1);
	CHECK_ERRNO(ppoll(NULL, 0, NULL, &other), EINTR);
	CHECK(is_blocked(SIGUSR1) && !is_blocked(SIGUSR2) && !is_pending(SIGUSR1));
}

static int feed[2];

static void feed_on_third_signal(int signo, siginfo_t *info, void *context)
{
	record_signal(signo, info, context);
	if (seen.count == 3)
		CHECK_EQ(write(feed[1], "x", 1), 1);
}

TEST(sa_restart_restarts_a_read_but_not_pause)
{
	char byte;
	OK(pipe(feed));
	keep_interrupting(0);
	CHECK_ERRNO(read(feed[0], &byte, 1), EINTR);
	handle(SIGALRM, feed_on_third_signal, SA_RESTART);
	seen.count = 0;
	CHECK_EQ(read(feed[0], &byte, 1), 1);
	CHECK_ERRNO(pause(), EINTR);
	sigset_t other = set_of(SIGUSR1);
	CHECK_ERRNO(sigwaitinfo(&other, NULL), EINTR);
}

static void *take_one_signal(void *unused)
{
	(void)unused;
	sigset_t none;
	sigemptyset(&none);
	CHECK_ERRNO(sigsuspend(&none), EINTR);
	return (void *)(long)gettid();
}

TEST(a_process_signal_goes_to_a_thread_that_does_not_block_it)
{
	handle(SIGUSR1, record_signal, 0);
	block(SIGUSR1);
	pthread_t thread = start_thread(take_one_signal, NULL);
	sleep_ms(10);
	OK(kill(getpid(), SIGUSR1));
	long tid = join(thread);
	CHECK_EQ(seen.tid, tid);
}

static void *wait_for_usr1(void *unused)
{
	(void)unused;
	return (void *)(long)await(SIGUSR1).si_code;
}

TEST(a_thread_signal_waits_for_its_own_thread)
{
	block(SIGUSR1);
	raise(SIGUSR1);
	pthread_t thread = start_thread(wait_for_usr1, NULL);
	sleep_ms(10);
	OK(kill(getpid(), SIGUSR1));
	CHECK_EQ(join(thread), SI_USER);
	CHECK_EQ(await(SIGUSR1).si_code, SI_TKILL);
}

static void *send_one_at_a_time(void *done)
{
	block(SIGUSR1);
	for (int sent = 0; sent < 200; sent++) {
		OK(kill(getpid(), SIGUSR1));
		while (seen.count == sent)
			sched_yield();
	}
	*(volatile bool *)done = true;
	return NULL;
}

TEST(no_signal_is_lost_while_the_mask_keeps_changing)
{
	volatile bool done = false;
	handle(SIGUSR1, record_signal, 0);
	pthread_t thread = start_thread(send_one_at_a_time, (void *)&done);
	while (!done) {
		block(SIGUSR1);
		int before = seen.count;
		sched_yield();
		CHECK_EQ(seen.count, before);
		unblock(SIGUSR1);
	}
	join(thread);
}

static void *kill_own_process(void *unused)
{
	(void)unused;
	sleep_ms(10);
	kill(getpid(), SIGTERM);
	pause_forever();
	return NULL;
}

static void leave_a_thread_behind(void)
{
	start_thread(kill_own_process, NULL);
	syscall(SYS_exit, 0);
}

TEST(a_process_takes_signals_after_its_first_thread_has_left)
{
	CHECK_EQ(wait_for(start_child(leave_a_thread_behind)), KILLED_BY(SIGTERM));
}

HELPER(check_signals_after_exec)
{
	stack_t stack;
	OK(sigaltstack(NULL, &stack));
	CHECK(stack.ss_flags & SS_DISABLE);
	CHECK(is_blocked(SIGHUP) && is_pending(SIGHUP));
	CHECK(signal(SIGUSR1, SIG_DFL) == SIG_DFL && signal(SIGUSR2, SIG_DFL) == SIG_IGN);
	return 0;
}

TEST(exec_forgets_handlers_and_keeps_the_rest)
{
	static char room[65536];
	OK(sigaltstack(&(stack_t){ .ss_sp = room, .ss_size = sizeof(room) }, NULL));
	handle(SIGUSR1, record_signal, 0);
	signal(SIGUSR2, SIG_IGN);
	block(SIGHUP);
	raise(SIGHUP);
	OK(execl(test_program, test_program, "--helper", "check_signals_after_exec", NULL));
}

static void check_inheritance(void)
{
	CHECK(is_blocked(SIGUSR1) && !is_pending(SIGUSR1));
	CHECK(signal(SIGUSR2, SIG_DFL) == SIG_IGN);
}

TEST(fork_copies_mask_and_actions_but_nothing_pending)
{
	block(SIGUSR1);
	OK(kill(getpid(), SIGUSR1));
	signal(SIGUSR2, SIG_IGN);
	CHECK_EQ(wait_for(start_child(check_inheritance)), 0);
	CHECK(signal(SIGUSR2, SIG_DFL) == SIG_IGN);
}

static int ignore_usr1(void *unused)
{
	(void)unused;
	return signal(SIGUSR1, SIG_IGN) == SIG_ERR;
}

TEST(clone_can_share_or_clear_the_handlers)
{
	static char stack[65536];
	CHECK_EQ(wait_for(OK(clone(ignore_usr1, stack + sizeof(stack), CLONE_VM | CLONE_SIGHAND | SIGCHLD, NULL))), 0);
	CHECK(signal(SIGUSR1, SIG_DFL) == SIG_IGN);

	handle(SIGUSR1, record_signal, 0);
	struct clone_args arguments = { .flags = CLONE_CLEAR_SIGHAND, .exit_signal = SIGCHLD };
	long child = syscall(SYS_clone3, &arguments, sizeof(arguments));
	if (child < 0 && errno == ENOSYS)
		test_skip("clone3 is filtered out");
	if (OK(child) == 0)
		_exit(signal(SIGUSR1, SIG_IGN) != SIG_DFL);
	CHECK_EQ(wait_for((pid_t)child), 0);
}

TEST(a_sender_cannot_pose_as_the_kernel_to_others)
{
	pid_t child = start_child(pause_forever);
	siginfo_t info = { .si_code = SI_KERNEL };
	CHECK_ERRNO(syscall(SYS_rt_sigqueueinfo, child, SIGUSR1, &info), EPERM);
	CHECK_ERRNO(syscall(SYS_rt_tgsigqueueinfo, child, child, SIGUSR1, &info), EPERM);
	block(SIGUSR1);
	OK(syscall(SYS_rt_tgsigqueueinfo, getpid(), gettid(), SIGUSR1, &info));
	CHECK_EQ(await(SIGUSR1).si_code, SI_KERNEL);
}

static void signal_parent_as_nobody(void)
{
	CHECK_EQ(setuid(NOBODY), 0);
	CHECK_ERRNO(kill(getppid(), 0), EPERM);
	CHECK_ERRNO(tgkill(getppid(), getppid(), SIGURG), EPERM);
	OK(kill(getppid(), SIGCONT));
}

TEST(another_user_may_send_only_sigcont_within_the_session)
{
	if (setresuid(-1, -1, NOBODY) != 0 || setresuid(0, 0, 0) != 0)
		test_skip("needs to change users");
	CHECK_EQ(wait_for(start_child(signal_parent_as_nobody)), 0);
}

TEST(a_group_signal_reaches_every_member)
{
	pid_t first = start_child(pause_forever), second = start_child(pause_forever);
	CHECK(setpgid(first, first) == 0 && setpgid(second, first) == 0);
	OK(kill(-first, SIGTERM));
	CHECK(wait_for(first) == KILLED_BY(SIGTERM) && wait_for(second) == KILLED_BY(SIGTERM));
	CHECK_ERRNO(kill(-first, 0), ESRCH);
}

TEST(signalfd_reads_pending_signals_of_its_set)
{
	sigset_t set = set_of(SIGRTMIN);
	struct signalfd_siginfo records[3];
	block(SIGRTMIN);
	block(SIGUSR1);
	int fd = OK(signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC));
	CHECK_EQ(fcntl(fd, F_GETFD), FD_CLOEXEC);
	raise(SIGUSR1);
	CHECK_ERRNO(read(fd, records, sizeof(records)), EAGAIN);
	for (int i = 0; i < 2; i++)
		OK(sigqueue(getpid(), SIGRTMIN, (union sigval){ .sival_int = 7 + i }));
	CHECK_ERRNO(read(fd, records, sizeof(*records) - 1), EINVAL);
	CHECK_EQ(read(fd, records, sizeof(records)), 2 * sizeof(*records));
	CHECK(records[0].ssi_int == 7 && records[1].ssi_int == 8 && (pid_t)records[1].ssi_pid == getpid());

	set = set_of(SIGUSR1);
	CHECK_EQ(signalfd(fd, &set, 0), fd);
	CHECK_EQ(read(fd, records, sizeof(records)), sizeof(*records));
	CHECK_EQ(records[0].ssi_signo, SIGUSR1);
	CHECK_ERRNO(write(fd, records, sizeof(records)), EINVAL);
	CHECK_ERRNO(signalfd(OK(open(".", O_RDONLY)), &set, 0), EINVAL);
	CHECK_ERRNO(signalfd(-1, &set, 1), EINVAL);
}

static void exit_with_seven_soon(void)
{
	sleep_ms(10);
	_exit(7);
}

TEST(signalfd_wakes_epoll_for_a_child_and_for_a_timer)
{
	sigset_t set = set_of(SIGCHLD);
	sigaddset(&set, SIGALRM);
	OK(sigprocmask(SIG_BLOCK, &set, NULL));
	int fd = OK(signalfd(-1, &set, 0)), epoll = OK(epoll_create1(0));
	struct epoll_event event = { .events = EPOLLIN };
	OK(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event));

	pid_t child = start_child(exit_with_seven_soon);
	struct signalfd_siginfo record;
	CHECK_EQ(epoll_wait(epoll, &event, 1, -1), 1);
	CHECK_EQ(read(fd, &record, sizeof(record)), sizeof(record));
	CHECK((pid_t)record.ssi_pid == child && record.ssi_code == CLD_EXITED && record.ssi_status == 7);
	ualarm(5000, 0);
	CHECK_EQ(epoll_wait(epoll, &event, 1, -1), 1);
}
