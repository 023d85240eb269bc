/* epoll. */
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>

#include "tests/guest/io.h"

#define LONGEST_CHAIN 5

static int control(int epoll, int operation, int fd, uint32_t events)
{
	return epoll_ctl(epoll, operation, fd, &(struct epoll_event){ .events = events, .data.fd = fd });
}

static int watching(int fd, uint32_t events)
{
	int epoll = OK(epoll_create1(0));
	OK(control(epoll, EPOLL_CTL_ADD, fd, events));
	return epoll;
}

/* The next event, or zeroes. */
static struct epoll_event next_event(int epoll, int milliseconds)
{
	struct epoll_event event = { 0 };
	OK(epoll_wait(epoll, &event, 1, milliseconds));
	return event;
}

static uint32_t pending(int epoll)
{
	return next_event(epoll, 0).events;
}

TEST(a_level_is_reported_for_as_long_as_it_holds)
{
	struct ends ends = open_pipe(0);
	int epoll = watching(ends.read, EPOLLIN);
	CHECK_EQ(pending(epoll), 0);
	send_text(ends.write, "x");
	CHECK_EQ(next_event(epoll, 0).data.fd, ends.read);
	CHECK_EQ(pending(epoll), EPOLLIN);
	receive(ends.read, 1);
	CHECK_EQ(pending(epoll), 0);
}

TEST(an_edge_is_reported_once_for_each_write)
{
	struct ends ends = open_pipe(0);
	int epoll = watching(ends.read, EPOLLIN | EPOLLET);
	for (int i = 0; i < 2; i++) {
		send_text(ends.write, "x");
		CHECK_EQ(pending(epoll), EPOLLIN);
		CHECK_EQ(pending(epoll), 0);
	}
	OK(close(ends.write));
	CHECK_EQ(pending(epoll), EPOLLIN | EPOLLHUP);
}

TEST(room_in_a_full_pipe_is_an_edge)
{
	struct ends ends = open_pipe(0);
	int epoll = watching(ends.write, EPOLLOUT | EPOLLET);
	CHECK_EQ(pending(epoll), EPOLLOUT);
	fill(ends.write);
	CHECK_EQ(pending(epoll), 0);
	receive(ends.read, PAGE);
	CHECK_EQ(pending(epoll), EPOLLOUT);
}

TEST(a_one_shot_is_silent_until_it_is_armed_again)
{
	struct ends ends = open_pipe(0);
	int epoll = watching(ends.read, EPOLLIN | EPOLLONESHOT);
	send_text(ends.write, "x");
	CHECK_EQ(pending(epoll), EPOLLIN);
	OK(close(ends.write));
	CHECK_EQ(pending(epoll), 0);
	OK(control(epoll, EPOLL_CTL_MOD, ends.read, 0));
	CHECK_EQ(pending(epoll), EPOLLHUP);
}

TEST(a_small_buffer_starves_no_file)
{
	int first = OK(eventfd(1, 0)), second = OK(eventfd(1, 0)), epoll = watching(first, EPOLLIN);
	OK(control(epoll, EPOLL_CTL_ADD, second, EPOLLIN));
	for (int i = 0; i < 4; i++)
		CHECK_EQ(next_event(epoll, 0).data.fd, i % 2 ? second : first);
	struct epoll_event events[8];
	CHECK_EQ(epoll_wait(epoll, events, 8, 0), 2);
}

TEST(a_file_is_forgotten_when_its_last_descriptor_closes)
{
	int fd = OK(eventfd(1, 0)), copy = OK(dup(fd)), epoll = watching(fd, EPOLLIN);
	OK(close(fd));
	CHECK_EQ(pending(epoll), EPOLLIN);
	CHECK_EQ(eventfd(0, 0), fd);
	CHECK_ERRNO(control(epoll, EPOLL_CTL_DEL, fd, 0), ENOENT);
	CHECK_EQ(control(epoll, EPOLL_CTL_ADD, fd, EPOLLIN), 0);
	OK(close(copy));
	CHECK_EQ(pending(epoll), 0);
}

TEST(a_removed_file_is_not_reported)
{
	int fd = OK(eventfd(1, 0)), epoll = watching(fd, EPOLLIN);
	OK(epoll_ctl(epoll, EPOLL_CTL_DEL, fd, NULL));
	CHECK_EQ(pending(epoll), 0);
	OK(close(watching(fd, EPOLLIN)));
	OK(eventfd_write(fd, 1));
}

TEST(one_level_wakes_every_sleeper)
{
	struct ends ends = open_pipe(0);
	int epoll = watching(ends.read, EPOLLIN);
	pid_t sleepers[3];
	for (int i = 0; i < 3; i++)
		sleepers[i] = IN_CHILD(CHECK_EQ(next_event(epoll, -1).events, EPOLLIN));
	sleep_ms(SETTLE_MS);
	send_text(ends.write, "x");
	for (int i = 0; i < 3; i++)
		CHECK_EQ(wait_for(sleepers[i]), 0);
}

TEST(adding_a_ready_file_wakes_a_sleeper)
{
	int epoll = OK(epoll_create(1)), fd = OK(eventfd(1, 0));
	IN_CHILD(sleep_ms(SETTLE_MS); OK(control(epoll, EPOLL_CTL_ADD, fd, EPOLLIN)));
	CHECK_EQ(next_event(epoll, -1).events, EPOLLIN);
}

