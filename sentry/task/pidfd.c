/* The file behind a pidfd. It holds a reference to its process, and is readable once that has ended. */
#include "sentry/task/pidfd.h"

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

static void pidfd_release(struct file *file)
{
	process_unref(file->data);
}

static const struct file_ops pidfd_ops = {
	.poll = pidfd_poll,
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
