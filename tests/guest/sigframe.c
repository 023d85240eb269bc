/* Signal frames: faults, register state, alternate stacks, and returns through damaged frames. */
#include <fenv.h>
#include <setjmp.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <ucontext.h>

#include "tests/guest/signals.h"

#define AUTODISARM (1U << 31)
#define DIRECTION_FLAG 0x400
#define RED_ZONE_BYTES 128

static char altstack[65536];
static mcontext_t fault_context;
static sigjmp_buf escape;

static void use_altstack(unsigned flags)
{
	OK(sigaltstack(&(stack_t){ .ss_sp = altstack, .ss_flags = (int)flags, .ss_size = sizeof(altstack) }, NULL));
}

static mcontext_t *machine(void *context)
{
	return &((ucontext_t *)context)->uc_mcontext;
}

static int status_of(void (*function)(void))
{
	OK(setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 }));
	return wait_for(start_child(function));
}

static void record_and_escape(int signo, siginfo_t *info, void *context)
{
	record_signal(signo, info, context);
	fault_context = *machine(context);
	siglongjmp(escape, 1);
}

#define EXPECT_FAULT(statement, signo, code)                  \
	do {                                                  \
		handle(signo, record_and_escape, SA_ONSTACK); \
		if (!sigsetjmp(escape, 1)) {                  \
			statement;                            \
			CHECK(!"a fault");                    \
		}                                             \
		CHECK_EQ(seen.info.si_code, code);            \
	} while (0)

TEST(a_page_fault_says_where_and_why)
{
	volatile char *page = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	EXPECT_FAULT(page[5] = 1, SIGSEGV, SEGV_ACCERR);
	CHECK(seen.info.si_addr == page + 5);
	CHECK_EQ(fault_context.gregs[REG_CR2], page + 5);
	CHECK_EQ(fault_context.gregs[REG_TRAPNO], 14);
	CHECK(fault_context.gregs[REG_ERR] & 2);
	OK(munmap((void *)page, 4096));
	EXPECT_FAULT((void)page[0], SIGSEGV, SEGV_MAPERR);
}

TEST(each_exception_has_its_signal)
{
	EXPECT_FAULT(__asm__ volatile("ud2"), SIGILL, ILL_ILLOPN);
	CHECK_EQ(seen.info.si_addr, fault_context.gregs[REG_RIP]);
	EXPECT_FAULT(__asm__ volatile("xor %%ecx, %%ecx; div %%ecx" : : : "rax", "rcx", "rdx"), SIGFPE, FPE_INTDIV);
	EXPECT_FAULT(__asm__ volatile("int3"), SIGTRAP, SI_KERNEL);
	EXPECT_FAULT(__asm__ volatile("hlt"), SIGSEGV, SI_KERNEL);
}

static void fault_while_blocked(void)
{
	handle(SIGILL, record_signal, 0);
	block(SIGILL);
	__builtin_trap();
}

static void fault_while_ignored(void)
{
	signal(SIGILL, SIG_IGN);
	__builtin_trap();
}

TEST(a_fault_kills_if_it_is_blocked_or_ignored)
{
	CHECK_EQ(status_of(fault_while_blocked), KILLED_BY(SIGILL));
	CHECK_EQ(status_of(fault_while_ignored), KILLED_BY(SIGILL));
}

static void skip_and_rewrite(int signo, siginfo_t *info, void *context)
{
	(void)signo, (void)info;
	machine(context)->gregs[REG_RIP] += 2;
	/* It looks like the result of an interrupted call, but must not restart anything. */
	machine(context)->gregs[REG_RAX] = -512;
	machine(context)->fpregs->_xmm[3].element[0] = 42;
	sigaddset(&((ucontext_t *)context)->uc_sigmask, SIGUSR2);
}

TEST(a_handler_can_rewrite_registers_and_mask)
{
	long rax = 0;
	int xmm3;
	handle(SIGILL, skip_and_rewrite, 0);
	__asm__ volatile("ud2; movd %%xmm3, %1" : "+a"(rax), "=r"(xmm3) : : "xmm3");
	CHECK(rax == -512 && xmm3 == 42 && is_blocked(SIGUSR2));
}

