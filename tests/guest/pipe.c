/* Pipes and FIFOs. */
#include <limits.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "tests/guest/io.h"

static int bytes_in(int fd)
{
	int count;
	OK(ioctl(fd, FIONREAD, &count));
	return count;
}

TEST(bytes_come_out_in_order_and_then_the_end)
{
	struct ends ends = open_pipe(0);
	send_text(ends.write, "abc");
	send_text(ends.write, "def");
	CHECK_EQ(bytes_in(ends.read), 6);
	CHECK_STR(receive(ends.read, 4), "abcd");
	OK(close(ends.write));
	CHECK_STR(receive(ends.read, 9), "ef");
	CHECK_STR(receive(ends.read, 9), "");
}

TEST(only_an_empty_read_of_an_empty_pipe_does_not_wait)
{
	char byte;
	CHECK_EQ(read(open_pipe(0).read, &byte, 0), 0);
	CHECK_ERRNO(read(open_pipe(O_NONBLOCK).read, &byte, 1), EAGAIN);
}

TEST(small_writes_fill_the_whole_capacity)
{
	struct ends ends = open_pipe(O_NONBLOCK);
	const char *bytes = patterned(PIPE_CAPACITY + 64);
	size_t total = 0;
	while (write(ends.write, bytes + total, 64) == 64)
		total += 64;
	CHECK_EQ(total, PIPE_CAPACITY);
	expect_pattern(ends.read, total);
}

TEST(only_a_write_beyond_pipe_buf_may_be_split)
{
	struct ends ends = open_pipe(O_NONBLOCK);
	const char *bytes = patterned(PIPE_CAPACITY);
	CHECK_EQ(write(ends.write, bytes, PIPE_CAPACITY - PAGE), PIPE_CAPACITY - PAGE);
	CHECK_EQ(write(ends.write, bytes, PAGE - 10), PAGE - 10);
	CHECK_ERRNO(write(ends.write, bytes, 11), EAGAIN);
	CHECK_EQ(write(ends.write, bytes, 10), 10);
	expect_pattern(ends.read, PAGE);
	CHECK_EQ(write(ends.write, bytes, 2L * PAGE), PAGE);
}

static void write_records(int fd, int letter, int count)
{
	char record[PIPE_BUF - 1];
	memset(record, letter, sizeof(record));
	while (count--)
		CHECK_EQ(write(fd, record, sizeof(record)), sizeof(record));
}

TEST(writes_within_pipe_buf_do_not_interleave)
{
	enum {
		WRITERS = 3,
		RECORDS = 50
	};
	struct ends ends = open_pipe(0);
	for (int i = 0; i < WRITERS; i++)
		IN_CHILD(write_records(ends.write, 'a' + i, RECORDS));
	for (int i = 0; i < WRITERS * RECORDS; i++) {
		const char *record = receive(ends.read, PIPE_BUF - 1);
		CHECK_EQ(strspn(record, (char[]){ record[0], '\0' }), PIPE_BUF - 1);
	}
}

TEST(a_blocking_write_goes_on_until_all_is_written)
{
	enum {
		LENGTH = 1000003
	};
	struct ends ends = open_pipe(0);
	pid_t writer = IN_CHILD(CHECK_EQ(write(ends.write, patterned(LENGTH), LENGTH), LENGTH));
	expect_pattern(ends.read, LENGTH);
	CHECK_EQ(wait_for(writer), 0);
}

TEST(a_signal_ends_a_write_with_its_count_so_far)
{
	enum {
		LENGTH = 2 * PIPE_CAPACITY
	};
	const char *bytes = patterned(LENGTH);
	int fd = open_pipe(0).write;
	keep_interrupting(SA_RESTART);
	CHECK_EQ(write(fd, bytes, LENGTH), PIPE_CAPACITY);
	keep_interrupting(0);
	CHECK_ERRNO(write(fd, bytes, 1), EINTR);
}

TEST(an_interrupted_read_restarts_if_the_handler_asks)
{
	struct ends ends = open_pipe(0);
	char byte;
	keep_interrupting(0);
	CHECK_ERRNO(read(ends.read, &byte, 1), EINTR);
	keep_interrupting(SA_RESTART);
	IN_CHILD(sleep_ms(SETTLE_MS); send_text(ends.write, "x"));
	CHECK_EQ(read(ends.read, &byte, 1), 1);
}

TEST(writing_with_no_reader_raises_sigpipe)
{
	struct ends ends = open_pipe(0);
	OK(close(ends.read));
	CHECK_EQ(wait_for(IN_CHILD(send_text(ends.write, "x"))), 128 + SIGPIPE);
	count_signal(SIGPIPE, 0);
	CHECK_EQ(write(ends.write, "", 0), 0);
	CHECK_ERRNO(write(ends.write, "x", 1), EPIPE);
	CHECK_EQ(signals_caught, 1);
}

TEST(closing_the_last_end_wakes_the_other_side)
{
	struct ends empty = open_pipe(0), full = open_pipe(0);
	fill(full.write);
	count_signal(SIGPIPE, 0);
	IN_CHILD(sleep_ms(SETTLE_MS); OK(close(empty.write)); sleep_ms(SETTLE_MS));
	OK(close(empty.write));
	OK(close(full.read));
	CHECK_STR(receive(empty.read, 1), "");
	CHECK_ERRNO(write(full.write, "x", 1), EPIPE);
}

