/* Making processes and threads, and how they end. */
#include <fcntl.h>
#include <fenv.h>
#include <linux/sched.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "tests/guest/children.h"

static pid_t raw_clone(unsigned long flags, int *parent_tid, int *child_tid)
{
	return (pid_t)syscall(SYS_clone, flags, NULL, parent_tid, child_tid, 0);
}

static long raw_clone3(void *args, size_t size)
{
	return syscall(SYS_clone3, args, size);
}

TEST(a_child_has_its_own_id_and_knows_its_parent)
{
	pid_t parent = getpid();
	IN_CHILD({
		CHECK(getpid() != parent);
		CHECK_EQ(gettid(), getpid());
		CHECK_EQ(getppid(), parent);
	});
}

TEST(a_child_gets_a_copy_of_memory)
{
	static volatile int value = 1;
	IN_CHILD({
		CHECK_EQ(value, 1);
		value = 2;
	});
	CHECK_EQ(value, 1);
}

TEST(a_child_inherits_the_rounding_mode)
{
	CHECK_EQ(fesetround(FE_UPWARD), 0);
	unsigned control = __builtin_ia32_stmxcsr();
	IN_CHILD({
		CHECK_EQ(fegetround(), FE_UPWARD);
		CHECK_EQ(__builtin_ia32_stmxcsr(), control);
	});
}

TEST(only_the_low_byte_of_an_exit_code_is_kept)
{
	CHECK_EQ(wait_for(SPAWN(_exit(0x1234))), 0x34);
}

static int sleep_then_set(void *flag)
{
	sleep_ms(20);
	*(volatile int *)flag = 1;
	return 0;
}

TEST(a_vfork_parent_sleeps_until_its_child_has_left_their_memory)
{
	static char stack[65536] __attribute__((aligned(16)));
	int flag = 0;
	pid_t child = OK(clone(sleep_then_set, stack + sizeof(stack), CLONE_VM | CLONE_VFORK | SIGCHLD, &flag));
	CHECK_EQ(flag, 1);
	CHECK_EQ(wait_for(child), 0);
}

TEST(a_vfork_parent_can_be_killed)
{
	struct gate started = gate_new(), finish = gate_new();
	pid_t parent = SPAWN({
		if (raw_clone(CLONE_VFORK | SIGCHLD, NULL, NULL) == 0) {
			gate_open(started);
			gate_wait(finish);
		}
	});
	gate_wait(started);
	OK(kill(parent, SIGKILL));
	CHECK_EQ(wait_for(parent), 128 + SIGKILL);
	gate_open(finish);
}

TEST(clone_stores_the_childs_id_for_both)
{
	int in_parent = 0, in_child = 0;
	pid_t child = OK(raw_clone(CLONE_PARENT_SETTID | CLONE_CHILD_SETTID | SIGCHLD, &in_parent, &in_child));
	if (child == 0)
		_exit(in_child != getpid());
	CHECK_EQ(in_parent, child);
	CHECK_EQ(in_child, 0);
	CHECK_EQ(wait_for(child), 0);
}

/* Whether a child made with `flags` that closes a descriptor and sets the umask does so for its parent. */
static void check_sharing(unsigned long flags, int unshared, bool shares_files, bool shares_fs)
{
	int fd = OK(open(".", O_RDONLY));
	umask(022);
	pid_t child = OK(raw_clone(flags | SIGCHLD, NULL, NULL));
	if (child == 0) {
		OK(unshare(unshared));
		umask(077);
		_exit(close(fd));
	}
	CHECK_EQ(wait_for(child), 0);
	CHECK_EQ(close(fd) != 0, shares_files);
	CHECK_EQ(umask(022) == 077, shares_fs);
}

TEST(descriptors_and_folders_are_shared_only_on_request)
{
	check_sharing(0, 0, false, false);
	check_sharing(CLONE_FILES, 0, true, false);
	check_sharing(CLONE_FS, 0, false, true);
}

TEST(unshare_ends_sharing)
{
	check_sharing(CLONE_FILES | CLONE_FS, CLONE_FILES, false, true);
	check_sharing(CLONE_FILES | CLONE_FS, CLONE_FS, true, false);
	CHECK_ERRNO(unshare(CLONE_VFORK), EINVAL);
}

TEST(clone_parent_makes_a_sibling)
{
	pid_t self = getpid();
	IN_CHILD(if (OK(raw_clone(CLONE_PARENT | SIGCHLD, NULL, NULL)) == 0) _exit(getppid() == self ? 7 : 1));
	int status;
	OK(wait(&status));
	CHECK_EQ(status, W_EXITCODE(7, 0));
}

