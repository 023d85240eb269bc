/* Guests that reach for the shim, for ring 0 and for other threads' state. These tests run on the KVM platform only,
 * in a folder that is shared with the host, and with so little memory that threads must share vCPUs. */
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include "platform/kvm/shim_abi.h"
#include "tests/guest/children.h"

#define SHIM_BYTES (4 * PAGE_BYTES)
#define TOP_ENTRY_REACH ((uint64_t)1 << 39)
#define UPPER_HALF 0xffff800000000000
#define NOT_CANONICAL 0x800000000000
#define ALL_PORTS 0x3000 /* IOPL */
#define RESERVED_MXCSR 0x80000000
#define I386_GETPID 20
#define THREADS 12

static __thread sigjmp_buf after_fault;
static __thread siginfo_t fault;

static void on_fault(int signo, siginfo_t *info, UNUSED void *context)
{
	fault = *info;
	siglongjmp(after_fault, signo);
}

static void handle(int signo, void (*handler)(int, siginfo_t *, void *))
{
	OK(sigaction(signo, &(struct sigaction){ .sa_sigaction = handler, .sa_flags = SA_SIGINFO | SA_NODEFER }, NULL));
}

static void catch_faults(void)
{
	handle(SIGSEGV, on_fault);
	handle(SIGBUS, on_fault);
	handle(SIGILL, on_fault);
}

/* The signal that the statement raises, or 0. */
#define RAISED_BY(...)                          \
	({                                      \
		fault.si_signo = 0;             \
		if (!sigsetjmp(after_fault, 0)) \
			__VA_ARGS__;            \
		fault.si_signo;                 \
	})

static int read_at(uint64_t addr)
{
	return RAISED_BY((void)*(volatile char *)addr);
}

static int write_at(uint64_t addr)
{
	return RAISED_BY(*(volatile char *)addr = 1);
}

static int jump_to(uint64_t addr)
{
	return RAISED_BY(((void (*)(void))addr)());
}

static void *map(int prot, int flags, int fd)
{
	void *memory = mmap(NULL, 2 * PAGE_BYTES, prot, flags, fd, 0);
	CHECK(memory != MAP_FAILED);
	return memory;
}

/* Reads addresses, and prints those that it can read. */
HELPER(readable)
{
	catch_faults();
	char word[32];
	while (scanf("%31s", word) == 1)
		if (read_at(strtoull(word, NULL, 16)) != SIGSEGV)
			puts(word);
	return 0;
}

TEST(the_shim_cannot_be_read_written_or_run)
{
	struct __attribute__((packed)) {
		uint16_t limit;
		uint64_t base;
	} idt;
	__asm__("sidt %0" : "=m"(idt));
	CHECK_EQ(page_down(idt.base), SHIM_DESCRIPTORS);
	catch_faults();
	for (uint64_t addr = SHIM_CODE; addr < SHIM_CODE + SHIM_BYTES; addr += PAGE_BYTES / 4) {
		CHECK(read_at(addr) == SIGSEGV && fault.si_addr == (void *)addr);
		CHECK(write_at(addr) == SIGSEGV && fault.si_addr == (void *)addr);
		CHECK(jump_to(addr) == SIGSEGV && fault.si_addr == (void *)addr);
	}
}

TEST(nothing_lies_above_the_guest)
{
	catch_faults();
	for (uint64_t addr = UPPER_HALF; addr; addr += 8 * TOP_ENTRY_REACH)
		CHECK_EQ(read_at(addr), SIGSEGV);
	for (uint64_t addr = GUEST_TOP; addr < NOT_CANONICAL; addr += GIB / 2)
		CHECK_EQ(read_at(addr), SIGSEGV);
	CHECK_EQ(read_at(SHIM_CODE + SHIM_BYTES), SIGSEGV);
	CHECK(mmap((void *)GUEST_TOP, PAGE_BYTES, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) ==
	      MAP_FAILED);
}