static void check_fresh_state(int signo, siginfo_t *info, void *context)
{
	CHECK_EQ(fegetround(), FE_TONEAREST);
	CHECK(!(__builtin_ia32_readeflags_u64() & DIRECTION_FLAG));
	CHECK_EQ((uintptr_t)context % 16, 0);
	const struct _fpx_sw_bytes *note = (void *)((char *)(machine(context)->fpregs + 1) - sizeof(*note));
	CHECK_EQ(note->magic1, FP_XSTATE_MAGIC1);
	CHECK_EQ(*(uint32_t *)((char *)machine(context)->fpregs + note->xstate_size), FP_XSTATE_MAGIC2);
	CHECK((greg_t)machine(context)->fpregs + note->extended_size <=
	      machine(context)->gregs[REG_RSP] - RED_ZONE_BYTES);
	record_signal(signo, info, context);
}

TEST(a_handler_starts_fresh_below_the_red_zone)
{
	handle(SIGTRAP, check_fresh_state, 0);
	fesetround(FE_UPWARD);
	__asm__ volatile("std; int3; cld");
	CHECK_EQ(seen.count, 1);
	CHECK_EQ(fegetround(), FE_UPWARD);
}

static void wipe_vectors(int signo, siginfo_t *info, void *context)
{
	__asm__ volatile("vzeroall");
	record_signal(signo, info, context);
}

TEST(vector_registers_survive_preemption)
{
	if (!__builtin_cpu_supports("avx"))
		test_skip("needs AVX");
	uint64_t before[4] = { 1, 2, 3, 4 }, after[4];
	keep_interrupting(0);
	handle(SIGALRM, wipe_vectors, 0);
	__asm__ volatile("vmovdqu %1, %%ymm9; 1: pause; cmpl $5, %2; jl 1b; vmovdqu %%ymm9, %0"
			 : "=m"(after)
			 : "m"(before), "m"(seen.count)
			 : "xmm9", "cc");
	CHECK_EQ(memcmp(before, after, sizeof(after)), 0);
}

static void check_on_altstack(int signo, siginfo_t *info, void *context)
{
	stack_t stack;
	CHECK((char *)&stack > altstack && (char *)&stack < altstack + sizeof(altstack));
	OK(sigaltstack(NULL, &stack));
	seen.count = stack.ss_flags;
	if (stack.ss_flags == SS_ONSTACK)
		CHECK_ERRNO(sigaltstack(&(stack_t){ .ss_flags = SS_DISABLE }, NULL), EPERM);
	CHECK(((ucontext_t *)context)->uc_stack.ss_sp == altstack);
	CHECK_EQ(info->si_signo, signo);
}

TEST(the_alternate_stack_is_busy_or_disarmed_during_a_handler)
{
	handle(SIGUSR1, check_on_altstack, SA_ONSTACK);
	use_altstack(0);
	raise(SIGUSR1);
	CHECK_EQ(seen.count, SS_ONSTACK);
	use_altstack(AUTODISARM);
	raise(SIGUSR1);
	CHECK_EQ(seen.count, SS_DISABLE);
	stack_t stack;
	OK(sigaltstack(NULL, &stack));
	CHECK(stack.ss_sp == altstack && (unsigned)stack.ss_flags == AUTODISARM);
}

static void *altstack_flags(void *unused)
{
	(void)unused;
	stack_t stack;
	OK(sigaltstack(NULL, &stack));
	return (void *)(long)stack.ss_flags;
}

TEST(sigaltstack_checks_its_argument_and_threads_start_without)
{
	CHECK_ERRNO(sigaltstack(&(stack_t){ .ss_sp = altstack, .ss_size = 100 }, NULL), ENOMEM);
	CHECK_ERRNO(sigaltstack(&(stack_t){ .ss_flags = 4, .ss_size = sizeof(altstack) }, NULL), EINVAL);
	use_altstack(0);
	CHECK_EQ(join(start_thread(altstack_flags, NULL)), SS_DISABLE);
}

static void overflow_stack(void)
{
	OK(setrlimit(RLIMIT_STACK, &(struct rlimit){ 1 << 20, 1 << 20 }));
	__asm__ volatile("1: push %rax; jmp 1b");
}

static void overflow_without_altstack(void)
{
	handle(SIGSEGV, record_signal, 0);
	overflow_stack();
}

TEST(a_stack_overflow_is_survivable_only_on_the_alternate_stack)
{
	CHECK_EQ(status_of(overflow_without_altstack), KILLED_BY(SIGSEGV));
	use_altstack(0);
	handle(SIGSEGV, record_and_escape, SA_ONSTACK);
	if (!sigsetjmp(escape, 1))
		overflow_stack();
	CHECK_EQ(seen.count, 1);
}

