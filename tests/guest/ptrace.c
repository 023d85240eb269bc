/* Tracing: stops, events, and a tracee's registers and memory. */
#include <elf.h>
#include <fcntl.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>

#include "tests/guest/children.h"

#define CALL_STOP (SIGTRAP | 0x80)
#define EVENT(name) (SIGTRAP | PTRACE_EVENT_##name << 8)
#define BREAKPOINT 0xcc
#define SYSCALL_INSTRUCTION 0x050f

/* A child that is traced, and stopped before the statement. */
#define SPAWN_TRACED(...) \
	stopped_child(SPAWN(OK(ptrace(PTRACE_TRACEME, 0, 0, 0)); OK(kill(getpid(), SIGSTOP)); __VA_ARGS__))

static int next_status(pid_t task)
{
	int status;
	CHECK_EQ(waitpid(task, &status, __WALL), task);
	return status;
}

/* The signal, with any event above it. */
static int next_stop(pid_t task)
{
	int status = next_status(task);
	CHECK(WIFSTOPPED(status));
	return status >> 8;
}

static pid_t stopped_child(pid_t child)
{
	CHECK_EQ(next_stop(child), SIGSTOP);
	return child;
}

static int run_to_stop(enum __ptrace_request request, pid_t task, long signo)
{
	OK(ptrace(request, task, 0, signo));
	return next_stop(task);
}

static int run_to_end(pid_t child)
{
	OK(ptrace(PTRACE_CONT, child, 0, 0));
	return wait_for(child);
}

static struct user_regs_struct registers_of(pid_t task)
{
	struct user_regs_struct regs;
	OK(ptrace(PTRACE_GETREGS, task, 0, &regs));
	return regs;
}

static long message_of(pid_t task)
{
	long message;
	OK(ptrace(PTRACE_GETEVENTMSG, task, 0, &message));
	return message;
}

TEST(a_tracer_suppresses_and_replaces_signals)
{
	pid_t child = SPAWN_TRACED(raise(SIGTERM); raise(SIGURG));
	CHECK_EQ(run_to_stop(PTRACE_CONT, child, 0), SIGTERM);
	siginfo_t info;
	OK(ptrace(PTRACE_GETSIGINFO, child, 0, &info));
	CHECK_EQ(info.si_pid, child);
	CHECK_EQ(run_to_stop(PTRACE_CONT, child, 0), SIGURG);
	CHECK_ERRNO(ptrace(PTRACE_CONT, child, 0, 65), EIO);
	OK(ptrace(PTRACE_CONT, child, 0, SIGUSR1));
	CHECK_EQ(wait_for(child), 128 + SIGUSR1);
}

TEST(even_the_cheapest_calls_stop_and_can_be_changed)
{
	pid_t child = SPAWN_TRACED(_exit(getuid() == 77 && syscall(SYS_close, -1) == 5 ? 0 : 1));
	OK(ptrace(PTRACE_SETOPTIONS, child, 0, PTRACE_O_TRACESYSGOOD));
	struct __ptrace_syscall_info info;
	CHECK_EQ(run_to_stop(PTRACE_SYSCALL, child, 0), CALL_STOP);
	OK(ptrace(PTRACE_GET_SYSCALL_INFO, child, sizeof(info), &info));
	CHECK_EQ(info.op, PTRACE_SYSCALL_INFO_ENTRY);
	CHECK_EQ(info.entry.nr, SYS_getuid);
	CHECK_EQ(registers_of(child).rax, -ENOSYS);
	CHECK_EQ(run_to_stop(PTRACE_SYSCALL, child, 0), CALL_STOP);
	OK(ptrace(PTRACE_GET_SYSCALL_INFO, child, sizeof(info), &info));
	CHECK_EQ(info.op, PTRACE_SYSCALL_INFO_EXIT);
	CHECK_EQ(info.exit.rval, getuid());
	OK(ptrace(PTRACE_POKEUSER, child, offsetof(struct user, regs.rax), 77));

	CHECK_EQ(run_to_stop(PTRACE_SYSCALL, child, 0), CALL_STOP);
	OK(ptrace(PTRACE_POKEUSER, child, offsetof(struct user, regs.orig_rax), -1L));
	OK(ptrace(PTRACE_POKEUSER, child, offsetof(struct user, regs.rax), 5));
	CHECK_EQ(run_to_end(child), 0);
}

static __attribute__((noinline)) void marked_function(void)
{
	__asm__ volatile("nop");
}

