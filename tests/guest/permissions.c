/* Who may do what to a file. */
#include "tests/guest/file_checks.h"

TEST(the_owners_bits_bind_the_owner_even_if_others_may_do_more)
{
	write_file("file", "");
	OK(chmod("file", 0477));
	drop_capabilities();
	OK(open("file", O_RDONLY));
	CHECK_ERRNO(open("file", O_WRONLY), EACCES);
	CHECK_ERRNO(open("file", O_RDONLY | O_TRUNC), EACCES);
	CHECK_ERRNO(truncate("file", 0), EACCES);
	CHECK_ERRNO(access("file", X_OK), EACCES);
	CHECK_ERRNO(access("file", 8), EINVAL);
}

TEST(root_may_do_all_but_run_what_nobody_may)
{
	OK(open("file", O_WRONLY | O_CREAT, 0));
	if (access("file", R_OK | W_OK) != 0)
		test_skip("needs CAP_DAC_OVERRIDE");
	CHECK_ERRNO(access("file", X_OK), EACCES);
	OK(chmod("file", 01));
	OK(access("file", X_OK));
}

TEST(a_folder_needs_search_permission_to_be_passed_and_read_permission_to_be_listed)
{
	OK(mkdir("dir", 0755));
	write_file("dir/file", "");
	drop_capabilities();
	OK(chmod("dir", 0600));
	OK(open("dir/", O_RDONLY));
	CHECK_ERRNO(access("dir/file", F_OK), EACCES);
	CHECK_ERRNO(access("dir/.", F_OK), EACCES);
	CHECK_ERRNO(chdir("dir"), EACCES);
	OK(chmod("dir", 0100));
	OK(access("dir/file", F_OK));
	CHECK_ERRNO(open("dir", O_RDONLY), EACCES);
	OK(chmod("dir", 0755));
}

TEST(names_change_only_in_a_writable_folder)
{
	OK(mkdir("dir", 0755));
	write_file("dir/file", "");
	write_file("outside", "");
	OK(mkdir("other", 0755));
	OK(chmod("dir", 0555));
	drop_capabilities();
	CHECK_ERRNO(creat("dir/new", 0644), EACCES);
	CHECK_ERRNO(mkdir("dir/file", 0755), EEXIST);
	CHECK_ERRNO(link("outside", "dir/new"), EACCES);
	CHECK_ERRNO(unlink("dir/file"), EACCES);
	CHECK_ERRNO(rename("dir/file", "new"), EACCES);
	CHECK_ERRNO(rename("outside", "dir/new"), EACCES);
	CHECK_ERRNO(rename("dir", "other/dir"), EACCES);
	OK(rename("dir", "renamed"));
	OK(chmod("renamed", 0755));
}

TEST(a_sticky_folder_protects_the_files_of_others)
{
	OK(mkdir("dir", 0755));
	OK(chmod("dir", 01777));
	write_file("dir/theirs", "");
	write_file("dir/mine", "");
	give_away("dir/theirs");
	give_away("dir");
	drop_capabilities();
	CHECK_ERRNO(unlink("dir/theirs"), EPERM);
	CHECK_ERRNO(rename("dir/theirs", "dir/new"), EPERM);
	CHECK_ERRNO(rename("dir/mine", "dir/theirs"), EPERM);
	OK(unlink("dir/mine"));
}

static void set_special_mode(const char *name, mode_t mode)
{
	if (chmod(name, mode) != 0 || permissions_of(name) != mode)
		test_skip("this file system keeps no setuid or setgid bits");
}

TEST(the_owner_of_a_folder_can_make_it_setgid)
{
	OK(mkdir("dir", 0755));
	OK(chmod("dir", 02775));
	CHECK_EQ(permissions_of("dir"), 02775);
}

