/* Reading and changing attributes: stat and its kin, sizes, times and extended attributes. */
#include <linux/magic.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <sys/time.h>
#include <sys/xattr.h>
#include <utime.h>

#include "tests/guest/file_checks.h"

TEST(every_stat_call_tells_the_same)
{
	write_file("file", "12345");
	OK(symlink("file", "link"));
	int fd = OK(open("file", O_RDONLY));
	struct stat all[4];
	OK(syscall(SYS_stat, "link", &all[0]));
	OK(syscall(SYS_lstat, "file", &all[1]));
	OK(syscall(SYS_fstat, fd, &all[2]));
	OK(fstatat(fd, "", &all[3], AT_EMPTY_PATH));
	for (int i = 1; i < 4; i++)
		CHECK(memcmp(&all[0], &all[i], sizeof(*all)) == 0);
	CHECK_EQ(all->st_mode, S_IFREG | 0644);
	CHECK_EQ(all->st_size, 5);
	CHECK_EQ(all->st_uid, geteuid());

	struct statx extended;
	OK(statx(AT_FDCWD, "link", 0, STATX_BASIC_STATS, &extended));
	CHECK_EQ(extended.stx_mask & STATX_BASIC_STATS, STATX_BASIC_STATS);
	CHECK_EQ(extended.stx_ino, all->st_ino);
	CHECK_EQ(extended.stx_size, 5);
	CHECK_EQ(extended.stx_mtime.tv_nsec, all->st_mtim.tv_nsec);
	CHECK_EQ(makedev(extended.stx_dev_major, extended.stx_dev_minor), all->st_dev);
}

TEST(stat_calls_refuse_bad_arguments)
{
	struct stat status;
	struct statx extended;
	CHECK_ERRNO(syscall(SYS_stat, ".", WILD_POINTER), EFAULT);
	CHECK_ERRNO(syscall(SYS_fstat, -1, &status), EBADF);
	CHECK_ERRNO(fstatat(AT_FDCWD, "", &status, 0), ENOENT);
	CHECK_ERRNO(fstatat(AT_FDCWD, ".", &status, AT_REMOVEDIR), EINVAL);
	CHECK_ERRNO(statx(AT_FDCWD, ".", 0, STATX__RESERVED, &extended), EINVAL);
	CHECK_ERRNO(statx(AT_FDCWD, ".", AT_STATX_FORCE_SYNC | AT_STATX_DONT_SYNC, 0, &extended), EINVAL);
	CHECK_ERRNO(syscall(SYS_statx, 0, NULL, 0, STATX_ALL, NULL), EFAULT);
}

TEST(statx_tells_mounts_apart)
{
	struct statx root, proc, file;
	OK(statx(AT_FDCWD, "/", 0, STATX_MNT_ID, &root));
	OK(statx(AT_FDCWD, "/proc", 0, STATX_MNT_ID, &proc));
	OK(statx(AT_FDCWD, "/proc/version", 0, STATX_MNT_ID, &file));
	CHECK(root.stx_mnt_id != proc.stx_mnt_id && proc.stx_mnt_id == file.stx_mnt_id);
	CHECK(proc.stx_attributes & STATX_ATTR_MOUNT_ROOT);
	CHECK(!(file.stx_attributes & STATX_ATTR_MOUNT_ROOT));
}

TEST(statfs_names_the_file_system)
{
	struct statfs status;
	OK(statfs("/proc", &status));
	CHECK_EQ(status.f_type, PROC_SUPER_MAGIC);
	CHECK_EQ(status.f_namelen, NAME_MAX);
	int ends[2];
	OK(pipe(ends));
	OK(fstatfs(ends[0], &status));
	CHECK_EQ(status.f_type, PIPEFS_MAGIC);
	CHECK_ERRNO(statfs("missing", &status), ENOENT);
}

TEST(truncate_takes_only_a_writable_regular_file)
{
	write_file("file", "12345");
	OK(mkfifo("fifo", 0644));
	OK(truncate("file", 2));
	CHECK_STR(read_file("file"), "12");
	OK(ftruncate(OK(open("file", O_WRONLY | O_APPEND)), 9000));
	CHECK_EQ(status_of("file").st_size, 9000);
	CHECK_ERRNO(truncate("file", -1), EINVAL);
	CHECK_ERRNO(truncate(".", 0), EISDIR);
	CHECK_ERRNO(truncate("fifo", 0), EINVAL);
	CHECK_ERRNO(ftruncate(OK(open("file", O_RDONLY)), 0), EINVAL);
}

TEST(truncate_grows_a_file_only_up_to_the_size_limit)
{
	write_file("file", repeated("x", 300));
	sigset_t signals;
	sigemptyset(&signals);
	sigaddset(&signals, SIGXFSZ);
	OK(sigprocmask(SIG_BLOCK, &signals, NULL));
	struct rlimit old;
	OK(getrlimit(RLIMIT_FSIZE, &old));
	OK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 100, old.rlim_max }));
	int shrunk = truncate("file", 200), grown = truncate("file", 201), error = errno;
	/* The limit would also stop a failed check from being reported. */
	OK(setrlimit(RLIMIT_FSIZE, &old));
	CHECK(shrunk == 0 && grown == -1 && error == EFBIG);
	OK(sigpending(&signals));
	CHECK(sigismember(&signals, SIGXFSZ));
}

