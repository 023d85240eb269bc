/* Files, folders, mounts and locks are as they were after a restore. */
#include <dirent.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include "tests/guest/namespaces.h"
#include "tests/guest/restores.h"

static struct stat status_of(int folder, const char *name)
{
	struct stat status;
	OK(fstatat(folder, name, &status, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW));
	return status;
}

static void check_same(struct stat now, struct stat before)
{
	CHECK_EQ(now.st_dev, before.st_dev);
	CHECK_EQ(now.st_ino, before.st_ino);
	CHECK_EQ(now.st_mode, before.st_mode);
	CHECK_EQ(now.st_nlink, before.st_nlink);
	CHECK_EQ(now.st_size, before.st_size);
	CHECK_EQ(now.st_mtim.tv_nsec, before.st_mtim.tv_nsec);
}

static const char *next_bytes(int fd, size_t length)
{
	static char bytes[64];
	bytes[OK(read(fd, bytes, length))] = '\0';
	return bytes;
}

TEST(names_keep_their_numbers_and_links)
{
	static const char *const names[] = {
		".",	"folder",	 "folder/file", "link",	     "symlink",
		"fifo", "/proc/version", "/proc/sys",	"/dev/null", "/usr",
	};
	struct stat before[sizeof(names) / sizeof(*names)];
	OK(mkdir("folder", 0710));
	write_file("folder/file", "one");
	OK(link("folder/file", "link"));
	OK(symlink("folder/file", "symlink"));
	OK(mkfifo("fifo", 0600));
	for (size_t i = 0; i < sizeof(names) / sizeof(*names); i++)
		before[i] = status_of(AT_FDCWD, names[i]);
	await_restore();
	/* Linux makes the inodes of /proc anew when it pleases. */
	for (size_t i = 0; i < sizeof(names) / sizeof(*names); i++)
		if (names[i][0] != '/')
			check_same(status_of(AT_FDCWD, names[i]), before[i]);
		else if (getenv("AWAIT_RESTORES"))
			CHECK_EQ(status_of(AT_FDCWD, names[i]).st_ino, before[i].st_ino);
	write_file("link", "two");
	CHECK_STR(read_file("symlink"), "two");
	write_file("new", "");
	CHECK(status_of(AT_FDCWD, "new").st_ino != status_of(AT_FDCWD, "link").st_ino);
}

TEST(extended_attributes_stay)
{
	char value[8] = "";
	write_file("file", "");
	if (setxattr("file", "user.full", "a\0b", 3, 0) != 0)
		test_skip("no extended attributes here");
	OK(setxattr("file", "user.empty", "", 0, 0));
	await_restore();
	CHECK(getxattr("file", "user.full", value, sizeof(value)) == 3 && memcmp(value, "a\0b", 3) == 0);
	CHECK_EQ(getxattr("file", "user.empty", value, sizeof(value)), 0);
}

TEST(a_deleted_file_keeps_its_contents_offset_and_mappings)
{
	const off_t far = 1 << 24;
	int fd = OK(open("file", O_RDWR | O_CREAT, 0600)), copy = OK(dup(fd));
	CHECK(pwrite(fd, "abcdef", 6, 0) == 6 && pwrite(fd, "end", 3, far) == 3);
	char *mapped = mmap(NULL, 6, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0), name[64], target[4096] = "";
	CHECK(mapped != MAP_FAILED);
	OK(unlink("file"));
	write_file("file", "another");
	CHECK_STR(next_bytes(fd, 2), "ab");
	struct stat before = status_of(fd, "");
	await_restore();
	check_same(status_of(fd, ""), before);
	mapped[2] = 'C';
	CHECK_STR(next_bytes(copy, 2), "Cd");
	OK(lseek(fd, far - 1, SEEK_SET));
	CHECK(memcmp(next_bytes(fd, 9), "\0end", 5) == 0);
	snprintf(name, sizeof(name), "/proc/self/fd/%d", fd);
	OK(readlink(name, target, sizeof(target)));
	CHECK(strstr(target, "/file (deleted)"));
	CHECK_STR(read_file("file"), "another");
}

