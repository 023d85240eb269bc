/* Futexes: plain, shared, robust and priority-inheriting. */
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>

#include "tests/guest/signals.h"

#define FUTEX_WAITV_CALL 449
#define WORD_OF_32_BITS 2

static uint32_t word, other;

static long futex(uint32_t *addr, int op, uint32_t value, const void *timeout, uint32_t *addr2, uint32_t value3)
{
	return syscall(SYS_futex, addr, op, value, timeout, addr2, value3);
}

static long wake(uint32_t *addr, int count)
{
	return futex(addr, FUTEX_WAKE, count, NULL, NULL, 0);
}

static long requeue(uint32_t *from, uint32_t *to, int wake_count, long move_count)
{
	return futex(from, FUTEX_CMP_REQUEUE, wake_count, (void *)move_count, to, *from);
}

/* Moving waiters to where they are counts them. */
static void await_waiters(uint32_t *addr, int count)
{
	while (OK(requeue(addr, addr, 0, count)) < count)
		sleep_ms(1);
}

static void *wait_on(void *addr)
{
	return (void *)futex(addr, FUTEX_WAIT, 0, NULL, NULL, 0);
}

static pthread_t start_waiter(uint32_t *addr, int waiters_then)
{
	pthread_t thread = start_thread(wait_on, addr);
	await_waiters(addr, waiters_then);
	return thread;
}

TEST(bad_arguments_are_refused)
{
	CHECK_ERRNO(futex(&word, FUTEX_WAIT, 1, NULL, NULL, 0), EAGAIN);
	CHECK_ERRNO(futex(BAD_POINTER, FUTEX_WAIT_PRIVATE, 0, NULL, NULL, 0), EFAULT);
	CHECK_ERRNO(wake(BAD_POINTER, 1), EFAULT);
	CHECK_EQ(futex(BAD_POINTER, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0), 0);
	CHECK_ERRNO(wake((uint32_t *)((char *)&word + 1), 1), EINVAL);
	CHECK_ERRNO(futex(&word, FUTEX_WAIT, 0, &(struct timespec){ .tv_nsec = -1 }, NULL, 0), EINVAL);
	CHECK_ERRNO(futex(&word, FUTEX_WAIT_BITSET, 0, NULL, NULL, 0), EINVAL);
	CHECK_ERRNO(futex(&word, FUTEX_WAKE | FUTEX_CLOCK_REALTIME, 1, NULL, NULL, 0), ENOSYS);
	CHECK_ERRNO(futex(&word, 99, 0, NULL, NULL, 0), ENOSYS);
	CHECK_ERRNO(requeue(&word, &other, -1, 1), EINVAL);
	CHECK_ERRNO(futex(&word, FUTEX_CMP_REQUEUE, 1, NULL, &other, 5), EAGAIN);
	CHECK_ERRNO(syscall(SYS_set_robust_list, &word, 1), EINVAL);
}

TEST(a_wait_times_out_on_either_clock)
{
	int64_t start = now_on(CLOCK_MONOTONIC);
	CHECK_ERRNO(futex(&word, FUTEX_WAIT, 0, &(struct timespec){ .tv_nsec = 5 * MS }, NULL, 0), ETIMEDOUT);
	CHECK(now_on(CLOCK_MONOTONIC) - start >= 5 * MS);
	for (clockid_t clock = CLOCK_REALTIME; clock <= CLOCK_MONOTONIC; clock++) {
		struct timespec end = timespec_of(now_on(clock) + 5 * MS);
		int op = FUTEX_WAIT_BITSET | (clock == CLOCK_REALTIME ? FUTEX_CLOCK_REALTIME : 0);
		CHECK_ERRNO(futex(&word, op, 0, &end, NULL, FUTEX_BITSET_MATCH_ANY), ETIMEDOUT);
		CHECK(now_on(clock) >= nanos_of(end));
	}
}

TEST(a_handler_ends_a_timed_wait_even_with_sa_restart)
{
	keep_interrupting(SA_RESTART);
	CHECK_ERRNO(futex(&word, FUTEX_WAIT, 0, &(struct timespec){ .tv_sec = 60 }, NULL, 0), EINTR);
	keep_interrupting(0);
	CHECK_ERRNO(wait_on(&word), EINTR);
}

TEST(waiters_wake_oldest_first_up_to_the_count)
{
	pthread_t first = start_waiter(&word, 1), second = start_waiter(&word, 2), third = start_waiter(&word, 3);
	CHECK_EQ(wake(&other, 1), 0);
	CHECK_EQ(wake(&word, 1), 1);
	CHECK_EQ(join(first), 0);
	CHECK_EQ(wake(&word, INT32_MAX), 2);
	CHECK(join(second) == 0 && join(third) == 0);
}

static void *wait_for_bit_two(void *addr)
{
	return (void *)futex(addr, FUTEX_WAIT_BITSET, 0, NULL, NULL, 2);
}

