/* /proc/PID. */
#include <dirent.h>
#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <time.h>

#include "tests/guest/terminal.h"

/* Fields of stat, numbered as in proc(5). */
enum {
	STATE = 3,
	PPID,
	PGRP,
	SESSION,
	TTY,
	TPGID,
	UTIME = 14,
	STIME,
	NICE = 19,
	THREADS,
	STARTED = 22,
	FIELDS = 52
};

__attribute__((format(printf, 1, 2))) static char *format(const char *form, ...)
{
	char *result;
	va_list arguments;
	va_start(arguments, form);
	OK(vasprintf(&result, form, arguments));
	va_end(arguments);
	return result;
}

static const char *target_of(const char *link)
{
	static char target[PATH_MAX];
	target[OK(readlink(link, target, sizeof(target) - 1))] = 0;
	return target;
}

static const char *stat_field(pid_t pid, int number)
{
	const char *field = strrchr(read_file(format("/proc/%d/stat", pid)), ')');
	for (int i = STATE; field && i <= number; i++)
		field = strchr(field + 1, ' ');
	return field ? field + 1 : NULL;
}

static long stat_number(pid_t pid, int number)
{
	return strtol(stat_field(pid, number), NULL, 10);
}

/* The rest of the line that starts with `label`. */
static const char *row(const char *path, const char *label)
{
	char *value = strstr(format("\n%s", read_file(path)), format("\n%s", label));
	CHECK(value);
	value += 1 + strlen(label);
	value[strcspn(value, "\n")] = 0;
	return value + strspn(value, " \t");
}

static bool is_listed(const char *path, long number)
{
	bool found = false;
	DIR *folder = opendir(path);
	CHECK(folder);
	for (struct dirent *entry; (entry = readdir(folder));)
		found |= strcmp(entry->d_name, format("%ld", number)) == 0;
	closedir(folder);
	return found;
}

static pid_t start_sleeper(void)
{
	pid_t child = OK(fork());
	if (child == 0)
		_exit(pause());
	return child;
}

static void await_state(pid_t child, int how)
{
	siginfo_t info;
	OK(waitid(P_PID, child, &info, how | WNOWAIT));
}

TEST(self_names_the_reader)
{
	CHECK_STR(target_of("/proc/self"), format("%d", getpid()));
	pid_t child = OK(fork());
	if (child == 0)
		_exit(atoi(target_of("/proc/self")) != getpid());
	CHECK_EQ(wait_for(child), 0);
	CHECK_ERRNO(access(format("/proc/0%d", getpid()), F_OK), ENOENT);
	CHECK_ERRNO(access("/proc/99999999999999999999", F_OK), ENOENT);
}

TEST(links_lead_to_the_program_and_its_folders)
{
	CHECK_STR(target_of("/proc/self/exe"), test_program);
	CHECK_STR(target_of("/proc/self/cwd"), getcwd(NULL, 0));
	CHECK_STR(target_of("/proc/self/root"), "/");
	write_file("/proc/self/cwd/file", "here");
	CHECK_STR(read_file("file"), "here");
}

TEST(a_descriptors_link_reaches_a_deleted_file)
{
	write_file("file", "still here");
	int fd = OK(open("file", O_RDONLY | O_CLOEXEC));
	const char *link = format("/proc/self/fd/%d", fd), *info = format("/proc/self/fdinfo/%d", fd);
	OK(unlink("file"));
	OK(lseek(fd, 3, SEEK_SET));
	CHECK_STR(target_of(link), format("%s/file (deleted)", getcwd(NULL, 0)));
	CHECK_STR(read_file(link), "still here");
	CHECK_STR(row(info, "pos:"), "3");
	CHECK(strtol(row(info, "flags:"), NULL, 8) & O_CLOEXEC);
	struct stat status;
	OK(lstat(link, &status));
	CHECK_EQ(status.st_mode, S_IFLNK | 0500);
}

TEST(descriptors_come_and_go)
{
	int ends[2];
	struct stat status;
	OK(pipe(ends));
	OK(fstat(ends[0], &status));
	CHECK_ERRNO(access("/proc/self/fd/200", F_OK), ENOENT);
	OK(dup2(ends[0], 200));
	CHECK(is_listed("/proc/self/fd", 200));
	CHECK_STR(target_of("/proc/self/fd/200"), format("pipe:[%lu]", status.st_ino));
	close(200);
	CHECK(!is_listed("/proc/self/fd", 200));
	CHECK_ERRNO(lstat("/proc/self/fd/200", &status), ENOENT);
}

TEST(stat_has_the_ids_and_all_fields)
{
	pid_t self = getpid();
	CHECK_EQ(*stat_field(self, STATE), 'R');
	CHECK_EQ(stat_number(self, PPID), getppid());
	CHECK_EQ(stat_number(self, PGRP), getpgrp());
	CHECK_EQ(stat_number(self, SESSION), getsid(0));
	OK(setpriority(PRIO_PROCESS, 0, 19));
	CHECK_EQ(stat_number(self, NICE), 19);
	CHECK(stat_field(self, FIELDS) && !stat_field(self, FIELDS + 1));
}