TEST(an_unnamed_file_can_still_be_linked)
{
	char name[64];
	int fd = open(".", O_TMPFILE | O_RDWR, 0600);
	if (fd < 0)
		test_skip("no O_TMPFILE here");
	CHECK_EQ(write(fd, "late", 4), 4);
	await_restore();
	snprintf(name, sizeof(name), "/proc/self/fd/%d", fd);
	OK(linkat(AT_FDCWD, name, AT_FDCWD, "file", AT_SYMLINK_FOLLOW));
	CHECK_STR(read_file("file"), "late");
}

TEST(held_folders_follow_their_renames_and_removals)
{
	OK(mkdir("old", 0755));
	OK(mkdir("gone", 0755));
	write_file("old/file", "here");
	int top = OK(open(".", O_PATH)), moved = OK(open("old", O_PATH));
	OK(rename("old", "new"));
	OK(chdir("gone"));
	OK(unlinkat(top, "gone", AT_REMOVEDIR));
	await_restore();
	CHECK_ERRNO(mkdir("inside", 0755), ENOENT);
	CHECK_ERRNO(fchmod(moved, 0700), EBADF);
	OK(renameat(top, "new", top, "newer"));
	OK(fchdir(moved));
	CHECK_STR(read_file("file"), "here");
	CHECK_STR(strrchr(get_current_dir_name(), '/'), "/newer");
}

TEST(a_very_deep_working_folder_stays)
{
	const int depth = 300;
	int top = OK(open(".", O_PATH));
	for (int i = 0; i < depth; i++)
		CHECK(mkdir("d", 0755) == 0 && chdir("d") == 0);
	await_restore();
	for (int i = 0; i < depth; i++)
		CHECK(chdir("..") == 0 && rmdir("d") == 0);
	CHECK_EQ(status_of(AT_FDCWD, ".").st_ino, status_of(top, "").st_ino);
}

/* Takes one name from an open folder, or NULL at its end. */
static const char *next_name(int fd)
{
	static union {
		struct dirent64 entry;
		char bytes[32];
	} one;
	return OK(syscall(SYS_getdents64, fd, &one, sizeof(one.bytes))) ? one.entry.d_name : NULL;
}

TEST(a_listing_that_removes_as_it_goes_misses_nothing)
{
	const int count = 40;
	char made[16];
	for (int i = 0; i < count; i++) {
		snprintf(made, sizeof(made), "file%d", i);
		write_file(made, "");
	}
	int fd = OK(open(".", O_RDONLY | O_DIRECTORY)), removed = 0;
	for (const char *name; (name = next_name(fd));)
		if (name[0] != '.' && OK(unlink(name)) == 0 && ++removed == count / 2)
			await_restore();
	CHECK_EQ(removed, count);
}

TEST(seals_stay)
{
	int fd = OK(memfd_create("sealed", MFD_ALLOW_SEALING));
	CHECK_EQ(write(fd, "fixed", 5), 5);
	OK(fcntl(fd, F_ADD_SEALS, F_SEAL_GROW));
	await_restore();
	CHECK_ERRNO(write(fd, "more", 4), EPERM);
	OK(fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE));
	struct stat old = status_of(fd, ""), new = status_of(OK(memfd_create("new", 0)), "");
	CHECK(new.st_dev == old.st_dev &&new.st_ino != old.st_ino);
}

TEST(locks_keep_their_owners)
{
	int fd = OK(open("file", O_RDWR | O_CREAT, 0600)), other = OK(open("file", O_RDWR));
	pid_t holder = getpid();
	OK(fcntl(fd, F_SETLK, &(struct flock){ .l_type = F_WRLCK, .l_start = 10, .l_len = 5 }));
	OK(fcntl(fd, F_OFD_SETLK, &(struct flock){ .l_type = F_RDLCK, .l_start = 100 }));
	OK(flock(fd, LOCK_EX));
	await_restore();
	struct flock posix = { .l_type = F_RDLCK, .l_len = 50 }, whole = { .l_type = F_WRLCK };
	IN_CHILD({
		OK(fcntl(other, F_GETLK, &posix));
		CHECK(posix.l_pid == holder && posix.l_start == 10 && posix.l_len == 5);
	});
	CHECK_ERRNO(fcntl(other, F_OFD_SETLK, &(struct flock){ .l_type = F_WRLCK, .l_start = 200 }), EAGAIN);
	CHECK_ERRNO(flock(other, LOCK_SH | LOCK_NB), EWOULDBLOCK);
	OK(close(fd));
	OK(fcntl(other, F_OFD_SETLK, &whole));
	OK(flock(other, LOCK_EX | LOCK_NB));
}