TEST(a_setgid_folder_hands_down_its_group)
{
	OK(mkdir("dir", 0755));
	give_away("dir");
	set_special_mode("dir", 02777);
	drop_capabilities();
	OK(mkdir("dir/inner", 0755));
	OK(creat("dir/file", 02755));
	CHECK_EQ(status_of("dir/inner").st_gid, OTHER_GROUP);
	CHECK_EQ(permissions_of("dir/inner"), 02755);
	CHECK_EQ(status_of("dir/file").st_gid, OTHER_GROUP);
	CHECK_EQ(permissions_of("dir/file"), 0755);
	OK(chmod("dir/file", 02700));
	CHECK_EQ(permissions_of("dir/file"), 0700);
}

TEST(only_the_owner_changes_attributes_but_any_writer_may_touch)
{
	write_file("file", "");
	write_file("closed", "");
	OK(chmod("file", 0666));
	give_away("file");
	give_away("closed");
	drop_capabilities();
	CHECK_ERRNO(chmod("file", 0600), EPERM);
	CHECK_ERRNO(chown("file", -1, getegid()), EPERM);
	CHECK_ERRNO(open("file", O_RDONLY | O_NOATIME), EPERM);
	CHECK_ERRNO(utimensat(AT_FDCWD, "file", (struct timespec[]){ { 1, 0 }, { 1, 0 } }, 0), EPERM);
	OK(utimensat(AT_FDCWD, "file", NULL, 0));
	CHECK_ERRNO(utimensat(AT_FDCWD, "closed", NULL, 0), EACCES);
}

TEST(the_file_of_another_is_linked_only_by_who_may_rewrite_it)
{
	int setting = open("/proc/sys/fs/protected_hardlinks", O_RDONLY);
	char digit;
	if (setting < 0 || read(setting, &digit, 1) != 1 || digit == '0')
		test_skip("hard links are not known to be protected here");
	write_file("closed", "");
	write_file("open", "");
	OK(chmod("open", 0666));
	give_away("closed");
	give_away("open");
	drop_capabilities();
	CHECK_ERRNO(link("closed", "new"), EPERM);
	OK(link("open", "new"));
}

TEST(an_owner_cannot_give_a_file_away)
{
	write_file("file", "");
	drop_capabilities();
	OK(chown("file", geteuid(), getegid()));
	CHECK_ERRNO(chown("file", OTHER_USER, -1), EPERM);
	CHECK_ERRNO(chown("file", -1, OTHER_GROUP), EPERM);
}

static void make_setid(const char *name, mode_t mode)
{
	write_file(name, "data");
	set_special_mode(name, mode);
}

TEST(chown_clears_setuid_and_an_effective_setgid)
{
	make_setid("runs", 06755);
	make_setid("does-not-run", 06644);
	OK(chown("runs", -1, -1));
	OK(chown("does-not-run", geteuid(), -1));
	CHECK_EQ(permissions_of("runs"), 0755);
	CHECK_EQ(permissions_of("does-not-run"), 02644);
}

TEST(changing_the_contents_clears_setuid)
{
	make_setid("cut", 06755);
	make_setid("written", 06755);
	drop_capabilities();
	OK(truncate("cut", 1));
	CHECK_EQ(write(OK(open("written", O_WRONLY)), "x", 1), 1);
	CHECK_EQ(permissions_of("cut"), 0755);
	CHECK_EQ(permissions_of("written"), 0755);
}

TEST(a_symlink_has_no_mode_to_change)
{
	const int fchmodat2 = 452;
	write_file("file", "");
	OK(symlink("file", "link"));
	if (syscall(fchmodat2, AT_FDCWD, "link", 0600, 0) != 0 && errno == ENOSYS)
		test_skip("needs Linux 6.6");
	CHECK_EQ(permissions_of("file"), 0600);
	CHECK_ERRNO(syscall(fchmodat2, AT_FDCWD, "link", 0600, AT_SYMLINK_NOFOLLOW), EOPNOTSUPP);
}

TEST(access_judges_by_the_real_user_unless_asked)
{
	OK(open("file", O_WRONLY | O_CREAT, 0600));
	if (setresuid(OTHER_USER, -1, -1) != 0)
		test_skip("needs CAP_SETUID");
	CHECK_ERRNO(access("file", R_OK), EACCES);
	OK(syscall(SYS_faccessat2, AT_FDCWD, "file", R_OK, AT_EACCESS));
	OK(open("file", O_RDONLY));
}