TEST(stat_has_the_terminal)
{
	struct pty pty = open_pty();
	struct stat status;
	OK(fstat(pty.slave, &status));
	pid_t child = OK(fork());
	if (child == 0) {
		OK(setsid());
		CHECK(stat_number(getpid(), TTY) == 0 && stat_number(getpid(), TPGID) == -1);
		OK(ioctl(pty.slave, TIOCSCTTY, 0));
		CHECK_EQ(stat_number(getpid(), TTY), status.st_rdev);
		CHECK_EQ(stat_number(getpid(), TPGID), getpid());
		_exit(0);
	}
	CHECK_EQ(wait_for(child), 0);
}

TEST(stat_has_times_that_agree_with_the_clocks)
{
	struct timespec now;
	while (clock() < CLOCKS_PER_SEC / 20)
		;
	CHECK(stat_number(getpid(), UTIME) + stat_number(getpid(), STIME) >= 3);
	OK(clock_gettime(CLOCK_BOOTTIME, &now));
	CHECK(labs(now.tv_sec - stat_number(getpid(), STARTED) / 100) <= 20);
}

TEST(a_process_shows_each_state_and_then_vanishes)
{
	pid_t child = start_sleeper();
	CHECK(is_listed("/proc", child));
	while (*stat_field(child, STATE) != 'S')
		sleep_ms(1);
	OK(kill(child, SIGSTOP));
	await_state(child, WSTOPPED);
	CHECK_EQ(*stat_field(child, STATE), 'T');

	int status = OK(open(format("/proc/%d/status", child), O_RDONLY));
	char byte;
	OK(kill(child, SIGKILL));
	await_state(child, WEXITED);
	CHECK_STR(row(format("/proc/%d/status", child), "State:"), "Z (zombie)");
	CHECK_STR(read_file(format("/proc/%d/cmdline", child)), "");
	CHECK(readlink(format("/proc/%d/exe", child), &byte, 1) < 0);
	wait_for(child);
	CHECK_ERRNO(read(status, &byte, 1), ESRCH);
	CHECK_ERRNO(access(format("/proc/%d", child), F_OK), ENOENT);
}

TEST(the_folder_of_a_process_serves_as_a_pidfd)
{
	pid_t child = start_sleeper();
	int folder = OK(open(format("/proc/%d", child), O_RDONLY));
	CHECK_ERRNO(syscall(SYS_pidfd_send_signal, OK(openat(folder, "task", O_RDONLY)), 0, NULL, 0), EBADF);
	OK(syscall(SYS_pidfd_send_signal, folder, SIGTERM, NULL, 0));
	CHECK_EQ(wait_for(child), 128 + SIGTERM);
	CHECK_ERRNO(syscall(SYS_pidfd_send_signal, folder, 0, NULL, 0), ESRCH);
}

TEST(status_has_the_name_credentials_and_signals)
{
	const char *path = "/proc/self/status";
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, SIGUSR1);
	OK(sigprocmask(SIG_SETMASK, &set, NULL));
	OK(raise(SIGUSR1));
	OK(prctl(PR_SET_NAME, "two\nlines"));
	CHECK_STR(row(path, "Name:"), "two\\nlines");
	CHECK_STR(row(path, "Umask:"), "0022");
	CHECK_STR(row(path, "Uid:"), format("%d\t%d\t%d\t%d", getuid(), getuid(), getuid(), getuid()));
	CHECK_STR(row(path, "SigBlk:"), "0000000000000200");
	CHECK_STR(row(path, "SigPnd:"), "0000000000000200");
}

static void *check_thread(void *unused)
{
	char name[16];
	CHECK_STR(target_of("/proc/thread-self"), format("%d/task/%d", getpid(), gettid()));
	CHECK(is_listed("/proc/self/task", gettid()) && is_listed("/proc/self/task", getpid()));
	CHECK(!is_listed("/proc", gettid()));
	CHECK_EQ(stat_number(getpid(), THREADS), 2);
	write_file("/proc/thread-self/comm", "a name that is too long");
	OK(prctl(PR_GET_NAME, name));
	CHECK_STR(name, "a name that is ");
	CHECK(strncmp(read_file("/proc/self/comm"), name, 15) != 0);
	return unused;
}

TEST(threads_have_folders_of_their_own)
{
	pthread_t thread;
	CHECK_EQ(pthread_create(&thread, NULL, check_thread, NULL), 0);
	CHECK_EQ(pthread_join(thread, NULL), 0);
	CHECK_ERRNO(access(format("/proc/self/task/%d", getppid()), F_OK), ENOENT);
}