TEST(clone_refuses_flags_that_contradict)
{
	CHECK_ERRNO(raw_clone(CLONE_THREAD, NULL, NULL), EINVAL);
	CHECK_ERRNO(raw_clone(CLONE_SIGHAND, NULL, NULL), EINVAL);
	CHECK_ERRNO(raw_clone(CLONE_FS | CLONE_NEWNS, NULL, NULL), EINVAL);
}

TEST(an_ordinary_user_cannot_make_namespaces)
{
	become_ordinary_user();
	CHECK_ERRNO(raw_clone(CLONE_NEWPID | SIGCHLD, NULL, NULL), EPERM);
	CHECK_ERRNO(unshare(CLONE_NEWUTS), EPERM);
}

TEST(clone3_checks_its_arguments)
{
	struct {
		struct clone_args args;
		uint64_t future;
	} longer = { .args.exit_signal = SIGCHLD, .future = 1 };
	if (raw_clone3(&longer, 0) < 0 && errno == ENOSYS)
		test_skip("clone3 is filtered out");
	CHECK_ERRNO(raw_clone3(&longer, CLONE_ARGS_SIZE_VER0 - 1), EINVAL);
	CHECK_ERRNO(raw_clone3(&longer, sizeof(longer)), E2BIG);
	CHECK_ERRNO(raw_clone3(NULL, sizeof(longer)), EFAULT);
	CHECK_ERRNO(raw_clone3(&(struct clone_args){ .exit_signal = 1000 }, sizeof(struct clone_args)), EINVAL);
	CHECK_ERRNO(raw_clone3(&(struct clone_args){ .stack_size = 4096 }, sizeof(struct clone_args)), EINVAL);

	longer.future = 0;
	pid_t child = (pid_t)OK(raw_clone3(&longer, sizeof(longer)));
	if (child == 0)
		_exit(5);
	CHECK_EQ(wait_for(child), 5);
}

static void *report_ids(void *ids)
{
	((pid_t *)ids)[0] = getpid();
	((pid_t *)ids)[1] = gettid();
	return NULL;
}

TEST(a_thread_shares_the_pid_and_has_its_own_tid)
{
	pid_t ids[2];
	CHECK_EQ(pthread_join(start_thread(report_ids, ids), NULL), 0);
	CHECK_EQ(ids[0], getpid());
	CHECK(ids[1] > 0 && ids[1] != gettid());
}

TEST(exit_group_ends_sleeping_and_running_threads)
{
	pid_t child = SPAWN({
		start_thread(pause_forever, NULL);
		start_thread(spin_forever, NULL);
		sleep_ms(10);
		_exit(3);
	});
	CHECK_EQ(wait_for(child), 3);
}

static void *outlive(void *leader)
{
	CHECK_EQ(pthread_join(*(pthread_t *)leader, NULL), 0);
	_exit(9);
}

TEST(a_process_lives_on_after_its_first_thread)
{
	static pthread_t leader;
	pid_t child = SPAWN({
		leader = pthread_self();
		start_thread(outlive, &leader);
		syscall(SYS_exit, 1);
	});
	CHECK_EQ(wait_for(child), 9);
}

TEST(a_subreaper_adopts_living_and_dead_orphans)
{
	OK(prctl(PR_SET_CHILD_SUBREAPER, 1));
	pid_t self = getpid();
	struct gate orphaned = gate_new();
	IN_CHILD({
		siginfo_t info;
		OK(waitid(P_PID, SPAWN(_exit(1)), &info, WEXITED | WNOWAIT));
		SPAWN({
			gate_wait(orphaned);
			_exit(getppid() == self ? 2 : 0);
		});
	});
	int status;
	OK(wait(&status));
	CHECK_EQ(status, W_EXITCODE(1, 0));
	gate_open(orphaned);
	OK(wait(&status));
	CHECK_EQ(status, W_EXITCODE(2, 0));
}

TEST(the_parent_death_signal_comes_when_the_parent_exits)
{
	OK(prctl(PR_SET_CHILD_SUBREAPER, 1));
	struct gate armed = gate_new();
	IN_CHILD({
		SPAWN({
			OK(prctl(PR_SET_PDEATHSIG, SIGUSR1));
			gate_open(armed);
			pause();
		});
		gate_wait(armed);
	});
	int status;
	OK(wait(&status));
	CHECK_EQ(status, SIGUSR1);
}

