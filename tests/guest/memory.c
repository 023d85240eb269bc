/* Mappings: what they hold, what they allow, and how fork treats them. */
#include <fcntl.h>
#include <linux/membarrier.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "tests/guest/test.h"

#define PAGE ((size_t)4096)
#define MIB ((size_t)1 << 20)
#define READ_WRITE (PROT_READ | PROT_WRITE)

static char *map(size_t length, int prot, int flags, int fd)
{
	char *memory = mmap(NULL, length, prot, fd < 0 ? flags | MAP_ANONYMOUS : flags, fd, 0);
	CHECK(memory != MAP_FAILED);
	return memory;
}

static char *map_private(size_t length)
{
	return map(length, READ_WRITE, MAP_PRIVATE, -1);
}

static int file_of(size_t length, char byte)
{
	int fd = OK(open("data", O_RDWR | O_CREAT | O_TRUNC, 0600));
	CHECK_EQ(write(fd, memset(map_private(length), byte, length), length), length);
	return fd;
}

static sigjmp_buf after_fault;
static siginfo_t last_fault;

static void on_fault(int signo, siginfo_t *info, void *context)
{
	(void)context;
	last_fault = *info;
	siglongjmp(after_fault, signo);
}

/* The signal that an access raises, or 0. */
static int touch(volatile char *address, bool write)
{
	struct sigaction action = { .sa_sigaction = on_fault, .sa_flags = SA_SIGINFO };
	CHECK(sigaction(SIGSEGV, &action, NULL) == 0 && sigaction(SIGBUS, &action, NULL) == 0);
	if (sigsetjmp(after_fault, 1))
		return last_fault.si_signo;
	char value = *address;
	if (write)
		*address = value;
	return 0;
}

static bool all_are(const char *bytes, size_t length, char value)
{
	return bytes[0] == value && memcmp(bytes, bytes + 1, length - 1) == 0;
}

TEST(new_memory_is_zero_even_after_other_memory_was_freed)
{
	for (size_t length = PAGE; length <= 16 * MIB; length *= 4) {
		char *memory = map_private(length);
		CHECK(all_are(memory, length, 0));
		memset(memory, 0xaa, length);
		OK(munmap(memory, length));
	}
}

TEST(an_unmapped_page_faults_and_its_neighbours_stay)
{
	char *memory = memset(map_private(3 * PAGE), 7, 3 * PAGE);
	OK(munmap(memory + PAGE, PAGE));
	CHECK_EQ(touch(memory + PAGE + 5, false), SIGSEGV);
	CHECK_EQ(last_fault.si_code, SEGV_MAPERR);
	CHECK_EQ(last_fault.si_addr, memory + PAGE + 5);
	CHECK(memory[PAGE - 1] == 7 && memory[2 * PAGE] == 7);
}

TEST(protection_binds_the_program_and_its_system_calls_and_keeps_the_contents)
{
	char *memory = memset(map_private(PAGE), 7, PAGE);
	int zero = OK(open("/dev/zero", O_RDONLY));
	OK(mprotect(memory, PAGE, PROT_READ));
	CHECK_EQ(touch(memory, true), SIGSEGV);
	CHECK_EQ(last_fault.si_code, SEGV_ACCERR);
	CHECK_ERRNO(read(zero, memory, 1), EFAULT);
	OK(mprotect(memory, PAGE, PROT_NONE));
	CHECK_EQ(touch(memory, false), SIGSEGV);
	CHECK_ERRNO(access(memory, F_OK), EFAULT);
	OK(mprotect(memory, PAGE, READ_WRITE));
	CHECK_EQ(touch(memory, true), 0);
	CHECK(all_are(memory, PAGE, 7));
}

TEST(code_runs_only_while_its_page_is_executable)
{
	static const unsigned char return_42[] = { 0xb8, 42, 0, 0, 0, 0xc3 };
	void *page = memcpy(map_private(PAGE), return_42, sizeof(return_42));
	int (*function)(void) = (int (*)(void))page;
	OK(mprotect(page, PAGE, PROT_READ | PROT_EXEC));
	CHECK_EQ(function(), 42);
	OK(mprotect(page, PAGE, PROT_READ));
	pid_t child = OK(fork());
	if (child == 0)
		_exit(function());
	CHECK_EQ(wait_for(child), 128 + SIGSEGV);
}