HELPER(proc_arguments)
{
	char bytes[PATH_MAX];
	ssize_t length = OK(read(OK(open("/proc/self/cmdline", O_RDONLY)), bytes, sizeof(bytes)));
	CHECK_STR(bytes, "name");
	CHECK(memcmp(bytes + length - 4, "\0x\0", 4) == 0);
	CHECK_EQ(read(OK(open("/proc/self/environ", O_RDONLY)), bytes, sizeof(bytes)), 9);
	CHECK(memcmp(bytes, "A=1\0B=22", 9) == 0);
	/* A title that runs over the end of the arguments. */
	memset(argv[-2], 't', length + 1);
	CHECK_EQ(strlen(read_file("/proc/self/cmdline")), length + 3);
	return 0;
}

TEST(cmdline_and_environ_come_from_the_programs_memory)
{
	execle(test_program, "name", "--helper", "proc_arguments", "x", "", NULL, (char *[]){ "A=1", "B=22", NULL });
	CHECK(false);
}

TEST(auxv_is_what_the_program_got)
{
	const Elf64_auxv_t *entry = (const Elf64_auxv_t *)read_file("/proc/self/auxv");
	while (entry->a_type != AT_RANDOM && entry->a_type != AT_NULL)
		entry++;
	CHECK_EQ(entry->a_un.a_val, getauxval(AT_RANDOM));
}

TEST(maps_describes_a_mapped_file)
{
	struct stat status;
	int fd = OK(open("odd\nname", O_RDWR | O_CREAT, 0600));
	OK(ftruncate(fd, 12288));
	OK(fstat(fd, &status));
	char *start = mmap(NULL, 8192, PROT_READ, MAP_SHARED, fd, 4096);
	const char *line = row("/proc/self/maps", format("%lx-%lx ", (long)start, (long)start + 8192));
	CHECK(strncmp(line, "r--s 00001000 ", 14) == 0);
	CHECK(strstr(line, format(" %lu ", status.st_ino)));
	CHECK_STR(strchr(line, '/'), format("%s/odd\\012name", getcwd(NULL, 0)));
}

TEST(the_c_library_finds_the_main_stack)
{
	pthread_attr_t attributes;
	void *base;
	size_t size;
	CHECK_EQ(pthread_getattr_np(pthread_self(), &attributes), 0);
	CHECK_EQ(pthread_attr_getstack(&attributes, &base, &size), 0);
	CHECK((size_t)((char *)__builtin_frame_address(0) - (char *)base) < size);
	CHECK(strstr(read_file("/proc/self/maps"), " [stack]\n"));
}

TEST(touched_memory_shows_as_resident)
{
	const long kilobytes = 16384;
	long before = atol(row("/proc/self/status", "VmRSS:")), pages;
	memset(mmap(NULL, kilobytes * 1024, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1, kilobytes * 1024);
	CHECK(atol(row("/proc/self/status", "VmRSS:")) - before > kilobytes / 2);
	CHECK(atol(row("/proc/self/smaps_rollup", "Private_Dirty:")) >= kilobytes);
	CHECK(atol(row("/proc/self/smaps", "Size:")) > 0);
	CHECK_EQ(sscanf(read_file("/proc/self/statm"), "%*d %ld", &pages), 1);
	CHECK(pages * 4 > kilobytes / 2);
}

TEST(limits_follow_setrlimit)
{
	OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 77, 88 }));
	CHECK_STR(row("/proc/self/limits", "Max open files"), "77                   88                   files     ");
}

TEST(oom_score_adj_is_checked_and_inherited)
{
	int fd = OK(open("/proc/self/oom_score_adj", O_WRONLY));
	CHECK_ERRNO(write(fd, "1001", 4), EINVAL);
	CHECK_ERRNO(write(fd, "high", 4), EINVAL);
	put(fd, "1000\n");
	CHECK_STR(read_file(format("/proc/%d/oom_score_adj", start_sleeper())), "1000\n");
}

TEST(a_descriptors_mount_is_in_mountinfo)
{
	const char *id = row(format("/proc/self/fdinfo/%d", OK(open("/proc", O_PATH))), "mnt_id:");
	const char *line = row("/proc/self/mountinfo", format("%s ", id));
	CHECK(strstr(line, " / /proc ") && strstr(line, " - proc "));
	CHECK(strstr(read_file("/proc/mounts"), " /proc proc "));
}

TEST(a_process_that_is_not_dumpable_keeps_its_secrets)
{
	char byte;
	if (geteuid() == 0 && setuid(65534) != 0)
		test_skip("cannot become an ordinary user");
	OK(prctl(PR_SET_DUMPABLE, 0));
	pid_t child = start_sleeper();
	CHECK_ERRNO(open(format("/proc/%d/environ", child), O_RDONLY), EACCES);
	CHECK_ERRNO(open(format("/proc/%d/maps", child), O_RDONLY), EACCES);
	CHECK_ERRNO(open(format("/proc/%d/fd/2", child), O_PATH), EACCES);
	CHECK_ERRNO(readlink(format("/proc/%d/exe", child), &byte, 1), EACCES);
	CHECK_EQ(stat_number(child, PPID), getpid());
	CHECK(is_listed("/proc/self/fd", STDERR_FILENO));
}