TEST(a_bad_buffer_moves_nothing)
{
	struct ends ends = open_pipe(0);
	CHECK_ERRNO(write(ends.write, BAD_ADDRESS, 1), EFAULT);
	send_text(ends.write, "abc");
	CHECK_ERRNO(read(ends.read, BAD_ADDRESS, 3), EFAULT);
	CHECK_STR(receive(ends.read, 9), "abc");
}

TEST(poll_follows_the_contents_and_the_ends)
{
	struct ends ends = open_pipe(0), orphan = open_pipe(0);
	CHECK_EQ(events_of(ends.read), 0);
	CHECK_EQ(events_of(ends.write), POLLOUT);
	fill(ends.write);
	receive(ends.read, PAGE - 1);
	CHECK_EQ(events_of(ends.write), 0);
	receive(ends.read, 1);
	CHECK_EQ(events_of(ends.write), POLLOUT);
	OK(close(ends.write));
	CHECK_EQ(events_of(ends.read), POLLIN | POLLHUP);
	OK(close(orphan.read));
	CHECK_EQ(events_of(orphan.write), POLLOUT | POLLERR);
}

TEST(the_size_is_a_power_of_two_that_holds_the_contents)
{
	struct ends ends = open_pipe(0);
	CHECK_EQ(fcntl(ends.read, F_GETPIPE_SZ), PIPE_CAPACITY);
	CHECK_EQ(fcntl(ends.read, F_SETPIPE_SZ, 0), PAGE);
	CHECK_EQ(fcntl(ends.read, F_SETPIPE_SZ, 3 * PAGE), 4 * PAGE);
	CHECK_EQ(write(ends.write, patterned(3L * PAGE), 3L * PAGE), 3 * PAGE);
	CHECK_ERRNO(fcntl(ends.read, F_SETPIPE_SZ, PAGE), EBUSY);
	CHECK_EQ(fcntl(ends.read, F_SETPIPE_SZ, 2 * PIPE_CAPACITY), 2 * PIPE_CAPACITY);
	expect_pattern(ends.read, 3L * PAGE);
	CHECK_EQ(fill(ends.write), 2 * PIPE_CAPACITY);
	CHECK_ERRNO(fcntl(ends.read, F_SETPIPE_SZ, (1U << 31) + 1), EINVAL);
	CHECK_ERRNO(fcntl(open_with("file", "", O_RDONLY), F_GETPIPE_SZ), EBADF);
}

TEST(growing_a_full_pipe_wakes_its_writer)
{
	int fd = open_pipe(0).write;
	fill(fd);
	IN_CHILD(sleep_ms(SETTLE_MS); OK(fcntl(fd, F_SETPIPE_SZ, 2 * PIPE_CAPACITY)));
	send_text(fd, "x");
}

TEST(packets_are_read_one_at_a_time_and_cut_to_fit)
{
	struct ends ends = open_pipe(O_DIRECT);
	send_text(ends.write, "one");
	send_text(ends.write, "second");
	send_text(ends.write, "three");
	CHECK_STR(receive(ends.read, 99), "one");
	CHECK_STR(receive(ends.read, 3), "sec");
	CHECK_STR(receive(ends.read, 99), "three");
}

TEST(a_pipe_can_be_opened_again_through_proc)
{
	struct ends ends = open_pipe(0);
	char path[32];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", ends.read);
	OK(close(ends.write));
	int reader = OK(open(path, O_RDONLY));
	send_text(OK(open(path, O_WRONLY)), "x");
	CHECK_STR(receive(reader, 9), "x");
}

TEST(opening_a_fifo_waits_for_the_other_side)
{
	OK(mkfifo("fifo", 0600));
	pid_t writer = IN_CHILD(sleep_ms(SETTLE_MS); send_text(OK(open("fifo", O_WRONLY)), "late"));
	int fd = OK(open("fifo", O_RDONLY));
	CHECK_STR(receive(fd, 9), "late");
	CHECK_EQ(wait_for(writer), 0);
	OK(close(fd));
	pid_t reader = IN_CHILD(sleep_ms(SETTLE_MS); CHECK_STR(receive(OK(open("fifo", O_RDONLY)), 9), "early"));
	send_text(OK(open("fifo", O_WRONLY)), "early");
	CHECK_EQ(wait_for(reader), 0);
}

TEST(an_interrupted_fifo_open_leaves_no_reader)
{
	OK(mkfifo("fifo", 0600));
	keep_interrupting(0);
	CHECK_ERRNO(open("fifo", O_RDONLY), EINTR);
	CHECK_ERRNO(open("fifo", O_WRONLY | O_NONBLOCK), ENXIO);
}

TEST(a_fifo_hangs_up_only_after_a_writer_has_come)
{
	OK(mkfifo("fifo", 0600));
	int fd = OK(open("fifo", O_RDONLY | O_NONBLOCK));
	CHECK_EQ(events_of(fd), 0);
	CHECK_STR(receive(fd, 1), "");
	OK(close(OK(open("fifo", O_WRONLY))));
	CHECK_EQ(events_of(fd), POLLHUP);
	CHECK_EQ(events_of(OK(open("fifo", O_RDONLY | O_NONBLOCK))), 0);
}

TEST(a_fifo_forgets_its_bytes_when_all_have_closed_it)
{
	OK(mkfifo("fifo", 0600));
	int fd = OK(open("fifo", O_RDWR));
	send_text(fd, "gone");
	OK(close(fd));
	CHECK_EQ(bytes_in(OK(open("fifo", O_RDWR))), 0);
}