TEST(bad_arguments_get_linuxs_errors)
{
	char *memory = map_private(2 * PAGE);
	int private = MAP_PRIVATE | MAP_ANONYMOUS;
	CHECK_ERRNO(mmap(NULL, 0, PROT_READ, private, -1, 0), EINVAL);
	CHECK_ERRNO(mmap(NULL, PAGE, PROT_READ, MAP_ANONYMOUS, -1, 0), EINVAL);
	CHECK_ERRNO(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, 999, 0), EBADF);
	CHECK_ERRNO(mmap(NULL, SIZE_MAX - PAGE, PROT_READ, private, -1, 0), ENOMEM);
	CHECK_ERRNO(mmap(memory + 1, PAGE, PROT_READ, private | MAP_FIXED, -1, 0), EINVAL);
	CHECK_ERRNO(mmap(memory, PAGE, PROT_READ, private | MAP_FIXED_NOREPLACE, -1, 0), EEXIST);
	CHECK_ERRNO(munmap(memory + 1, PAGE), EINVAL);
	OK(munmap(memory + PAGE, PAGE));
	CHECK_ERRNO(mprotect(memory, 2 * PAGE, PROT_READ), ENOMEM);
	CHECK_ERRNO(madvise(memory, 2 * PAGE, MADV_NORMAL), ENOMEM);
	CHECK_ERRNO(msync(memory, 2 * PAGE, MS_ASYNC), ENOMEM);
	CHECK_ERRNO(madvise(memory, PAGE, 12345), EINVAL);
	CHECK_ERRNO(mremap(memory + PAGE, PAGE, 2 * PAGE, MREMAP_MAYMOVE), EFAULT);
}

TEST(wild_pointers_give_efault)
{
	static const uint64_t wild[] = { 1, 0x7fff00000000, 0x7fff00100000, 0x800000000000, UINT64_MAX };
	unsigned char resident;
	for (size_t i = 0; i < sizeof(wild) / sizeof(*wild); i++) {
		/* Linux may have put the stack there. */
		if (mincore((void *)(wild[i] & ~(PAGE - 1)), PAGE, &resident) == 0)
			continue;
		CHECK_ERRNO(syscall(SYS_uname, wild[i]), EFAULT);
		CHECK_ERRNO(syscall(SYS_chdir, wild[i]), EFAULT);
	}
	CHECK_ERRNO(syscall(SYS_rt_sigprocmask, SIG_BLOCK, 1, NULL, 8), EFAULT);
	CHECK_ERRNO(syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, 1, 8), EFAULT);
}

static void check_fork_separates(size_t length)
{
	char *memory = memset(map_private(length), 1, length), go;
	int ends[2];
	OK(pipe(ends));
	pid_t child = OK(fork());
	if (child == 0) {
		CHECK_EQ(read(ends[0], &go, 1), 1);
		CHECK(all_are(memory, length, 1));
		memset(memory, 3, length);
		_exit(0);
	}
	memset(memory, 2, length / 2);
	CHECK_EQ(read(OK(open("/dev/zero", O_RDONLY)), memory + length - PAGE, PAGE), PAGE);
	CHECK_EQ(write(ends[1], "", 1), 1);
	CHECK_EQ(wait_for(child), 0);
	CHECK(all_are(memory, length / 2, 2) && all_are(memory + length / 2, length / 2 - PAGE, 1));
	CHECK(all_are(memory + length - PAGE, PAGE, 0));
}

TEST(fork_separates_small_and_large_private_memory)
{
	check_fork_separates(8 * PAGE);
	check_fork_separates(24 * MIB);
}

TEST(each_of_many_children_sees_the_memory_of_its_own_moment)
{
	char *memory = map_private(40 * PAGE);
	for (int round = 1; round <= 40; round++) {
		char *extra = memset(map_private(round * PAGE), round, round * PAGE);
		memset(memory, round, round * PAGE);
		pid_t child = OK(fork());
		if (child == 0) {
			CHECK(all_are(memory, round * PAGE, (char)round) && all_are(extra, round * PAGE, (char)round));
			CHECK(round == 40 || all_are(memory + round * PAGE, (40 - round) * PAGE, 0));
			memset(memory, -1, 40 * PAGE);
			memset(map_private(PAGE), -1, PAGE);
			_exit(0);
		}
		CHECK_EQ(wait_for(child), 0);
		OK(munmap(extra, round * PAGE));
	}
}

TEST(fork_shares_shared_memory_and_honours_advice)
{
	char *shared = map(PAGE, READ_WRITE, MAP_SHARED, -1), *wiped = map_private(PAGE), *kept = map_private(PAGE);
	*wiped = *kept = 1;
	OK(madvise(wiped, PAGE, MADV_WIPEONFORK));
	OK(madvise(kept, PAGE, MADV_DONTFORK));
	pid_t child = OK(fork());
	if (child == 0) {
		*shared = 5;
		_exit(*wiped == 0 && touch(kept, false) == SIGSEGV ? 0 : 1);
	}
	CHECK_EQ(wait_for(child), 0);
	CHECK(*shared == 5 && *wiped == 1 && *kept == 1);
}

static void *count_in_two_places(void *argument)
{
	volatile long *words = argument;
	for (long i = 1;; i++) {
		words[0] = i;
		words[8 * MIB / sizeof(long) - 1] = i;
	}
	return NULL;
}

