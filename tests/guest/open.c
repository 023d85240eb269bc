/* The flags of open(). */
#include <signal.h>
#include <sys/resource.h>

#include "tests/guest/file_checks.h"

TEST(creation_applies_the_umask_and_keeps_an_existing_file)
{
	CHECK_EQ(umask(027), 022);
	int fd = OK(open("file", O_WRONLY | O_CREAT, 0666));
	CHECK_EQ(write(fd, "kept", 4), 4);
	OK(open("file", O_WRONLY | O_CREAT, 0600));
	CHECK_EQ(permissions_of("file"), 0640);
	CHECK_STR(read_file("file"), "kept");
	OK(syscall(SYS_creat, "file", 0600));
	CHECK_STR(read_file("file"), "");
}

TEST(a_new_file_can_be_written_whatever_its_mode)
{
	drop_capabilities();
	int fd = OK(open("file", O_RDWR | O_CREAT | O_TRUNC, 0));
	CHECK_EQ(write(fd, "data", 4), 4);
	OK(ftruncate(fd, 2));
	CHECK_EQ(status_of("file").st_size, 2);
	CHECK_ERRNO(open("file", O_RDWR | O_CREAT, 0), EACCES);
}

TEST(creation_follows_a_dangling_symlink_unless_it_is_exclusive)
{
	OK(symlink("target", "link"));
	CHECK_ERRNO(open("link", O_WRONLY | O_CREAT | O_EXCL, 0644), EEXIST);
	CHECK_ERRNO(open("link", O_WRONLY | O_CREAT | O_NOFOLLOW, 0644), ELOOP);
	write_file("link", "through");
	CHECK_STR(read_file("target"), "through");
	CHECK_ERRNO(open("target", O_WRONLY | O_CREAT | O_EXCL, 0644), EEXIST);
}

TEST(a_folder_opens_only_for_reading)
{
	OK(mkdir("dir", 0755));
	CHECK_ERRNO(open("dir", O_WRONLY), EISDIR);
	CHECK_ERRNO(open("dir", O_RDONLY | O_TRUNC), EISDIR);
	CHECK_ERRNO(open("dir", O_RDONLY | O_CREAT, 0644), EISDIR);
	CHECK_ERRNO(open("new/", O_WRONLY | O_CREAT, 0644), EISDIR);
	CHECK_ERRNO(open(".", O_RDONLY | O_CREAT | O_EXCL, 0644), EEXIST);
}

TEST(o_directory_refuses_all_else)
{
	write_file("file", "");
	OK(symlink(".", "link"));
	CHECK_ERRNO(open("file", O_RDONLY | O_DIRECTORY), ENOTDIR);
	CHECK_ERRNO(open("link", O_RDONLY | O_DIRECTORY | O_NOFOLLOW), ENOTDIR);
	OK(open("link", O_RDONLY | O_DIRECTORY));
}

TEST(o_trunc_cuts_even_for_a_reader)
{
	write_file("file", "data");
	OK(open("file", O_RDONLY | O_TRUNC));
	CHECK_EQ(status_of("file").st_size, 0);
}

TEST(flags_that_only_steer_the_open_are_not_kept)
{
	int fd = OK(open("file", O_RDWR | O_CREAT | O_EXCL | O_TRUNC | O_NOCTTY | O_APPEND | O_CLOEXEC, 0644));
	const int kernel_largefile = 0100000;
	CHECK_EQ(fcntl(fd, F_GETFL), O_RDWR | O_APPEND | kernel_largefile);
	CHECK_EQ(fcntl(fd, F_GETFD), FD_CLOEXEC);
}

TEST(o_path_names_a_file_without_opening_it)
{
	OK(open("file", O_WRONLY | O_CREAT, 0));
	drop_capabilities();
	int fd = OK(open("file", O_PATH | O_RDWR | O_TRUNC));
	struct stat status;
	OK(fstat(fd, &status));
	CHECK_EQ(status.st_ino, status_of("file").st_ino);
	CHECK_EQ(fcntl(fd, F_GETFL), O_PATH);
	CHECK_ERRNO(write(fd, "x", 1), EBADF);
	CHECK_ERRNO(syscall(SYS_fchmod, fd, 0644), EBADF);
	CHECK_ERRNO(open("missing", O_PATH | O_CREAT, 0644), ENOENT);
}

