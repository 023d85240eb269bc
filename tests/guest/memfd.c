/* memfd_create and seals. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/guest/test.h"

#define PAGE 4096L
#define LONGEST_NAME 249
#define NOEXEC_SEAL_FLAG 8

static int sealed_page(int seals)
{
	int fd = OK(memfd_create("sealed", MFD_ALLOW_SEALING));
	OK(ftruncate(fd, PAGE));
	OK(fcntl(fd, F_ADD_SEALS, seals));
	return fd;
}

static char *map_shared(int fd, int protection)
{
	return mmap(NULL, PAGE, protection, MAP_SHARED, fd, 0);
}

TEST(it_is_an_unlinked_regular_file_that_proc_can_open)
{
	int fd = OK(memfd_create("name", MFD_CLOEXEC));
	CHECK_EQ(fcntl(fd, F_GETFD), FD_CLOEXEC);
	CHECK_EQ(fcntl(fd, F_GETFL) & O_ACCMODE, O_RDWR);
	CHECK_EQ(write(fd, "data", 4), 4);
	struct stat status;
	OK(fstat(fd, &status));
	CHECK(S_ISREG(status.st_mode) && status.st_nlink == 0 && status.st_size == 4);

	char link[64], target[64] = { 0 };
	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	OK(readlink(link, target, sizeof(target) - 1));
	CHECK_STR(target, "/memfd:name (deleted)");
	CHECK_STR(read_file(link), "data");
}

TEST(bad_names_and_flags_are_refused)
{
	char name[LONGEST_NAME + 2] = { 0 };
	memset(name, 'n', LONGEST_NAME);
	OK(memfd_create(name, 0));
	name[LONGEST_NAME] = 'n';
	CHECK_ERRNO(memfd_create(name, 0), EINVAL);
	CHECK_ERRNO(memfd_create("name", 0x100), EINVAL);
	CHECK_ERRNO(memfd_create(mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 0), EFAULT);
}

TEST(seals_add_up_until_they_are_sealed)
{
	int fd = sealed_page(F_SEAL_GROW);
	CHECK_ERRNO(fcntl(fd, F_ADD_SEALS, 0x1000), EINVAL);
	OK(fcntl(fd, F_ADD_SEALS, F_SEAL_SEAL));
	CHECK_EQ(fcntl(fd, F_GET_SEALS), F_SEAL_GROW | F_SEAL_SEAL);
	CHECK_ERRNO(fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK), EPERM);
	CHECK_ERRNO(fcntl(OK(memfd_create("plain", 0)), F_ADD_SEALS, F_SEAL_GROW), EPERM);
}

TEST(a_shrink_seal_still_allows_growth)
{
	int fd = sealed_page(F_SEAL_SHRINK);
	CHECK_ERRNO(ftruncate(fd, PAGE - 1), EPERM);
	CHECK_EQ(pwrite(fd, "x", 1, PAGE), 1);
}

TEST(a_grow_seal_still_allows_writes_within_the_size)
{
	int fd = sealed_page(F_SEAL_GROW);
	CHECK_ERRNO(ftruncate(fd, PAGE + 1), EPERM);
	CHECK_ERRNO(pwrite(fd, "x", 1, PAGE), EPERM);
	CHECK_ERRNO(fallocate(fd, 0, 0, PAGE + 1), EPERM);
	CHECK_EQ(pwrite(fd, "x", 1, PAGE - 1), 1);
	OK(ftruncate(fd, 1));
}

TEST(a_write_seal_stops_every_way_to_write)
{
	int fd = sealed_page(F_SEAL_WRITE);
	CHECK_ERRNO(write(fd, "x", 1), EPERM);
	CHECK_ERRNO(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, PAGE), EPERM);
	CHECK_ERRNO(map_shared(fd, PROT_READ | PROT_WRITE), EPERM);
	CHECK(mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0) != MAP_FAILED);
}

TEST(a_write_seal_waits_for_writable_mappings_to_go)
{
	int fd = sealed_page(0);
	char *memory = map_shared(fd, PROT_READ | PROT_WRITE);
	CHECK_ERRNO(fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE), EBUSY);
	OK(munmap(memory, PAGE));
	OK(fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE));
}

TEST(a_future_write_seal_spares_only_the_mappings_that_exist)
{
	int fd = sealed_page(0);
	char *earlier = map_shared(fd, PROT_READ | PROT_WRITE);
	OK(fcntl(fd, F_ADD_SEALS, F_SEAL_FUTURE_WRITE));
	CHECK_ERRNO(write(fd, "x", 1), EPERM);
	CHECK_ERRNO(map_shared(fd, PROT_READ | PROT_WRITE), EPERM);
	char *later = map_shared(fd, PROT_READ);
	CHECK_ERRNO(mprotect(later, PAGE, PROT_READ | PROT_WRITE), EACCES);
	earlier[0] = 'x';
	CHECK_STR(later, "x");
}

TEST(an_exec_seal_fixes_the_execute_bits)
{
	int fd = memfd_create("data", NOEXEC_SEAL_FLAG);
	if (fd < 0 && errno == EINVAL)
		test_skip("MFD_NOEXEC_SEAL needs Linux 6.3");
	CHECK_ERRNO(fchmod(fd, 0700), EPERM);
	OK(fchmod(fd, 0600));
	OK(fcntl(fd, F_ADD_SEALS, F_SEAL_GROW));
}
