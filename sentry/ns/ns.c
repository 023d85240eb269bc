/* Moving a task between namespaces. A change is gathered in full beside the task, and then made at once. */
#include "sentry/ns/ns.h"

#include <string.h>

#include "fs/mount.h"
#include "platform/base/alloc.h"
#include "sentry/ipc/ipc.h"
#include "sentry/task/life.h"

const struct namespace_type namespace_types[NAMESPACE_KINDS] = {
	[NAMESPACE_USER] = { "user", CLONE_NEWUSER }, [NAMESPACE_MOUNT] = { "mnt", CLONE_NEWNS },
	[NAMESPACE_PID] = { "pid", CLONE_NEWPID },    [NAMESPACE_UTS] = { "uts", CLONE_NEWUTS },
	[NAMESPACE_IPC] = { "ipc", CLONE_NEWIPC },    [NAMESPACE_CGROUP] = { "cgroup", CLONE_NEWCGROUP },
};

struct change {
	struct cred *cred;
	struct fs_context *fs;
	struct namespace_base *namespaces[NAMESPACE_KINDS];
};

char *hostname_of(const struct task *task)
{
	struct uts_namespace *uts = (struct uts_namespace *)task->namespaces[NAMESPACE_UTS];
	return uts ? uts->hostname : this_system.hostname;
}

char *domainname_of(const struct task *task)
{
	struct uts_namespace *uts = (struct uts_namespace *)task->namespaces[NAMESPACE_UTS];
	return uts ? uts->domainname : this_system.domainname;
}

struct namespace_base *namespace_of(const struct task *task, enum namespace_kind kind)
{
	switch (kind) {
	case NAMESPACE_USER:
		return (struct namespace_base *)task->caller.cred->users;
	case NAMESPACE_MOUNT:
		return &task->fs->mounts->base;
	case NAMESPACE_PID:
		return (struct namespace_base *)task->process->pids;
	default:
		return task->namespaces[kind];
	}
}

static void copy_all(struct namespace_base **to, struct namespace_base *const *from)
{
	for (int kind = 0; kind < NAMESPACE_KINDS; kind++)
		to[kind] = from[kind] ? namespace_ref(from[kind]) : NULL;
}

static void release_all(struct namespace_base **namespaces)
{
	for (int kind = 0; kind < NAMESPACE_KINDS; kind++)
		if (namespaces[kind])
			namespace_unref(TAKE(namespaces[kind]));
}

void namespaces_inherit(struct task *child, const struct task *parent)
{
	copy_all(child->namespaces, parent->namespaces);
}

void namespaces_release(struct task *task)
{
	release_all(task->namespaces);
}

static struct change change_begin(const struct task *task)
{
	struct change change = { .cred = cred_ref(task->caller.cred), .fs = fs_context_ref(task->fs) };
	copy_all(change.namespaces, task->namespaces);
	return change;
}

static void change_end(struct change *change)
{
	cred_unref(change->cred);
	fs_context_unref(change->fs);
	release_all(change->namespaces);
}
#define AUTO_CHANGE __attribute__((cleanup(change_end))) struct change

static void change_commit(struct change *change, struct task *task)
{
	if (change->cred != task->caller.cred)
		task_set_cred(task, change->cred);
	fs_context_unref(task->fs);
	task->fs = TAKE(change->fs);
	release_all(task->namespaces);
	copy_all(task->namespaces, change->namespaces);
}

/* These three take a reference, and NULL for a failed allocation. */
static int change_cred(struct change *change, struct cred *cred)
{
	cred_unref(change->cred);
	change->cred = cred;
	return cred ? 0 : -ENOMEM;
}

static int change_fs(struct change *change, struct fs_context *fs)
{
	fs_context_unref(change->fs);
	change->fs = fs;
	return fs ? 0 : -ENOMEM;
}

static int change_to_new(struct change *change, enum namespace_kind kind, void *made)
{
	namespace_unref(change->namespaces[kind]);
	change->namespaces[kind] = made;
	return made ? 0 : -ENOMEM;
}

static struct uts_namespace *uts_copy(const struct task *task, struct user_namespace *owner)
{
	struct uts_namespace *uts = namespace_new(sizeof(*uts), NAMESPACE_UTS, owner);
	if (uts) {
		memcpy(uts->hostname, hostname_of(task), sizeof(uts->hostname));
		memcpy(uts->domainname, domainname_of(task), sizeof(uts->domainname));
	}
	return uts;
}

