/* sendfile, splice, tee, vmsplice and copy_file_range. */
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/uio.h>

#include "tests/guest/io.h"

#define LARGE 300007

static int large_file(void)
{
	int fd = open_with("large", "", O_RDWR);
	CHECK_EQ(pwrite(fd, patterned(LARGE), LARGE, 0), LARGE);
	return fd;
}

static struct ends pipe_with(const char *text)
{
	struct ends ends = open_pipe(0);
	send_text(ends.write, text);
	return ends;
}

static void limit_file_size(rlim_t size)
{
	struct rlimit limit;
	signal(SIGXFSZ, SIG_IGN);
	OK(getrlimit(RLIMIT_FSIZE, &limit));
	limit.rlim_cur = size;
	OK(setrlimit(RLIMIT_FSIZE, &limit));
}

TEST(sendfile_advances_one_offset_or_the_other)
{
	int in = open_with("in", "abcdef", O_RDONLY), out = open_with("out", "", O_WRONLY);
	off_t offset = 4;
	CHECK_EQ(sendfile(out, in, &offset, 99), 2);
	CHECK_EQ(offset, 6);
	CHECK_EQ(sendfile(out, in, &offset, 99), 0);
	CHECK_EQ(sendfile(out, in, NULL, 3), 3);
	CHECK_EQ(lseek(in, 0, SEEK_CUR), 3);
	CHECK_STR(read_file("out"), "efabc");
}

TEST(a_large_file_passes_whole_through_a_pipe)
{
	int in = large_file(), out = open_with("out", "", O_RDWR);
	struct ends ends = open_pipe(0);
	pid_t sender = IN_CHILD(while (OK(sendfile(ends.write, in, NULL, LARGE)) > 0) continue);
	OK(close(ends.write));
	for (loff_t offset = 0; OK(splice(ends.read, NULL, out, &offset, 10001, 0)) > 0;)
		continue;
	CHECK_EQ(wait_for(sender), 0);
	expect_pattern(out, LARGE);
}

TEST(sendfile_leaves_in_the_source_what_was_not_written)
{
	enum {
		ROOM = 100001
	};
	int in = large_file(), out = open_with("out", "", O_RDWR);
	limit_file_size(ROOM);
	CHECK_EQ(sendfile(out, in, NULL, LARGE), ROOM);
	CHECK_ERRNO(sendfile(out, in, NULL, LARGE), EFBIG);
	CHECK_EQ(lseek(in, 0, SEEK_CUR), ROOM);
	OK(lseek(out, 0, SEEK_SET));
	expect_pattern(out, ROOM);
}

TEST(splice_leaves_in_the_pipe_what_was_not_written)
{
	int in = pipe_with("abcdef").read, out = open_with("out", "", O_WRONLY);
	limit_file_size(4);
	CHECK_EQ(splice(in, NULL, out, NULL, 99, 0), 4);
	CHECK_ERRNO(splice(in, NULL, out, NULL, 99, 0), EFBIG);
	CHECK_STR(receive(in, 99), "ef");
}

TEST(splice_takes_from_a_file_only_what_the_pipe_holds)
{
	int in = large_file();
	struct ends ends = open_pipe(0);
	CHECK_EQ(splice(in, NULL, ends.write, NULL, LARGE, 0), PIPE_CAPACITY);
	CHECK_ERRNO(splice(in, NULL, ends.write, NULL, LARGE, SPLICE_F_NONBLOCK), EAGAIN);
	CHECK_EQ(lseek(in, 0, SEEK_CUR), PIPE_CAPACITY);
	expect_pattern(ends.read, PIPE_CAPACITY);
}

TEST(a_splice_between_pipes_waits_for_data_and_then_for_room)
{
	struct ends from = open_pipe(0), to = open_pipe(0);
	fill(to.write);
	CHECK_ERRNO(splice(from.read, NULL, to.write, NULL, 9, SPLICE_F_NONBLOCK), EAGAIN);
	IN_CHILD(sleep_ms(SETTLE_MS); send_text(from.write, "abc"); sleep_ms(SETTLE_MS);
		 receive(to.read, PIPE_CAPACITY));
	CHECK_EQ(splice(from.read, NULL, to.write, NULL, 2, 0), 2);
	CHECK_STR(receive(from.read, 9), "c");
	CHECK_STR(receive(to.read, 9), "ab");
}

