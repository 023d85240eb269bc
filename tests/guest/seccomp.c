/* Seccomp filters and strict mode. */
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "tests/guest/children.h"

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN(verdict) BPF_STMT(BPF_RET | BPF_K, verdict)
#define ALLOW RETURN(SECCOMP_RET_ALLOW)
#define ONLY_FOR(number) LOAD(nr), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 1, 0), ALLOW
#define INSTALL(flags, ...) \
	install(flags, (struct sock_filter[]){ __VA_ARGS__ }, sizeof((struct sock_filter[]){ __VA_ARGS__ }))

static long install(unsigned flags, struct sock_filter *code, size_t bytes)
{
	OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags,
		       &(struct sock_fprog){ bytes / sizeof(*code), code });
}

TEST(a_filter_sees_even_the_cheapest_calls_and_passes_to_children)
{
	OK(INSTALL(0, ONLY_FOR(SYS_getuid), RETURN(SECCOMP_RET_ERRNO | EDOM)));
	CHECK_EQ(prctl(PR_GET_SECCOMP), SECCOMP_MODE_FILTER);
	for (int i = 0; i < 1000; i++)
		CHECK_ERRNO(syscall(SYS_getuid), EDOM);
	IN_CHILD(CHECK_ERRNO(syscall(SYS_getuid), EDOM));
	CHECK(strstr(read_file("/proc/self/status"), "Seccomp:\t2\n"));
}

TEST(a_filter_computes_with_the_arguments_of_each_call)
{
	OK(INSTALL(0, ONLY_FOR(SYS_getppid), LOAD(args[1]), BPF_STMT(BPF_ST, 3),
		   BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, 0, 1, 0), ALLOW, BPF_STMT(BPF_LDX | BPF_MEM, 3), LOAD(args[0]),
		   BPF_STMT(BPF_ALU | BPF_DIV | BPF_X, 0), BPF_STMT(BPF_ALU | BPF_OR | BPF_K, SECCOMP_RET_ERRNO),
		   BPF_STMT(BPF_RET | BPF_A, 0)));
	OK(syscall(SYS_getppid, 0, 0));
	CHECK_ERRNO(syscall(SYS_getppid, 42, 6), 7);
}

TEST(unsound_programs_are_refused)
{
	CHECK_ERRNO(INSTALL(0, LOAD(nr)), EINVAL);
	CHECK_ERRNO(INSTALL(0, BPF_STMT(BPF_JMP | BPF_JA, 1), ALLOW), EINVAL);
	CHECK_ERRNO(INSTALL(0, BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 0, 1), ALLOW), EINVAL);
	CHECK_ERRNO(INSTALL(0, BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 64), ALLOW), EINVAL);
	CHECK_ERRNO(INSTALL(0, BPF_STMT(BPF_LD | BPF_B | BPF_ABS, 0), ALLOW), EINVAL);
	CHECK_ERRNO(INSTALL(0, BPF_STMT(BPF_ALU | BPF_DIV | BPF_K, 0), ALLOW), EINVAL);
	CHECK_ERRNO(INSTALL(0, BPF_STMT(BPF_ST, 16), ALLOW), EINVAL);
	CHECK_ERRNO(INSTALL(0, BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 0, 1), BPF_STMT(BPF_ST, 0),
			    BPF_STMT(BPF_LD | BPF_MEM, 0), ALLOW),
		    EINVAL);
}

TEST(the_harshest_verdict_wins_and_among_equals_the_newest)
{
	OK(INSTALL(0, ONLY_FOR(SYS_getppid), RETURN(SECCOMP_RET_ERRNO | EDOM)));
	OK(INSTALL(0, ONLY_FOR(SYS_getppid), RETURN(SECCOMP_RET_ERRNO | ERANGE)));
	OK(INSTALL(0, ONLY_FOR(SYS_getppid), RETURN(SECCOMP_RET_TRACE)));
	CHECK_ERRNO(syscall(SYS_getppid), ERANGE);
	OK(INSTALL(0, ONLY_FOR(SYS_getppid), RETURN(SECCOMP_RET_KILL_PROCESS)));
	CHECK_EQ(wait_for(SPAWN(getppid())), 128 + SIGSYS);
}

static void answer_for_the_kernel(int signo, siginfo_t *info, void *context)
{
	bool described = signo == SIGSYS && info->si_syscall == SYS_getppid && info->si_arch == AUDIT_ARCH_X86_64;
	((ucontext_t *)context)->uc_mcontext.gregs[REG_RAX] = described ? info->si_errno : 0;
}

TEST(a_trap_lets_a_handler_answer_the_call)
{
	OK(sigaction(SIGSYS, &(struct sigaction){ .sa_sigaction = answer_for_the_kernel, .sa_flags = SA_SIGINFO },
		     NULL));
	OK(INSTALL(0, ONLY_FOR(SYS_getppid), RETURN(SECCOMP_RET_TRAP | 4321)));
	CHECK_EQ(syscall(SYS_getppid), 4321);
}

static void *call_when_let_through(void *gate)
{
	gate_wait(*(struct gate *)gate);
	syscall(SYS_getuid);
	test_fail(__FILE__, __LINE__, "the thread outlived its call");
}

TEST(a_synchronised_filter_reaches_other_threads_and_can_kill_just_one)
{
	struct gate gate = gate_new();
	pthread_t thread = start_thread(call_when_let_through, &gate);
	CHECK_EQ(INSTALL(SECCOMP_FILTER_FLAG_TSYNC, ONLY_FOR(SYS_getuid), RETURN(SECCOMP_RET_KILL_THREAD)), 0);
	gate_open(gate);
	CHECK_EQ(pthread_join(thread, NULL), 0);
}

TEST(strict_mode_leaves_only_read_write_and_exit)
{
	if (prctl(PR_GET_SECCOMP) != 0)
		test_skip("a filter is on already");
	struct gate gate = gate_new();
	IN_CHILD(OK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT)); gate_open(gate); gate_wait(gate);
		 syscall(SYS_exit, 0));
	CHECK_EQ(wait_for(SPAWN(OK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT)); getpid(); syscall(SYS_exit, 0))),
		 128 + SIGKILL);
}