static int create_pids(struct change *change, const struct task *task)
{
	struct pid_namespace *parent = task->process->pids;
	if (task->namespaces[NAMESPACE_PID] != namespace_of(task, NAMESPACE_PID))
		return -EINVAL;
	if (parent && parent->depth == MAX_NAMESPACE_DEPTH)
		return -ENOSPC;
	return change_to_new(change, NAMESPACE_PID, pid_namespace_new(parent, change->cred->users));
}

static int create_one(struct change *change, const struct task *task, enum namespace_kind kind)
{
	struct user_namespace *owner = change->cred->users;
	switch (kind) {
	case NAMESPACE_MOUNT:
		return change_fs(change, fs_context_copy(change->fs)) ?: fs_context_unshare_mounts(change->fs, owner);
	case NAMESPACE_PID:
		return create_pids(change, task);
	case NAMESPACE_UTS:
		return change_to_new(change, kind, uts_copy(task, owner));
	case NAMESPACE_IPC:
		return change_to_new(change, kind, ipc_namespace_new(owner));
	default:
		/* Every guest is in one cgroup, which is the root in any view. */
		return change_to_new(change, kind, namespace_new(sizeof(struct namespace_base), kind, owner));
	}
}

static int create_and_commit(struct change *change, struct task *task, uint64_t flags)
{
	for (int kind = NAMESPACE_USER + 1; kind < NAMESPACE_KINDS; kind++) {
		int err = flags & namespace_types[kind].flag ? create_one(change, task, kind) : 0;
		if (err < 0)
			return err;
	}
	change_commit(change, task);
	return 0;
}

int namespaces_create(struct task *task, uint64_t flags)
{
	AUTO_CHANGE change = change_begin(task);
	return create_and_commit(&change, task, flags);
}

int namespaces_unshare(struct task *task, uint64_t flags)
{
	AUTO_CHANGE change = change_begin(task);
	if (flags & CLONE_NEWUSER) {
		struct cred *cred = NULL;
		int err = user_namespace_create(task, &cred) ?: change_cred(&change, cred);
		if (err < 0)
			return err;
	}
	if (!cred_capable_here(change.cred, CAP_SYS_ADMIN))
		return -EPERM;
	if ((flags & (CLONE_NEWUSER | CLONE_FS)) && change_fs(&change, fs_context_copy(change.fs)) < 0)
		return -ENOMEM;
	return create_and_commit(&change, task, flags);
}

/* The task holds one reference, and the change another unless it has a copy. */
static bool shares_fs(const struct change *change, const struct task *task)
{
	return task->fs->ref.count > (change->fs == task->fs ? 2 : 1);
}

static int enter_users(struct change *change, const struct task *task, struct user_namespace *users)
{
	if (users == change->cred->users || task->process->task_count > 1 || shares_fs(change, task))
		return -EINVAL;
	if (!cred_capable_in(change->cred, users, CAP_SYS_ADMIN))
		return -EPERM;
	return change_cred(change, cred_new_inside(change->cred, users));
}

static int enter_mounts(struct change *change, const struct task *task, struct mount_namespace *mounts)
{
	if (!cred_capable_here(change->cred, CAP_SYS_CHROOT))
		return -EPERM;
	if (shares_fs(change, task))
		return -EINVAL;
	int err = change_fs(change, fs_context_copy(change->fs));
	if (err == 0)
		fs_context_join_mounts(change->fs, mounts);
	return err;
}

static int enter_one(struct change *change, const struct task *task, enum namespace_kind kind,
		     struct namespace_base *wanted)
{
	if (kind == NAMESPACE_USER)
		return enter_users(change, task, (struct user_namespace *)wanted);
	if (!cred_capable_here(change->cred, CAP_SYS_ADMIN) ||
	    !cred_capable_in(change->cred, namespace_owner(wanted), CAP_SYS_ADMIN))
		return -EPERM;
	if (kind == NAMESPACE_MOUNT)
		return enter_mounts(change, task, (struct mount_namespace *)wanted);
	if (kind == NAMESPACE_PID && !pid_namespace_is_within((struct pid_namespace *)wanted, task->process->pids))
		return -EINVAL;
	namespace_unref(change->namespaces[kind]);
	change->namespaces[kind] = namespace_ref(wanted);
	return 0;
}

int namespaces_enter(struct task *task, struct namespace_base *const wanted[NAMESPACE_KINDS], uint64_t flags)
{
	AUTO_CHANGE change = change_begin(task);
	for (int kind = 0; kind < NAMESPACE_KINDS; kind++) {
		int err = flags & namespace_types[kind].flag ? enter_one(&change, task, kind, wanted[kind]) : 0;
		if (err < 0)
			return err;
	}
	change_commit(&change, task);
	return 0;
}