TEST(a_bitset_selects_waiters)
{
	pthread_t thread = start_thread(wait_for_bit_two, &word);
	await_waiters(&word, 1);
	CHECK_EQ(futex(&word, FUTEX_WAKE_BITSET, 1, NULL, NULL, 5), 0);
	CHECK_EQ(futex(&word, FUTEX_WAKE_BITSET, 1, NULL, NULL, 6), 1);
	CHECK_EQ(join(thread), 0);
}

TEST(requeue_wakes_some_and_moves_some)
{
	for (int i = 1; i <= 4; i++)
		start_waiter(&word, i);
	CHECK_EQ(requeue(&word, &other, 1, 2), 3);
	CHECK_EQ(wake(&other, INT32_MAX), 2);
	CHECK_EQ(wake(&word, INT32_MAX), 1);
}

static long wake_op(uint32_t operation)
{
	return futex(&word, FUTEX_WAKE_OP, 1, (void *)1, &other, operation);
}

TEST(wake_op_changes_a_word_and_wakes_by_its_old_value)
{
	start_waiter(&word, 1);
	start_waiter(&other, 1);
	CHECK_EQ(wake_op(FUTEX_OP(FUTEX_OP_ADD, -3, FUTEX_OP_CMP_NE, 0)), 1);
	CHECK_EQ((int32_t)other, -3);
	CHECK_EQ(wake_op(FUTEX_OP((unsigned)(FUTEX_OP_SET | FUTEX_OP_OPARG_SHIFT), 4, FUTEX_OP_CMP_LT, -2)), 1);
	CHECK_EQ(other, 16);
	CHECK_ERRNO(wake_op(FUTEX_OP(7, 0, 0, 0)), ENOSYS);
}

TEST(a_shared_word_is_one_futex_at_any_address_in_any_process)
{
	int fd = OK(open("words", O_RDWR | O_CREAT, 0600));
	OK(ftruncate(fd, 8192));
	uint32_t *whole = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	uint32_t *second_page = mmap(NULL, 4096, PROT_READ, MAP_SHARED, fd, 4096);
	pid_t child = OK(fork());
	if (child == 0)
		_exit(wait_on(second_page) != 0);
	await_waiters(whole + 1024, 1);
	CHECK_EQ(wake(whole, 1), 0);
	CHECK_EQ(wake(whole + 1024, 1), 1);
	CHECK_EQ(wait_for(child), 0);
}

static void wake_nobody(void)
{
	CHECK_EQ(wake(&word, 1), 0);
}

TEST(a_private_word_is_not_shared_with_a_forked_child)
{
	start_waiter(&word, 1);
	CHECK_EQ(wait_for(start_child(wake_nobody)), 0);
	CHECK_EQ(wake(&word, 1), 1);
}

static long wait_on_both(uint32_t expected, uint32_t flags, const struct timespec *end)
{
	struct {
		uint64_t value, addr;
		uint32_t flags, reserved;
	} words[] = { { 0, (uintptr_t)&word, WORD_OF_32_BITS, 0 }, { expected, (uintptr_t)&other, flags, 0 } };
	return syscall(FUTEX_WAITV_CALL, words, 2, 0, end, CLOCK_MONOTONIC);
}

static void *wake_other(void *unused)
{
	(void)unused;
	await_waiters(&other, 1);
	return (void *)wake(&other, 1);
}

TEST(waitv_says_which_word_was_woken)
{
	if (wait_on_both(1, WORD_OF_32_BITS, NULL) < 0 && errno == ENOSYS)
		test_skip("needs futex_waitv");
	CHECK_EQ(errno, EAGAIN);
	CHECK_ERRNO(wait_on_both(0, 0, NULL), EINVAL);
	CHECK_ERRNO(wait_on_both(0, WORD_OF_32_BITS, &(struct timespec){ 0 }), ETIMEDOUT);
	start_thread(wake_other, NULL);
	CHECK_EQ(wait_on_both(0, WORD_OF_32_BITS, NULL), 1);
	CHECK_EQ(wake(&word, 1), 0);
}

static pthread_mutex_t *mutex;

static void make_mutex(int protocol, int robustness)
{
	pthread_mutexattr_t attributes;
	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setprotocol(&attributes, protocol);
	pthread_mutexattr_setrobust(&attributes, robustness);
	mutex = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	CHECK_EQ(pthread_mutex_init(mutex, &attributes), 0);
}

static void await_contention(const volatile uint32_t *lock)
{
	while (!(*lock & FUTEX_WAITERS))
		sleep_ms(1);
}

static void die_holding_the_mutex(void)
{
	CHECK_EQ(pthread_mutex_lock(mutex), 0);
	OK(kill(getppid(), SIGUSR1));
	await_contention((uint32_t *)mutex);
	raise(SIGKILL);
}