TEST(after_a_tee_the_pipes_go_their_own_ways)
{
	struct ends from = pipe_with("abc"), to = open_pipe(0);
	CHECK_EQ(tee(from.read, to.write, 2, 0), 2);
	send_text(to.write, "XY");
	send_text(from.write, "d");
	CHECK_STR(receive(from.read, 9), "abcd");
	CHECK_STR(receive(to.read, 9), "abXY");
	OK(close(from.write));
	CHECK_EQ(tee(from.read, to.write, 2, 0), 0);
}

TEST(splicing_to_a_pipe_with_no_reader_raises_sigpipe)
{
	struct ends to = open_pipe(0);
	OK(close(to.read));
	count_signal(SIGPIPE, 0);
	CHECK_ERRNO(splice(pipe_with("abc").read, NULL, to.write, NULL, 9, 0), EPIPE);
	CHECK_ERRNO(sendfile(to.write, open_with("in", "abc", O_RDONLY), NULL, 9), EPIPE);
	CHECK_EQ(signals_caught, 2);
}

TEST(vmsplice_moves_memory_both_ways_and_only_what_fits)
{
	struct ends ends = open_pipe(0);
	char text[9] = "";
	CHECK_EQ(vmsplice(ends.write, (struct iovec[]){ { "ab", 2 }, { "cd", 2 } }, 2, 0), 4);
	CHECK_EQ(vmsplice(ends.read, &(struct iovec){ text, sizeof(text) }, 1, 0), 4);
	CHECK_STR(text, "abcd");
	const struct iovec large = { patterned(LARGE), LARGE };
	ssize_t count = OK(vmsplice(ends.write, &large, 1, 0));
	CHECK(count > PAGE && count <= PIPE_CAPACITY);
	CHECK_ERRNO(vmsplice(ends.write, &large, 1, SPLICE_F_NONBLOCK), EAGAIN);
	expect_pattern(ends.read, count);
}

TEST(unfit_ends_are_refused)
{
	struct ends ends = pipe_with("abc");
	int file = open_with("file", "abc", O_RDWR), log = open_with("log", "", O_WRONLY | O_APPEND);
	loff_t offset = 0;
	CHECK_ERRNO(splice(file, NULL, open_with("other", "", O_WRONLY), NULL, 1, 0), EINVAL);
	CHECK_ERRNO(splice(ends.read, NULL, ends.write, NULL, 1, 0), EINVAL);
	CHECK_ERRNO(splice(ends.read, NULL, log, NULL, 1, 0), EINVAL);
	CHECK_ERRNO(splice(ends.read, NULL, OK(eventfd(0, 0)), NULL, 1, 0), EINVAL);
	CHECK_ERRNO(splice(ends.read, &offset, file, NULL, 1, 0), ESPIPE);
	CHECK_ERRNO(splice(ends.write, NULL, file, NULL, 1, 0), EBADF);
	CHECK_ERRNO(tee(ends.read, file, 1, 0), EINVAL);
	CHECK_ERRNO(vmsplice(file, &(struct iovec){ "x", 1 }, 1, 0), EBADF);
	CHECK_ERRNO(sendfile(file, ends.read, NULL, 1), EINVAL);
	CHECK_ERRNO(sendfile(log, file, NULL, 1), EINVAL);
	CHECK_ERRNO(sendfile(file, file, &(off_t){ -1 }, 1), EINVAL);
	CHECK_ERRNO(sendfile(file, file, BAD_ADDRESS, 1), EFAULT);
	CHECK_ERRNO(copy_file_range(ends.read, NULL, file, NULL, 1, 0), EINVAL);
	CHECK_ERRNO(copy_file_range(file, NULL, log, NULL, 1, 0), EBADF);
	CHECK_ERRNO(copy_file_range(OK(open(".", O_RDONLY)), NULL, file, NULL, 1, 0), EISDIR);
}

TEST(copy_file_range_stops_at_the_end_of_the_source)
{
	int in = large_file(), out = open_with("out", "", O_RDWR);
	loff_t offset = 0;
	CHECK_EQ(copy_file_range(in, NULL, out, &offset, INT64_MAX / 2, 0), LARGE);
	CHECK_EQ(offset, LARGE);
	CHECK_EQ(copy_file_range(in, NULL, out, &offset, 1, 0), 0);
	expect_pattern(out, LARGE);
}

TEST(a_copy_within_one_file_must_not_overlap)
{
	int fd = open_with("file", "abcdef", O_RDWR);
	CHECK_ERRNO(copy_file_range(fd, &(loff_t){ 0 }, fd, &(loff_t){ 2 }, 3, 0), EINVAL);
	CHECK_EQ(copy_file_range(fd, &(loff_t){ 0 }, fd, &(loff_t){ 3 }, 3, 0), 3);
	CHECK_STR(read_file("file"), "abcabc");
}