static void check_times(const char *name, int64_t atime_ns, int64_t mtime_ns)
{
	struct stat status = status_of(name);
	CHECK_EQ(status.st_atim.tv_sec * 1000000000 + status.st_atim.tv_nsec, atime_ns);
	CHECK_EQ(status.st_mtim.tv_sec * 1000000000 + status.st_mtim.tv_nsec, mtime_ns);
}

TEST(times_are_set_at_each_calls_precision)
{
	int fd = OK(creat("file", 0644));
	OK(syscall(SYS_utime, "file", &(struct utimbuf){ 1, 2 }));
	check_times("file", 1000000000, 2000000000);
	OK(syscall(SYS_utimes, "file", (struct timeval[]){ { 3, 4 }, { 5, 6 } }));
	check_times("file", 3000004000, 5000006000);
	OK(futimens(fd, (struct timespec[]){ { 7, 8 }, { 9, UTIME_OMIT } }));
	check_times("file", 7000000008, 5000006000);
	OK(utimensat(AT_FDCWD, "file", (struct timespec[]){ { 0, UTIME_OMIT }, { 0, UTIME_NOW } }, 0));
	CHECK_EQ(status_of("file").st_atime, 7);
	CHECK(status_of("file").st_mtime >= status_of(".").st_mtime - 1);
}

TEST(a_symlink_has_times_of_its_own)
{
	OK(symlink("missing", "link"));
	OK(utimensat(AT_FDCWD, "link", (struct timespec[]){ { 1, 0 }, { 2, 0 } }, AT_SYMLINK_NOFOLLOW));
	check_times("link", 1000000000, 2000000000);
}

TEST(malformed_times_are_refused)
{
	CHECK_ERRNO(utimensat(AT_FDCWD, ".", (struct timespec[]){ { 0, 1000000000 }, { 0, 0 } }, 0), EINVAL);
	CHECK_ERRNO(syscall(SYS_utimes, ".", (struct timeval[]){ { 0, 0 }, { 0, -1 } }), EINVAL);
	CHECK_ERRNO(syscall(SYS_utimensat, AT_FDCWD, NULL, NULL, 0), EFAULT);
	OK(utimensat(AT_FDCWD, "missing", (struct timespec[]){ { 0, UTIME_OMIT }, { 0, UTIME_OMIT } }, 0));
}

static int file_with_attribute(void)
{
	int fd = OK(creat("file", 0644));
	if (fsetxattr(fd, "user.key", "value", 5, 0) != 0 && errno == EOPNOTSUPP)
		test_skip("this file system has no extended attributes");
	return fd;
}

TEST(an_extended_attribute_is_set_read_listed_and_removed)
{
	int fd = file_with_attribute();
	char bytes[256] = "";
	CHECK_EQ(getxattr("file", "user.key", NULL, 0), 5);
	CHECK_ERRNO(getxattr("file", "user.key", bytes, 4), ERANGE);
	CHECK_EQ(fgetxattr(fd, "user.key", bytes, sizeof(bytes)), 5);
	CHECK_STR(bytes, "value");
	ssize_t length = OK(listxattr("file", bytes, sizeof(bytes)));
	CHECK(memmem(bytes, length, "user.key", sizeof("user.key")));
	CHECK_ERRNO(setxattr("file", "user.key", "x", 1, XATTR_CREATE), EEXIST);
	OK(setxattr("file", "user.key", NULL, 0, XATTR_REPLACE));
	CHECK_EQ(lgetxattr("file", "user.key", bytes, sizeof(bytes)), 0);
	OK(removexattr("file", "user.key"));
	CHECK_ERRNO(fremovexattr(fd, "user.key"), ENODATA);
}

TEST(each_namespace_of_attributes_has_its_rules)
{
	file_with_attribute();
	OK(symlink("file", "link"));
	drop_capabilities();
	CHECK_ERRNO(setxattr("file", "", "x", 1, 0), ERANGE);
	CHECK_ERRNO(setxattr("file", "user.", "x", 1, 0), EINVAL);
	CHECK_ERRNO(setxattr("file", "unknown.key", "x", 1, 0), EOPNOTSUPP);
	CHECK_ERRNO(setxattr("file", "trusted.key", "x", 1, 0), EPERM);
	CHECK_ERRNO(setxattr("file", "user.key", repeated("x", XATTR_SIZE_MAX), XATTR_SIZE_MAX + 1, 0), E2BIG);
	CHECK_ERRNO(lsetxattr("link", "user.key", "x", 1, 0), EPERM);
	OK(chmod("file", 0444));
	CHECK_ERRNO(removexattr("link", "user.key"), EACCES);
}