TEST(a_robust_mutex_tells_the_next_owner_of_a_death)
{
	block(SIGUSR1);
	for (int protocol = PTHREAD_PRIO_NONE; protocol <= PTHREAD_PRIO_INHERIT; protocol++) {
		make_mutex(protocol, PTHREAD_MUTEX_ROBUST);
		start_child(die_holding_the_mutex);
		await(SIGUSR1);
		CHECK_EQ(pthread_mutex_lock(mutex), EOWNERDEAD);
		CHECK(pthread_mutex_consistent(mutex) == 0 && pthread_mutex_unlock(mutex) == 0);
	}
}

static void leave_a_circular_list(void)
{
	static struct robust_list loop = { &loop };
	static struct robust_list_head head = { .list = { &loop } }, *found;
	size_t size;
	OK(syscall(SYS_set_robust_list, &head, sizeof(head)));
	OK(syscall(SYS_get_robust_list, 0, &found, &size));
	CHECK(found == &head && size == sizeof(head));
}

TEST(a_circular_robust_list_does_not_hold_up_an_exit)
{
	CHECK_EQ(wait_for(start_child(leave_a_circular_list)), 0);
}

static void *count_under_the_mutex(void *counter)
{
	for (int i = 0; i < 200; i++) {
		CHECK_EQ(pthread_mutex_lock(mutex), 0);
		int value = *(int *)counter;
		sched_yield();
		*(int *)counter = value + 1;
		CHECK_EQ(pthread_mutex_unlock(mutex), 0);
	}
	return NULL;
}

TEST(mutexes_exclude_under_contention)
{
	for (int protocol = PTHREAD_PRIO_NONE; protocol <= PTHREAD_PRIO_INHERIT; protocol++) {
		int counter = 0;
		pthread_t threads[3];
		make_mutex(protocol, PTHREAD_MUTEX_STALLED);
		for (int i = 0; i < 3; i++)
			threads[i] = start_thread(count_under_the_mutex, &counter);
		for (int i = 0; i < 3; i++)
			join(threads[i]);
		CHECK_EQ(counter, 600);
	}
}

static long pi(uint32_t *lock, int op)
{
	return futex(lock, op, 0, NULL, NULL, 0);
}

static void *fail_to_take_or_release(void *lock)
{
	CHECK_ERRNO(pi(lock, FUTEX_UNLOCK_PI), EPERM);
	CHECK_ERRNO(pi(lock, FUTEX_TRYLOCK_PI), EAGAIN);
	CHECK_ERRNO(futex(lock, FUTEX_LOCK_PI, 0, &(struct timespec){ .tv_sec = 1 }, NULL, 0), ETIMEDOUT);
	return NULL;
}

TEST(a_pi_lock_knows_its_owner)
{
	OK(pi(&word, FUTEX_LOCK_PI));
	CHECK_EQ(word, gettid());
	CHECK_ERRNO(pi(&word, FUTEX_LOCK_PI), EDEADLK);
	join(start_thread(fail_to_take_or_release, &word));
	OK(pi(&word, FUTEX_UNLOCK_PI));
	CHECK_EQ(word, 0);
	word = FUTEX_TID_MASK;
	CHECK_ERRNO(pi(&word, FUTEX_LOCK_PI), ESRCH);
}

static void *lock_other_then_word(void *unused)
{
	(void)unused;
	OK(pi(&other, FUTEX_LOCK_PI));
	return (void *)pi(&word, FUTEX_LOCK_PI);
}

TEST(a_cycle_of_pi_locks_is_a_deadlock)
{
	OK(pi(&word, FUTEX_LOCK_PI));
	pthread_t thread = start_thread(lock_other_then_word, NULL);
	/* A plain wake-up is refused once the thread is queued. */
	while (wake(&word, 1) == 0)
		sleep_ms(1);
	CHECK_ERRNO(pi(&other, FUTEX_LOCK_PI), EDEADLK);
	OK(pi(&word, FUTEX_UNLOCK_PI));
	CHECK_EQ(join(thread), 0);
}

static void *wait_for_requeue(void *unused)
{
	(void)unused;
	OK(futex(&word, FUTEX_WAIT_REQUEUE_PI, 0, NULL, &other, 0));
	CHECK_EQ(other & FUTEX_TID_MASK, gettid());
	return (void *)pi(&other, FUTEX_UNLOCK_PI);
}

TEST(requeued_waiters_wake_as_owners_of_the_pi_lock)
{
	pthread_t first = start_thread(wait_for_requeue, NULL), second = start_thread(wait_for_requeue, NULL);
	for (long moved = 0; moved < 2; sleep_ms(5))
		moved += OK(futex(&word, FUTEX_CMP_REQUEUE_PI, 1, (void *)1, &other, 0));
	CHECK(join(first) == 0 && join(second) == 0);
	CHECK_EQ(other, 0);
}
