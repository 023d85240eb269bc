/* Processes that take turns through shared memory, and so make no call that a kernel could catch up in.
 * Each must see at once what the other has done. */
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <termios.h>

#include "tests/guest/namespaces.h"

#define PAGE 4096
#define ONE_ENTRY 40 /* bytes of a listing */

static volatile int *step;

static void await_step(int wanted)
{
	while (*step < wanted)
		__builtin_ia32_pause();
}

/* Its pages are touched, since a fault would do as well as a call. */
static void share_steps(void)
{
	step = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	*step = 0;
}

/* A child does `before` and `after`, and while it only spins in between, this process does `meanwhile`. */
#define TAKE_TURNS(before, meanwhile, after)                                             \
	do {                                                                             \
		share_steps();                                                           \
		pid_t child = SPAWN(*step = 0; before; *step = 1; await_step(2); after); \
		while (*step < 1)                                                        \
			sleep_ms(1);                                                     \
		meanwhile;                                                               \
		*step = 2;                                                               \
		CHECK_EQ(wait_for(child), 0);                                            \
	} while (0)

static struct stat stat_of(int fd)
{
	struct stat status;
	OK(fstat(fd, &status));
	return status;
}

static int read_to_the_end(void)
{
	char text[8];
	int fd = OK(open("file", O_RDONLY));
	CHECK_EQ(read(fd, text, sizeof(text)), 3);
	return fd;
}

static void append(const char *text)
{
	int fd = OK(open("file", O_WRONLY | O_APPEND));
	CHECK_EQ(write(fd, text, strlen(text)), strlen(text));
	OK(close(fd));
}

TEST(an_open_file_shows_anothers_changes)
{
	int fd;
	char byte;
	write_file("file", "abc");
	TAKE_TURNS(fd = read_to_the_end(), append("d"), CHECK_EQ(read(fd, &byte, 1), 1));
	TAKE_TURNS(fd = OK(open("file", O_RDONLY)), append("e"), CHECK_EQ(stat_of(fd).st_size, 5));
	TAKE_TURNS(fd = OK(open("file", O_RDONLY)), OK(chmod("file", 0400)),
		   CHECK_EQ(stat_of(fd).st_mode & ALLPERMS, 0400));
	TAKE_TURNS(fd = OK(open("file", O_RDONLY)), OK(unlink("file")), CHECK_EQ(stat_of(fd).st_nlink, 0));
	struct stat old;
	OK(mkdir("folder", 0700));
	OK(utimensat(AT_FDCWD, "folder", (struct timespec[2]){ 0 }, 0));
	TAKE_TURNS(old = stat_of(fd = OK(open("folder", O_RDONLY))), write_file("folder/new", ""),
		   CHECK(stat_of(fd).st_mtime > old.st_mtime));
}

TEST(a_descriptor_answers_as_it_stands)
{
	char text[PAGE];
	write_file("file", "abc");
	int fd = read_to_the_end();
	CHECK_EQ(read(fd, text, 1), 0);
	CHECK_EQ(lseek(fd, 0, SEEK_CUR), 3);
	CHECK_ERRNO(ioctl(fd, TCGETS, text), ENOTTY);
	CHECK_EQ(fcntl(fd, F_GETFL) & O_ACCMODE, O_RDONLY);
	CHECK_ERRNO(syscall(SYS_fstat, fd, 1), EFAULT);
	CHECK_ERRNO(syscall(SYS_newfstatat, fd, 1, text, AT_EMPTY_PATH), EFAULT);
	CHECK_ERRNO(syscall(SYS_newfstatat, fd, "x", text, AT_EMPTY_PATH), ENOTDIR);
	OK(fcntl(fd, F_SETFD, FD_CLOEXEC));
	CHECK_EQ(fcntl(fd, F_GETFD), FD_CLOEXEC);
	IN_CHILD(CHECK_EQ(fcntl(fd, F_GETFD), FD_CLOEXEC); OK(lseek(fd, 1, SEEK_SET)));
	CHECK_EQ(lseek(fd, 0, SEEK_CUR), 1);
	OK(close(fd));
	CHECK_ERRNO(close(fd), EBADF);
	CHECK_ERRNO(fcntl(fd, F_GETFD), EBADF);

	CHECK_EQ(open(".", O_RDONLY), fd);
	CHECK(syscall(SYS_getdents64, fd, text, sizeof(text)) > 0);
	CHECK_EQ(read(fd, text, 1), -1);
	CHECK_EQ(syscall(SYS_getdents64, fd, text, sizeof(text)), 0);
	OK(lseek(fd, 0, SEEK_SET));
	CHECK(syscall(SYS_getdents64, fd, text, ONE_ENTRY) > 0);
	CHECK(syscall(SYS_getdents64, fd, text, sizeof(text)) > 0);
}

