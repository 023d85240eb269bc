/* read, write, their variants, lseek, and the calls on a file's storage. */
#include <limits.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "tests/guest/io.h"

static off_t size_of(int fd)
{
	struct stat status;
	OK(fstat(fd, &status));
	return status.st_size;
}

TEST(transfers_advance_the_offset)
{
	int fd = open_with("file", "abcdef", O_RDWR);
	CHECK_STR(receive(fd, 2), "ab");
	send_text(fd, "XY");
	CHECK_EQ(lseek(fd, 0, SEEK_CUR), 4);
	CHECK_STR(receive(fd, 9), "ef");
	CHECK_STR(receive(fd, 9), "");
	CHECK_STR(read_file("file"), "abXYef");
}

TEST(positioned_transfers_leave_the_offset)
{
	int fd = open_with("file", "abcdef", O_RDWR);
	char text[3] = "";
	CHECK_EQ(pwrite(fd, "X", 1, 4), 1);
	CHECK_EQ(pread(fd, text, 2, 3), 2);
	CHECK_STR(text, "dX");
	CHECK_EQ(lseek(fd, 0, SEEK_CUR), 0);
	CHECK_ERRNO(pread(fd, text, 1, -1), EINVAL);
	CHECK_ERRNO(pwrite(fd, text, 2, INT64_MAX), EINVAL);
}

TEST(the_open_mode_is_checked_before_the_buffer)
{
	CHECK_ERRNO(read(open_with("a", "x", O_WRONLY), BAD_ADDRESS, 1), EBADF);
	CHECK_ERRNO(write(open_with("b", "x", O_RDONLY), BAD_ADDRESS, 1), EBADF);
	CHECK_ERRNO(read(open_with("c", "x", O_PATH), BAD_ADDRESS, 1), EBADF);
	CHECK_ERRNO(read(CLOSED_FD, BAD_ADDRESS, 1), EBADF);
	CHECK_ERRNO(read(OK(open(".", O_RDONLY)), BAD_ADDRESS, 1), EISDIR);
	int fd = open_with("d", "x", O_RDWR);
	CHECK_ERRNO(read(fd, BAD_ADDRESS, 1), EFAULT);
	CHECK_ERRNO(write(fd, BAD_ADDRESS, 1), EFAULT);
}

TEST(appending_ignores_every_offset)
{
	int fd = open_with("file", "one", O_RDWR | O_APPEND);
	CHECK_EQ(lseek(fd, 1, SEEK_SET), 1);
	send_text(fd, "-two");
	CHECK_EQ(lseek(fd, 0, SEEK_CUR), 7);
	CHECK_EQ(pwrite(fd, "!", 1, 0), 1);
	CHECK_EQ(lseek(fd, 0, SEEK_CUR), 7);
	CHECK_STR(read_file("file"), "one-two!");
}

TEST(an_empty_write_changes_nothing)
{
	int fd = open_with("file", "abc", O_WRONLY);
	CHECK_EQ(pwrite(fd, "", 0, 100), 0);
	CHECK_EQ(size_of(fd), 3);
}

TEST(processes_that_share_an_offset_lose_no_write)
{
	enum {
		WRITES = 20,
		LENGTH = 100000
	};
	int fd = open_with("file", "", O_WRONLY);
	const char *bytes = patterned(LENGTH);
	pid_t writers[2];
	for (int i = 0; i < 2; i++)
		writers[i] = IN_CHILD(for (int n = 0; n < WRITES; n++) CHECK_EQ(write(fd, bytes, LENGTH), LENGTH));
	CHECK_EQ(wait_for(writers[0]) + wait_for(writers[1]), 0);
	CHECK_EQ(size_of(fd), 2 * WRITES * LENGTH);
}

TEST(vectors_gather_and_scatter)
{
	int fd = open_with("file", "", O_RDWR);
	char first[3] = "", second[9] = "";
	const struct iovec out[] = { { "a", 1 }, { NULL, 0 }, { "bcde", 4 } };
	const struct iovec in[] = { { first, 2 }, { second, 8 } };
	CHECK_EQ(writev(fd, out, 3), 5);
	CHECK_EQ(pwritev(fd, out, 1, 5), 1);
	CHECK_EQ(preadv(fd, in, 2, 0), 6);
	CHECK_STR(first, "ab");
	CHECK_STR(second, "cdea");
	CHECK_EQ(readv(fd, in, 2), 1);
}

TEST(bad_vectors_are_refused)
{
	int fd = open_with("file", "abc", O_RDWR);
	char byte;
	CHECK_EQ(readv(fd, NULL, 0), 0);
	CHECK_ERRNO(syscall(SYS_readv, fd, &(struct iovec){ &byte, 1 }, IOV_MAX + 1), EINVAL);
	CHECK_ERRNO(readv(fd, &(struct iovec){ &byte, SIZE_MAX }, 1), EINVAL);
	CHECK_ERRNO(readv(fd, BAD_ADDRESS, 1), EFAULT);
}

