/* Entering new namespaces as an ordinary user. */
#pragma once

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "tests/guest/children.h"

static inline ssize_t write_setting(const char *path, const char *text)
{
	int fd = OK(open(path, O_WRONLY));
	ssize_t result = write(fd, text, strlen(text));
	close(fd);
	return result;
}

static inline void map_to_root(const char *path, unsigned id)
{
	char line[32];
	snprintf(line, sizeof(line), "0 %u 1\n", id);
	OK(write_setting(path, line));
}

/* An ordinary user who owns the working folder and its own files in /proc. */
static inline void become_owner(void)
{
	if (geteuid() == 0 && chown(".", ORDINARY_ID, ORDINARY_ID) != 0)
		test_skip("cannot give the folder away");
	become_ordinary_user();
	OK(prctl(PR_SET_DUMPABLE, 1));
}

static inline void unshare_or_skip(int flags)
{
	if (unshare(CLONE_NEWUSER | flags) != 0)
		test_skip("no user namespaces");
}

/* As `unshare --map-root-user`. */
static inline void unshare_as_root(int flags)
{
	unsigned uid = geteuid(), gid = getegid();
	unshare_or_skip(flags);
	if (open("/proc/self/setgroups", O_WRONLY) < 0)
		test_skip("user namespaces carry no capabilities here");
	OK(write_setting("/proc/self/setgroups", "deny"));
	map_to_root("/proc/self/uid_map", uid);
	map_to_root("/proc/self/gid_map", gid);
}

static inline void enter_namespaces(int flags)
{
	become_owner();
	unshare_as_root(flags);
}

static inline void mount_tmpfs(const char *folder, unsigned long flags)
{
	CHECK(mkdir(folder, 0755) == 0 || errno == EEXIST);
	OK(mount("test", folder, "tmpfs", flags, NULL));
}
