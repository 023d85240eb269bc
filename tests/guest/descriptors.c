/* Copying and closing descriptors, their flags, and signal-driven I/O. */
#include <linux/close_range.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "tests/guest/io.h"

static bool is_open(int fd)
{
	return fcntl(fd, F_GETFD) >= 0;
}

TEST(a_copy_takes_the_lowest_free_number)
{
	int fd = open_with("file", "", O_RDONLY), last = fd;
	while (last < 200)
		last = OK(dup(fd));
	OK(close(130));
	OK(close(70));
	CHECK_EQ(fcntl(fd, F_DUPFD, 71), 130);
	CHECK_EQ(dup(fd), 70);
	CHECK_EQ(dup(fd), 201);
	CHECK_EQ(fcntl(fd, F_DUPFD, 700), 700);
}

TEST(copies_share_the_offset_and_status_but_not_close_on_exec)
{
	int fd = open_with("file", "abcd", O_RDONLY | O_CLOEXEC), copy = OK(dup(fd));
	CHECK_STR(receive(fd, 2), "ab");
	CHECK_STR(receive(copy, 2), "cd");
	OK(fcntl(fd, F_SETFL, O_NONBLOCK));
	CHECK(fcntl(copy, F_GETFL) & O_NONBLOCK);
	CHECK_EQ(fcntl(fd, F_GETFD), FD_CLOEXEC);
	CHECK_EQ(fcntl(copy, F_GETFD), 0);
	CHECK_EQ(fcntl(OK(fcntl(copy, F_DUPFD_CLOEXEC, 0)), F_GETFD), FD_CLOEXEC);
}

TEST(dup2_closes_what_it_replaces)
{
	struct ends ends = open_pipe(O_CLOEXEC);
	CHECK_EQ(dup2(ends.write, ends.write), ends.write);
	CHECK_EQ(fcntl(ends.write, F_GETFD), FD_CLOEXEC);
	CHECK_ERRNO(dup2(CLOSED_FD, ends.write), EBADF);
	CHECK_EQ(events_of(ends.read), 0);
	CHECK_EQ(dup2(ends.read, ends.write), ends.write);
	CHECK_EQ(events_of(ends.read), POLLHUP);
	CHECK_EQ(fcntl(ends.write, F_GETFD), 0);
}

TEST(dup3_takes_only_close_on_exec)
{
	int fd = open_pipe(0).read;
	CHECK_ERRNO(dup3(fd, fd, 0), EINVAL);
	CHECK_ERRNO(dup3(fd, 50, O_NONBLOCK), EINVAL);
	CHECK_EQ(dup3(fd, 50, O_CLOEXEC), 50);
	CHECK_EQ(fcntl(50, F_GETFD), FD_CLOEXEC);
}

TEST(numbers_stay_below_the_limit)
{
	int fd = open_pipe(0).read, fds[2];
	OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 40, 40 }));
	CHECK_ERRNO(dup2(fd, 40), EBADF);
	CHECK_ERRNO(dup2(fd, -1), EBADF);
	CHECK_ERRNO(fcntl(fd, F_DUPFD, 40), EINVAL);
	while (OK(dup(fd)) < 38)
		continue;
	CHECK_ERRNO(pipe(fds), EMFILE);
	CHECK_EQ(dup(fd), 39);
	CHECK_ERRNO(dup(fd), EMFILE);
}

TEST(a_pipe_with_nowhere_to_report_leaves_no_descriptor)
{
	int next = OK(dup(STDERR_FILENO));
	OK(close(next));
	CHECK_ERRNO(pipe(BAD_ADDRESS), EFAULT);
	CHECK_ERRNO(close(next), EBADF);
}

