/* What regular files hold: holes, truncation, appending, allocation and mappings. */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "tests/guest/test.h"

#define PAGE 4096L
#define MEGABYTE (1024L * 1024)

static int new_file(const char *contents)
{
	write_file("file", contents);
	return OK(open("file", O_RDWR));
}

static struct stat status_of(int fd)
{
	struct stat status;
	OK(fstat(fd, &status));
	return status;
}

static int byte_at(int fd, off_t offset)
{
	unsigned char byte;
	CHECK_EQ(pread(fd, &byte, 1, offset), 1);
	return byte;
}

static char *map_file(int fd, size_t length, int protection, int flags)
{
	char *memory = mmap(NULL, length, protection, flags, fd, 0);
	CHECK(memory != MAP_FAILED);
	return memory;
}

static void allocate_or_skip(int fd, int mode, off_t offset, off_t length)
{
	int result = fallocate(fd, mode, offset, length);
	if (result < 0 && errno == EOPNOTSUPP)
		test_skip("the file system lacks this kind of fallocate");
	CHECK_EQ(result, 0);
}

TEST(a_write_past_the_end_leaves_a_hole_that_takes_no_space)
{
	int fd = new_file("a");
	CHECK_EQ(pwrite(fd, "z", 1, 1024 * MEGABYTE), 1);
	CHECK_EQ(status_of(fd).st_size, 1024 * MEGABYTE + 1);
	CHECK(status_of(fd).st_blocks > 0 && status_of(fd).st_blocks * S_BLKSIZE <= 8 * MEGABYTE);
	CHECK_EQ(byte_at(fd, 1), 0);
	CHECK_EQ(byte_at(fd, 512 * MEGABYTE), 0);
	CHECK_EQ(byte_at(fd, 1024 * MEGABYTE), 'z');
}

TEST(seeks_find_data_and_holes)
{
	int fd = new_file("a");
	CHECK_EQ(pwrite(fd, "z", 1, 64 * MEGABYTE), 1);
	OK(ftruncate(fd, 128 * MEGABYTE));
	CHECK_EQ(lseek(fd, 0, SEEK_DATA), 0);
	off_t hole = OK(lseek(fd, 0, SEEK_HOLE));
	if (hole == 128 * MEGABYTE)
		test_skip("the file system does not report holes");
	CHECK(hole > 0 && hole < 64 * MEGABYTE);
	CHECK_EQ(lseek(fd, hole, SEEK_DATA), 64 * MEGABYTE);
	CHECK_EQ(lseek(fd, 0, SEEK_CUR), 64 * MEGABYTE);
	CHECK_ERRNO(lseek(fd, 96 * MEGABYTE, SEEK_DATA), ENXIO);
	CHECK_ERRNO(lseek(fd, 128 * MEGABYTE, SEEK_HOLE), ENXIO);
	CHECK_ERRNO(lseek(fd, -1, SEEK_DATA), ENXIO);
}

TEST(bytes_that_were_cut_off_come_back_as_zeroes)
{
	int fd = new_file("abcdef");
	CHECK_EQ(pwrite(fd, "z", 1, 2 * PAGE), 1);
	OK(ftruncate(fd, 2));
	OK(ftruncate(fd, 3 * PAGE));
	CHECK_EQ(byte_at(fd, 1), 'b');
	CHECK_EQ(byte_at(fd, 2), 0);
	CHECK_EQ(byte_at(fd, 2 * PAGE), 0);
}

TEST(truncation_shows_through_other_opens_and_keeps_their_offsets)
{
	int fd = new_file("abcdef");
	OK(lseek(fd, 4, SEEK_SET));
	write_file("file", "x");
	char byte;
	CHECK_EQ(read(fd, &byte, 1), 0);
	CHECK_EQ(write(fd, "y", 1), 1);
	CHECK_EQ(status_of(fd).st_size, 5);
	CHECK_EQ(byte_at(fd, 3), 0);
}

TEST(a_large_file_reads_back_as_written)
{
	size_t length = 3 * MEGABYTE + 123;
	char *written = malloc(length), *read_back = malloc(length + PAGE);
	CHECK(written && read_back);
	for (size_t i = 0; i < length; i++)
		written[i] = (char)(i % 251);
	int fd = new_file("");
	CHECK_EQ(pwrite(fd, written, length, 7), length);
	CHECK_EQ(pread(fd, read_back, length + PAGE, 7), length);
	CHECK_EQ(memcmp(written, read_back, length), 0);
	free(written);
	free(read_back);
}

TEST(appends_from_several_processes_lose_nothing)
{
	enum {
		WRITERS = 3,
		RECORDS = 200
	};
	write_file("file", "");
	pid_t children[WRITERS];
	for (int i = 0; i < WRITERS; i++) {
		children[i] = OK(fork());
		if (children[i])
			continue;
		int fd = OK(open("file", O_WRONLY | O_APPEND));
		for (int record = 0; record < RECORDS; record++)
			CHECK_EQ(write(fd, &"abc"[i], 1), 1);
		_exit(0);
	}
	for (int i = 0; i < WRITERS; i++)
		CHECK_EQ(wait_for(children[i]), 0);
	CHECK_EQ(strlen(read_file("file")), WRITERS * RECORDS);
}