TEST(the_shim_follows_no_pointer_into_itself)
{
	static const uint64_t places[] = { SHIM_CODE,	  SHIM_SLOT + SHIM_REGS, SHIM_SLOT + SHIM_FPU,
					   GUEST_TOP - 4, NOT_CANONICAL,	 8 };
	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		uint64_t mask = 1;
		CHECK_ERRNO(syscall(SYS_rt_sigprocmask, SIG_SETMASK, places[i], NULL, sizeof(mask)), EFAULT);
		CHECK_ERRNO(syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, places[i], sizeof(mask)), EFAULT);
		OK(syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, &mask, sizeof(mask)));
		CHECK_EQ(mask, 0);
	}
}

#define TRY(instructions) RAISED_BY(__asm__ volatile(instructions : : : "rax", "rcx", "rdx", "r11", "memory"))

TEST(privileged_instructions_fault)
{
	catch_faults();
	CHECK_EQ(TRY("hlt"), SIGSEGV);
	CHECK_EQ(TRY("cli"), SIGSEGV);
	CHECK_EQ(TRY("mov %%cr3, %%rax"), SIGSEGV);
	CHECK_EQ(TRY("mov $0xc0000082, %%ecx; rdmsr"), SIGSEGV);
	CHECK_EQ(TRY("lidt (%%rsp)"), SIGSEGV);
	CHECK_EQ(TRY("out %%al, $0x80"), SIGSEGV);
	CHECK_EQ(TRY("swapgs"), SIGSEGV);
	CHECK_EQ(TRY("sysretq"), SIGSEGV);
	CHECK_EQ(TRY("int $14"), SIGSEGV);
	CHECK_EQ(TRY("int $32"), SIGSEGV);
	CHECK_EQ(TRY("int $255"), SIGSEGV);
	CHECK(TRY("sysenter") != 0);
}

TEST(there_is_no_segment_of_ring_0_or_for_32_bits)
{
	catch_faults();
	CHECK_EQ(TRY("pushq $0x10; lea 1f(%%rip), %%rax; push %%rax; lretq; 1:"), SIGSEGV);
	CHECK(TRY("pushq $0x23; pushq $0; lretq") == SIGSEGV && fault.si_code == SI_KERNEL);
	CHECK_EQ(TRY("mov $0x18, %%eax; mov %%eax, %%ss"), SIGSEGV);
	long result;
	__asm__ volatile("int $0x80" : "=a"(result) : "a"(I386_GETPID));
	CHECK_EQ(result, -ENOSYS);
}

static void return_beyond_the_lower_half(UNUSED int signo, UNUSED siginfo_t *info, void *context)
{
	greg_t *regs = ((ucontext_t *)context)->uc_mcontext.gregs;
	regs[REG_RIP] = regs[REG_RCX] = NOT_CANONICAL;
	regs[REG_R11] = regs[REG_EFL];
}

static void return_with_reserved_bits(UNUSED int signo, UNUSED siginfo_t *info, void *context)
{
	((ucontext_t *)context)->uc_mcontext.fpregs->mxcsr |= RESERVED_MXCSR;
}

static void return_with_ports(UNUSED int signo, UNUSED siginfo_t *info, void *context)
{
	greg_t *regs = ((ucontext_t *)context)->uc_mcontext.gregs;
	regs[REG_R11] = regs[REG_EFL] |= ALL_PORTS;
}

TEST(a_forged_signal_frame_gains_nothing)
{
	CHECK_EQ(wait_for(SPAWN(handle(SIGUSR1, return_beyond_the_lower_half); raise(SIGUSR1))), 128 + SIGSEGV);
	CHECK_EQ(wait_for(SPAWN(handle(SIGUSR1, return_with_reserved_bits); raise(SIGUSR1))), 128 + SIGSEGV);
	CHECK_EQ(wait_for(SPAWN(handle(SIGUSR1, return_with_ports); raise(SIGUSR1); __asm__("cli"))), 128 + SIGSEGV);
}

