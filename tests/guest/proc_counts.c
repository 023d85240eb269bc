/* What /proc and /sys count for monitors and runtimes: threads, transfers, locks and limits. */
#include <fcntl.h>
#include <linux/magic.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "tests/guest/test.h"

static void *idle(void *unused)
{
	pause();
	return unused;
}

/* Chromium makes sure of being single-threaded this way. */
TEST(the_task_folder_has_a_link_for_each_thread)
{
	struct stat status;
	pthread_t thread;
	OK(stat("/proc/self/task", &status));
	CHECK_EQ(status.st_nlink, 3);
	CHECK_EQ(pthread_create(&thread, NULL, idle, NULL), 0);
	OK(stat("/proc/self/task", &status));
	CHECK_EQ(status.st_nlink, 4);
}

static long io_count(const char *label)
{
	const char *found = strstr(read_file("/proc/self/io"), label);
	CHECK(found);
	return atol(found + strlen(label));
}

TEST(io_counts_the_writes_of_a_process_and_its_reaped_children)
{
	if (access("/proc/self/io", F_OK) != 0)
		test_skip("this kernel does not count I/O");
	long bytes = io_count("wchar:"), calls = io_count("syscw:");
	write_file("own", "12345");
	pid_t child = OK(fork());
	if (child == 0) {
		write_file("child", "678");
		_exit(0);
	}
	CHECK_EQ(wait_for(child), 0);
	CHECK_EQ(io_count("wchar:"), bytes + 8);
	CHECK_EQ(io_count("syscw:"), calls + 2);
	CHECK(io_count("rchar:") > 0);
}

/* Whether /proc/locks has a line with this start, our pid, and the file's number followed by this range. */
static bool lists_lock(const char *start, int fd, const char *range)
{
	struct stat status;
	char head[80], tail[80];
	OK(fstat(fd, &status));
	snprintf(head, sizeof(head), ": %s %d ", start, getpid());
	snprintf(tail, sizeof(tail), ":%lu %s", status.st_ino, range);
	for (char *line = strtok(read_file("/proc/locks"), "\n"); line; line = strtok(NULL, "\n"))
		if (strstr(line, head) && strstr(line, tail))
			return true;
	return false;
}

TEST(locks_are_listed_while_they_are_held)
{
	int fd = OK(open("file", O_RDWR | O_CREAT, 0600));
	OK(fcntl(fd, F_SETLK, &(struct flock){ .l_type = F_WRLCK, .l_start = 5, .l_len = 10 }));
	OK(flock(fd, LOCK_SH));
	CHECK(lists_lock("POSIX  ADVISORY  WRITE", fd, "5 14"));
	CHECK(lists_lock("FLOCK  ADVISORY  READ", fd, "0 EOF"));
	OK(flock(fd, LOCK_UN));
	CHECK(!lists_lock("FLOCK  ADVISORY  READ", fd, "0 EOF"));
}

TEST(the_cgroup_has_room_for_what_it_holds)
{
	struct statfs status;
	if (statfs("/sys/fs/cgroup/memory.max", &status) != 0)
		test_skip("not in a cgroup namespace with a memory controller");
	CHECK_EQ(status.f_type, CGROUP2_SUPER_MAGIC);
	CHECK(strstr(read_file("/proc/self/mountinfo"), " - cgroup2 "));
	long used = atol(read_file("/sys/fs/cgroup/memory.current"));
	const char *limit = read_file("/sys/fs/cgroup/memory.max");
	CHECK(used > 0);
	CHECK(strcmp(limit, "max\n") == 0 || atol(limit) >= used);
}
