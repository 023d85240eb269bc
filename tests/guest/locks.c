/* POSIX, OFD and flock() locks. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/file.h>

#include "tests/guest/io.h"

#define MAP_BYTES 10

static int open_file(void)
{
	return OK(open("file", O_RDWR | O_CREAT, 0600));
}

static int lock(int fd, int command, short type, off_t start, off_t length)
{
	return fcntl(fd, command, &(struct flock){ .l_type = type, .l_start = start, .l_len = length });
}

/* What stands in the way of a write lock by the open file `observer`. */
static struct flock blocker(int observer, off_t start, off_t length)
{
	struct flock range = { .l_type = F_WRLCK, .l_start = start, .l_len = length };
	OK(fcntl(observer, F_OFD_GETLK, &range));
	return range;
}

/* A letter for each of the first bytes: r, w, or a dot for no lock. It leaves a descriptor open,
 * since closing one would release the process's locks. */
static const char *lock_map(void)
{
	static char map[MAP_BYTES + 1];
	int observer = open_file();
	for (int i = 0; i < MAP_BYTES; i++)
		map[i] = ((const char[]){
			[F_RDLCK] = 'r', [F_WRLCK] = 'w', [F_UNLCK] = '.' })[blocker(observer, i, 1).l_type];
	return map;
}

TEST(an_owner_splits_and_trims_its_locks)
{
	int fd = open_file();
	OK(lock(fd, F_SETLK, F_WRLCK, 1, 8));
	OK(lock(fd, F_SETLK, F_RDLCK, 3, 2));
	CHECK_STR(lock_map(), ".wwrrwwww.");
	OK(lock(fd, F_SETLK, F_UNLCK, 6, 1));
	CHECK_STR(lock_map(), ".wwrrw.ww.");
	OK(lock(fd, F_SETLK, F_UNLCK, 2, 6));
	CHECK_STR(lock_map(), ".w......w.");
	OK(lock(fd, F_SETLK, F_RDLCK, 5, 0));
	CHECK_STR(lock_map(), ".w...rrrrr");
}

TEST(locks_that_touch_become_one)
{
	int fd = open_file();
	OK(lock(fd, F_SETLK, F_WRLCK, 1, 2));
	OK(lock(fd, F_SETLK, F_WRLCK, 5, 2));
	OK(lock(fd, F_SETLK, F_WRLCK, 3, 2));
	struct flock found = blocker(open_file(), 0, 0);
	CHECK(found.l_start == 1 && found.l_len == 6);
	CHECK_EQ(found.l_pid, getpid());
}

TEST(ranges_may_be_relative_or_run_backwards)
{
	int fd = open_with("file", "12345678", O_RDWR);
	OK(lseek(fd, 1, SEEK_SET));
	OK(fcntl(fd, F_SETLK, &(struct flock){ .l_type = F_RDLCK, .l_whence = SEEK_CUR, .l_len = 1 }));
	OK(fcntl(fd, F_SETLK, &(struct flock){ .l_type = F_WRLCK, .l_whence = SEEK_END, .l_start = -1, .l_len = -3 }));
	CHECK_STR(lock_map(), ".r..www...");
}

TEST(bad_requests_are_refused)
{
	int fd = open_file();
	CHECK_ERRNO(lock(fd, F_SETLK, 9, 0, 1), EINVAL);
	CHECK_ERRNO(lock(fd, F_SETLK, F_WRLCK, -1, 1), EINVAL);
	CHECK_ERRNO(lock(fd, F_SETLK, F_WRLCK, 1, INT64_MIN), EINVAL);
	CHECK_ERRNO(lock(fd, F_SETLK, F_WRLCK, INT64_MAX, 2), EOVERFLOW);
	CHECK_ERRNO(lock(fd, F_GETLK, F_UNLCK, 0, 1), EINVAL);
	CHECK_ERRNO(lock(OK(open("file", O_RDONLY)), F_SETLK, F_WRLCK, 0, 1), EBADF);
	CHECK_ERRNO(lock(OK(open("file", O_WRONLY)), F_SETLK, F_RDLCK, 0, 1), EBADF);
	CHECK_ERRNO(fcntl(fd, F_OFD_SETLK, &(struct flock){ .l_type = F_WRLCK, .l_pid = 1 }), EINVAL);
	CHECK_ERRNO(fcntl(fd, F_SETLK, BAD_ADDRESS), EFAULT);
	CHECK_ERRNO(flock(fd, LOCK_SH | LOCK_EX), EINVAL);
}