TEST(o_path_can_name_a_symlink)
{
	OK(symlink("target", "link"));
	CHECK_ERRNO(open("link", O_RDONLY | O_NOFOLLOW), ELOOP);
	int fd = OK(open("link", O_PATH | O_NOFOLLOW));
	char target[16] = "";
	OK(readlinkat(fd, "", target, sizeof(target) - 1));
	CHECK_STR(target, "target");
	CHECK_ERRNO(readlinkat(OK(open(".", O_PATH)), "", target, sizeof(target)), ENOENT);
}

static int open_unlinked(int flags)
{
	int fd = open(".", O_TMPFILE | O_RDWR | flags, 0640);
	if (fd < 0 && errno == EOPNOTSUPP)
		test_skip("this file system has no O_TMPFILE");
	return OK(fd);
}

TEST(a_tmpfile_has_no_name_until_it_is_linked)
{
	CHECK_ERRNO(open(".", O_TMPFILE | O_RDONLY, 0600), EINVAL);
	int fd = open_unlinked(0);
	CHECK_EQ(write(fd, "data", 4), 4);
	struct stat status;
	OK(fstat(fd, &status));
	CHECK_EQ(status.st_nlink, 0);
	OK(linkat(AT_FDCWD, proc_name(fd), AT_FDCWD, "file", AT_SYMLINK_FOLLOW));
	CHECK_STR(read_file("file"), "data");
	CHECK_EQ(permissions_of("file"), 0640);
	OK(unlink("file"));
	CHECK_ERRNO(linkat(AT_FDCWD, proc_name(fd), AT_FDCWD, "file", AT_SYMLINK_FOLLOW), ENOENT);
}

TEST(an_exclusive_tmpfile_never_gets_a_name)
{
	CHECK_ERRNO(linkat(AT_FDCWD, proc_name(open_unlinked(O_EXCL)), AT_FDCWD, "file", AT_SYMLINK_FOLLOW), ENOENT);
}

TEST(proc_shows_and_reopens_a_file_whatever_became_of_its_name)
{
	write_file("file", "old");
	char *handle = proc_name(OK(open("file", O_RDONLY)));
	OK(rename("file", "moved"));
	CHECK_STR(link_target(handle), absolute("moved"));
	write_file("successor", "new");
	OK(rename("successor", "moved"));
	CHECK_STR(link_target(handle), absolute("moved (deleted)"));
	CHECK_STR(read_file(handle), "old");
}

TEST(proc_shows_and_reopens_a_pipe)
{
	int ends[2];
	OK(pipe(ends));
	struct stat status;
	OK(fstat(ends[0], &status));
	char expected[32], byte;
	snprintf(expected, sizeof(expected), "pipe:[%lu]", status.st_ino);
	CHECK_STR(link_target(proc_name(ends[1])), expected);
	write_file(proc_name(ends[0]), "x");
	CHECK_EQ(read(ends[0], &byte, 1), 1);
}

TEST(a_socket_file_cannot_be_opened)
{
	OK(mknod("socket", S_IFSOCK | 0644, 0));
	CHECK_ERRNO(open("socket", O_RDONLY), ENXIO);
}

TEST(without_a_free_descriptor_nothing_is_created)
{
	int lowest_free = OK(open(".", O_RDONLY));
	OK(close(lowest_free));
	OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ lowest_free, lowest_free }));
	CHECK_ERRNO(creat("file", 0644), EMFILE);
	CHECK_ERRNO(access("file", F_OK), ENOENT);
}

HELPER(wait_to_be_killed)
{
	return pause();
}

/* Returns the copy, still open for writing. */
static int copy_this_program(const char *name)
{
	int from = OK(open(test_program, O_RDONLY)), to = OK(creat(name, 0755));
	char block[65536];
	for (ssize_t count; (count = OK(read(from, block, sizeof(block)))) > 0;)
		CHECK_EQ(write(to, block, count), count);
	return to;
}

TEST(a_program_is_either_running_or_being_written)
{
	char *const argv[] = { "program", "--helper", "wait_to_be_killed", NULL };
	int writer = copy_this_program("program"), started[2];
	CHECK_ERRNO(execv("program", argv), ETXTBSY);
	OK(close(writer));
	OK(pipe2(started, O_CLOEXEC));
	pid_t child = OK(fork());
	if (child == 0)
		_exit(execv("program", argv));
	OK(close(started[1]));
	char byte;
	CHECK_EQ(read(started[0], &byte, 1), 0);
	CHECK_ERRNO(open("program", O_WRONLY), ETXTBSY);
	CHECK_ERRNO(truncate("program", 0), ETXTBSY);
	OK(kill(child, SIGKILL));
	CHECK_EQ(wait_for(child), 128 + SIGKILL);
	OK(open("program", O_WRONLY));
}
