/* Signal-driven I/O, as one more waiter on the file's queue. */
#include "sentry/sigio.h"

#include "fs/hook.h"
#include "fs/ready.h"
#include "fs/saved.h"

struct sigio {
	struct file_hook hook;
	struct waiter waiter; /* on the file's queue while O_ASYNC is set */
	struct waiter urgent_waiter; /* on the queue of a socket */
	struct file *file;
	int32_t fd;
	int32_t owner_type; /* F_OWNER_*; the number is in the file */
	uint32_t uid, euid; /* of who named the owner */
};

extern const struct saved_type saved_sigio, saved_lease;

static void sigio_closing(struct file_hook *hook, UNUSED struct file *file)
{
	struct sigio *sigio = container_of(hook, struct sigio, hook);
	waitq_remove(&sigio->waiter);
	waitq_remove(&sigio->urgent_waiter);
	kfree(sigio);
}

static struct sigio *sigio_find(struct file *file)
{
	struct file_hook *hook = file_find_hook(file, sigio_closing);
	return hook ? container_of(hook, struct sigio, hook) : NULL;
}

static int32_t owner_id(const struct file *file)
{
	return file->signal_owner < 0 ? -file->signal_owner : file->signal_owner;
}

/* The task that stands for a thread or process, if it is still there. */
static struct task *owner_task(int32_t type, int32_t id)
{
	struct task *task = task_find(id);
	return task && (type == F_OWNER_TID || task->process->pid == id) ? task : NULL;
}

static bool owner_exists(int32_t type, int32_t id)
{
	return type == F_OWNER_PGRP ? process_group_find(id) != NULL : owner_task(type, id) != NULL;
}

static bool may_signal(const struct sigio *sigio, const struct cred *target)
{
	return target && (sigio->euid == 0 || sigio->euid == target->uid || sigio->euid == target->suid ||
			  sigio->uid == target->uid || sigio->uid == target->suid);
}

static void send_to(const struct sigio *sigio, struct task *task, const struct abi_siginfo *info)
{
	static const struct abi_siginfo plain = { .signo = SIGIO, .code = SI_KERNEL };
	if (!task || !may_signal(sigio, task->caller.cred))
		return;
	bool to_thread = sigio->owner_type == F_OWNER_TID;
	/* A plain SIGIO also tells of a chosen signal that found no room. */
	if (to_thread && (!info->signo || signal_send_task(task, info) < 0))
		signal_send_task(task, &plain);
	if (!to_thread && (!info->signo || signal_send_process(task->process, info) < 0))
		signal_send_process(task->process, &plain);
}

static void signal_owner(const struct sigio *sigio, const struct abi_siginfo *info)
{
	int32_t id = owner_id(sigio->file);
	if (sigio->owner_type != F_OWNER_PGRP) {
		send_to(sigio, owner_task(sigio->owner_type, id), info);
		return;
	}
	struct process_group *group = process_group_find(id);
	if (group)
		list_for_each(&group->members, struct process, process, group_node)
			send_to(sigio, process->leader, info);
}

static void send_to_owner(const struct sigio *sigio, int32_t fd, int32_t code, int64_t band)
{
	const struct abi_siginfo info = { .signo = sigio->file->signal_number, .code = code, .poll = { band, fd } };
	signal_owner(sigio, &info);
}

static void sigurg_wake(struct waiter *waiter, uint32_t events)
{
	static const struct abi_siginfo info = { .signo = SIGURG, .code = SI_KERNEL };
	if (events == POLLPRI)
		signal_owner(container_of(waiter, struct sigio, urgent_waiter), &info);
}

static void sigio_wake(struct waiter *waiter, uint32_t events)
{
	const struct sigio *sigio = container_of(waiter, struct sigio, waiter);
	if (events & waiter->events & (POLLIN | POLLHUP))
		send_to_owner(sigio, sigio->fd, POLL_IN, POLL_READABLE);
	else
		send_to_owner(sigio, sigio->fd, POLL_OUT, POLL_WRITABLE | POLLWRBAND);
}

void sigio_send_message(struct file *file, uint32_t fd)
{
	const struct sigio *sigio = sigio_find(file);
	if (sigio)
		send_to_owner(sigio, (int32_t)fd, POLL_MSG, POLL_READABLE | POLLMSG);
}

