/* How names are resolved: dots, slashes, symlinks, the working folder and the root. */
#include <linux/openat2.h>

#include "tests/guest/file_checks.h"

#define MAX_SYMLINKS 40

TEST(dots_and_repeated_slashes_lead_where_they_say)
{
	OK(mkdir("a", 0755));
	OK(mkdir("a/b", 0755));
	CHECK(same_file("a//./b/..//b/", "a/b"));
	CHECK(same_file("a/b/../..", "."));
	CHECK(same_file("/../..", "/"));
	CHECK(same_file("/proc/..", "/"));
	CHECK_ERRNO(access("missing/..", F_OK), ENOENT);
	CHECK_ERRNO(access("", F_OK), ENOENT);
}

TEST(only_a_folder_takes_a_slash)
{
	write_file("file", "");
	OK(symlink("file", "link"));
	OK(symlink("file/", "slashed"));
	const char *names[] = { "file/", "file/.", "file/..", "file/x", "link/", "slashed", NULL };
	for (const char **name = names; *name; name++)
		CHECK_ERRNO(access(*name, F_OK), ENOTDIR);
}

TEST(a_trailing_slash_follows_a_symlink_even_for_lstat)
{
	OK(mkdir("dir", 0755));
	OK(symlink("dir", "link"));
	CHECK(S_ISLNK(status_of("link").st_mode));
	CHECK(S_ISDIR(status_of("link/").st_mode));
}

TEST(dot_dot_after_a_symlink_is_the_parent_of_its_target)
{
	OK(mkdir("a", 0755));
	OK(mkdir("a/b", 0755));
	OK(symlink("a/b", "relative"));
	OK(symlink(absolute("a/b"), "a/b/absolute"));
	CHECK(same_file("relative/..", "a"));
	CHECK(same_file("relative/absolute/absolute/..", "a"));
}

/* Makes "1" lead to the working folder and each further number to the one before, followed by `tail`. */
static void make_chain(int links, const char *tail)
{
	for (int i = 1; i <= links; i++) {
		char name[16], target[PATH_MAX];
		snprintf(name, sizeof(name), "%d", i);
		snprintf(target, sizeof(target), "%d%s", i - 1, tail);
		OK(symlink(i == 1 ? "." : target, name));
	}
}

TEST(forty_symlinks_are_followed_and_no_more)
{
	make_chain(MAX_SYMLINKS + 1, "");
	CHECK(same_file("40", "."));
	CHECK_ERRNO(access("41", F_OK), ELOOP);
	CHECK_ERRNO(access("20/21", F_OK), ELOOP);
	OK(symlink("self", "self"));
	CHECK_ERRNO(access("self", F_OK), ELOOP);
}

TEST(nested_targets_may_add_up_to_far_more_than_path_max)
{
	make_chain(MAX_SYMLINKS, repeated("/.", 2000));
	write_file("file", "found");
	CHECK_STR(read_file("40/file"), "found");
}

TEST(names_and_paths_have_their_limits)
{
	write_file(repeated("n", NAME_MAX), "");
	CHECK_ERRNO(access(repeated("n", NAME_MAX + 1), F_OK), ENAMETOOLONG);
	CHECK_ERRNO(mkdir(repeated("n", NAME_MAX + 1), 0755), ENAMETOOLONG);
	OK(access(repeated("/", PATH_MAX - 1), F_OK));
	CHECK_ERRNO(access(repeated("/", PATH_MAX), F_OK), ENAMETOOLONG);
	CHECK_ERRNO(syscall(SYS_access, WILD_POINTER, F_OK), EFAULT);
}

TEST(a_name_that_was_missing_is_found_once_it_is_made)
{
	for (int round = 0; round < 2; round++) {
		CHECK_ERRNO(access("name/inner", F_OK), ENOENT);
		OK(mkdir("name", 0755));
		CHECK_ERRNO(access("name/inner", F_OK), ENOENT);
		write_file("name/inner", "");
		OK(unlink("name/inner"));
		OK(rmdir("name"));
	}
}

TEST(the_folder_descriptor_matters_only_to_relative_names)
{
	write_file("file", "");
	CHECK_ERRNO(faccessat(-1, "file", F_OK, 0), EBADF);
	OK(faccessat(-1, absolute("file"), F_OK, 0));
	CHECK_ERRNO(faccessat(OK(open("file", O_RDONLY)), "x", F_OK, 0), ENOTDIR);
	CHECK_ERRNO(openat(-1, "", O_RDONLY), ENOENT);
}

TEST(the_working_folder_follows_a_rename)
{
	char *moved = absolute("moved/inner");
	OK(mkdir("outer", 0755));
	OK(mkdir("outer/inner", 0755));
	OK(chdir("outer/inner"));
	OK(rename("../../outer", "../../moved"));
	CHECK_STR(getcwd(NULL, 0), moved);
	char buffer[PATH_MAX];
	CHECK_ERRNO(syscall(SYS_getcwd, buffer, strlen(moved)), ERANGE);
	CHECK_EQ(syscall(SYS_getcwd, buffer, strlen(moved) + 1), strlen(moved) + 1);
}

