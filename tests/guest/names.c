/* Making, linking, removing, renaming and listing names. */
#include <dirent.h>
#include <stddef.h>

#include "tests/guest/file_checks.h"

TEST(nothing_is_made_over_an_existing_name)
{
	write_file("file", "");
	OK(symlink("missing", "dangling"));
	const char *names[] = { "file", "dangling", "dangling/", ".", "..", "/", NULL };
	for (const char **name = names; *name; name++) {
		CHECK_ERRNO(mkdir(*name, 0755), EEXIST);
		CHECK_ERRNO(mkfifo(*name, 0644), EEXIST);
		CHECK_ERRNO(symlink("x", *name), EEXIST);
		CHECK_ERRNO(link("file", *name), EEXIST);
	}
}

TEST(only_a_new_folder_may_end_in_a_slash)
{
	OK(mkdir("dir//", 07777));
	CHECK_EQ(permissions_of("dir"), 01755);
	CHECK_ERRNO(mkfifo("fifo/", 0644), ENOENT);
	CHECK_ERRNO(symlink("x", "link/"), ENOENT);
}

TEST(mknod_makes_the_type_that_it_is_given)
{
	OK(mknod("plain", 0666, 0));
	OK(mknod("fifo", S_IFIFO | 0666, 0));
	CHECK_EQ(status_of("plain").st_mode, S_IFREG | 0644);
	CHECK_EQ(status_of("fifo").st_mode, S_IFIFO | 0644);
	CHECK_ERRNO(mknod("dir", S_IFDIR | 0755, 0), EPERM);
	CHECK_ERRNO(mknod("link", S_IFLNK | 0755, 0), EINVAL);
	drop_capabilities();
	CHECK_ERRNO(mknod("device", S_IFCHR | 0644, status_of("/dev/null").st_rdev), EPERM);
}

TEST(a_symlink_holds_any_text_but_none)
{
	OK(symlink("no/such//file", "link"));
	CHECK_EQ(status_of("link").st_mode, S_IFLNK | 0777);
	CHECK_EQ(status_of("link").st_size, strlen("no/such//file"));
	char part[8] = "-------";
	CHECK_EQ(syscall(SYS_readlink, "link", part, 4), 4);
	CHECK_STR(part, "no/s---");
	CHECK_ERRNO(syscall(SYS_readlink, "link", part, 0), EINVAL);
	CHECK_ERRNO(readlink(".", part, sizeof(part)), EINVAL);
	CHECK_ERRNO(symlink("", "empty"), ENOENT);
}

TEST(hard_links_share_a_file_and_count_its_names)
{
	write_file("first", "old");
	OK(link("first", "second"));
	CHECK_EQ(status_of("first").st_nlink, 2);
	write_file("second", "new");
	CHECK_STR(read_file("first"), "new");
	OK(unlink("first"));
	CHECK_EQ(status_of("second").st_nlink, 1);
	OK(mkdir("dir", 0755));
	CHECK_ERRNO(link("dir", "third"), EPERM);
	CHECK_ERRNO(link("/proc/version", "third"), EXDEV);
}

TEST(link_follows_a_symlink_only_when_asked)
{
	write_file("file", "");
	OK(symlink("file", "link"));
	OK(link("link", "plain"));
	OK(linkat(AT_FDCWD, "link", AT_FDCWD, "followed", AT_SYMLINK_FOLLOW));
	CHECK(S_ISLNK(status_of("plain").st_mode));
	CHECK(S_ISREG(status_of("followed").st_mode));
	CHECK_ERRNO(linkat(AT_FDCWD, "link", AT_FDCWD, "other", AT_SYMLINK_NOFOLLOW), EINVAL);
}

TEST(unlink_takes_no_folder)
{
	OK(mkdir("dir", 0755));
	OK(symlink("dir", "link"));
	CHECK_ERRNO(unlink("dir"), EISDIR);
	CHECK_ERRNO(unlink("."), EISDIR);
	CHECK_ERRNO(unlink("link/"), ENOTDIR);
	CHECK_ERRNO(unlink("missing"), ENOENT);
	CHECK_ERRNO(unlinkat(AT_FDCWD, "link", AT_EMPTY_PATH), EINVAL);
	OK(unlink("link"));
	OK(access("dir", F_OK));
}

TEST(rmdir_takes_only_an_empty_folder_by_its_own_name)
{
	OK(mkdir("dir", 0755));
	OK(symlink("dir", "link"));
	CHECK_ERRNO(rmdir("dir/."), EINVAL);
	CHECK_ERRNO(rmdir("dir/.."), ENOTEMPTY);
	CHECK_ERRNO(rmdir("link/"), ENOTDIR);
	write_file("dir/file", "");
	CHECK_ERRNO(rmdir("dir"), ENOTEMPTY);
	OK(unlink("dir/file"));
	OK(rmdir("dir/"));
	CHECK_ERRNO(rmdir("dir"), ENOENT);
}

TEST(rename_replaces_a_file_that_stays_open)
{
	write_file("from", "new");
	write_file("to", "old");
	int old = OK(open("to", O_RDONLY));
	OK(rename("from", "to"));
	CHECK_STR(read_file("to"), "new");
	CHECK_ERRNO(access("from", F_OK), ENOENT);
	char bytes[4] = "";
	CHECK_EQ(read(old, bytes, 3), 3);
	CHECK_STR(bytes, "old");
}