static int open_and_close(int flags)
{
	int fd = OK(open("file", flags));
	OK(close(fd));
	return fd;
}

static void check_is_closed(pid_t pid, int fd)
{
	char path[64], target[64];
	snprintf(path, sizeof(path), "/proc/%d/fd/%d", pid, fd);
	CHECK_ERRNO(readlink(path, target, sizeof(target)), ENOENT);
}

static void check_sees_no_close(void)
{
	int watcher = OK(inotify_init1(IN_NONBLOCK));
	char events[PAGE];
	OK(inotify_add_watch(watcher, "file", IN_CLOSE));
	*step = 2;
	sleep_ms(20);
	CHECK_ERRNO(read(watcher, events, sizeof(events)), EAGAIN);
	OK(close(watcher));
}

static void check_can_lease(void)
{
	int fd = OK(open("file", O_RDONLY));
	CHECK(fcntl(fd, F_SETLEASE, F_WRLCK) == 0 || errno == EINVAL);
	OK(close(fd));
}

TEST(a_close_shows_at_once)
{
	write_file("file", "#!/bin/sh\n");
	OK(chmod("file", 0700));
	int fd = open_and_close(O_RDONLY);
	TAKE_TURNS(open_and_close(O_RDONLY), check_is_closed(child, fd), );
	TAKE_TURNS(open_and_close(O_RDONLY), check_sees_no_close(), );
	TAKE_TURNS(open_and_close(O_RDONLY), check_can_lease(), );
	TAKE_TURNS(open_and_close(O_WRONLY), IN_CHILD(OK(execl("./file", "file", NULL))), );
	TAKE_TURNS(OK(flock(fd = OK(open("file", O_RDONLY)), LOCK_EX));
		   OK(close(fd)), OK(flock(OK(open("file", O_RDONLY)), LOCK_EX | LOCK_NB)), );
}

TEST(a_closed_file_keeps_no_mount_busy)
{
	enter_namespaces(CLONE_NEWNS);
	mount_tmpfs("place", 0);
	TAKE_TURNS(OK(close(OK(creat("place/file", 0600)))), OK(umount("place")), );
}

static volatile sig_atomic_t caught;

static void catch_signal(int signo)
{
	caught = signo;
}

static void await_signal(void)
{
	while (!caught)
		__builtin_ia32_pause();
}

static void block_and_ignore(int signo)
{
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, signo);
	OK(sigprocmask(SIG_BLOCK, &set, NULL));
	signal(signo, SIG_IGN);
}

static bool is_pending(int signo)
{
	sigset_t set;
	OK(sigpending(&set));
	return sigismember(&set, signo);
}

