/* Guests that misuse their own stub. These tests run on Kordon's trap platform only.
 * Each does its damage in a child, and then checks that the rest of the sandbox is unharmed. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "platform/trap/stub_abi.h"
#include "tests/guest/test.h"

#define CANARY 0x5a
#define X32_BIT 0x40000000
#define I386_GETPID 20
#define VSYSCALL_TIME 0xffffffffff600400
#define ROUNDS 60

static const uint8_t *const stub_code = (const uint8_t *)STUB_CODE;

static void *shared_memory(size_t length)
{
	void *memory = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	CHECK(memory != MAP_FAILED);
	return memory;
}

static struct slot *own_slot(void)
{
	struct slot *slot;
	__asm__ volatile("rdgsbase %0" : "=r"(slot));
	return slot;
}

/* The next place in the stub's code with these two bytes, or NULL. */
static const uint8_t *find_in_stub(const uint8_t *after, const char *bytes)
{
	const uint8_t *from = after ? after + 1 : stub_code;
	return memmem(from, (size_t)(stub_code + STUB_CODE_BYTES - from), bytes, 2);
}

static void end_child(pid_t child)
{
	OK(kill(child, SIGKILL));
	wait_for(child);
}

/* New processes, which get the pooled stubs, start with what they should have and nothing else. */
static void check_sandbox_is_sound(void)
{
	static uint8_t inherited[64 * KIB];
	memset(inherited, CANARY, sizeof(inherited));
	pid_t children[4];
	for (size_t i = 0; i < ARRAY_SIZE(children); i++) {
		children[i] = OK(fork());
		if (children[i] != 0)
			continue;
		const uint8_t *fresh = shared_memory(sizeof(inherited));
		sleep_ms(1);
		for (size_t at = 0; at < sizeof(inherited); at++)
			CHECK(inherited[at] == CANARY && fresh[at] == 0);
		_exit(0);
	}
	for (size_t i = 0; i < ARRAY_SIZE(children); i++)
		CHECK_EQ(wait_for(children[i]), 0);
}

TEST(a_call_from_any_syscall_instruction_of_the_stub_goes_to_the_sentry)
{
	volatile struct utsname *names = shared_memory(sizeof(*names));
	int tried = 0;
	for (const uint8_t *site = NULL; (site = find_in_stub(site, "\x0f\x05")); tried++) {
		names->machine[0] = '\0';
		pid_t child = OK(fork());
		if (child == 0)
			__asm__ volatile("jmp *%0" : : "r"(site), "a"(SYS_uname), "D"(names) : "memory");
		while (!names->machine[0])
			sleep_ms(1);
		end_child(child);
		CHECK(strstr((const char *)names->release, "kordon"));
	}
	CHECK(tried > 10);
	check_sandbox_is_sound();
}

TEST(calls_of_other_abis_reach_no_kernel)
{
	long result;
	__asm__ volatile("int $0x80" : "=a"(result) : "a"(I386_GETPID) : "memory");
	CHECK_EQ(result, -ENOSYS);
	CHECK_ERRNO(syscall(X32_BIT | SYS_getpid), ENOSYS);
	CHECK_ERRNO(syscall(DOORBELL), ENOSYS);
}

