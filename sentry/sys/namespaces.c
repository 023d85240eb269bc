/* The calls that move a task to other namespaces. */
#include "generated/calls/namespaces.h"

#include "sentry/ipc/ipc.h"
#include "sentry/ns/ns.h"
#include "sentry/task/pidfd.h"

#define UNSHARE_FLAGS \
	(CLONE_THREAD | CLONE_SIGHAND | CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SYSVSEM | NAMESPACE_FLAGS)

static int unshare_fs(struct task *t)
{
	struct fs_context *fs = fs_context_copy(t->fs);
	if (!fs)
		return -ENOMEM;
	fs_context_unref(t->fs);
	t->fs = fs;
	return 0;
}

int64_t sys_unshare(struct task *t, uint64_t flags)
{
	if (flags & ~(uint64_t)UNSHARE_FLAGS)
		return -EINVAL;
	/* As on Linux, these succeed only where there is nothing to do. */
	if ((flags & (CLONE_THREAD | CLONE_SIGHAND | CLONE_VM | CLONE_NEWUSER)) && t->process->task_count > 1)
		return -EINVAL;
	if ((flags & (CLONE_VM | CLONE_SIGHAND)) && mm_users(t->mm) > 1)
		return -EINVAL;
	int err = flags & NAMESPACE_FLAGS ? namespaces_unshare(t, flags) : flags & CLONE_FS ? unshare_fs(t) : 0;
	if (err == 0 && (flags & (CLONE_SYSVSEM | CLONE_NEWIPC)))
		semaphores_leave_undos(t);
	return err == 0 && (flags & CLONE_FILES) ? fdtable_unshare(&t->fds) : err;
}

static int join_process(struct task *t, const struct process *process, uint32_t flags)
{
	if (!flags || (flags & ~(uint32_t)NAMESPACE_FLAGS))
		return -EINVAL;
	const struct task *other = process->leader;
	if (!other || !other->fs)
		return -ESRCH;
	if (!task_may_inspect(other))
		return -EPERM;
	struct namespace_base *wanted[NAMESPACE_KINDS];
	for (int kind = 0; kind < NAMESPACE_KINDS; kind++)
		wanted[kind] = namespace_of(other, kind);
	return namespaces_enter(t, wanted, flags);
}

int64_t sys_setns(struct task *t, uint32_t fd, uint32_t flags)
{
	AUTO(file) *file = fdtable_get(t->fds, fd);
	if (!file)
		return -EBADF;
	if (pidfd_process(file))
		return join_process(t, pidfd_process(file), flags);
	struct namespace_base *base, *wanted[NAMESPACE_KINDS] = { 0 };
	enum namespace_kind kind;
	if (!namespace_of_file(file, &base, &kind) || (flags && flags != namespace_types[kind].flag))
		return -EINVAL;
	wanted[kind] = base;
	return namespaces_enter(t, wanted, namespace_types[kind].flag);
}