TEST(flags_apply_to_one_call)
{
	int fd = open_with("file", "abc", O_RDWR);
	const struct iovec text = { "X", 1 };
	CHECK_EQ(pwritev2(fd, &text, 1, 0, RWF_APPEND | RWF_DSYNC), 1);
	CHECK_EQ(pwritev2(fd, &text, 1, -1, 0), 1);
	CHECK_EQ(lseek(fd, 0, SEEK_CUR), 1);
	CHECK_STR(read_file("file"), "XbcX");
	CHECK_ERRNO(pwritev2(fd, &text, 1, -2, 0), EINVAL);
	CHECK_ERRNO(pwritev2(fd, &text, 1, 0, 1 << 30), EOPNOTSUPP);
}

TEST(the_size_limit_cuts_a_write_and_then_signals)
{
	int fd = open_with("file", "", O_WRONLY);
	count_signal(SIGXFSZ, 0);
	OK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 4, 4 }));
	ssize_t cut = write(fd, "abcdef", 6), refused = write(fd, "g", 1);
	/* A failed check may be unable to report itself under the limit, but it still fails. */
	CHECK_ERRNO(refused, EFBIG);
	CHECK_EQ(cut, 4);
	CHECK_EQ(signals_caught, 1);
	send_text(open_pipe(0).write, "no limit on pipes");
}

TEST(a_write_by_an_ordinary_user_clears_setuid)
{
	int fd = open_with("file", "", O_WRONLY);
	OK(fchmod(fd, 04755));
	if (geteuid() == 0 && setuid(65534) != 0)
		test_skip("cannot become an ordinary user");
	send_text(fd, "x");
	struct stat status;
	OK(fstat(fd, &status));
	CHECK_EQ(status.st_mode & ALLPERMS, 0755);
}

TEST(seeking_checks_its_arguments)
{
	int fd = open_with("file", "abcdef", O_RDONLY);
	CHECK_EQ(lseek(fd, -2, SEEK_END), 4);
	CHECK_ERRNO(lseek(fd, -5, SEEK_CUR), EINVAL);
	CHECK_ERRNO(lseek(fd, 0, 9), EINVAL);
	CHECK_ERRNO(lseek(CLOSED_FD, 0, SEEK_SET), EBADF);
	CHECK_EQ(lseek(fd, 0, SEEK_CUR), 4);
}

TEST(pipes_have_no_offsets_and_no_storage)
{
	struct ends ends = open_pipe(0);
	char byte = 0;
	CHECK_ERRNO(lseek(ends.read, 0, SEEK_CUR), ESPIPE);
	CHECK_ERRNO(pread(ends.read, &byte, 1, 0), ESPIPE);
	CHECK_ERRNO(pwrite(ends.write, &byte, 1, 0), ESPIPE);
	CHECK_ERRNO(fsync(ends.write), EINVAL);
	CHECK_ERRNO(fallocate(ends.write, 0, 0, 1), ESPIPE);
	CHECK_ERRNO(sync_file_range(ends.write, 0, 0, 0), ESPIPE);
	CHECK_ERRNO(readahead(ends.read, 0, 1), EINVAL);
	CHECK_EQ(posix_fadvise(ends.read, 0, 0, POSIX_FADV_NORMAL), ESPIPE);
}

TEST(files_and_folders_can_be_flushed_and_advised)
{
	int fd = open_with("file", "abc", O_RDWR | O_SYNC);
	send_text(fd, "x");
	CHECK_EQ(fsync(fd), 0);
	CHECK_EQ(fdatasync(OK(open(".", O_RDONLY))), 0);
	CHECK_EQ(sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER), 0);
	CHECK_EQ(readahead(fd, 0, PAGE), 0);
	CHECK_EQ(posix_fadvise(fd, 0, 0, POSIX_FADV_SEQUENTIAL), 0);
	CHECK_EQ(posix_fadvise(fd, 0, 0, 99), EINVAL);
	CHECK_ERRNO(sync_file_range(fd, -1, 0, 0), EINVAL);
	CHECK_ERRNO(syncfs(CLOSED_FD), EBADF);
}

TEST(fallocate_grows_a_file_unless_told_not_to)
{
	int fd = open_with("file", "abc", O_RDWR);
	if (fallocate(fd, 0, 0, 10) != 0 && errno == EOPNOTSUPP)
		test_skip("the file system cannot allocate");
	CHECK_EQ(size_of(fd), 10);
	CHECK_EQ(fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, 100), 0);
	CHECK_EQ(size_of(fd), 10);
	CHECK_ERRNO(fallocate(fd, 0, 0, 0), EINVAL);
	CHECK_ERRNO(fallocate(fd, FALLOC_FL_PUNCH_HOLE, 0, 1), EOPNOTSUPP);
	CHECK_ERRNO(fallocate(fd, 0, INT64_MAX, 2), EFBIG);
	CHECK_ERRNO(fallocate(OK(open("file", O_RDONLY)), 0, 0, 1), EBADF);
}
