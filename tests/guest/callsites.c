/* What a system call does to registers, flags and the stack. Each test makes enough calls that
 * Kordon patches its call sites along the way. */
#include <asm/prctl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <ucontext.h>
#include <unistd.h>

#include "tests/guest/test.h"

#define CALLS 4000
#define CARRY_AND_DIRECTION 0x401

static __attribute__((noinline)) long parent_id(void)
{
	long result;
	__asm__ volatile("mov %1, %%eax; syscall" : "=a"(result) : "i"(SYS_getppid) : "rcx", "r11", "memory");
	return result;
}

static void make_hot(void)
{
	pid_t parent = getppid();
	for (int i = 0; i < CALLS; i++)
		CHECK_EQ(parent_id(), parent);
}

TEST(a_call_keeps_flags_vector_registers_and_the_red_zone)
{
	for (long i = 0; i < CALLS; i++) {
		long below_stack, vector, flags, after, return_address;
		__asm__ volatile("sub $256, %%rsp; mov %[i], -8(%%rsp); movq %[i], %%xmm7; stc; std\n"
				 "mov %[number], %%eax; syscall\n"
				 "1: mov -8(%%rsp), %[below]; pushfq; pop %[flags]; cld; add $256, %%rsp\n"
				 "movq %%xmm7, %[vector]; lea 1b(%%rip), %[after]"
				 : [below] "=&r"(below_stack), [vector] "=&r"(vector), [flags] "=&r"(flags),
				   [after] "=&r"(after), "=&c"(return_address)
				 : [i] "r"(i), [number] "i"(SYS_getppid)
				 : "rax", "r11", "xmm7", "memory", "cc");
		CHECK(below_stack == i && vector == i && return_address == after);
		CHECK_EQ(flags & CARRY_AND_DIRECTION, CARRY_AND_DIRECTION);
	}
}

extern const char __executable_start[], etext[]; /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
static volatile sig_atomic_t ticks, strays;

static void on_tick(int signo, siginfo_t *info, void *context)
{
	(void)signo, (void)info;
	const char *rip = (const char *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
	strays += ticks > 0 && (rip < __executable_start || rip >= etext);
	ticks++;
}

TEST(signals_see_only_the_programs_own_addresses)
{
	make_hot();
	OK(sigaction(SIGALRM, &(struct sigaction){ .sa_sigaction = on_tick, .sa_flags = SA_SIGINFO }, NULL));
	OK(setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 200 }, { 0, 50000 } }, NULL));
	long parent = parent_id(), wrong = 0;
	while (ticks < 500)
		wrong += parent_id() != parent;
	CHECK_EQ(strays, 0);
	CHECK_EQ(wrong, 0);
}

TEST(calls_work_after_the_program_sets_gs)
{
	static long word = 42;
	long through_gs;
	make_hot();
	OK(syscall(SYS_arch_prctl, ARCH_SET_GS, &word));
	make_hot();
	__asm__ volatile("mov %%gs:0, %0" : "=r"(through_gs));
	CHECK_EQ(through_gs, 42);
}

TEST(text_that_is_made_writable_has_its_original_bytes)
{
	static const unsigned char site[] = { 0xb8, SYS_getppid, 0, 0, 0, 0x0f, 0x05 };
	const unsigned char *code = (const unsigned char *)parent_id;
	make_hot();
	OK(mprotect((void *)((uintptr_t)code & ~(uintptr_t)4095), 4096, PROT_READ | PROT_WRITE | PROT_EXEC));
	CHECK(memmem(code, 64, site, sizeof(site)));
	make_hot();
}

TEST(unknown_numbers_give_enosys)
{
	static const long numbers[] = { 400, 1200, 100000, -1 };
	for (size_t i = 0; i < sizeof(numbers) / sizeof(*numbers); i++)
		CHECK_ERRNO(syscall(numbers[i]), ENOSYS);
}
