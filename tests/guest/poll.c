/* poll, ppoll, select and pselect. */
#include <sys/select.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>

#include "tests/guest/io.h"

static int64_t now_ms(void)
{
	struct timespec now;
	OK(clock_gettime(CLOCK_MONOTONIC, &now));
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static fd_set set_of(int first, int second)
{
	fd_set set;
	FD_ZERO(&set);
	FD_SET(first, &set);
	FD_SET(second, &set);
	return set;
}

TEST(poll_counts_entries_and_clears_the_rest)
{
	struct ends ends = open_pipe(0);
	struct pollfd fds[] = {
		{ ends.read, POLLIN, POLLIN },
		{ ends.write, POLLIN | POLLOUT, 0 },
		{ -1, POLLIN, POLLIN },
		{ CLOSED_FD, 0, 0 },
		{ open_with("file", "", O_RDONLY), POLLIN | POLLOUT | POLLPRI, 0 },
	};
	CHECK_EQ(poll(fds, 5, -1), 3);
	CHECK_EQ(fds[0].revents, 0);
	CHECK_EQ(fds[1].revents, POLLOUT);
	CHECK_EQ(fds[2].revents, 0);
	CHECK_EQ(fds[3].revents, POLLNVAL);
	CHECK_EQ(fds[4].revents, POLLIN | POLLOUT);
}

TEST(poll_wakes_for_the_last_of_many)
{
	enum {
		COUNT = 200
	};
	struct pollfd fds[COUNT];
	struct ends quiet = open_pipe(0), busy = open_pipe(0);
	for (int i = 0; i < COUNT; i++)
		fds[i] = (struct pollfd){ .fd = i == COUNT - 1 ? busy.read : quiet.read, .events = POLLIN };
	IN_CHILD(sleep_ms(SETTLE_MS); send_text(busy.write, "x"));
	CHECK_EQ(poll(fds, COUNT, -1), 1);
	CHECK_EQ(fds[COUNT - 1].revents, POLLIN);
}

TEST(poll_wakes_for_a_hang_up_that_was_not_asked_for)
{
	struct ends ends = open_pipe(0);
	struct pollfd request = { .fd = ends.read };
	IN_CHILD(sleep_ms(SETTLE_MS));
	OK(close(ends.write));
	CHECK_EQ(poll(&request, 1, -1), 1);
	CHECK_EQ(request.revents, POLLHUP);
}

TEST(waits_last_at_least_their_timeout)
{
	int64_t start = now_ms();
	CHECK_EQ(poll(NULL, 0, 20), 0);
	CHECK_EQ(ppoll(NULL, 0, &(struct timespec){ .tv_nsec = 20000000 }, NULL), 0);
	CHECK_EQ(select(0, NULL, NULL, NULL, &(struct timeval){ .tv_usec = 20000 }), 0);
	CHECK(now_ms() - start >= 60);
}

TEST(a_handler_ends_a_wait_even_with_sa_restart)
{
	keep_interrupting(SA_RESTART);
	CHECK_ERRNO(poll(NULL, 0, -1), EINTR);
	CHECK_ERRNO(poll(NULL, 0, 10000), EINTR);
	CHECK_ERRNO(select(0, NULL, NULL, NULL, NULL), EINTR);
}

TEST(a_stop_does_not_end_a_poll)
{
	struct ends ends = open_pipe(0);
	pid_t child = IN_CHILD(CHECK_EQ(poll(&(struct pollfd){ ends.read, POLLIN, 0 }, 1, 15000), 1));
	sleep_ms(SETTLE_MS);
	OK(kill(child, SIGSTOP));
	OK(waitpid(child, NULL, WUNTRACED));
	OK(kill(child, SIGCONT));
	sleep_ms(SETTLE_MS);
	send_text(ends.write, "x");
	CHECK_EQ(wait_for(child), 0);
}

TEST(the_mask_holds_for_the_call_alone)
{
	count_signal(SIGUSR1, 0);
	sigset_t open = block_one_signal(SIGUSR1);
	OK(raise(SIGUSR1));
	CHECK_EQ(ppoll(&(struct pollfd){ open_pipe(0).write, POLLOUT, 0 }, 1, NULL, &open), 1);
	CHECK_EQ(signals_caught, 0);
	CHECK_ERRNO(ppoll(NULL, 0, NULL, &open), EINTR);
	OK(raise(SIGUSR1));
	CHECK_EQ(signals_caught, 1);
	CHECK_ERRNO(pselect(0, NULL, NULL, NULL, &(struct timespec){ 0 }, &open), EINTR);
	CHECK_EQ(signals_caught, 2);
}

TEST(the_time_that_is_left_is_written_back)
{
	struct timeval interval = { .tv_usec = 1000 };
	CHECK_EQ(syscall(SYS_select, 0, NULL, NULL, NULL, &interval), 0);
	CHECK(interval.tv_sec == 0 && interval.tv_usec == 0);
	struct timespec time = { .tv_sec = 1000 };
	keep_interrupting(0);
	CHECK_ERRNO(syscall(SYS_ppoll, NULL, 0, &time, NULL, 0), EINTR);
	CHECK(time.tv_sec > 900 && time.tv_sec < 1000);
}

TEST(bad_arguments_are_refused)
{
	sigset_t mask = { 0 };
	fd_set closed = set_of(40, 40);
	close(40);
	CHECK_ERRNO(poll(BAD_ADDRESS, 1, 0), EFAULT);
	CHECK_ERRNO(syscall(SYS_poll, &mask, INT32_MAX, 0), EINVAL);
	CHECK_ERRNO(ppoll(NULL, 0, &(struct timespec){ .tv_nsec = -1 }, NULL), EINVAL);
	CHECK_ERRNO(syscall(SYS_ppoll, NULL, 0, NULL, &mask, 4), EINVAL);
	CHECK_ERRNO(select(-1, NULL, NULL, NULL, NULL), EINVAL);
	CHECK_ERRNO(select(1, BAD_ADDRESS, NULL, NULL, NULL), EFAULT);
	CHECK_ERRNO(select(41, &closed, NULL, NULL, NULL), EBADF);
	CHECK_ERRNO(syscall(SYS_select, 0, NULL, NULL, NULL, &(struct timeval){ .tv_sec = -1 }), EINVAL);
}

TEST(select_counts_bits_and_clears_the_rest)
{
	struct ends ends = open_pipe(0);
	int file = OK(dup2(open_with("file", "", O_RDWR), 130));
	fd_set reads = set_of(ends.read, file), writes = set_of(ends.write, file), others = set_of(ends.read, file);
	CHECK_EQ(select(file + 1, &reads, &writes, &others, NULL), 3);
	CHECK(!FD_ISSET(ends.read, &reads) && FD_ISSET(file, &reads));
	CHECK(FD_ISSET(ends.write, &writes) && FD_ISSET(file, &writes));
	CHECK(!FD_ISSET(ends.read, &others) && !FD_ISSET(file, &others));
}

TEST(select_looks_only_below_its_count)
{
	struct ends ends = open_pipe(0);
	fd_set writes = set_of(ends.write, ends.write + 1);
	CHECK_EQ(select(ends.write + 1, NULL, &writes, NULL, NULL), 1);
	writes = set_of(ends.write, ends.write);
	CHECK_EQ(select(INT32_MAX, NULL, &writes, NULL, NULL), 1);
}

TEST(to_select_a_hang_up_is_input_and_no_exception)
{
	struct ends ends = open_pipe(0);
	IN_CHILD(sleep_ms(SETTLE_MS));
	OK(close(ends.write));
	fd_set set = set_of(ends.read, ends.read);
	CHECK_EQ(select(ends.read + 1, &set, NULL, NULL, NULL), 1);
	CHECK_EQ(select(ends.read + 1, NULL, NULL, &set, &(struct timeval){ .tv_usec = 1000 }), 0);
}