TEST(a_removed_working_folder_has_no_name_and_takes_no_files)
{
	char *top = getcwd(NULL, 0), buffer[PATH_MAX];
	OK(mkdir("dir", 0755));
	OK(chdir("dir"));
	OK(rmdir("../dir"));
	CHECK_ERRNO(syscall(SYS_getcwd, buffer, sizeof(buffer)), ENOENT);
	CHECK_ERRNO(creat("file", 0644), ENOENT);
	CHECK_ERRNO(mkdir("inner", 0755), ENOENT);
	CHECK_EQ(status_of(".").st_nlink, 0);
	CHECK(same_file("..", top));
}

TEST(only_a_folder_can_be_the_working_folder)
{
	write_file("file", "");
	OK(mkdir("dir", 0755));
	CHECK_ERRNO(chdir("file"), ENOTDIR);
	CHECK_ERRNO(fchdir(OK(open("file", O_RDONLY))), ENOTDIR);
	OK(fchdir(OK(open("dir", O_PATH))));
	OK(access("../file", F_OK));
}

TEST(chroot_bounds_dot_dot_and_absolute_symlinks)
{
	OK(mkdir("jail", 0755));
	write_file("jail/file", "inside");
	write_file("file", "outside");
	OK(symlink("/../file", "jail/link"));
	if (chroot("jail") != 0 && errno == EPERM)
		test_skip("needs CAP_SYS_CHROOT");
	char buffer[PATH_MAX];
	OK(syscall(SYS_getcwd, buffer, sizeof(buffer)));
	CHECK(strncmp(buffer, "(unreachable)/", strlen("(unreachable)/")) == 0);
	OK(chdir("/"));
	CHECK_STR(getcwd(NULL, 0), "/");
	CHECK_STR(read_file("../file"), "inside");
	CHECK_STR(read_file("link"), "inside");
	drop_capabilities();
	CHECK_ERRNO(chroot("."), EPERM);
}

static int open_resolving(int dirfd, const char *name, uint64_t resolve)
{
	struct open_how how = { .flags = O_RDONLY, .resolve = resolve };
	return (int)syscall(SYS_openat2, dirfd, name, &how, sizeof(how));
}

TEST(openat2_keeps_the_walk_within_a_folder)
{
	OK(mkdir("dir", 0755));
	OK(mkdir("dir/sub", 0755));
	write_file("dir/file", "");
	OK(symlink("/file", "dir/absolute"));
	int dir = OK(open("dir", O_PATH));
	OK(open_resolving(dir, "sub/../file", RESOLVE_BENEATH));
	const char *escapes[] = { "../file", "/file", "absolute", "sub/../../file", NULL };
	for (const char **name = escapes; *name; name++) {
		CHECK_ERRNO(open_resolving(dir, *name, RESOLVE_BENEATH), EXDEV);
		CHECK(same_file(proc_name(OK(open_resolving(dir, *name, RESOLVE_IN_ROOT))), "dir/file"));
	}
}

TEST(openat2_refuses_links_and_mounts_when_asked)
{
	OK(symlink(".", "link"));
	char *magic = proc_name(OK(open(".", O_RDONLY)));
	CHECK_ERRNO(open_resolving(AT_FDCWD, "link", RESOLVE_NO_SYMLINKS), ELOOP);
	OK(open_resolving(AT_FDCWD, "link", RESOLVE_NO_MAGICLINKS));
	CHECK_ERRNO(open_resolving(AT_FDCWD, magic, RESOLVE_NO_MAGICLINKS), ELOOP);
	CHECK_ERRNO(open_resolving(AT_FDCWD, "/proc/self", RESOLVE_NO_XDEV), EXDEV);
	CHECK_ERRNO(open_resolving(AT_FDCWD, "never-asked-for", RESOLVE_CACHED), EAGAIN);
}

TEST(openat2_checks_its_structure)
{
	struct {
		struct open_how how;
		uint64_t newer;
	} request = { 0 };
	OK(syscall(SYS_openat2, AT_FDCWD, ".", &request, sizeof(request)));
	CHECK_ERRNO(syscall(SYS_openat2, AT_FDCWD, ".", &request, sizeof(request.how) - 1), EINVAL);
	request.newer = 1;
	CHECK_ERRNO(syscall(SYS_openat2, AT_FDCWD, ".", &request, sizeof(request)), E2BIG);
	const struct open_how bad[] = {
		{ .mode = 0644 },
		{ .flags = O_PATH | O_RDWR },
		{ .flags = (uint64_t)1 << 60 },
		{ .resolve = RESOLVE_BENEATH | RESOLVE_IN_ROOT },
	};
	for (size_t i = 0; i < sizeof(bad) / sizeof(*bad); i++)
		CHECK_ERRNO(syscall(SYS_openat2, AT_FDCWD, ".", &bad[i], sizeof(*bad)), EINVAL);
}
