/* Mounts that a program makes, all within the test's own folder. */
#include <sched.h>
#include <sys/mount.h>
#include <sys/statvfs.h>

#include "tests/guest/file_checks.h"

/* Moves into a fresh tmpfs that holds the folders "a" and "b". Where there are mount namespaces it
 * does so in one of its own, so that nothing outlasts a failed test. */
static void enter_scratch(void)
{
	if (unshare(CLONE_NEWNS) == 0)
		OK(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	OK(mkdir("scratch", 0755));
	if (mount("scratch", "scratch", "tmpfs", 0, NULL) != 0)
		test_skip("needs CAP_SYS_ADMIN");
	OK(chdir("scratch"));
	OK(mkdir("a", 0755));
	OK(mkdir("b", 0755));
}

#define MOUNT_TEST(name)                      \
	static void name##_body(void);        \
	TEST(name)                            \
	{                                     \
		enter_scratch();              \
		name##_body();                \
		OK(umount2(".", MNT_DETACH)); \
	}                                     \
	static void name##_body(void)

MOUNT_TEST(mounts_stack_and_uncover_in_turn)
{
	write_file("a/file", "bottom");
	OK(mount("none", "a", "tmpfs", 0, "mode=750"));
	CHECK_EQ(permissions_of("a"), 0750);
	write_file("a/file", "middle");
	OK(mount("none", "a", "tmpfs", 0, NULL));
	CHECK_ERRNO(access("a/file", F_OK), ENOENT);
	CHECK(same_file("a/..", "."));
	OK(umount("a"));
	CHECK_STR(read_file("a/file"), "middle");
	OK(umount("a"));
	CHECK_STR(read_file("a/file"), "bottom");
	CHECK_ERRNO(umount("a"), EINVAL);
}

MOUNT_TEST(a_mount_point_and_a_mount_in_use_are_busy)
{
	OK(mount("none", "a", "tmpfs", 0, NULL));
	CHECK_ERRNO(rmdir("a"), EBUSY);
	CHECK_ERRNO(rename("a", "c"), EBUSY);
	CHECK_ERRNO(rename("b", "a"), EBUSY);
	int fd = OK(creat("a/file", 0644));
	CHECK_ERRNO(umount("a"), EBUSY);
	OK(umount2("a", MNT_DETACH));
	CHECK_EQ(write(fd, "x", 1), 1);
	OK(rmdir("a"));
}

MOUNT_TEST(a_bind_mount_is_another_view_of_the_same_files)
{
	OK(mount("a", "b", NULL, MS_BIND, NULL));
	CHECK_ERRNO(access("b/file", F_OK), ENOENT);
	write_file("a/file", "shared");
	CHECK_STR(read_file("b/file"), "shared");
	CHECK_ERRNO(rename("a/file", "b/other"), EXDEV);
	write_file("single", "");
	CHECK_ERRNO(mount("a", "single", NULL, MS_BIND, NULL), ENOTDIR);
	OK(mount("a/file", "single", NULL, MS_BIND, NULL));
	CHECK_STR(read_file("single"), "shared");
	CHECK_ERRNO(unlink("single"), EBUSY);
}

MOUNT_TEST(only_a_recursive_bind_brings_inner_mounts)
{
	OK(mkdir("a/inner", 0755));
	OK(mount("none", "a/inner", "tmpfs", 0, NULL));
	write_file("a/inner/file", "deep");
	OK(mount("a", "b", NULL, MS_BIND, NULL));
	CHECK_ERRNO(access("b/inner/file", F_OK), ENOENT);
	OK(mount("a", "b", NULL, MS_BIND | MS_REC, NULL));
	CHECK_STR(read_file("b/inner/file"), "deep");
	CHECK_ERRNO(umount("b"), EBUSY);
}

MOUNT_TEST(dot_dot_does_not_lead_out_of_a_bind_mount)
{
	OK(mkdir("a/inner", 0755));
	OK(mount("a", "b", NULL, MS_BIND, NULL));
	int inner = OK(open("b/inner", O_PATH));
	OK(rename("a/inner", "moved"));
	CHECK_ERRNO(openat(inner, "..", O_PATH), ENOENT);
}

MOUNT_TEST(a_read_only_mount_refuses_every_change)
{
	OK(mount("a", "b", NULL, MS_BIND, NULL));
	OK(mkfifo("b/fifo", 0644));
	int writer = OK(creat("b/file", 0644));
	CHECK_ERRNO(mount(NULL, "b", NULL, MS_REMOUNT | MS_BIND | MS_RDONLY, NULL), EBUSY);
	OK(close(writer));
	OK(mount(NULL, "b", NULL, MS_REMOUNT | MS_BIND | MS_RDONLY, NULL));
	CHECK_ERRNO(open("b/file", O_WRONLY), EROFS);
	CHECK_ERRNO(creat("b/new", 0644), EROFS);
	CHECK_ERRNO(mkdir("b/file", 0755), EEXIST);
	CHECK_ERRNO(link("b/file", "b/new"), EROFS);
	CHECK_ERRNO(unlink("b/file"), EROFS);
	CHECK_ERRNO(rename("b/file", "b/new"), EROFS);
	CHECK_ERRNO(chmod("b/file", 0600), EROFS);
	CHECK_ERRNO(chown("b/file", 0, 0), EROFS);
	CHECK_ERRNO(utimensat(AT_FDCWD, "b/file", NULL, 0), EROFS);
	CHECK_ERRNO(truncate("b/file", 0), EROFS);
	CHECK_ERRNO(access("b/file", W_OK), EROFS);
	OK(open("b/fifo", O_RDWR));
	write_file("a/file", "still writable here");
}

MOUNT_TEST(a_mount_can_forbid_programs_and_devices)
{
	OK(mount("none", "a", "tmpfs", MS_NOEXEC | MS_NODEV, NULL));
	struct statvfs status;
	OK(statvfs("a", &status));
	CHECK_EQ(status.f_flag & (ST_NOEXEC | ST_NODEV | ST_NOSUID), ST_NOEXEC | ST_NODEV);
	OK(close(OK(creat("a/program", 0755))));
	CHECK_ERRNO(access("a/program", X_OK), EACCES);
	CHECK_ERRNO(execl("a/program", "program", NULL), EACCES);
	if (mknod("a/null", S_IFCHR | 0666, status_of("/dev/null").st_rdev) == 0)
		CHECK_ERRNO(open("a/null", O_RDONLY), EACCES);
}

MOUNT_TEST(proc_lists_mounts_with_their_names_escaped)
{
	OK(mkdir("two words", 0755));
	OK(mount("a", "two words", NULL, MS_BIND, NULL));
	OK(mount("proc", "b", "proc", 0, NULL));
	char *line;
	OK(asprintf(&line, " /a %s rw,", absolute("two\\040words")));
	CHECK(strstr(read_file("b/self/mountinfo"), line));
	OK(asprintf(&line, "\nproc %s proc rw,", absolute("b")));
	CHECK(strstr(read_file("b/self/mounts"), line));
}

MOUNT_TEST(bad_mounts_are_refused)
{
	CHECK_ERRNO(mount("none", "a", "no-such-type", 0, NULL), ENODEV);
	CHECK_ERRNO(mount("none", "a", "tmpfs", 0, "no-such-option"), EINVAL);
	CHECK_ERRNO(mount("none", "missing", "tmpfs", 0, NULL), ENOENT);
	CHECK_ERRNO(mount(NULL, "a", NULL, MS_REMOUNT, NULL), EINVAL);
	CHECK_ERRNO(umount2("a", 0x100), EINVAL);
}

TEST(mounting_needs_a_capability)
{
	OK(mkdir("dir", 0755));
	drop_capabilities();
	CHECK_ERRNO(mount("none", "dir", "tmpfs", 0, NULL), EPERM);
	CHECK_ERRNO(umount("dir"), EPERM);
}