TEST(close_range_closes_or_marks_a_range)
{
	int fd = open_pipe(0).read;
	for (int target = 62; target <= 66; target++)
		OK(dup2(fd, target));
	CHECK_ERRNO(syscall(SYS_close_range, 5, 4, 0), EINVAL);
	CHECK_ERRNO(syscall(SYS_close_range, 63, 64, 1), EINVAL);
	OK(syscall(SYS_close_range, 63, 64, CLOSE_RANGE_UNSHARE));
	CHECK(is_open(62) && !is_open(63) && !is_open(64) && is_open(65));
	OK(syscall(SYS_close_range, 66, ~0U, CLOSE_RANGE_CLOEXEC));
	CHECK_EQ(fcntl(65, F_GETFD), 0);
	CHECK_EQ(fcntl(66, F_GETFD), FD_CLOEXEC);
}

HELPER(only_50_is_open)
{
	return is_open(50) && !is_open(51) && !is_open(300) ? 0 : 1;
}

TEST(exec_closes_the_marked_descriptors_of_the_child_alone)
{
	int fd = open_pipe(0).read;
	OK(dup2(fd, 50));
	OK(dup3(fd, 51, O_CLOEXEC));
	OK(dup3(fd, 300, O_CLOEXEC));
	CHECK_EQ(wait_for(IN_CHILD(OK(execl(test_program, test_program, "--helper", "only_50_is_open", NULL)))), 0);
	CHECK(is_open(51) && is_open(300));
}

TEST(setfl_changes_only_status_flags)
{
	int fd = open_with("file", "abc", O_WRONLY | O_CREAT | O_CLOEXEC), before = OK(fcntl(fd, F_GETFL));
	CHECK_EQ(before & (O_ACCMODE | O_CREAT | O_CLOEXEC), O_WRONLY);
	OK(fcntl(fd, F_SETFL, O_RDWR | O_APPEND | O_TRUNC | O_SYNC));
	CHECK_EQ(fcntl(fd, F_GETFL), before | O_APPEND);
	send_text(fd, "d");
	CHECK_STR(read_file("file"), "abcd");
	CHECK_ERRNO(fcntl(fd, 9999), EINVAL);
}

TEST(a_path_descriptor_allows_few_commands)
{
	int fd = open_with("file", "", O_PATH);
	CHECK(fcntl(OK(dup(fd)), F_GETFL) & O_PATH);
	CHECK_EQ(fcntl(fd, F_SETFD, FD_CLOEXEC), 0);
	CHECK_ERRNO(fcntl(fd, F_SETFL, 0), EBADF);
	CHECK_ERRNO(ioctl(fd, FIOCLEX), EBADF);
	CHECK_EQ(events_of(fd), POLLNVAL);
}

TEST(every_file_knows_the_general_ioctls)
{
	int fd = open_with("file", "abcdef", O_RDONLY), on = 1, left;
	OK(ioctl(fd, FIOCLEX));
	CHECK_EQ(fcntl(fd, F_GETFD), FD_CLOEXEC);
	OK(ioctl(fd, FIONCLEX));
	CHECK_EQ(fcntl(fd, F_GETFD), 0);
	OK(ioctl(fd, FIONBIO, &on));
	CHECK(fcntl(fd, F_GETFL) & O_NONBLOCK);
	CHECK_STR(receive(fd, 2), "ab");
	OK(ioctl(fd, FIONREAD, &left));
	CHECK_EQ(left, 4);
	CHECK_ERRNO(ioctl(fd, FIONBIO, BAD_ADDRESS), EFAULT);
	CHECK_ERRNO(ioctl(fd, FIOASYNC, &on), ENOTTY);
	CHECK_ERRNO(ioctl(fd, TIOCGWINSZ, &(struct winsize){ 0 }), ENOTTY);
}

TEST(an_owner_is_a_thread_a_process_or_a_group)
{
	int fd = open_pipe(0).read;
	struct f_owner_ex owner;
	CHECK_EQ(fcntl(fd, F_GETOWN), 0);
	OK(fcntl(fd, F_SETOWN, -getpgrp()));
	OK(fcntl(fd, F_GETOWN_EX, &owner));
	CHECK(owner.type == F_OWNER_PGRP && owner.pid == getpgrp());
	OK(fcntl(fd, F_SETOWN_EX, &(struct f_owner_ex){ F_OWNER_TID, gettid() }));
	CHECK_EQ(fcntl(fd, F_GETOWN), gettid());
	CHECK_ERRNO(fcntl(fd, F_SETOWN, INT32_MAX), ESRCH);
	CHECK_ERRNO(fcntl(fd, F_SETOWN_EX, &(struct f_owner_ex){ .type = 7 }), EINVAL);
	CHECK_ERRNO(fcntl(fd, F_SETSIG, 65), EINVAL);
}

