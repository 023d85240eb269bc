/* Reading folders, above all while they change. */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/guest/test.h"

/* More than one getdents call of the C library returns. */
#define FILES 1500

static const char *numbered(const char *prefix, int number)
{
	static char name[32];
	snprintf(name, sizeof(name), "%s%d", prefix, number);
	return name;
}

static DIR *open_folder(void)
{
	DIR *folder = opendir(".");
	CHECK(folder);
	return folder;
}

static DIR *full_folder(void)
{
	for (int i = 0; i < FILES; i++)
		OK(close(OK(creat(numbered("f", i), 0644))));
	return open_folder();
}

/* The number of the next of full_folder()'s files, or -1 at the end. */
static int next_file(DIR *folder)
{
	for (const struct dirent *entry; (entry = readdir(folder));)
		if (entry->d_name[0] == 'f')
			return (int)strtol(entry->d_name + 1, NULL, 10);
	return -1;
}

TEST(entries_have_the_numbers_and_types_that_stat_gives)
{
	write_file("file", "");
	OK(mkdir("folder", 0755));
	OK(symlink("file", "link"));
	OK(mkfifo("fifo", 0644));
	DIR *folder = open_folder();
	int count = 0;
	for (const struct dirent *entry; (entry = readdir(folder)); count++) {
		struct stat status;
		OK(lstat(entry->d_name, &status));
		CHECK_EQ(entry->d_ino, status.st_ino);
		CHECK(entry->d_type == DT_UNKNOWN || entry->d_type == IFTODT(status.st_mode));
	}
	CHECK_EQ(count, 6);
}

TEST(removing_each_entry_as_it_is_listed_empties_the_folder)
{
	DIR *folder = full_folder();
	int removed = 0;
	for (int number; (number = next_file(folder)) >= 0; removed++)
		OK(unlink(numbered("f", number)));
	CHECK_EQ(removed, FILES);
	rewinddir(folder);
	CHECK_EQ(next_file(folder), -1);
}

TEST(names_that_stay_are_listed_once_while_others_come_and_go)
{
	static int seen[FILES];
	DIR *folder = full_folder();
	for (int number, step = 0; (number = next_file(folder)) >= 0; step++) {
		seen[number]++;
		OK(close(OK(creat(numbered("new", step), 0644))));
		if (step % 2 && step < FILES)
			OK(unlink(numbered("f", step)));
	}
	for (int i = 0; i < FILES; i += 2)
		CHECK_EQ(seen[i], 1);
}

TEST(a_told_position_survives_removals_before_it)
{
	DIR *folder = full_folder();
	int first = next_file(folder);
	for (int i = 0; i < FILES / 2; i++)
		next_file(folder);
	long position = telldir(folder);
	int expected = next_file(folder);
	OK(unlink(numbered("f", first)));
	seekdir(folder, position);
	CHECK_EQ(next_file(folder), expected);
}

TEST(rewinding_shows_new_entries)
{
	DIR *folder = open_folder();
	CHECK_EQ(next_file(folder), -1);
	write_file("f7", "");
	rewinddir(folder);
	CHECK_EQ(next_file(folder), 7);
}

TEST(an_open_folder_is_followed_through_a_rename)
{
	OK(mkdir("old", 0755));
	OK(mkdir("old/inner", 0755));
	write_file("old/inner/f1", "");
	int fd = OK(open("old/inner", O_RDONLY));
	OK(rename("old", "new"));
	OK(mkdirat(fd, "made", 0755));
	OK(access("new/inner/made", F_OK));
	DIR *folder = fdopendir(fd);
	CHECK(folder);
	CHECK_EQ(next_file(folder), 1);
}

TEST(a_removed_folder_cannot_be_listed)
{
	OK(mkdir("gone", 0755));
	int fd = OK(open("gone", O_RDONLY));
	OK(rmdir("gone"));
	OK(mkdir("gone", 0755));
	char buffer[1024];
	CHECK_ERRNO(getdents64(fd, buffer, sizeof(buffer)), ENOENT);
}