/* Only the sentry knows where the guest's memory is before the first touch, so only it can fill it in. */
TEST(the_vsyscall_page_is_served_by_the_sentry)
{
	time_t *now = mmap(NULL, GIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	CHECK(now != MAP_FAILED);
	time_t returned = ((time_t(*)(time_t *))VSYSCALL_TIME)(now);
	CHECK(returned == *now && labs(time(NULL) - returned) < 60);
}

TEST(the_stubs_code_and_control_cannot_be_changed)
{
	static const uint64_t places[] = { STUB_CODE, STUB_CONTROL, STUB_CONTROL + CONTROL_RING };
	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		void *place = (void *)places[i];
		CHECK_ERRNO(mprotect(place, PAGE_BYTES, PROT_READ | PROT_WRITE), ENOMEM);
		CHECK_ERRNO(munmap(place, PAGE_BYTES), EINVAL);
		CHECK_ERRNO(mmap(place, PAGE_BYTES, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
			    ENOMEM);
		CHECK_ERRNO(uname(place), EFAULT);
		pid_t child = OK(fork());
		if (child == 0)
			_exit(*(volatile char *)place = 0);
		CHECK_EQ(wait_for(child), 128 + SIGSEGV);
	}
}

static void *call_for_ever(void *slot)
{
	*(struct slot *volatile *)slot = own_slot();
	for (;;)
		munmap(shared_memory(PAGE_BYTES), PAGE_BYTES);
	return NULL;
}

/* All but the call's number, so that no random call signals or removes anything. */
static _Noreturn void scribble_for_ever(struct slot *slot, unsigned seed)
{
	for (;;) {
		size_t word = (size_t)rand_r(&seed) % (seed & 0x100 ? SLOT_BYTES / 4 : SLOT_FPU_FEATURES / 4);
		int value = rand_r(&seed);
		if (word / 2 != offsetof(struct slot, regs.rax) / 8 && word != SLOT_EVENT / 4)
			((volatile int *)slot)[word] = value & 1 ? value : value >> 28;
	}
}

TEST(scribbling_on_slots_hurts_only_the_scribbler)
{
	for (unsigned seed = 0; seed < ROUNDS; seed++) {
		pid_t child = OK(fork());
		if (child == 0) {
			struct slot *volatile victim = NULL;
			pthread_t thread;
			CHECK(close_range(0, ~0U, 0) == 0);
			CHECK_EQ(pthread_create(&thread, NULL, call_for_ever, (void *)&victim), 0);
			while (!victim)
				sched_yield();
			scribble_for_ever(victim, seed);
		}
		sleep_ms(5);
		end_child(child);
	}
	check_sandbox_is_sound();
}

TEST(a_fault_kills_although_its_signal_was_unblocked_unannounced)
{
	pid_t child = OK(fork());
	if (child == 0) {
		own_slot()->in_place.sigmask = UINT64_MAX;
		raise(SIGSEGV);
		*(volatile uint64_t *)&own_slot()->in_place.sigmask = 0;
		__asm__ volatile("jmp *%0" : : "r"(UINT64_MAX / 2) : "memory");
	}
	CHECK_EQ(wait_for(child), 128 + SIGSEGV);
}

static _Noreturn void forge_offers(unsigned seed)
{
	struct offers *offers = &own_slot()->offers;
	for (;;) {
		OK(close(OK(open("/", O_RDONLY))));
		for (size_t i = 0; i < sizeof(*offers) / sizeof(int); i++)
			((volatile int *)offers)[i] = rand_r(&seed) >> (rand_r(&seed) % 31);
		for (size_t i = 0; i < ACTION_CHANGES_MAX; i++)
			offers->actions.changes[i].signo = (uint64_t)rand_r(&seed) % (OFFERED_SIGNALS + 4);
		offers->actions.changes[0] =
			(struct action_change){ seed & 1 ? SIGKILL : SIGSTOP, { .handler = (uint64_t)SIG_IGN } };
		sched_yield();
		offers->descriptor.state = 0;
	}
}

TEST(forged_offers_cannot_ward_off_a_stop_or_a_kill)
{
	for (unsigned seed = 0; seed < ROUNDS; seed++) {
		int status;
		pid_t child = OK(fork());
		if (child == 0)
			forge_offers(seed);
		sleep_ms(2);
		OK(kill(child, SIGSTOP));
		CHECK(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
		end_child(child);
	}
	check_sandbox_is_sound();
}

static void *forge_reports(void *round)
{
	volatile struct mailbox *mailbox = (struct mailbox *)STUB_MAILBOX;
	for (int fd = 0;; fd = (fd + 1) % 64) {
		mailbox->pidfd = fd;
		mailbox->result = fd + (int)(intptr_t)round % 3;
		mailbox->done = 1;
	}
	return NULL;
}

TEST(forged_reports_of_new_threads_gain_no_descriptor)
{
	for (intptr_t round = 0; round < ROUNDS / 4; round++) {
		pid_t child = OK(fork());
		if (child == 0) {
			pthread_t thread;
			for (int i = 0; i < 6; i++)
				pthread_create(&thread, NULL, forge_reports, (void *)round);
			pause();
		}
		check_sandbox_is_sound();
		end_child(child);
	}
	check_sandbox_is_sound();
}

TEST(a_thread_that_hides_in_the_stub_still_dies)
{
	const uint8_t *jump_to_rcx = find_in_stub(NULL, "\xff\xe1");
	volatile int *ready = shared_memory(sizeof(*ready));
	CHECK(jump_to_rcx);
	pid_t child = OK(fork());
	if (child == 0) {
		*ready = 1;
		__asm__ volatile("jmp *%0" : : "c"(jump_to_rcx) : "memory");
	}
	while (!*ready)
		sleep_ms(1);
	end_child(child);
	check_sandbox_is_sound();
}

/* Leaves a request to exit in the slot, for the sentry to find without the stub's help. */
static void post_exit(struct slot *slot)
{
	slot->regs.rax = SYS_exit_group;
	slot->regs.rdi = 0;
	slot->event = EVENT_CALL;
	__atomic_store_n(&slot->turn, TURN_ASLEEP, __ATOMIC_SEQ_CST);
}

static void *exit_and_keep_counting(void *counter)
{
	for (post_exit(own_slot());; ++*(volatile long *)counter)
		;
	return NULL;
}

/* For the test of --cpu-time: computes, but only as a thread that the sentry may take to have exited. */
HELPER(count_after_exit)
{
	for (pid_t child; (child = fork()) >= 0; wait_for(child)) {
		if (child == 0) {
			long counter = 0;
			for (int i = 0; i < 100; i++)
				getppid();
			exit_and_keep_counting(&counter);
		}
	}
	return 1;
}

TEST(a_thread_that_runs_on_after_its_exit_loses_its_memory)
{
	volatile long *counter = shared_memory(sizeof(*counter));
	pid_t child = OK(fork());
	if (child == 0) {
		*counter = 1;
		/* Calls in quick succession make the sentry poll the slot, if a core is free. */
		for (int i = 0; i < 100; i++)
			getppid();
		exit_and_keep_counting((void *)counter);
	}
	do
		sleep_ms(50);
	while (!*counter);
	end_child(child);
	for (long seen = 0; seen != *counter; sleep_ms(300))
		seen = *counter;
	check_sandbox_is_sound();
}

TEST(a_thread_that_parks_with_a_trap_flag_cannot_harm_the_stubs_next_process)
{
	const uint8_t *doorbell = NULL;
	for (const uint8_t *site = NULL; (site = find_in_stub(site, "\x0f\x05"));)
		if (memcmp(site + 2, "\x48\x89\xfb", 3) == 0) /* mov %rdi, %rbx */
			doorbell = site;
	CHECK(doorbell);
	for (int round = 0; round < 8; round++) {
		pid_t child = OK(fork());
		if (child == 0) {
			struct slot *slot = own_slot();
			post_exit(slot);
			/* iretq sets the flag for the very next instruction, on a stack of the guest's choice. */
			__asm__ volatile("push $0x2b; push $8; push $0x302; push $0x33; push %0; iretq"
					 :
					 : "r"(doorbell), "a"(DOORBELL), "D"(slot)
					 : "memory");
		}
		CHECK_EQ(wait_for(child), 0);
		check_sandbox_is_sound();
	}
}