TEST(an_exclusive_event_passes_over_epolls_where_nobody_sleeps)
{
	int fd = OK(eventfd(0, 0));
	int idle = watching(fd, EPOLLIN | EPOLLEXCLUSIVE), busy = watching(fd, EPOLLIN | EPOLLEXCLUSIVE);
	int plain = watching(fd, EPOLLIN);
	IN_CHILD(sleep_ms(SETTLE_MS); OK(eventfd_write(fd, 1)));
	CHECK_EQ(next_event(busy, -1).events, EPOLLIN);
	CHECK_EQ(pending(plain), EPOLLIN);
	CHECK_ERRNO(control(idle, EPOLL_CTL_MOD, fd, EPOLLIN), EINVAL);
	CHECK_ERRNO(control(plain, EPOLL_CTL_MOD, fd, EPOLLIN | EPOLLEXCLUSIVE), EINVAL);
	CHECK_ERRNO(control(plain, EPOLL_CTL_ADD, idle, EPOLLIN | EPOLLEXCLUSIVE), EINVAL);
	CHECK_ERRNO(control(plain, EPOLL_CTL_ADD, OK(dup(fd)), EPOLLONESHOT | EPOLLEXCLUSIVE), EINVAL);
}

TEST(events_rise_through_nested_epolls)
{
	struct ends ends = open_pipe(0);
	int inner = watching(ends.read, EPOLLIN), outer = watching(inner, EPOLLIN);
	IN_CHILD(sleep_ms(SETTLE_MS); send_text(ends.write, "x"));
	CHECK_EQ(poll(&(struct pollfd){ outer, POLLIN, 0 }, 1, -1), 1);
	CHECK_EQ(next_event(outer, 0).data.fd, inner);
	receive(ends.read, 1);
	CHECK_EQ(events_of(outer), 0);
}

TEST(loops_and_long_chains_are_refused)
{
	int bottom = OK(epoll_create1(0)), top = watching(bottom, EPOLLIN);
	CHECK_ERRNO(control(bottom, EPOLL_CTL_ADD, bottom, EPOLLIN), EINVAL);
	CHECK_ERRNO(control(bottom, EPOLL_CTL_ADD, top, EPOLLIN), ELOOP);
	for (int length = 2; length < LONGEST_CHAIN; length++)
		top = watching(top, EPOLLIN);
	CHECK_ERRNO(control(OK(epoll_create1(0)), EPOLL_CTL_ADD, top, EPOLLIN), ELOOP);
}

TEST(bad_changes_are_refused)
{
	struct ends ends = open_pipe(0);
	int epoll = watching(ends.read, EPOLLIN);
	CHECK_ERRNO(epoll_create(0), EINVAL);
	CHECK_ERRNO(epoll_create1(1), EINVAL);
	CHECK_ERRNO(control(epoll, EPOLL_CTL_ADD, ends.read, EPOLLIN), EEXIST);
	CHECK_ERRNO(control(epoll, EPOLL_CTL_MOD, ends.write, EPOLLIN), ENOENT);
	CHECK_ERRNO(control(epoll, EPOLL_CTL_ADD, open_with("file", "", O_RDONLY), EPOLLIN), EPERM);
	CHECK_ERRNO(control(epoll, EPOLL_CTL_ADD, CLOSED_FD, EPOLLIN), EBADF);
	CHECK_ERRNO(control(epoll, 9, ends.read, EPOLLIN), EINVAL);
	CHECK_ERRNO(control(ends.write, EPOLL_CTL_ADD, ends.read, EPOLLIN), EINVAL);
	CHECK_ERRNO(epoll_ctl(epoll, EPOLL_CTL_ADD, ends.write, BAD_ADDRESS), EFAULT);
}

TEST(a_bad_wait_loses_no_event)
{
	int fd = OK(eventfd(1, 0)), epoll = watching(fd, EPOLLIN | EPOLLET);
	struct epoll_event event;
	CHECK_ERRNO(syscall(SYS_epoll_wait, epoll, &event, 0, 0), EINVAL);
	CHECK_ERRNO(epoll_wait(fd, &event, 1, 0), EINVAL);
	CHECK_ERRNO(epoll_wait(epoll, BAD_ADDRESS, 1, 0), EFAULT);
	CHECK_EQ(pending(epoll), EPOLLIN);
}

TEST(a_wait_ends_at_its_timeout_or_for_a_signal_that_its_mask_lets_in)
{
	int epoll = OK(epoll_create1(0));
	struct epoll_event event;
	count_signal(SIGUSR1, SA_RESTART);
	sigset_t open = block_one_signal(SIGUSR1);
	OK(raise(SIGUSR1));
	CHECK_EQ(epoll_wait(epoll, &event, 1, 1), 0);
	CHECK_EQ(syscall(SYS_epoll_pwait2, epoll, &event, 1, &(struct timespec){ .tv_nsec = 1000 }, NULL, 0), 0);
	CHECK_ERRNO(epoll_pwait(epoll, &event, 1, 10000, &open), EINTR);
	OK(raise(SIGUSR1));
	CHECK_EQ(signals_caught, 1);
}