/* NULL if memory is short. */
static struct sigio *sigio_of(struct file *file)
{
	struct sigio *sigio = sigio_find(file);
	if (sigio)
		return sigio;
	sigio = kalloc(sizeof(*sigio));
	if (!sigio)
		return NULL;
	sigio->file = file;
	sigio->hook = (struct file_hook){ .closing = sigio_closing, .saved = &saved_sigio };
	sigio->waiter.wake = sigio_wake;
	sigio->waiter.events = (file->mode & FILE_READABLE ? POLLIN | POLLHUP : 0) |
			       (file->mode & FILE_WRITABLE ? POLLOUT | POLLERR : 0);
	sigio->urgent_waiter = (struct waiter){ .events = POLLPRI, .wake = sigurg_wake };
	if (file->queue && S_ISSOCK(file->inode->mode))
		waitq_add(file->queue, &sigio->urgent_waiter);
	list_append(&file->hooks, &sigio->hook.node);
	return sigio;
}

int sigio_set_owner(struct file *file, struct abi_owner owner)
{
	if (owner.type != F_OWNER_TID && owner.type != F_OWNER_PID && owner.type != F_OWNER_PGRP)
		return -EINVAL;
	int32_t id = caller_ops->pid_meant(owner.id);
	if (owner.id < 0 || (owner.id && !task_find(id) && !process_group_find(id)))
		return -ESRCH;
	struct sigio *sigio = sigio_of(file);
	if (!sigio)
		return -ENOMEM;
	sigio->owner_type = owner.type;
	sigio->uid = current->cred->uid;
	sigio->euid = current->cred->euid;
	file->signal_owner = owner.type == F_OWNER_PGRP ? -id : id;
	return 0;
}

struct abi_owner sigio_owner(struct file *file)
{
	const struct sigio *sigio = sigio_find(file);
	if (!sigio)
		return (struct abi_owner){ 0 };
	int32_t id = owner_id(file);
	return (struct abi_owner){ sigio->owner_type,
				   owner_exists(sigio->owner_type, id) ? caller_ops->pid_shown(id) : 0 };
}

int sigio_enable(struct file *file, uint32_t fd, bool enable)
{
	/* Never a signalfd, nor an epoll that might hold one: its signal would wake it again. */
	uint32_t mode = file->inode->mode;
	if (!file->queue || !(S_ISFIFO(mode) || S_ISSOCK(mode) || S_ISCHR(mode)))
		return -ENOTTY;
	struct sigio *sigio = sigio_of(file);
	if (!sigio)
		return -ENOMEM;
	sigio->fd = (int32_t)fd;
	waitq_remove(&sigio->waiter);
	if (enable)
		waitq_add(file->queue, &sigio->waiter);
	file->flags = enable ? file->flags | O_ASYNC : file->flags & ~O_ASYNC;
	return 0;
}

static const struct saved_member sigio_members[] = {
	SAVED_NUMBER("fd", struct sigio, fd),
	SAVED_BOUNDED("owner-type", struct sigio, owner_type, F_OWNER_PGRP),
	SAVED_NUMBER("uid", struct sigio, uid),
	SAVED_NUMBER("euid", struct sigio, euid),
	{ 0 },
};

static void sigio_save(void *object)
{
	const struct sigio *sigio = container_of(object, struct sigio, hook);
	save_file("file", sigio->file);
	save_members(sigio_members, sigio);
	save_uint("enabled", list_linked(&sigio->waiter.node));
}

static void *sigio_create(const struct record *record)
{
	struct sigio *sigio = load_allocated(sigio_of(load_object(record, "file", "file")));
	load_members(record, sigio_members, sigio);
	return sigio;
}

/* Not before, since signals need the tasks whole. A stream that is now a regular file sends none. */
static void sigio_finish(const struct record *record, void *object)
{
	struct sigio *sigio = object;
	if (load_uint(record, "enabled", true) && sigio_enable(sigio->file, (uint32_t)sigio->fd, true) < 0)
		sigio->file->flags &= ~O_ASYNC;
}

SAVED_TYPE(saved_sigio, .name = "sigio", .save = sigio_save, .create = sigio_create, .finish = sigio_finish);

const struct lease_ops sigio_lease_ops = { .warn = sigio_send_message, .saved = &saved_lease };

static void *lease_create(const struct record *record)
{
	return lease_load(record, &sigio_lease_ops);
}

SAVED_TYPE(saved_lease, .name = "lease", .save = lease_save, .create = lease_create);
