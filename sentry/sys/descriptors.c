/* Calls that make, copy and close descriptors. */
#include "generated/calls/descriptors.h"

#include <linux/close_range.h>
#include <sys/eventfd.h>

#include "fs/eventfd.h"
#include "fs/pipe.h"
#include "net/socket.h"

int64_t sys_close(struct task *t, uint32_t fd)
{
	AUTO(file) *file = fdtable_get_any(t->fds, fd);
	if (!file)
		return -EBADF;
	fdtable_close(t->fds, fd);
	socket_linger(file);
	return 0;
}

int64_t sys_close_range(struct task *t, uint32_t first, uint32_t last, uint32_t flags)
{
	if (flags & ~(CLOSE_RANGE_UNSHARE | CLOSE_RANGE_CLOEXEC) || first > last)
		return -EINVAL;
	int err = flags & CLOSE_RANGE_UNSHARE ? fdtable_unshare(&t->fds) : 0;
	if (err < 0)
		return err;
	for (int fd = fdtable_next(t->fds, first); fd >= 0 && (uint32_t)fd <= last; fd = fdtable_next(t->fds, fd + 1))
		if (flags & CLOSE_RANGE_CLOEXEC)
			fdtable_set_close_on_exec(t->fds, fd, true);
		else
			fdtable_close(t->fds, fd);
	return 0;
}

int64_t sys_dup(struct task *t, uint32_t fd)
{
	AUTO(file) *file = fdtable_get_any(t->fds, fd);
	return file ? fdtable_add(t->fds, file, 0, false) : -EBADF;
}

static int64_t duplicate_to(struct task *t, uint32_t fd, uint32_t target, bool close_on_exec)
{
	AUTO(file) *file = fdtable_get_any(t->fds, fd);
	if (!file)
		return -EBADF;
	if (fd == target)
		return target;
	int err = target < fdtable_limit() ? fdtable_set(t->fds, target, file, close_on_exec) : -EBADF;
	return err < 0 ? err : (int64_t)target;
}

int64_t sys_dup2(struct task *t, uint32_t fd, uint32_t target)
{
	return duplicate_to(t, fd, target, false);
}

int64_t sys_dup3(struct task *t, uint32_t fd, uint32_t target, uint32_t flags)
{
	if (flags & ~O_CLOEXEC || fd == target)
		return -EINVAL;
	return duplicate_to(t, fd, target, flags & O_CLOEXEC);
}

int64_t sys_pipe2(struct task *t, gptr_fd_pair out, uint32_t flags)
{
	if (flags & ~(O_CLOEXEC | O_NONBLOCK | O_DIRECT))
		return -EINVAL;
	struct file *ends[2];
	int err = pipe_new(flags & ~O_CLOEXEC, ends);
	if (err < 0)
		return err;
	struct abi_fd_pair pair;
	for (int i = 0; i < 2; i++) {
		pair.fds[i] = fdtable_add(t->fds, ends[i], 0, flags & O_CLOEXEC);
		err = min(err, pair.fds[i]);
		file_unref(ends[i]);
	}
	err = err ?: put_fd_pair(t, out, &pair);
	for (int i = 0; i < 2 && err < 0; i++)
		fdtable_close(t->fds, pair.fds[i]);
	return err;
}

int64_t sys_pipe(struct task *t, gptr_fd_pair out)
{
	return sys_pipe2(t, out, 0);
}

int64_t sys_eventfd2(struct task *t, uint32_t count, uint32_t flags)
{
	if (flags & ~(EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE))
		return -EINVAL;
	AUTO(file) *file = eventfd_new(count, flags & EFD_SEMAPHORE, flags & EFD_NONBLOCK);
	return file ? fdtable_add(t->fds, file, 0, flags & EFD_CLOEXEC) : -ENOMEM;
}

int64_t sys_eventfd(struct task *t, uint32_t count)
{
	return sys_eventfd2(t, count, 0);
}
