/* /proc/PID/ns, and the files that set up a task's user namespace. */
#include "sentry/ns/ns.h"
#include "sentry/proc/proc.h"

/* A link's `variant`, beside the kinds. */
#define PIDS_OF_CHILDREN NAMESPACE_KINDS

static int find_namespace(const struct pseudo_subject *subject, struct namespace_base **base, enum namespace_kind *kind)
{
	const struct task *task = subject->object;
	bool for_children = subject->variant == PIDS_OF_CHILDREN;
	*kind = for_children ? NAMESPACE_PID : (enum namespace_kind)subject->variant;
	/* A reaper has no root of its own. */
	if (task->process->inert && *kind == NAMESPACE_MOUNT)
		task = current_task();
	if (!task->fs && !task->process->inert && subject->variant != NAMESPACE_USER &&
	    subject->variant != NAMESPACE_PID)
		return -ENOENT;
	*base = for_children ? task->namespaces[NAMESPACE_PID] : namespace_of(task, *kind);
	/* A pid namespace is out of reach until it has had an init. */
	return *kind == NAMESPACE_PID && *base && !((struct pid_namespace *)*base)->last_number ? -ENOENT : 0;
}

static int show_link(const struct pseudo_subject *subject, struct text *out)
{
	struct namespace_base *base;
	enum namespace_kind kind;
	int err = find_namespace(subject, &base, &kind);
	if (err == 0)
		namespace_describe(base, kind, out);
	return err;
}

static int jump_link(const struct pseudo_subject *subject, struct path *out)
{
	struct namespace_base *base;
	enum namespace_kind kind;
	AUTO(file) *file = NULL;
	int err = find_namespace(subject, &base, &kind) ?: namespace_open(base, kind, &file);
	if (err == 0)
		*out = path_copy(&file->path);
	return err;
}

#define NAMESPACE_LINK(name, kind) \
	PSEUDO_LINK(name, .guarded = true, .variant = (kind), .show = show_link, .jump = jump_link)

const struct pseudo_entry proc_namespaces[] = {
	NAMESPACE_LINK("cgroup", NAMESPACE_CGROUP),
	NAMESPACE_LINK("ipc", NAMESPACE_IPC),
	NAMESPACE_LINK("mnt", NAMESPACE_MOUNT),
	NAMESPACE_LINK("pid", NAMESPACE_PID),
	NAMESPACE_LINK("pid_for_children", PIDS_OF_CHILDREN),
	NAMESPACE_LINK("user", NAMESPACE_USER),
	NAMESPACE_LINK("uts", NAMESPACE_UTS),
	{ 0 },
};

int proc_open_user_setting(const struct pseudo_subject *subject, struct file *file)
{
	const struct task *task = subject->object;
	return user_setting_open(file, task->caller.cred->users, (enum user_setting)subject->variant);
}