TEST(a_child_sees_another_threads_writes_in_order)
{
	volatile long *words = memset(map_private(8 * MIB), 0, 8 * MIB);
	pthread_t thread;
	CHECK_EQ(pthread_create(&thread, NULL, count_in_two_places, (void *)words), 0);
	for (int i = 0; i < 20; i++) {
		pid_t child = OK(fork());
		if (child == 0)
			_exit(labs(words[0] - words[8 * MIB / sizeof(long) - 1]) > 1);
		CHECK_EQ(wait_for(child), 0);
	}
}

TEST(a_memory_barrier_needs_registering_and_spares_other_threads)
{
	pthread_t thread;
	CHECK_EQ(pthread_create(&thread, NULL, count_in_two_places, map_private(8 * MIB)), 0);
	CHECK(OK(syscall(SYS_membarrier, MEMBARRIER_CMD_QUERY, 0)) & MEMBARRIER_CMD_PRIVATE_EXPEDITED);
	CHECK_ERRNO(syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0), EPERM);
	OK(syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0));
	OK(syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0));
	CHECK_ERRNO(syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 1), EINVAL);
}

TEST(a_shared_file_mapping_and_the_file_agree)
{
	int fd = file_of(2 * PAGE, 'a');
	char *shared = map(2 * PAGE, READ_WRITE, MAP_SHARED, fd), byte;
	shared[PAGE] = 'b';
	CHECK(pread(fd, &byte, 1, PAGE) == 1 && byte == 'b');
	CHECK(pwrite(fd, "c", 1, 1) == 1 && shared[1] == 'c');
	OK(msync(shared, 2 * PAGE, MS_SYNC));
}

TEST(a_private_file_mapping_keeps_its_writes_until_they_are_discarded)
{
	int fd = file_of(2 * PAGE, 'a');
	char *private = map(2 * PAGE, READ_WRITE, MAP_PRIVATE, fd), byte;
	private[0] = 'b';
	CHECK(pread(fd, &byte, 1, 0) == 1 && byte == 'a');
	OK(madvise(private, PAGE, MADV_DONTNEED));
	CHECK_EQ(private[0], 'a');
}

TEST(pages_past_the_end_of_a_file_raise_sigbus)
{
	int fd = file_of(2 * PAGE, 'a');
	char *shared = map(4 * PAGE, READ_WRITE, MAP_SHARED, fd);
	CHECK_EQ(touch(shared + PAGE, true), 0);
	CHECK_EQ(touch(shared + 2 * PAGE, false), SIGBUS);
	OK(ftruncate(fd, 1));
	CHECK_EQ(touch(shared + PAGE, false), SIGBUS);
	CHECK_ERRNO(access(shared + PAGE, F_OK), EFAULT);
	CHECK_EQ(shared[1], 0);
	OK(ftruncate(fd, 4 * PAGE));
	CHECK(all_are(shared + PAGE, 3 * PAGE, 0));
}

TEST(truncation_takes_the_private_copies_past_the_new_end)
{
	int fd = OK(memfd_create("data", 0));
	OK(ftruncate(fd, 2 * PAGE));
	char *private = memset(map(2 * PAGE, READ_WRITE, MAP_PRIVATE, fd), 'b', 2 * PAGE);
	OK(ftruncate(fd, PAGE));
	CHECK_EQ(touch(private + PAGE, false), SIGBUS);
	OK(ftruncate(fd, 2 * PAGE));
	CHECK(all_are(private, PAGE, 'b'));
	CHECK(all_are(private + PAGE, PAGE, 0));
}

TEST(a_read_only_descriptor_gives_no_writable_shared_mapping)
{
	close(file_of(PAGE, 'a'));
	int fd = OK(open("data", O_RDONLY));
	CHECK_ERRNO(mmap(NULL, PAGE, READ_WRITE, MAP_SHARED, fd, 0), EACCES);
	CHECK_ERRNO(mprotect(map(PAGE, PROT_READ, MAP_SHARED, fd), PAGE, READ_WRITE), EACCES);
}

TEST(mremap_grows_moves_and_shrinks_with_the_contents)
{
	char *memory = memset(map_private(4 * PAGE), 9, 4 * PAGE);
	CHECK_ERRNO(mremap(memory, 2 * PAGE, 3 * PAGE, 0), ENOMEM);
	char *moved = mremap(memory, 2 * PAGE, 5 * MIB, MREMAP_MAYMOVE);
	CHECK(moved != MAP_FAILED && moved != memory);
	CHECK(all_are(moved, 2 * PAGE, 9) && all_are(moved + 2 * PAGE, 5 * MIB - 2 * PAGE, 0));
	CHECK_EQ(touch(memory, false), SIGSEGV);
	CHECK_EQ(mremap(moved, 5 * MIB, PAGE, 0), moved);
	CHECK_EQ(touch(moved + PAGE, false), SIGSEGV);
	CHECK_EQ(mremap(moved, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, memory), memory);
	CHECK(all_are(memory, PAGE, 9));
}

