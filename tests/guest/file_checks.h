/* What the tests of names and metadata share. */
#pragma once

#include <fcntl.h>
#include <limits.h>
#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/guest/test.h"

#define OTHER_USER 4242
#define OTHER_GROUP 4343
#define WILD_POINTER ((void *)8)

/* Does not follow a symlink. */
static inline struct stat status_of(const char *name)
{
	struct stat status;
	OK(lstat(name, &status));
	return status;
}

static inline mode_t permissions_of(const char *name)
{
	return status_of(name).st_mode & ALLPERMS;
}

static inline bool same_file(const char *a, const char *b)
{
	struct stat first, second;
	OK(stat(a, &first));
	OK(stat(b, &second));
	return first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

/* These strings last until the test ends. */
static inline char *link_target(const char *name)
{
	char *target = calloc(1, PATH_MAX);
	OK(readlink(name, target, PATH_MAX - 1));
	return target;
}

static inline char *proc_name(int fd)
{
	char *name;
	OK(asprintf(&name, "/proc/self/fd/%d", fd));
	return name;
}

static inline char *absolute(const char *relative)
{
	char *name;
	OK(asprintf(&name, "%s/%s", getcwd(NULL, 0), relative));
	return name;
}

static inline char *repeated(const char *part, size_t count)
{
	char *text = calloc(count * strlen(part) + 1, 1), *end = text;
	while (count--)
		end = stpcpy(end, part);
	return text;
}

/* After this, mode bits bind root as they bind any owner. */
static inline void drop_capabilities(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };
	OK(syscall(SYS_capset, &header, none));
}

static inline void give_away(const char *name)
{
	if (lchown(name, OTHER_USER, OTHER_GROUP) != 0)
		test_skip("files cannot be given to another user here");
}
