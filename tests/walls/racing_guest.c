/* Guests whose threads take away the mappings and descriptors that their other threads' calls are using.
 * Any call may fail; the sandbox must go on, and nothing may be left over. */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "tests/guest/test.h"

#define THREADS 4
#define ROUNDS 12
#define ROUND_MS 25
#define PAGE 4096L
#define ARENA_PAGES 32
#define FIRST_FD 20
#define FD_COUNT 6

static char *arena;
static __thread unsigned seed;

static long below(long limit)
{
	return rand_r(&seed) % limit;
}

/* A span that starts here stays in the arena. */
static char *some_page(void)
{
	return arena + below(ARENA_PAGES / 2) * PAGE;
}

static long some_span(void)
{
	return (1 + below(ARENA_PAGES / 2)) * PAGE;
}

static int some_fd(void)
{
	return FIRST_FD + (int)below(FD_COUNT);
}

static void place(int fd)
{
	dup2(fd, some_fd());
	close(fd);
}

static long change_a_descriptor(void)
{
	int ends[2] = { -1, -1 };
	long kind = below(8);
	if (kind == 0)
		return close(some_fd());
	if (kind == 1 && pipe(ends) < 0)
		return -1;
	if (kind == 2 || kind == 3)
		socketpair(AF_UNIX, kind == 2 ? SOCK_STREAM : SOCK_DGRAM, 0, ends);
	if (kind > 3)
		ends[0] = kind == 4   ? epoll_create1(0)
			  : kind == 5 ? eventfd(1, 0)
			  : kind == 6 ? memfd_create("racer", 0)
				      : open("file", O_RDWR | O_CREAT, 0600);
	place(ends[0]);
	place(ends[1]);
	return 0;
}

static long change_a_mapping(void)
{
	static const int advice[] = { MADV_DONTNEED, MADV_REMOVE, MADV_POPULATE_WRITE, MADV_FREE };
	int flags = MAP_FIXED | (below(2) ? MAP_SHARED : MAP_PRIVATE) | (below(2) ? MAP_ANONYMOUS : 0);
	switch (below(6)) {
	case 0:
		return mprotect(some_page(), some_span(), (int)below(4));
	case 1:
		return madvise(some_page(), some_span(), advice[below(4)]);
	case 2:
		return (long)mremap(some_page(), PAGE, some_span(), MREMAP_MAYMOVE | MREMAP_FIXED, some_page());
	case 3:
		return ftruncate(some_fd(), below(2) * some_span());
	case 4:
		return munmap(some_page(), PAGE);
	default:
		return (long)mmap(some_page(), some_span(), PROT_READ | PROT_WRITE, flags, some_fd(), 0);
	}
}

/* Only calls touch the arena, so that a missing page is an error and not a signal. */
static long use_both(void)
{
	struct iovec parts[] = { { some_page(), some_span() }, { some_page(), some_span() } };
	struct pollfd polled = { some_fd(), POLLIN, 0 };
	switch (below(10)) {
	case 0:
		return readv(some_fd(), parts, 2);
	case 1:
		return pwritev(some_fd(), parts, 2, 0);
	case 2:
		return write(some_fd(), some_page(), some_span());
	case 3:
		return splice(some_fd(), NULL, some_fd(), NULL, some_span(), 0);
	case 4:
		return sendfile(some_fd(), some_fd(), NULL, some_span());
	case 5:
		return vmsplice(some_fd(), parts, 2, 0);
	case 6:
		return epoll_ctl(some_fd(), EPOLL_CTL_ADD, some_fd(), &(struct epoll_event){ .events = EPOLLIN });
	case 7:
		return epoll_wait(some_fd(), (struct epoll_event *)some_page(), 4, 1);
	case 8:
		return process_vm_readv(getpid(), parts, 1, parts + 1, 1, 0);
	default:
		return poll(&polled, 1, 1);
	}
}

static long fork_and_reap(void)
{
	long child = syscall(SYS_fork);
	if (child == 0)
		_exit(0);
	return syscall(SYS_wait4, child, some_page(), 0, NULL);
}

static void *race(void *number)
{
	for (seed = (unsigned)(uintptr_t)number;;) {
		long kind = below(100);
		(void)(kind == 0   ? fork_and_reap()
		       : kind < 25 ? change_a_descriptor()
		       : kind < 50 ? change_a_mapping()
				   : use_both());
	}
	return NULL;
}

static void interrupt(int signal)
{
	(void)signal;
}

/* Signals free the threads that block. */
static _Noreturn void run_racers(uintptr_t round)
{
	pthread_t threads[THREADS];
	signal(SIGPIPE, SIG_IGN);
	OK(sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = interrupt }, NULL));
	/* Far from where the threads' stacks go, which must not fall into its holes. */
	arena = mmap((void *)(1UL << 40), ARENA_PAGES * PAGE, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
	CHECK(arena != MAP_FAILED);
	for (uintptr_t i = 0; i < THREADS; i++)
		CHECK_EQ(pthread_create(&threads[i], NULL, race, (void *)(round * THREADS + i)), 0);
	for (int i = 0; i < ROUND_MS * THREADS; i++) {
		pthread_kill(threads[i % THREADS], SIGUSR1);
		sleep_ms(i % THREADS == 0);
	}
	if (round % 2)
		execlp("true", "true", NULL);
	_exit(0);
}

TEST(threads_that_race_their_mappings_and_descriptors_can_still_exit_and_exec)
{
	int lifeline[2];
	OK(pipe(lifeline));
	for (uintptr_t round = 0; round < ROUNDS; round++) {
		pid_t child = OK(fork());
		if (child == 0)
			run_racers((uintptr_t)getpid() * ROUNDS + round);
		CHECK_EQ(wait_for(child), 0);
	}
	OK(close(lifeline[1]));
	CHECK_EQ(read(lifeline[0], &(char){ 0 }, 1), 0);
}