TEST(input_signals_the_owner_while_async_is_set)
{
	struct ends ends = open_pipe(0);
	count_signal(SIGIO, 0);
	OK(fcntl(ends.read, F_SETOWN, getpid()));
	OK(fcntl(ends.read, F_SETFL, O_ASYNC));
	send_text(ends.write, "a");
	CHECK_EQ(signals_caught, 1);
	OK(ioctl(ends.read, FIOASYNC, &(int){ 0 }));
	send_text(ends.write, "b");
	CHECK_EQ(signals_caught, 1);
}

TEST(a_chosen_signal_names_the_descriptor)
{
	struct ends ends = open_pipe(0);
	block_one_signal(SIGRTMIN);
	OK(fcntl(ends.read, F_SETOWN, -getpgrp()));
	OK(fcntl(ends.read, F_SETSIG, SIGRTMIN));
	OK(fcntl(ends.read, F_SETFL, O_ASYNC));
	send_text(ends.write, "a");
	sigset_t all;
	siginfo_t info;
	sigfillset(&all);
	CHECK_EQ(sigwaitinfo(&all, &info), SIGRTMIN);
	CHECK_EQ(info.si_code, POLL_IN);
	CHECK_EQ(info.si_fd, ends.read);
	CHECK(info.si_band & POLLIN);
}

TEST(naming_an_owner_gives_no_right_to_signal_it)
{
	if (geteuid() != 0)
		test_skip("needs two users");
	struct ends ends = open_pipe(0);
	count_signal(SIGIO, 0);
	pid_t child = IN_CHILD({
		if (setuid(65534) != 0)
			_exit(1);
		OK(fcntl(ends.read, F_SETOWN, getppid()));
		OK(fcntl(ends.read, F_SETFL, O_ASYNC));
	});
	if (wait_for(child) != 0)
		test_skip("cannot become an ordinary user");
	send_text(ends.write, "a");
	CHECK_EQ(signals_caught, 0);
}

static int watch_folder(uint32_t changes)
{
	int fd = OK(open(".", O_RDONLY));
	count_signal(SIGIO, 0);
	if (fcntl(fd, F_NOTIFY, changes) != 0 && errno == EINVAL)
		test_skip("the kernel was built without F_NOTIFY");
	return fd;
}

TEST(a_folder_signals_its_first_change_only)
{
	int fd = watch_folder(DN_CREATE);
	OK(mkdir("first", 0700));
	OK(mkdir("second", 0700));
	CHECK_EQ(signals_caught, 1);
	CHECK_EQ(fcntl(fd, F_GETOWN), getpid());
	CHECK_ERRNO(fcntl(open_with("file", "", O_RDONLY), F_NOTIFY, DN_CREATE), ENOTDIR);
}

TEST(a_multishot_watch_signals_the_chosen_changes_until_it_is_ended)
{
	int file = open_with("file", "", O_WRONLY), fd = watch_folder(DN_RENAME | DN_MULTISHOT);
	OK(mkdir("below", 0700));
	OK(rename("file", "renamed"));
	CHECK_EQ(signals_caught, 1);
	OK(fcntl(fd, F_NOTIFY, DN_MODIFY));
	send_text(file, "x");
	OK(rename("renamed", "below/moved"));
	CHECK_EQ(signals_caught, 2);
	OK(fcntl(fd, F_NOTIFY, 0));
	OK(close(watch_folder(DN_RENAME)));
	OK(rename("below", "beside"));
	CHECK_EQ(signals_caught, 2);
}