TEST(a_child_shares_only_read_locks_and_its_own_end_with_it)
{
	int fd = open_file();
	OK(lock(fd, F_SETLK, F_RDLCK, 0, 2));
	OK(lock(fd, F_SETLK, F_WRLCK, 2, 2));
	pid_t child = IN_CHILD({
		CHECK_EQ(lock(fd, F_SETLK, F_RDLCK, 0, 2), 0);
		CHECK_ERRNO(lock(fd, F_SETLK, F_WRLCK, 0, 1), EAGAIN);
		CHECK_ERRNO(lock(fd, F_SETLK, F_RDLCK, 3, 5), EAGAIN);
		CHECK_EQ(lock(fd, F_SETLK, F_WRLCK, 4, 0), 0);
	});
	CHECK_EQ(wait_for(child), 0);
	CHECK_STR(lock_map(), "rrww......");
}

TEST(closing_any_descriptor_releases_posix_locks)
{
	OK(lock(open_file(), F_SETLK, F_WRLCK, 0, 1));
	OK(close(OK(open("file", O_PATH))));
	CHECK_STR(lock_map(), "w.........");
	OK(close(open_file()));
	CHECK_STR(lock_map(), "..........");
}

TEST(an_ofd_lock_belongs_to_the_open_file)
{
	int fd = open_file(), copy = OK(dup(fd)), other = open_file();
	OK(lock(fd, F_OFD_SETLK, F_WRLCK, 0, 2));
	OK(lock(copy, F_OFD_SETLK, F_RDLCK, 1, 2));
	CHECK_ERRNO(lock(other, F_OFD_SETLK, F_RDLCK, 0, 1), EAGAIN);
	CHECK_ERRNO(lock(fd, F_SETLK, F_RDLCK, 0, 1), EAGAIN);
	CHECK_EQ(blocker(other, 0, 1).l_pid, -1);
	OK(close(fd));
	CHECK_STR(lock_map(), "wrr.......");
	OK(close(copy));
	CHECK_STR(lock_map(), "..........");
}

enum {
	OWNERS = 3
};

/* Whether other owners' locks, given as a type for each byte, forbid a request. */
static bool model_forbids(short held[OWNERS][MAP_BYTES], int owner, short type, int start, int length)
{
	for (int other = 0; other < OWNERS; other++)
		for (int byte = start; byte < start + length; byte++)
			if (other != owner && type != F_UNLCK && held[other][byte] != F_UNLCK &&
			    (type == F_WRLCK || held[other][byte] == F_WRLCK))
				return true;
	return false;
}

TEST(random_requests_agree_with_a_model_of_each_byte)
{
	static const short types[] = { F_RDLCK, F_WRLCK, F_UNLCK, F_UNLCK };
	short held[OWNERS][MAP_BYTES];
	int fds[OWNERS];
	unsigned seed = 1;
	for (int owner = 0; owner < OWNERS; owner++) {
		fds[owner] = open_file();
		for (int byte = 0; byte < MAP_BYTES; byte++)
			held[owner][byte] = F_UNLCK;
	}
	for (int round = 0; round < 5000; round++) {
		int owner = rand_r(&seed) % OWNERS, start = rand_r(&seed) % MAP_BYTES;
		int length = 1 + rand_r(&seed) % (MAP_BYTES - start);
		short type = types[rand_r(&seed) % 4];
		bool refused = lock(fds[owner], F_OFD_SETLK, type, start, length) != 0;
		CHECK_EQ(refused, model_forbids(held, owner, type, start, length));
		for (int byte = start; byte < start + length && !refused; byte++)
			held[owner][byte] = type;
	}
}

