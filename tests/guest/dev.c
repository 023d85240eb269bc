/* The devices and links in /dev. */
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "tests/guest/test.h"

#define LARGE (1 << 20)

static char buffer[LARGE], zeroes[LARGE];

TEST(devices_have_their_usual_numbers)
{
	static const struct {
		const char *path;
		unsigned major, minor;
	} devices[] = { { "/dev/null", 1, 3 },	  { "/dev/zero", 1, 5 }, { "/dev/full", 1, 7 }, { "/dev/random", 1, 8 },
			{ "/dev/urandom", 1, 9 }, { "/dev/tty", 5, 0 },	 { "/dev/ptmx", 5, 2 } };
	for (size_t i = 0; i < sizeof(devices) / sizeof(devices[0]); i++) {
		struct stat status;
		OK(stat(devices[i].path, &status));
		CHECK_EQ(status.st_mode, S_IFCHR | 0666);
		CHECK_EQ(status.st_rdev, makedev(devices[i].major, devices[i].minor));
	}
}

TEST(null_swallows_writes_and_is_always_at_its_end)
{
	int fd = OK(open("/dev/null", O_RDWR | O_TRUNC));
	CHECK_EQ(write(fd, buffer, LARGE), LARGE);
	CHECK_EQ(read(fd, buffer, 1), 0);
	CHECK_EQ(pread(fd, buffer, 1, 5), 0);
	CHECK_EQ(lseek(fd, 100, SEEK_SET), 0);
	CHECK(!isatty(fd) && errno == ENOTTY);
	CHECK_ERRNO(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, fd, 0), ENODEV);
}

TEST(full_reads_as_zeroes_and_has_no_space)
{
	int fd = OK(open("/dev/full", O_RDWR));
	memset(buffer, 1, LARGE);
	CHECK_EQ(read(fd, buffer, LARGE), LARGE);
	CHECK(memcmp(buffer, zeroes, LARGE) == 0);
	CHECK_ERRNO(write(fd, "x", 1), ENOSPC);
}

TEST(a_read_of_zero_stops_at_a_bad_address)
{
	int fd = OK(open("/dev/zero", O_RDONLY));
	char *pages = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	OK(mprotect(pages + 4096, 4096, PROT_NONE));
	CHECK_EQ(read(fd, pages, 8192), 4096);
	CHECK_ERRNO(read(fd, pages + 4096, 1), EFAULT);
}

TEST(mapping_zero_gives_fresh_memory)
{
	int fd = OK(open("/dev/zero", O_RDWR));
	char *private = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);
	char *shared = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	char *other = mmap(NULL, 4096, PROT_READ, MAP_SHARED, fd, 0);
	CHECK(private != MAP_FAILED && shared != MAP_FAILED && other != MAP_FAILED);
	pid_t child = OK(fork());
	if (child == 0) {
		*private = *shared = 7;
		_exit(0);
	}
	CHECK_EQ(wait_for(child), 0);
	CHECK(*private == 0 && *shared == 7 && *other == 0);
}

TEST(random_bytes_fill_a_large_read_and_do_not_repeat)
{
	int fd = OK(open("/dev/urandom", O_RDWR));
	CHECK_EQ(read(fd, buffer, LARGE), LARGE);
	CHECK(memcmp(buffer + LARGE - 32, zeroes, 32) != 0);
	CHECK(!memmem(buffer + 1, LARGE - 1, buffer, 32));
}

TEST(the_stream_links_lead_to_the_callers_descriptors)
{
	write_file("in", "input");
	OK(dup2(OK(open("in", O_RDONLY)), STDIN_FILENO));
	CHECK_STR(read_file("/dev/stdin"), "input");

	int ends[2];
	char path[32];
	OK(pipe(ends));
	snprintf(path, sizeof(path), "/dev/fd/%d", ends[1]);
	write_file(path, "piped");
	CHECK_EQ(read(ends[0], buffer, LARGE), 5);
}

TEST(shm_is_a_tmpfs_and_pts_a_devpts)
{
	struct statfs status;
	OK(statfs("/dev/shm", &status));
	CHECK_EQ(status.f_type, TMPFS_MAGIC);
	OK(open("/dev/shm", O_TMPFILE | O_RDWR, 0600));
	OK(statfs("/dev/pts", &status));
	CHECK_EQ(status.f_type, DEVPTS_SUPER_MAGIC);
}
