/* The calls on pidfds. */
#include "generated/calls/pidfd.h"

#include "sentry/pseudofs.h"
#include "sentry/task/pidfd.h"

int64_t sys_pidfd_open(struct task *t, int32_t pid, uint32_t flags)
{
	if ((flags & ~(uint32_t)O_NONBLOCK) || pid <= 0)
		return -EINVAL;
	pid = pid_meant(t, pid);
	struct process *process = process_find(pid);
	if (!process)
		return task_find(pid) ? -EINVAL : -ESRCH;
	return pidfd_add(t, process, flags);
}

/* Borrowed: the table of ids holds it. With `or_folder`, /proc/PID serves as a pidfd. */
static int leader_of(struct task *t, uint32_t pidfd, uint32_t flags, bool or_folder, struct task **out)
{
	if (flags)
		return -EINVAL;
	AUTO(file) *file = fdtable_get(t->fds, pidfd);
	const struct process *process = pidfd_process(file);
	if (!process)
		return file && or_folder ? procfs_task_of(file->inode, out) : -EBADF;
	*out = process->leader;
	return *out ? 0 : -ESRCH;
}

int64_t sys_pidfd_send_signal(struct task *t, uint32_t pidfd, int32_t signo, gptr_siginfo info, uint32_t flags)
{
	struct task *target;
	int err = leader_of(t, pidfd, flags, true, &target);
	if (err < 0)
		return err;
	if (!pid_shown(t, target->tid))
		return -EINVAL;
	if (!info.addr)
		return signal_send_checked(target, false, signo, NULL);
	struct abi_siginfo given;
	err = get_siginfo(t, info, &given);
	if (err < 0)
		return err;
	return given.signo == signo ? signal_send_checked(target, false, signo, &given) : -EINVAL;
}

int64_t sys_pidfd_getfd(struct task *t, uint32_t pidfd, uint32_t fd, uint32_t flags)
{
	struct task *target;
	int err = leader_of(t, pidfd, flags, false, &target);
	if (err < 0)
		return err;
	if (!task_may_inspect(target))
		return -EPERM;
	if (!target->fds)
		return -ESRCH;
	AUTO(file) *file = task_get_file(target, fd);
	return file ? fdtable_add(t->fds, file, 0, true) : -EBADF;
}