TEST(a_breakpoint_hits_and_leaves_the_text_read_only)
{
	pid_t child = SPAWN_TRACED(marked_function(); *(volatile char *)marked_function = 0);
	long word = ptrace(PTRACE_PEEKTEXT, child, marked_function, 0);
	OK(ptrace(PTRACE_POKETEXT, child, marked_function, (word & ~0xffL) | BREAKPOINT));
	marked_function();
	CHECK_EQ(run_to_stop(PTRACE_CONT, child, 0), SIGTRAP);
	struct user_regs_struct regs = registers_of(child);
	CHECK_EQ(--regs.rip, marked_function);
	OK(ptrace(PTRACE_POKETEXT, child, marked_function, word));
	OK(ptrace(PTRACE_SETREGS, child, 0, &regs));
	CHECK_EQ(run_to_stop(PTRACE_CONT, child, 0), SIGSEGV);
}

TEST(a_forced_write_never_reaches_a_file)
{
	write_file("file", "original");
	int fd = OK(open("file", O_RDONLY));
	char *shared = mmap(NULL, 1, PROT_READ, MAP_SHARED, fd, 0),
	     *private = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, fd, 0);
	int memory = OK(open("/proc/self/mem", O_RDWR));
	CHECK_ERRNO(pwrite(memory, "X", 1, (off_t)shared), EIO);
	CHECK_ERRNO(pwrite(memory, "X", 1, 0), EIO);
	pid_t child = SPAWN_TRACED();
	CHECK_ERRNO(ptrace(PTRACE_POKEDATA, child, shared, 0), EIO);
	OK(ptrace(PTRACE_POKEDATA, child, private, 42));
	CHECK_EQ(ptrace(PTRACE_PEEKDATA, child, private, 0), 42);
	CHECK_STR(read_file("file"), "original");
}

TEST(a_step_runs_one_instruction_even_a_system_call)
{
	pid_t child = SPAWN_TRACED(syscall(SYS_getppid));
	struct user_regs_struct before;
	do {
		before = registers_of(child);
		CHECK_EQ(run_to_stop(PTRACE_SINGLESTEP, child, 0), SIGTRAP);
	} while ((uint16_t)ptrace(PTRACE_PEEKTEXT, child, before.rip, 0) != SYSCALL_INSTRUCTION);
	CHECK_EQ(registers_of(child).rip, before.rip + 2);
	CHECK_EQ(registers_of(child).rax, getpid());
	CHECK_EQ(run_to_end(child), 0);
}

static void do_nothing(int signo)
{
	(void)signo;
}

TEST(a_step_with_a_signal_stops_at_the_handler)
{
	signal(SIGUSR1, do_nothing);
	pid_t child = SPAWN_TRACED();
	CHECK_EQ(run_to_stop(PTRACE_SINGLESTEP, child, SIGUSR1), SIGTRAP);
	CHECK_EQ(registers_of(child).rip, do_nothing);
	CHECK_EQ(run_to_end(child), 0);
}

static int swap_through_xmm7(int value)
{
	__asm__ volatile("movd %0, %%xmm7; int3; movd %%xmm7, %0" : "+r"(value) : : "xmm7");
	return value;
}

TEST(extended_state_can_be_read_and_changed)
{
	pid_t child = SPAWN_TRACED(_exit(swap_through_xmm7(3)));
	CHECK_EQ(run_to_stop(PTRACE_CONT, child, 0), SIGTRAP);
	static struct user_fpregs_struct image[32];
	struct iovec vector = { image, sizeof(image) };
	OK(ptrace(PTRACE_GETREGSET, child, NT_X86_XSTATE, &vector));
	CHECK_EQ(image->xmm_space[28], 3);
	image->xmm_space[28] = 9;
	OK(ptrace(PTRACE_SETREGSET, child, NT_X86_XSTATE, &vector));
	image->mxcsr = UINT32_MAX;
	CHECK_ERRNO(ptrace(PTRACE_SETREGSET, child, NT_X86_XSTATE, &vector), EINVAL);
	CHECK_EQ(run_to_end(child), 9);
}