TEST(rename_between_two_names_of_one_file_does_nothing)
{
	write_file("first", "");
	OK(link("first", "second"));
	OK(rename("first", "second"));
	OK(rename("first", "first"));
	CHECK_EQ(status_of("first").st_nlink, 2);
}

TEST(a_renamed_folder_takes_its_contents_along)
{
	OK(mkdir("from", 0755));
	OK(mkdir("parent", 0755));
	OK(mkdir("parent/to", 0755));
	write_file("from/file", "data");
	CHECK_ERRNO(access("parent/to/file", F_OK), ENOENT);
	OK(rename("from/", "parent/to/"));
	CHECK_STR(read_file("parent/to/file"), "data");
	CHECK(same_file("parent/to/..", "parent"));
	CHECK_ERRNO(access("from/file", F_OK), ENOENT);
}

TEST(rename_refuses_what_would_break_the_tree)
{
	OK(mkdir("outer", 0755));
	OK(mkdir("outer/inner", 0755));
	OK(mkdir("empty", 0755));
	write_file("file", "");
	CHECK_ERRNO(rename("outer", "outer/inner/new"), EINVAL);
	CHECK_ERRNO(rename("outer/inner", "outer"), ENOTEMPTY);
	CHECK_ERRNO(rename("empty", "outer"), ENOTEMPTY);
	CHECK_ERRNO(rename("file", "empty"), EISDIR);
	CHECK_ERRNO(rename("empty", "file"), ENOTDIR);
	CHECK_ERRNO(rename("file", "new/"), ENOTDIR);
	CHECK_ERRNO(rename("file/", "new"), ENOTDIR);
	CHECK_ERRNO(rename("empty/.", "new"), EBUSY);
	CHECK_ERRNO(rename("missing", "new"), ENOENT);
	CHECK_ERRNO(rename("file", "/proc/new"), EXDEV);
}

static int rename_with(const char *from, const char *to, unsigned flags)
{
	return (int)syscall(SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, flags);
}

TEST(rename_can_refuse_to_replace)
{
	write_file("from", "");
	write_file("to", "");
	CHECK_ERRNO(rename_with("from", "to", RENAME_NOREPLACE), EEXIST);
	CHECK_ERRNO(rename_with("from", "to", RENAME_NOREPLACE | RENAME_EXCHANGE), EINVAL);
	OK(rename_with("from", "free", RENAME_NOREPLACE));
}

TEST(rename_can_exchange_a_file_and_a_folder)
{
	OK(mkdir("parent", 0755));
	OK(mkdir("parent/left", 0755));
	write_file("parent/left/inner", "inner");
	write_file("right", "right");
	CHECK_ERRNO(rename_with("right", "missing", RENAME_EXCHANGE), ENOENT);
	CHECK_ERRNO(rename_with("parent/left", "parent", RENAME_EXCHANGE), EINVAL);
	OK(rename_with("parent/left", "right", RENAME_EXCHANGE));
	CHECK_STR(read_file("parent/left"), "right");
	CHECK_STR(read_file("right/inner"), "inner");
	CHECK(same_file("right/..", "."));
}

TEST(a_long_listing_gives_each_name_once_while_they_are_removed)
{
	enum {
		FILES = 600
	};
	for (int i = 0; i < FILES; i++) {
		char name[NAME_MAX];
		snprintf(name, sizeof(name), "%0100d", i);
		write_file(name, "");
	}
	DIR *dir = opendir(".");
	int removed = 0, dots = 0;
	for (struct dirent *entry; (entry = readdir(dir));) {
		if (entry->d_name[0] == '.')
			dots++;
		else
			removed += OK(unlink(entry->d_name)) == 0;
	}
	closedir(dir);
	CHECK_EQ(removed, FILES);
	CHECK_EQ(dots, 2);
}

TEST(the_old_listing_format_has_the_type_last)
{
	OK(symlink("x", "link"));
	_Alignas(struct dirent64) char bytes[256];
	long length = OK(syscall(SYS_getdents, OK(open(".", O_RDONLY)), bytes, sizeof(bytes)));
	int found = 0;
	for (char *at = bytes; at < bytes + length; at += ((struct dirent64 *)at)->d_reclen) {
		const struct dirent64 *entry = (struct dirent64 *)at;
		if (strcmp(at + offsetof(struct dirent64, d_type), "link") != 0)
			continue;
		CHECK_EQ(at[entry->d_reclen - 1], DT_LNK);
		CHECK_EQ(entry->d_ino, status_of("link").st_ino);
		found++;
	}
	CHECK_EQ(found, 1);
}

TEST(a_failed_listing_loses_no_entries)
{
	const int both_dots = 48;
	OK(mkdir("dir", 0755));
	int dir = OK(open("dir", O_RDONLY));
	char bytes[256];
	CHECK_ERRNO(syscall(SYS_getdents64, dir, bytes, 8), EINVAL);
	CHECK_ERRNO(syscall(SYS_getdents64, dir, WILD_POINTER, sizeof(bytes)), EFAULT);
	CHECK_EQ(syscall(SYS_getdents64, dir, bytes, sizeof(bytes)), both_dots);
	CHECK_EQ(syscall(SYS_getdents64, dir, bytes, sizeof(bytes)), 0);
	OK(rmdir("dir"));
	CHECK_ERRNO(syscall(SYS_getdents64, dir, bytes, sizeof(bytes)), ENOENT);
	CHECK_ERRNO(syscall(SYS_getdents64, OK(creat("file", 0644)), bytes, sizeof(bytes)), ENOTDIR);
}
