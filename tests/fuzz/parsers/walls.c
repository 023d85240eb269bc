/* Keeps inputs away from the host. They name paths, and the code under test may be wrong, so the program has a user and
 * a network namespace of its own, and changes its root for each input. Only libFuzzer works outside. */
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <unistd.h>

#include "tests/fuzz/parsers/fuzz.h"

#define SCRATCH_SIZE "64m"
#define SCRATCH_NAMES "4096"

static int real_root, real_folder, scratch;
static struct sigaction libfuzzers[NSIG];

static bool write_setting(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY | O_CLOEXEC);
	return fd >= 0 && write_all(fd, text, strlen(text)) && close(fd) == 0;
}

/* It is mounted nowhere, so it has no parent and goes with its descriptor. */
static int scratch_new(void)
{
	int context = fsopen("tmpfs", FSOPEN_CLOEXEC), fd = -1;
	if (fsconfig(context, FSCONFIG_SET_STRING, "size", SCRATCH_SIZE, 0) == 0 &&
	    fsconfig(context, FSCONFIG_SET_STRING, "nr_inodes", SCRATCH_NAMES, 0) == 0 &&
	    fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0)
		fd = fsmount(context, FSMOUNT_CLOEXEC, MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC);
	close(context);
	return fd;
}

static void change_root(int root, int folder)
{
	if (fchdir(root) < 0 || chroot(".") < 0 || fchdir(folder) < 0)
		_exit(EXIT_FAILURE);
}

/* For a report, which needs the symbolizer and a place for the input. */
static void step_outside(void)
{
	change_root(real_root, real_folder);
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
void __asan_on_error(void)
{
	step_outside();
}

void __ubsan_on_report(void)
{
	step_outside();
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* Only the alarm's handler returns. */
static void on_signal(int number, siginfo_t *info, void *context)
{
	int saved_errno = errno, root = open("/", O_PATH), folder = open(".", O_PATH);
	step_outside();
	libfuzzers[number].sa_sigaction(number, info, context);
	change_root(root, folder);
	close(root);
	close(folder);
	errno = saved_errno;
}

/* libFuzzer sets its handlers just before the first input. */
static void wrap_handlers(void)
{
	static const int numbers[] = { SIGALRM, SIGABRT, SIGILL, SIGFPE, SIGSEGV, SIGBUS };
	for (const int *number = numbers; number < numbers + ARRAY_SIZE(numbers); number++) {
		sigaction(*number, NULL, &libfuzzers[*number]);
		struct sigaction ours = libfuzzers[*number];
		ours.sa_sigaction = on_signal;
		if (ours.sa_flags & SA_SIGINFO)
			sigaction(*number, &ours, NULL);
	}
	atexit(step_outside);
}

bool walls_raise(void)
{
	char *user = format_string("0 %u 1", geteuid()), *group = format_string("0 %u 1", getegid());
	if (unshare(CLONE_NEWUSER | CLONE_NEWNET | CLONE_NEWNS) < 0 || !write_setting("/proc/self/uid_map", user) ||
	    !write_setting("/proc/self/setgroups", "deny") || !write_setting("/proc/self/gid_map", group))
		return false;
	real_root = open("/", O_PATH | O_CLOEXEC);
	real_folder = open(".", O_PATH | O_CLOEXEC);
	scratch = scratch_new();
	return real_root >= 0 && real_folder >= 0 && scratch >= 0;
}

void walls_enter(void)
{
	static bool has_wrapped;
	if (!has_wrapped)
		wrap_handlers();
	has_wrapped = true;
	change_root(scratch, scratch);
}

/* The size of a folder in a tmpfs counts its names. */
void walls_leave(void)
{
	struct stat status;
	static off_t empty_size;
	step_outside();
	ASSERT(fstat(scratch, &status) == 0);
	if (status.st_size == empty_size)
		return;
	int fresh = scratch_new();
	ASSERT(dup2(fresh, scratch) == scratch && close(fresh) == 0 && fstat(scratch, &status) == 0);
	empty_size = status.st_size;
}