TEST(the_heap_grows_zeroed_and_shrinks)
{
	char *start = (char *)(((uintptr_t)sbrk(0) + PAGE) & ~(PAGE - 1));
	for (int round = 0; round < 2; round++) {
		OK(brk(start + MIB));
		CHECK(all_are(start, MIB, 0));
		memset(start, 1, MIB);
		OK(brk(start));
		CHECK_EQ(touch(start, false), SIGSEGV);
	}
}

TEST(a_heap_that_goes_up_and_down_is_zeroed_each_time)
{
	char *start = (char *)(((uintptr_t)sbrk(0) + PAGE) & ~(PAGE - 1));
	for (size_t round = 0; round < 100; round++) {
		size_t size = (round % 7 + 1) * 10 * PAGE;
		OK(brk(start + size));
		CHECK(all_are(start, size, 0));
		memset(start, 1, size);
		OK(brk(start));
		if (round % 30 < 29)
			continue;
		pid_t child = OK(fork());
		if (child == 0)
			_exit(brk(start + size) < 0 || !all_are(start, size, 0));
		CHECK_EQ(wait_for(child), 0);
	}
	OK(brk(start + 4 * MIB));
	OK(brk(start));
	CHECK_EQ(touch(start, false), SIGSEGV);
}

static __attribute__((noinline)) int use_four_mib_of_stack(void)
{
	volatile char frame[4 * MIB];
	for (size_t i = sizeof(frame); i > 0; i -= PAGE)
		frame[i - 1] = 1;
	return frame[PAGE - 1];
}

TEST(the_stack_grows_up_to_its_limit)
{
	pid_t child = OK(fork());
	if (child == 0) {
		OK(setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 }));
		OK(setrlimit(RLIMIT_STACK, &(struct rlimit){ MIB, MIB }));
		_exit(use_four_mib_of_stack());
	}
	CHECK_EQ(wait_for(child), 128 + SIGSEGV);
	CHECK_EQ(use_four_mib_of_stack(), 1);
}

TEST(a_huge_reservation_costs_only_what_is_touched)
{
	const size_t length = (size_t)1 << 40;
	char *memory = map(length, PROT_NONE, MAP_PRIVATE | MAP_NORESERVE, -1);
	OK(mprotect(memory + length / 2, PAGE, READ_WRITE));
	memory[length / 2] = 1;
	unsigned char resident[2];
	OK(mincore(memory + length / 2, 2 * PAGE, resident));
	CHECK(resident[0] & 1 && !(resident[1] & 1));
	OK(munmap(memory, length));
}

TEST(the_address_space_limit_refuses_a_mapping)
{
	OK(setrlimit(RLIMIT_AS, &(struct rlimit){ 256 * MIB, 256 * MIB }));
	CHECK_ERRNO(mmap(NULL, 256 * MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), ENOMEM);
	map_private(MIB);
}

TEST(tens_of_thousands_of_mappings_keep_their_contents)
{
	const size_t count = 56000;
	char *memory = map_private(count * PAGE);
	for (size_t i = 0; i < count; i += 2) {
		memory[i * PAGE] = (char)i;
		OK(mprotect(memory + i * PAGE, PAGE, PROT_READ));
	}
	for (size_t i = 0; i < count; i += 2)
		CHECK_EQ(memory[i * PAGE], (char)i);
}

TEST(locked_pages_cannot_be_discarded)
{
	char *memory = map_private(PAGE);
	OK(mlock(memory, PAGE));
	CHECK_ERRNO(madvise(memory, PAGE, MADV_DONTNEED), EINVAL);
	OK(munlock(memory, PAGE));
	*memory = 1;
	OK(madvise(memory, PAGE, MADV_DONTNEED));
	CHECK_EQ(*memory, 0);
}

TEST(a_parent_reads_and_writes_a_running_childs_memory)
{
	static volatile int word = 1;
	pid_t child = OK(fork());
	if (child == 0) {
		while (word == 1)
			sleep_ms(1);
		_exit(word);
	}
	int value = 0;
	struct iovec local = { &value, sizeof(value) }, remote = { (void *)&word, sizeof(word) };
	if (process_vm_readv(child, &local, 1, &remote, 1, 0) < 0 && errno == EPERM)
		test_skip("the host forbids access to another process's memory");
	CHECK_EQ(value, 1);
	value = 42;
	CHECK_EQ(process_vm_writev(child, &local, 1, &remote, 1, 0), sizeof(value));
	CHECK_EQ(wait_for(child), 42);
	CHECK_EQ(word, 1);
}
