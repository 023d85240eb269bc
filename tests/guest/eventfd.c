/* Event counters. */
#include <sys/eventfd.h>

#include "tests/guest/io.h"

static uint64_t take(int fd)
{
	eventfd_t value;
	OK(eventfd_read(fd, &value));
	return value;
}

TEST(writes_add_up_and_a_read_takes_all)
{
	int fd = OK(eventfd(2, EFD_NONBLOCK | EFD_CLOEXEC));
	OK(eventfd_write(fd, 3));
	CHECK_EQ(events_of(fd), POLLIN | POLLOUT);
	CHECK_EQ(take(fd), 5);
	CHECK_EQ(events_of(fd), POLLOUT);
	CHECK_ERRNO(eventfd_read(fd, &(eventfd_t){ 0 }), EAGAIN);
	CHECK_EQ(fcntl(fd, F_GETFD), FD_CLOEXEC);
}

TEST(a_semaphore_gives_one_at_a_time_and_then_waits)
{
	int fd = OK(eventfd(2, EFD_SEMAPHORE));
	IN_CHILD(sleep_ms(SETTLE_MS); OK(eventfd_write(fd, 1)));
	for (int i = 0; i < 3; i++)
		CHECK_EQ(take(fd), 1);
	CHECK_EQ(events_of(fd), POLLOUT);
}

TEST(a_write_waits_rather_than_overflow)
{
	int fd = OK(eventfd(0, 0));
	OK(eventfd_write(fd, UINT64_MAX - 1));
	CHECK_EQ(events_of(fd), POLLIN);
	pid_t reader = IN_CHILD(sleep_ms(SETTLE_MS); CHECK_EQ(take(fd), UINT64_MAX - 1));
	OK(eventfd_write(fd, 7));
	CHECK_EQ(wait_for(reader), 0);
	CHECK_EQ(take(fd), 7);
}

TEST(bad_sizes_and_values_are_refused)
{
	int fd = OK(eventfd(1, 0));
	uint32_t half = 1;
	CHECK_ERRNO(eventfd(0, 2), EINVAL);
	CHECK_ERRNO(read(fd, &half, sizeof(half)), EINVAL);
	CHECK_ERRNO(write(fd, &half, sizeof(half)), EINVAL);
	CHECK_ERRNO(eventfd_write(fd, UINT64_MAX), EINVAL);
	CHECK_ERRNO(write(fd, BAD_ADDRESS, sizeof(uint64_t)), EFAULT);
}