TEST(a_waiter_gets_the_lock_once_it_is_weak_enough)
{
	int fd = open_file();
	OK(lock(fd, F_SETLK, F_WRLCK, 0, 4));
	pid_t reader = IN_CHILD(OK(lock(fd, F_SETLKW, F_RDLCK, 0, 1)));
	pid_t writer = IN_CHILD(OK(lock(fd, F_SETLKW, F_WRLCK, 2, 1)));
	sleep_ms(SETTLE_MS);
	OK(lock(fd, F_SETLK, F_RDLCK, 0, 4));
	CHECK_EQ(wait_for(reader), 0);
	OK(close(fd));
	CHECK_EQ(wait_for(writer), 0);
}

TEST(a_signal_ends_the_wait_for_a_lock)
{
	int holder = open_file(), fd = open_file();
	OK(lock(holder, F_OFD_SETLK, F_WRLCK, 0, 0));
	OK(flock(holder, LOCK_EX));
	keep_interrupting(0);
	CHECK_ERRNO(lock(fd, F_SETLKW, F_WRLCK, 0, 0), EINTR);
	CHECK_ERRNO(flock(fd, LOCK_SH), EINTR);
}

/* Holds one byte, and waits for the next once all hold theirs. Exits with 1 for a deadlock. */
static void join_cycle(int fd, int index, int count)
{
	OK(lock(fd, F_SETLK, F_WRLCK, index, 1));
	send_text(OK(open("file", O_WRONLY | O_APPEND)), "x");
	while (lseek(fd, 0, SEEK_END) < count)
		sleep_ms(1);
	if (lock(fd, F_SETLKW, F_WRLCK, (index + 1) % count, 1) != 0)
		_exit(errno == EDEADLK ? 1 : 9);
}

TEST(one_member_of_a_cycle_is_told_of_the_deadlock)
{
	enum {
		COUNT = 3
	};
	int fd = open_file(), deadlocks = 0;
	pid_t members[COUNT];
	for (int i = 0; i < COUNT; i++)
		members[i] = IN_CHILD(join_cycle(fd, i, COUNT));
	for (int i = 0; i < COUNT; i++)
		deadlocks += wait_for(members[i]);
	CHECK_EQ(deadlocks, 1);
}

static void *wait_on_closed_descriptor(void *fd)
{
	CHECK_ERRNO(lock(*(int *)fd, F_SETLKW, F_WRLCK, 0, 0), EBADF);
	return NULL;
}

TEST(a_lock_granted_after_its_descriptor_closed_is_dropped)
{
	int holder = open_file(), fd = open_file();
	pthread_t waiter;
	OK(lock(holder, F_OFD_SETLK, F_WRLCK, 0, 0));
	CHECK_EQ(pthread_create(&waiter, NULL, wait_on_closed_descriptor, &fd), 0);
	sleep_ms(SETTLE_MS);
	OK(close(fd));
	OK(close(holder));
	CHECK_EQ(pthread_join(waiter, NULL), 0);
	CHECK_STR(lock_map(), "..........");
}

TEST(flock_is_shared_or_exclusive_and_apart_from_ranges)
{
	int first = open_file(), second = open_file();
	OK(flock(first, LOCK_SH));
	OK(flock(second, LOCK_SH));
	CHECK_ERRNO(flock(first, LOCK_EX | LOCK_NB), EAGAIN);
	/* The failed conversion gave up the shared lock. */
	CHECK_EQ(flock(second, LOCK_EX | LOCK_NB), 0);
	CHECK_ERRNO(flock(first, LOCK_SH | LOCK_NB), EAGAIN);
	CHECK_STR(lock_map(), "..........");
	OK(flock(second, LOCK_UN));
	CHECK_EQ(flock(first, LOCK_EX | LOCK_NB), 0);
}

TEST(flock_lasts_until_the_last_process_closes_the_file)
{
	int fd = OK(open(".", O_RDONLY));
	OK(flock(fd, LOCK_EX));
	IN_CHILD(sleep_ms(SETTLE_MS); write_file("done", ""));
	OK(close(fd));
	OK(flock(OK(open(".", O_RDONLY)), LOCK_EX));
	CHECK_EQ(access("done", F_OK), 0);
}
