/* kcmp: whether two tasks share an object of the kernel. */
#include "generated/calls/kcmp.h"

#include <linux/kcmp.h>

#include "platform/base/hash.h"

enum {
	SAME,
	LOWER,
	HIGHER,
	ONLY_DIFFERENT
};

/* The order is that of secret hashes, so that it tells nothing about the sentry's addresses. */
static int compare(const void *first, const void *second)
{
	uint64_t first_rank = hash_bytes(&first, sizeof(first), 0),
		 second_rank = hash_bytes(&second, sizeof(second), 0);
	if (first_rank == second_rank)
		return first == second ? SAME : ONLY_DIFFERENT;
	return first_rank < second_rank ? LOWER : HIGHER;
}

int64_t sys_kcmp(struct task *t, int32_t first_tid, int32_t second_tid, int32_t type, uint64_t first_fd,
		 uint64_t second_fd)
{
	struct task *first = task_named(t, first_tid), *second = task_named(t, second_tid);
	if (!first || !second)
		return -ESRCH;
	if (!task_may_inspect(first) || !task_may_inspect(second))
		return -EPERM;
	switch (type) {
	case KCMP_FILE: {
		AUTO(file) *first_file = task_get_file(first, (uint32_t)first_fd);
		AUTO(file) *second_file = task_get_file(second, (uint32_t)second_fd);
		return first_file && second_file ? compare(first_file, second_file) : -EBADF;
	}
	case KCMP_VM:
		return compare(first->mm, second->mm);
	case KCMP_FILES:
		return compare(first->fds, second->fds);
	case KCMP_FS:
		return compare(first->fs, second->fs);
	case KCMP_SIGHAND:
		return compare(first->process->signals.actions, second->process->signals.actions);
	case KCMP_IO:
		/* As on Linux without an I/O scheduler, no task has a context. */
		return SAME;
	case KCMP_SYSVSEM:
		return compare(first->semaphore_undos, second->semaphore_undos);
	case KCMP_EPOLL_TFD:
		return -EOPNOTSUPP;
	default:
		return -EINVAL;
	}
}