TEST(a_new_action_holds_at_once)
{
	TAKE_TURNS(signal(SIGTERM, catch_signal), OK(kill(child, SIGTERM)), await_signal());
	TAKE_TURNS(signal(SIGTERM, SIG_IGN), OK(kill(child, SIGTERM)), );
	TAKE_TURNS(block_and_ignore(SIGTERM), OK(kill(child, SIGTERM)), CHECK(is_pending(SIGTERM)));
	TAKE_TURNS(block_and_ignore(SIGTERM), OK(kill(child, SIGTERM)), signal(SIGTERM, SIG_IGN);
		   CHECK(!is_pending(SIGTERM)));
}

TEST(many_changes_of_actions_each_give_the_last)
{
	struct sigaction action = { .sa_handler = catch_signal }, old;
	char *fresh = mmap(NULL, (size_t)64 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	for (int i = 0; i < 100; i++) {
		action.sa_flags = i % 2 ? SA_RESTART : SA_RESETHAND;
		OK(sigaction(SIGUSR1, &action, &old));
		CHECK(i == 0 || (old.sa_flags & SA_RESTART) == (i % 2 ? 0 : SA_RESTART));
	}
	uint64_t ignore[4] = { (uint64_t)SIG_IGN };
	OK(syscall(SYS_rt_sigaction, SIGUSR1, ignore, fresh, sizeof(uint64_t)));
	CHECK(*(sighandler_t *)fresh == catch_signal);
	CHECK_ERRNO(syscall(SYS_rt_sigaction, SIGUSR1, 1, NULL, sizeof(uint64_t)), EFAULT);
	CHECK_ERRNO(sigaction(SIGKILL, &action, NULL), EINVAL);

	action.sa_flags = SA_RESETHAND;
	OK(sigaction(SIGUSR1, &action, NULL));
	OK(raise(SIGUSR1));
	OK(sigaction(SIGUSR1, NULL, &old));
	CHECK(caught == SIGUSR1 && old.sa_handler == SIG_DFL);
}

static ssize_t read_link(const char *path)
{
	char target[PATH_MAX];
	return readlink(path, target, sizeof(target));
}

static void swap_for_link(void)
{
	OK(rename("outer/inner", "outer/moved"));
	OK(symlink("moved", "outer/inner"));
}

TEST(a_folder_that_becomes_a_link_reads_as_one)
{
	OK(mkdir("outer", 0700));
	OK(mkdir("outer/inner", 0700));
	char *path = realpath("outer/inner", NULL), *near = strndup(path, strlen(path) - 1);
	TAKE_TURNS(CHECK_ERRNO(read_link(path), EINVAL);
		   CHECK_ERRNO(read_link(near), ENOENT), swap_for_link(), CHECK_EQ(read_link(path), strlen("moved")));
	OK(unlink("outer/inner"));
	OK(mkdir("outer/inner", 0700));
	TAKE_TURNS(CHECK_ERRNO(read_link(path), EINVAL), OK(rmdir(path)), CHECK_ERRNO(read_link(path), ENOENT));
	free(near);
	free(path);
}

TEST(a_folder_that_is_covered_or_left_behind_is_gone)
{
	enter_namespaces(CLONE_NEWNS);
	OK(mkdir("outer", 0700));
	OK(mkdir("outer/inner", 0700));
	char *path = realpath("outer/inner", NULL);
	IN_CHILD(CHECK_ERRNO(read_link(path), EINVAL); OK(chroot("outer")); CHECK_ERRNO(read_link(path), ENOENT));
	TAKE_TURNS(CHECK_ERRNO(read_link(path), EINVAL), OK(mount("none", "outer", "tmpfs", 0, NULL)),
		   CHECK_ERRNO(read_link(path), ENOENT));
	free(path);
}

TEST(a_folder_is_out_of_reach_for_one_who_drops_the_right)
{
	require_root();
	OK(mkdir("outer", 0700));
	OK(mkdir("outer/inner", 0700));
	char *path = realpath("outer/inner", NULL);
	CHECK_ERRNO(read_link(path), EINVAL);
	become_ordinary_user();
	CHECK_ERRNO(read_link(path), EACCES);
	free(path);
}