TEST(a_file_created_read_only_takes_writes_through_its_first_open)
{
	int fd = OK(open("file", O_RDWR | O_CREAT | O_EXCL | O_APPEND, 0444));
	CHECK_EQ(write(fd, "abc", 3), 3);
	OK(ftruncate(fd, 2));
	CHECK_EQ(write(fd, "d", 1), 1);
	CHECK_STR(read_file("file"), "abd");
}

TEST(an_unlinked_file_keeps_working_apart_from_its_successor)
{
	int fd = new_file("old");
	OK(unlink("file"));
	write_file("file", "new");
	CHECK_EQ(pwrite(fd, "!", 1, 3), 1);
	OK(fchmod(fd, 0600));
	OK(ftruncate(fd, 10));
	CHECK_EQ(status_of(fd).st_nlink, 0);
	CHECK_EQ(status_of(fd).st_size, 10);
	CHECK_EQ(status_of(fd).st_mode, S_IFREG | 0600);
	CHECK_EQ(byte_at(fd, 0), 'o');
	CHECK_STR(read_file("file"), "new");
	CHECK_EQ(status_of(OK(open("file", O_RDONLY))).st_mode, S_IFREG | 0644);
}

TEST(an_open_file_can_be_changed_after_one_of_its_names_goes)
{
	int fd = new_file("data");
	OK(link("file", "other"));
	OK(unlink("other"));
	OK(fchmod(fd, 0640));
	CHECK_EQ(status_of(fd).st_mode, S_IFREG | 0640);
	CHECK_EQ(status_of(fd).st_nlink, 1);
}

TEST(a_write_moves_the_modification_time)
{
	int fd = new_file("a");
	OK(futimens(fd, (struct timespec[2]){ { 1, 0 }, { 1, 0 } }));
	CHECK_EQ(write(fd, "", 0), 0);
	CHECK_EQ(status_of(fd).st_mtime, 1);
	CHECK_EQ(write(fd, "b", 1), 1);
	CHECK(status_of(fd).st_mtime > 1);
}

TEST(allocation_takes_space_and_grows_the_file_unless_told_not_to)
{
	int fd = new_file("abc");
	allocate_or_skip(fd, FALLOC_FL_KEEP_SIZE, 0, MEGABYTE);
	CHECK_EQ(status_of(fd).st_size, 3);
	CHECK(status_of(fd).st_blocks * S_BLKSIZE >= MEGABYTE);
	allocate_or_skip(fd, 0, PAGE, PAGE);
	CHECK_EQ(status_of(fd).st_size, 2 * PAGE);
	CHECK_EQ(byte_at(fd, 2), 'c');
	CHECK_EQ(byte_at(fd, PAGE), 0);
}

TEST(a_punched_hole_reads_as_zeroes_in_mappings_too)
{
	int fd = new_file("");
	OK(ftruncate(fd, 3 * PAGE));
	char *memory = map_file(fd, 3 * PAGE, PROT_READ | PROT_WRITE, MAP_SHARED);
	memset(memory, 'x', 3 * PAGE);
	allocate_or_skip(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 10, 2 * PAGE);
	CHECK_EQ(status_of(fd).st_size, 3 * PAGE);
	CHECK(memory[9] == 'x' && memory[10] == 0 && memory[PAGE] == 0);
	CHECK(byte_at(fd, 2 * PAGE + 9) == 0 && byte_at(fd, 2 * PAGE + 10) == 'x');
}

TEST(shared_mappings_reads_and_writes_agree)
{
	int fd = new_file("abc");
	char *writable = map_file(fd, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED);
	const volatile char *readable = map_file(OK(open("file", O_RDONLY)), PAGE, PROT_READ, MAP_SHARED);
	writable[0] = 'X';
	CHECK_EQ(pwrite(fd, "Y", 1, 1), 1);
	CHECK_STR(read_file("file"), "XYc");
	CHECK_STR(writable, "XYc");
	CHECK(readable[0] == 'X' && readable[1] == 'Y');
}

TEST(a_mapping_outlives_its_descriptor_and_a_private_one_changes_nothing)
{
	int fd = new_file("abc");
	char *shared = map_file(fd, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED);
	char *private = map_file(fd, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE);
	OK(close(fd));
	private[0] = 'P';
	shared[1] = 'S';
	CHECK_STR(private, "Pbc");
	CHECK_STR(read_file("file"), "aSc");
}

TEST(a_mapping_follows_the_size_of_its_file)
{
	int fd = new_file("a");
	volatile char *memory = map_file(fd, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_SHARED);
	CHECK_EQ(pwrite(fd, "z", 1, PAGE), 1);
	CHECK_EQ(memory[PAGE], 'z');
	OK(ftruncate(fd, 1));
	CHECK_ERRNO(pwrite(fd, (const char *)memory + PAGE, 1, 0), EFAULT);
	pid_t child = OK(fork());
	if (child == 0)
		_exit(memory[PAGE]);
	CHECK_EQ(wait_for(child), 128 + SIGBUS);
}

TEST(the_file_system_reports_its_space)
{
	struct statfs status;
	OK(statfs(".", &status));
	CHECK(status.f_bavail > 0 && status.f_bavail <= status.f_bfree && status.f_bfree <= status.f_blocks);
}
