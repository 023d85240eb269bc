/* The file behind a pidfd. It holds a reference to its process, and is readable once that has ended. */
#include "sentry/task/pidfd.h"

#include <linux/ioctl.h>

#include "sentry/saved.h"

enum {
	INFO_PID = 1,
	INFO_CREDENTIALS = 2,
	INFO_EXIT = 8
};

struct abi_pidfd_info {
	uint64_t mask, cgroup;
	int32_t tid, pid, parent;
	uint32_t uid, gid, euid, egid, suid, sgid, fsuid, fsgid;
	int32_t exit_status;
};
_Static_assert(sizeof(struct abi_pidfd_info) == 64, "pidfd_info");

/* Callers may pass a longer structure. */
#define GET_INFO_OF_ANY_SIZE _IOC(_IOC_READ | _IOC_WRITE, 0xff, 11, 0)

static uint32_t pidfd_poll(struct file *file)
{
	const struct process *process = file->data;
	if (!process->zombie)
		return 0;
	return POLLIN | POLLRDNORM | (process->leader ? 0 : POLLHUP);
}

static void pidfd_describe(struct file *file, struct text *out)
{
	const struct process *process = file->data;
	int32_t pid = process->leader ? caller_ops->pid_shown(process->pid) : -1;
	text_printf(out, "Pid:\t%d\nNSpid:\t%d\n", pid, pid);
}

static struct abi_pidfd_info info_of(const struct process *process, int32_t pid)
{
	const struct cred *own = current->cred, *cred = process->leader->caller.cred;
	return (struct abi_pidfd_info){
		.mask = INFO_PID | INFO_CREDENTIALS,
		.tid = pid,
		.pid = pid,
		.parent = process->parent ? caller_ops->pid_shown(process->parent->pid) : 0,
		.uid = uid_shown(own, cred->uid),
		.gid = gid_shown(own, cred->gid),
		.euid = uid_shown(own, cred->euid),
		.egid = gid_shown(own, cred->egid),
		.suid = uid_shown(own, cred->suid),
		.sgid = gid_shown(own, cred->sgid),
		.fsuid = uid_shown(own, cred->fsuid),
		.fsgid = gid_shown(own, cred->fsgid),
	};
}

static int64_t pidfd_ioctl(struct file *file, uint32_t command, const struct ioctl_arg *arg)
{
	const struct process *process = file->data;
	struct abi_pidfd_info info = { 0 };
	uint64_t wanted;
	if ((command & ~IOCSIZE_MASK) != GET_INFO_OF_ANY_SIZE || _IOC_SIZE(command) < sizeof(info))
		return -ENOTTY;
	if (!arg->value)
		return -EINVAL;
	if (ioctl_get(arg, &wanted, sizeof(wanted)) < 0)
		return -EFAULT;
	int32_t pid = process->leader ? caller_ops->pid_shown(process->pid) : 0;
	if (pid)
		info = info_of(process, pid);
	else if (!process->leader && (wanted & INFO_EXIT) &&
		 pid_namespace_is_within(process->pids, current_task()->process->pids))
		info = (struct abi_pidfd_info){ .mask = INFO_EXIT, .exit_status = process->exit_status };
	else
		return -ESRCH;
	return ioctl_put(arg, &info, sizeof(info));
}

static void pidfd_release(struct file *file)
{
	process_unref(file->data);
}

static const struct file_ops pidfd_ops;

static void save_pidfd(void *object)
{
	const struct file *file = object;
	save_file_common(file);
	save_needed("process", &saved_process, file->data);
}

static void *create_pidfd(const struct record *record)
{
	struct process *process = process_ref(load_object(record, "process", "process"));
	struct file *file = load_anonymous_file(record, 0, &pidfd_ops, process);
	file->queue = &process->exit_events;
	return file;
}

SAVED_FILE_TYPE(saved_pidfd, "pidfd", .save = save_pidfd, .create = create_pidfd);

static const struct file_ops pidfd_ops = {
	.saved = &saved_pidfd,
	.poll = pidfd_poll,
	.ioctl = pidfd_ioctl,
	.describe = pidfd_describe,
	.release = pidfd_release,
};

int pidfd_add(struct task *t, struct process *process, uint32_t flags)
{
	AUTO(file) *file = file_new_anonymous(0, "[pidfd]", &pidfd_ops, process, O_RDWR | flags);
	if (!file)
		return -ENOMEM;
	process_ref(process);
	file->queue = &process->exit_events;
	return fdtable_add(t->fds, file, 0, true);
}

struct process *pidfd_process(const struct file *file)
{
	return file && file->ops == &pidfd_ops ? file->data : NULL;
}
