/* The inotify calls. */
#include "generated/calls/inotify.h"

#include <sys/inotify.h>

#include "fs/inotify.h"
#include "sentry/sys/at.h"

#define WATCH_BITS                                                                                                \
	(IN_ALL_EVENTS | IN_UNMOUNT | IN_Q_OVERFLOW | IN_IGNORED | IN_ONLYDIR | IN_DONT_FOLLOW | IN_EXCL_UNLINK | \
	 IN_MASK_ADD | IN_MASK_CREATE | IN_ISDIR | IN_ONESHOT)

int64_t sys_inotify_init1(struct task *t, uint32_t flags)
{
	if (flags & ~(IN_CLOEXEC | IN_NONBLOCK))
		return -EINVAL;
	AUTO(file) *file = NULL;
	return inotify_new(flags & IN_NONBLOCK, &file) ?: fdtable_add(t->fds, file, 0, flags & IN_CLOEXEC);
}

int64_t sys_inotify_init(struct task *t)
{
	return sys_inotify_init1(t, 0);
}

int64_t sys_inotify_add_watch(struct task *t, uint32_t fd, gptr_str name, uint32_t mask)
{
	if (!mask || (mask & ~WATCH_BITS))
		return -EINVAL;
	AUTO(file) *file = fdtable_get(t->fds, fd);
	if (!file)
		return -EBADF;
	if (!file_is_inotify(file) || ((mask & IN_MASK_ADD) && (mask & IN_MASK_CREATE)))
		return -EINVAL;
	uint32_t lookup = (mask & IN_DONT_FOLLOW ? 0 : LOOKUP_FOLLOW) | (mask & IN_ONLYDIR ? LOOKUP_DIRECTORY : 0);
	AUTO_PATH path = { 0 };
	int err = at_lookup(t, AT_FDCWD, name, lookup, &path) ?: path_permission(&path, MAY_READ);
	return err ?: inotify_watch(file, path_inode(&path), mask);
}

int64_t sys_inotify_rm_watch(struct task *t, uint32_t fd, int32_t watch)
{
	AUTO(file) *file = fdtable_get(t->fds, fd);
	if (!file)
		return -EBADF;
	return file_is_inotify(file) ? inotify_unwatch(file, watch) : -EINVAL;
}