TEST(vfork_exec_and_exit_are_events)
{
	pid_t child = SPAWN_TRACED({
		if (vfork() == 0) // NOLINT(clang-analyzer-security.insecureAPI.vfork)
			_exit(execl("/bin/true", "true", NULL));
		_exit(3);
	});
	OK(ptrace(PTRACE_SETOPTIONS, child, 0,
		  PTRACE_O_TRACEVFORK | PTRACE_O_TRACEVFORKDONE | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT));
	CHECK_EQ(run_to_stop(PTRACE_CONT, child, 0), EVENT(VFORK));
	pid_t grandchild = stopped_child((pid_t)message_of(child));
	CHECK_EQ(run_to_stop(PTRACE_CONT, grandchild, 0), EVENT(EXEC));
	CHECK_EQ(run_to_stop(PTRACE_CONT, child, 0), EVENT(VFORK_DONE));
	CHECK_EQ(run_to_stop(PTRACE_CONT, child, 0), EVENT(EXIT));
	CHECK_EQ(message_of(child), 3 << 8);
	CHECK_EQ(run_to_end(child), 3);
	CHECK_EQ(run_to_stop(PTRACE_CONT, grandchild, 0), EVENT(EXIT));
	CHECK_EQ(run_to_end(grandchild), 0);
}

TEST(a_process_ends_only_after_its_tracer_has_seen_its_threads_end)
{
	pid_t child = SPAWN_TRACED(start_thread(pause_forever, NULL));
	OK(ptrace(PTRACE_SETOPTIONS, child, 0, PTRACE_O_TRACECLONE));
	CHECK_EQ(run_to_stop(PTRACE_CONT, child, 0), EVENT(CLONE));
	pid_t thread = stopped_child((pid_t)message_of(child));
	OK(kill(child, SIGKILL));
	OK(waitid(P_PID, thread, &(siginfo_t){ 0 }, WEXITED | WNOWAIT | __WALL));
	CHECK_EQ(waitpid(child, NULL, WNOHANG), 0);
	CHECK_EQ(next_status(thread), SIGKILL);
	CHECK_EQ(next_status(child), SIGKILL);
}

TEST(a_blocked_call_goes_on_after_attach_and_detach)
{
	struct gate gate = gate_new();
	pid_t child = SPAWN(gate_wait(gate));
	sleep_ms(10);
	OK(ptrace(PTRACE_ATTACH, child, 0, 0));
	CHECK_ERRNO(ptrace(PTRACE_ATTACH, child, 0, 0), EPERM);
	CHECK_EQ(next_stop(child), SIGSTOP);
	OK(ptrace(PTRACE_DETACH, child, 0, 0));
	CHECK_ERRNO(ptrace(PTRACE_CONT, child, 0, 0), ESRCH);
	gate_open(gate);
	CHECK_EQ(wait_for(child), 0);
}

TEST(a_seized_task_is_interrupted_and_listens_for_sigcont)
{
	pid_t child = SPAWN(spin_forever(NULL));
	OK(ptrace(PTRACE_SEIZE, child, 0, 0));
	CHECK_ERRNO(ptrace(PTRACE_CONT, child, 0, 0), ESRCH);
	CHECK_EQ(run_to_stop(PTRACE_INTERRUPT, child, 0), EVENT(STOP));
	OK(kill(child, SIGSTOP));
	CHECK_EQ(run_to_stop(PTRACE_CONT, child, 0), SIGSTOP);
	CHECK_EQ(run_to_stop(PTRACE_CONT, child, SIGSTOP), SIGSTOP | PTRACE_EVENT_STOP << 8);
	OK(ptrace(PTRACE_LISTEN, child, 0, 0));
	OK(kill(child, SIGCONT));
	CHECK_EQ(next_stop(child), EVENT(STOP));
	CHECK_EQ(run_to_stop(PTRACE_CONT, child, 0), SIGCONT);
}

TEST(a_tracer_that_exits_kills_its_tracee_if_it_asked_to)
{
	struct gate ready = gate_new();
	pid_t child = SPAWN(prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); gate_open(ready); pause_forever(NULL));
	gate_wait(ready);
	IN_CHILD(OK(ptrace(PTRACE_SEIZE, child, 0, PTRACE_O_EXITKILL)));
	CHECK_EQ(wait_for(child), 128 + SIGKILL);
}

TEST(a_process_that_guards_its_memory_cannot_be_traced)
{
	become_ordinary_user();
	OK(prctl(PR_SET_DUMPABLE, 0));
	pid_t child = SPAWN(pause_forever(NULL));
	char path[32];
	snprintf(path, sizeof(path), "/proc/%d/mem", child);
	CHECK_ERRNO(ptrace(PTRACE_ATTACH, child, 0, 0), EPERM);
	CHECK_ERRNO(open(path, O_RDONLY), EACCES);
	CHECK_ERRNO(ptrace(PTRACE_ATTACH, getpid(), 0, 0), EPERM);
	CHECK_ERRNO(ptrace(PTRACE_ATTACH, NO_SUCH_PID, 0, 0), ESRCH);
}