static void stop_stepping(UNUSED int signo, UNUSED siginfo_t *info, void *context)
{
	((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] &= ~FLAG_TRAP;
}

TEST(a_single_step_into_ring_0_does_no_harm)
{
	handle(SIGTRAP, stop_stepping);
	long result = SYS_getpid;
	__asm__ volatile("mov %%ss, %%edx; sub $128, %%rsp; pushfq; orw %1, (%%rsp); popfq;"
			 "mov %%edx, %%ss; syscall; add $128, %%rsp"
			 : "+a"(result)
			 : "i"(FLAG_TRAP)
			 : "rcx", "rdx", "r11");
	CHECK_EQ(result, getpid());
}

static void *write_until_fault(void *counter)
{
	RAISED_BY(for (;;)++ * (volatile uint64_t *)counter);
	return fault.si_addr;
}

TEST(a_running_thread_loses_a_page_before_the_call_returns)
{
	catch_faults();
	for (int round = 0; round < 8; round++) {
		volatile uint64_t *counter = map(PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
		pthread_t writer = start_thread(write_until_fault, (void *)counter);
		while (!*counter)
			sleep_ms(1);
		OK(mprotect((void *)counter, PAGE_BYTES, PROT_READ));
		uint64_t last = *counter;
		void *faulted;
		CHECK_EQ(pthread_join(writer, &faulted), 0);
		CHECK(faulted == counter && *counter == last);
	}
}

static uint32_t arrived;

/* Makes no call until all have had a turn. */
static void *keep_a_register(void *mark)
{
	void *found;
	__asm__ volatile("movq %2, %%xmm7; lock incl %1; 1: pause; cmpl %3, %1; jb 1b; movq %%xmm7, %0"
			 : "=r"(found), "+m"(arrived)
			 : "r"(mark), "i"(THREADS)
			 : "xmm7");
	return found;
}

TEST(more_threads_than_vcpus_all_run_and_keep_their_state)
{
	pthread_t threads[THREADS];
	for (size_t i = 0; i < THREADS; i++)
		threads[i] = start_thread(keep_a_register, &threads[i]);
	for (size_t i = 0; i < THREADS; i++) {
		void *found;
		CHECK(pthread_join(threads[i], &found) == 0 && found == &threads[i]);
	}
}

/* Two pages that have been used, of which the file then loses the second. */
static uint64_t map_and_truncate(void)
{
	int fd = OK(open("file", O_RDWR | O_CREAT, 0600));
	OK(ftruncate(fd, 2 * PAGE_BYTES));
	char *pages = memset(map(PROT_READ | PROT_WRITE, MAP_SHARED, fd), 1, 2 * PAGE_BYTES);
	OK(ftruncate(fd, PAGE_BYTES));
	return (uint64_t)pages + PAGE_BYTES;
}

TEST(a_page_that_a_host_file_has_lost_is_a_bus_error)
{
	catch_faults();
	uint64_t lost = map_and_truncate();
	CHECK_ERRNO(syscall(SYS_rt_sigprocmask, SIG_BLOCK, lost, NULL, sizeof(uint64_t)), EFAULT);
	CHECK(read_at(lost + 5) == SIGBUS && fault.si_code == BUS_ADRERR && fault.si_addr == (void *)(lost + 5));
	CHECK_EQ(write_at(lost), SIGBUS);
	CHECK_EQ(write_at(lost - 1), 0);
	OK(truncate("file", 2 * PAGE_BYTES));
	CHECK_EQ(write_at(lost), 0);
}

TEST(a_lost_page_where_no_interrupt_can_come_ends_only_that_process)
{
	for (int round = 0; round < 3; round++) {
		int status = wait_for(SPAWN(__asm__ volatile("mov %%ss, %%eax; mov %%eax, %%ss; mov (%0), %%eax"
							     :
							     : "r"(map_and_truncate())
							     : "rax")));
		CHECK(status == 128 + SIGBUS || status == 128 + SIGKILL);
		IN_CHILD(CHECK(getppid() > 0));
	}
}
