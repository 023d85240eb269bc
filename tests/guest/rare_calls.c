/* Calls and corners of calls that few programs use. */
#include <fcntl.h>
#include <linux/futex.h>
#include <linux/kcmp.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/select.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "tests/guest/children.h"

#define PAGE 4096L
/* Linux's numbers, which older headers lack. */
#define CALL_MSEAL 462
#define QUERY_CREATED 1028
#define PIDFD_EXIT_INFO 8

static long unless_missing(long result, int error)
{
	if (result < 0 && errno == error)
		test_skip("the kernel lacks it");
	return result;
}

static char *map_file(int *fd, long size)
{
	*fd = OK(memfd_create("pages", 0));
	OK(ftruncate(*fd, size));
	return OK(mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, *fd, 0));
}

TEST(a_sealed_mapping_cannot_be_changed)
{
	char *page = OK(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
	OK(unless_missing(syscall(CALL_MSEAL, page, PAGE, 0L), ENOSYS));
	CHECK_ERRNO(munmap(page, PAGE), EPERM);
	CHECK_ERRNO(mprotect(page, PAGE, PROT_WRITE), EPERM);
	CHECK_ERRNO(madvise(page, PAGE, MADV_DONTNEED), EPERM);
	CHECK_ERRNO(mremap(page, PAGE, 2 * PAGE, MREMAP_MAYMOVE), EPERM);
	CHECK_ERRNO(mmap(page, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0), EPERM);
}

TEST(a_page_of_a_shared_mapping_can_show_another_page_of_the_file)
{
	int fd;
	volatile char *pages = map_file(&fd, 2 * PAGE);
	pages[PAGE] = 'x';
	OK(remap_file_pages((char *)pages, PAGE, 0, 1, 0));
	CHECK_EQ(pages[0], 'x');
}

TEST(a_futex_past_the_end_of_its_file_is_a_fault)
{
	int fd;
	char *page = map_file(&fd, PAGE);
	OK(ftruncate(fd, 0));
	CHECK_ERRNO(syscall(SYS_futex, page, FUTEX_WAKE, 1), EFAULT);
}

TEST(locked_memory_shows_in_proc)
{
	int fd;
	OK(mlock(map_file(&fd, 2 * PAGE), 2 * PAGE));
	CHECK_EQ(strtol(strstr(read_file("/proc/self/status"), "VmLck:") + strlen("VmLck:"), NULL, 10), 8);
}

TEST(kcmp_tells_a_duplicate_from_a_second_open)
{
	int fd = OK(open(".", O_RDONLY)), copy = OK(dup(fd)), other = OK(open(".", O_RDONLY));
	pid_t self = getpid();
	CHECK_EQ(unless_missing(unless_missing(syscall(SYS_kcmp, self, self, KCMP_FILE, fd, copy), ENOSYS), EPERM), 0);
	CHECK_EQ(syscall(SYS_kcmp, self, self, KCMP_FILE, fd, other) +
			 syscall(SYS_kcmp, self, self, KCMP_FILE, other, fd),
		 3);
}

TEST(an_open_file_knows_whether_it_was_created)
{
	CHECK_EQ(unless_missing(fcntl(OK(open("file", O_CREAT, 0600)), QUERY_CREATED), EINVAL), 1);
	CHECK_EQ(fcntl(OK(open("file", O_CREAT, 0600)), QUERY_CREATED), 0);
}

TEST(a_pidfd_keeps_the_status_of_a_reaped_process)
{
	struct {
		uint64_t mask, cgroup;
		int32_t ids[11], status;
	} info = { .mask = PIDFD_EXIT_INFO };
	pid_t child = SPAWN(_exit(9));
	int pidfd = (int)OK(syscall(SYS_pidfd_open, child, 0));
	CHECK_EQ(wait_for(child), 9);
	if (ioctl(pidfd, _IOWR(0xff, 11, info), &info) < 0)
		test_skip("the kernel lacks it");
	CHECK(info.mask & PIDFD_EXIT_INFO);
	CHECK_EQ(WEXITSTATUS(info.status), 9);
}

TEST(sticky_timeouts_are_not_counted_down)
{
	struct timeval timeout = { 0, 10 };
	OK(unless_missing(personality(STICKY_TIMEOUTS), EPERM));
	CHECK_EQ(syscall(SYS_select, 0, NULL, NULL, NULL, &timeout), 0);
	CHECK_EQ(timeout.tv_usec, 10);
}

TEST(a_network_namespace_takes_privilege)
{
	become_ordinary_user();
	CHECK_ERRNO(syscall(SYS_clone, CLONE_NEWNET | SIGCHLD, NULL, NULL, NULL, NULL), EPERM);
}

TEST(file_system_types_are_numbered)
{
	char name[64];
	long index = OK(unless_missing(unless_missing(syscall(SYS_sysfs, 1, "proc"), ENOSYS), EPERM));
	OK(syscall(SYS_sysfs, 2, index, name));
	CHECK_STR(name, "proc");
	CHECK_ERRNO(syscall(SYS_sysfs, 2, syscall(SYS_sysfs, 3), name), EINVAL);
}

static struct file_handle *handle_of(const char *name)
{
	int mount;
	struct file_handle *handle = calloc(1, sizeof(*handle) + MAX_HANDLE_SZ);
	CHECK(handle);
	CHECK_ERRNO(unless_missing(name_to_handle_at(AT_FDCWD, name, handle, &mount, 0), EOPNOTSUPP), EOVERFLOW);
	OK(name_to_handle_at(AT_FDCWD, name, handle, &mount, 0));
	return handle;
}

static bool have_one_handle(const char *first, const char *second)
{
	struct file_handle *handles[] = { handle_of(first), handle_of(second) };
	bool same = memcmp(handles[0], handles[1], sizeof(*handles[0]) + MAX_HANDLE_SZ) == 0;
	free(handles[0]);
	free(handles[1]);
	return same;
}

TEST(links_to_one_file_have_one_handle)
{
	write_file("file", "");
	write_file("other", "");
	OK(link("file", "link"));
	CHECK(have_one_handle("file", "link"));
	CHECK(!have_one_handle("file", "other"));
}

static int lock_bytes(int fd, short type, off_t start, off_t length)
{
	return fcntl(fd, F_SETLKW, &(struct flock){ .l_type = type, .l_start = start, .l_len = length });
}

TEST(a_deadlock_that_a_release_uncovers_is_reported)
{
	int fd = OK(open("file", O_RDWR | O_CREAT, 0600));
	struct gate ready = gate_new(), go = gate_new();
	OK(lock_bytes(fd, F_WRLCK, 0, 1));
	pid_t first = SPAWN(OK(lock_bytes(fd, F_WRLCK, 1, 1)); gate_open(ready); gate_wait(go); gate_open(ready);
			    _exit(lock_bytes(fd, F_WRLCK, 2, 1) ? errno : 0));
	gate_wait(ready);
	pid_t second = SPAWN(OK(lock_bytes(fd, F_WRLCK, 2, 1)); _exit(lock_bytes(fd, F_WRLCK, 0, 2) ? errno : 0));
	wait_until_sleeping(second);
	gate_open(go);
	gate_wait(ready);
	wait_until_sleeping(first);
	OK(lock_bytes(fd, F_UNLCK, 0, 1));
	CHECK_EQ(wait_for(first) + wait_for(second), EDEADLK);
}