static void *spawn_and_leave(void *child)
{
	*(pid_t *)child = SPAWN(sleep_ms(20));
	return NULL;
}

TEST(a_child_outlives_the_thread_that_made_it)
{
	pid_t child;
	CHECK_EQ(pthread_join(start_thread(spawn_and_leave, &child), NULL), 0);
	CHECK_EQ(wait_for(child), 0);
}

TEST(a_pidfd_becomes_readable_when_its_process_ends)
{
	pid_t child = SPAWN(pause());
	struct pollfd ready = { .fd = (int)OK(syscall(SYS_pidfd_open, child, 0)), .events = POLLIN };
	CHECK_EQ(fcntl(ready.fd, F_GETFD), FD_CLOEXEC);
	CHECK_EQ(poll(&ready, 1, 0), 0);
	OK(syscall(SYS_pidfd_send_signal, ready.fd, SIGTERM, NULL, 0));
	CHECK_EQ(poll(&ready, 1, -1), 1);
	CHECK_EQ(wait_for(child), 128 + SIGTERM);
	CHECK_ERRNO(syscall(SYS_pidfd_send_signal, ready.fd, 0, NULL, 0), ESRCH);
}

TEST(pidfd_calls_check_their_arguments)
{
	CHECK_ERRNO(syscall(SYS_pidfd_open, -1, 0), EINVAL);
	CHECK_ERRNO(syscall(SYS_pidfd_open, getpid(), 1), EINVAL);
	CHECK_ERRNO(syscall(SYS_pidfd_open, NO_SUCH_PID, 0), ESRCH);
	CHECK_ERRNO(syscall(SYS_pidfd_send_signal, gate_new().read_end, 0, NULL, 0), EBADF);
}

TEST(clone_gives_a_pidfd_that_can_be_waited_for)
{
	int pidfd = -1;
	pid_t child = OK(raw_clone(CLONE_PIDFD | SIGCHLD, &pidfd, NULL));
	if (child == 0)
		_exit(4);
	siginfo_t info;
	OK(waitid(P_PIDFD, pidfd, &info, WEXITED));
	CHECK_EQ(info.si_pid, child);
	CHECK_EQ(info.si_status, 4);
	CHECK_ERRNO(waitid(P_PIDFD, pidfd, &info, WEXITED), ECHILD);
}

TEST(a_failed_clone_leaves_no_child_and_no_descriptor)
{
	int next_fd = OK(dup(0));
	close(next_fd);
	CHECK_ERRNO(raw_clone(CLONE_PIDFD | SIGCHLD, (int *)8, NULL), EFAULT);
	CHECK_ERRNO(wait(NULL), ECHILD);
	CHECK_EQ(dup(0), next_fd);
}

TEST(a_descriptor_can_be_fetched_through_a_pidfd)
{
	struct gate gate = gate_new();
	int pidfd = (int)OK(syscall(SYS_pidfd_open, getpid(), 0));
	int copy = (int)syscall(SYS_pidfd_getfd, pidfd, gate.write_end, 0);
	if (copy < 0 && errno == EPERM)
		test_skip("pidfd_getfd is filtered out");
	gate_open((struct gate){ .write_end = OK(copy) });
	gate_wait(gate);
	CHECK_ERRNO(syscall(SYS_pidfd_getfd, pidfd, 999, 0), EBADF);
}

TEST(an_unknown_call_gives_enosys)
{
	CHECK_ERRNO(syscall(4000), ENOSYS);
	CHECK_ERRNO(syscall(-1), ENOSYS);
}

TEST(the_upper_half_of_a_call_number_is_ignored)
{
	CHECK_EQ(syscall(1L << 32 | SYS_getppid), getppid());
}

TEST(restart_syscall_with_nothing_to_restart_gives_eintr)
{
	CHECK_ERRNO(syscall(SYS_restart_syscall), EINTR);
}

TEST(the_vsyscall_page_tells_the_time_or_is_absent)
{
	time_t (*vsyscall_time)(time_t *) = (time_t(*)(time_t *))0xffffffffff600400;
	int status = wait_for(SPAWN(CHECK(labs(vsyscall_time(NULL) - time(NULL)) < 10)));
	CHECK(status == 0 || status == 128 + SIGSEGV);
	CHECK_EQ(wait_for(SPAWN(vsyscall_time((time_t *)-4096))), 128 + SIGSEGV);
}