TEST(a_lease_and_a_folder_still_send_their_signals)
{
	sigset_t wanted;
	siginfo_t info;
	sigemptyset(&wanted);
	sigaddset(&wanted, SIGRTMIN);
	OK(sigprocmask(SIG_BLOCK, &wanted, NULL));
	write_file("file", "");
	int leased = OK(open("file", O_RDONLY)), folder = OK(open(".", O_RDONLY));
	OK(fcntl(leased, F_SETSIG, SIGRTMIN));
	OK(fcntl(folder, F_SETSIG, SIGRTMIN));
	if (fcntl(leased, F_SETLEASE, F_RDLCK) != 0 || fcntl(folder, F_NOTIFY, DN_CREATE) != 0)
		test_skip("no leases or no F_NOTIFY here");
	await_restore();
	CHECK_ERRNO(open("file", O_WRONLY | O_NONBLOCK), EAGAIN);
	CHECK(sigwaitinfo(&wanted, &info) == SIGRTMIN && info.si_fd == leased);
	OK(mkdir("new", 0755));
	CHECK(sigwaitinfo(&wanted, &info) == SIGRTMIN && info.si_fd == folder);
}

TEST(files_of_proc_go_on_where_they_were)
{
	char first[37] = "", again[37] = "", name[64];
	pid_t child = OK(fork());
	if (child == 0)
		_exit(0);
	snprintf(name, sizeof(name), "/proc/%d/stat", child);
	int dead = OK(open(name, O_RDONLY)), status = OK(open("/proc/self/status", O_RDONLY));
	int memory = OK(open("/proc/self/mem", O_RDONLY));
	CHECK_EQ(wait_for(child), 0);
	CHECK_STR(next_bytes(status, 2), "Na");
	memcpy(first, read_file("/proc/sys/kernel/random/boot_id"), sizeof(first) - 1);
	OK(chdir("/proc/self/task"));
	await_restore();
	CHECK_STR(next_bytes(status, 3), "me:");
	CHECK_ERRNO(read(dead, name, 1), ESRCH);
	CHECK_EQ(pread(memory, again, sizeof(again), (off_t)first), sizeof(again));
	CHECK(strncmp(read_file("/proc/sys/kernel/random/boot_id"), again, sizeof(again) - 1) == 0);
	snprintf(name, sizeof(name), "%d/comm", getpid());
	CHECK_STR(read_file(name), read_file("/proc/self/comm"));
}

TEST(mounts_stay_covered_bound_and_detached)
{
	enter_namespaces(CLONE_NEWNS);
	closefrom(3);
	OK(mkdir("point", 0755));
	OK(mkdir("view", 0755));
	write_file("point/file", "below");
	int covered = OK(open("point", O_PATH));
	mount_tmpfs("point", 0);
	mount_tmpfs("loose", 0);
	write_file("point/file", "above");
	write_file("loose/file", "adrift");
	OK(mount("point", "view", NULL, MS_BIND, NULL));
	OK(mount(NULL, "view", NULL, MS_REMOUNT | MS_BIND | MS_RDONLY, NULL));
	int detached = OK(open("loose", O_PATH));
	OK(umount2("loose", MNT_DETACH));
	const char *mounts = read_file("/proc/self/mountinfo");
	await_restore();
	if (getenv("AWAIT_RESTORES"))
		CHECK_STR(read_file("/proc/self/mountinfo"), mounts);
	CHECK_STR(read_file("view/file"), "above");
	CHECK_ERRNO(unlink("view/file"), EROFS);
	CHECK_STR(next_bytes(OK(openat(covered, "file", O_RDONLY)), 9), "below");
	CHECK_STR(next_bytes(OK(openat(detached, "file", O_RDONLY)), 9), "adrift");
	OK(umount("point"));
	CHECK_STR(read_file("point/file"), "below");
}