static void raise_again(int signo, siginfo_t *info, void *context)
{
	(void)info, (void)context;
	raise(signo);
}

static void nest_without_end(void)
{
	use_altstack(0);
	handle(SIGUSR1, raise_again, SA_ONSTACK | SA_NODEFER);
	raise(SIGUSR1);
}

TEST(running_off_the_alternate_stack_kills)
{
	CHECK_EQ(status_of(nest_without_end), KILLED_BY(SIGSEGV));
}

static enum damage {
	WILD_FPU_POINTER,
	MISALIGNED_FPU,
	RESERVED_MXCSR_BITS,
	RESERVED_XSAVE_HEADER,
	WILD_RIP,
	KERNEL_CODE_SEGMENT,
	/* These do no harm. */
	NO_FPU,
	NO_XSAVE_MAGIC,
	HUGE_XSAVE_SIZE,
	PRIVILEGED_FLAGS,
	DAMAGE_COUNT,
} damage;

static void damage_frame(int signo, siginfo_t *info, void *context)
{
	(void)signo, (void)info;
	mcontext_t *m = machine(context);
	char *fpu = (char *)m->fpregs;
	struct _fpx_sw_bytes *note = (void *)(fpu + sizeof(*m->fpregs) - sizeof(*note));
	if (damage == WILD_FPU_POINTER || damage == NO_FPU)
		m->fpregs = damage == NO_FPU ? NULL : (void *)4096;
	else if (damage == MISALIGNED_FPU)
		m->fpregs = (void *)(fpu + 1);
	else if (damage == RESERVED_MXCSR_BITS)
		m->fpregs->mxcsr = UINT32_MAX;
	else if (damage == RESERVED_XSAVE_HEADER)
		memset(m->fpregs + 1, 0xff, 64);
	else if (damage == WILD_RIP)
		m->gregs[REG_RIP] = INT64_MIN;
	else if (damage == KERNEL_CODE_SEGMENT)
		m->gregs[REG_CSGSFS] = 0x10;
	else if (damage == NO_XSAVE_MAGIC)
		note->magic1 = 0;
	else if (damage == HUGE_XSAVE_SIZE)
		note->xstate_size = note->extended_size = UINT32_MAX;
	else
		m->gregs[REG_EFL] |= 0x3000;
}

static void return_through_damaged_frame(void)
{
	handle(SIGUSR1, damage_frame, 0);
	raise(SIGUSR1);
	CHECK_EQ(__builtin_ia32_readeflags_u64() & 0x3000, 0);
}

static void return_without_a_stack(void)
{
	__asm__ volatile("xor %%esp, %%esp; syscall" : : "a"(SYS_rt_sigreturn));
}

TEST(a_damaged_frame_harms_only_its_process)
{
	for (damage = 0; damage < DAMAGE_COUNT; damage++)
		CHECK_EQ(damage * 1000 + status_of(return_through_damaged_frame),
			 damage * 1000 + (damage < NO_FPU ? KILLED_BY(SIGSEGV) : 0));
	CHECK_EQ(status_of(return_without_a_stack), KILLED_BY(SIGSEGV));
}

/* Each frame leads straight to the next, so the child never runs an instruction. Its stack is one file, many times. */
TEST(a_handler_that_cannot_be_entered_holds_up_no_other_process)
{
	const size_t piece = 4 << 20, pieces = 4096;
	int ready[2], file = OK(memfd_create("stack", 0));
	OK(ftruncate(file, (off_t)piece));
	OK(pipe(ready));
	pid_t child = OK(fork());
	if (child == 0) {
		char *stack = mmap(NULL, piece * pieces, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
		CHECK(stack != MAP_FAILED);
		for (char *at = stack; at < stack + piece * pieces; at += piece)
			CHECK(mmap(at, piece, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) == at);
		OK(sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = piece * pieces }, NULL));
		struct sigaction action = { .sa_handler = (void (*)(int))(1UL << 62),
					    .sa_flags = SA_NODEFER | SA_ONSTACK };
		OK(sigaction(SIGSEGV, &action, NULL));
		OK(close(ready[1]));
		_exit(raise(SIGSEGV));
	}
	OK(close(ready[1]));
	CHECK_EQ(read(ready[0], &(char){ 0 }, 1), 0);
	sleep_ms(5);
	OK(kill(child, SIGKILL));
	CHECK_EQ(wait_for(child), 128 + SIGKILL);
}
