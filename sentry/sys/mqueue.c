/* The calls on POSIX message queues. */
#include "generated/calls/mqueue.h"

#include <string.h>
#include <sys/socket.h>

#include "fs/ready.h"
#include "net/socket.h"
#include "sentry/ipc/mqueue.h"

static int get_name(struct task *t, gptr_str p, char name[static NAME_MAX + 1])
{
	int64_t length = get_string(t, p, name, NAME_MAX + 1);
	if (length <= 0)
		return (int)length ?: -ENOENT;
	return strchr(name, '/') || strcmp(name, ".") == 0 || strcmp(name, "..") == 0 ? -EACCES : 0;
}

static int may_open(const struct mqueue *queue, uint32_t flags)
{
	uint32_t access = flags & O_ACCMODE;
	if ((flags & O_CREAT) && (flags & O_EXCL))
		return -EEXIST;
	if (access == O_ACCMODE)
		return -EINVAL;
	return inode_permission(&queue->inode,
				(access == O_WRONLY ? 0 : MAY_READ) | (access == O_RDONLY ? 0 : MAY_WRITE));
}

int64_t sys_mq_open(struct task *t, gptr_str name, uint32_t flags, uint32_t mode, gptr_mq_attr attr)
{
	char text[NAME_MAX + 1];
	struct abi_mq_attr sizes;
	int err = (attr.addr ? get_mq_attr(t, attr, &sizes) : 0) ?: get_name(t, name, text);
	if (err < 0)
		return err;
	if (!fdtable_has_room(t->fds))
		return -EMFILE;
	struct mqueue *queue = mqueue_find(ipc_namespace_of(t), text);
	if (queue)
		err = may_open(queue, flags);
	else
		err = flags & O_CREAT ? mqueue_create(t, text, mode, attr.addr ? &sizes : NULL, &queue) : -ENOENT;
	AUTO(file) *file = NULL;
	if (err == 0)
		err = file_open_detached(&queue->inode, queue->name, flags & (O_ACCMODE | O_NONBLOCK), &file);
	return err ?: fdtable_add(t->fds, file, 0, true);
}

int64_t sys_mq_unlink(struct task *t, gptr_str name)
{
	char text[NAME_MAX + 1];
	int err = get_name(t, name, text);
	if (err < 0)
		return err;
	struct mqueue *queue = mqueue_find(ipc_namespace_of(t), text);
	if (!queue)
		return -ENOENT;
	if (!inode_is_callers(&queue->inode))
		return -EPERM;
	mqueue_unlink(ipc_namespace_of(t), queue);
	return 0;
}

/* Turns a real time, or no time, into a deadline. */
static int get_deadline(struct task *t, gptr_timespec p, nanos *out)
{
	nanos time = FOREVER;
	int err = p.addr ? get_nanos(t, p, &time) : 0;
	*out = time == FOREVER ? FOREVER : deadline_after(max(time - clock_realtime(), 0));
	return err;
}

/* Sleeps. */
static int wait_until_ready(struct file *file, uint32_t event, nanos deadline)
{
	int err = 0;
	while (!(file_poll(file) & event)) {
		if (err < 0)
			return err;
		err = file->flags & O_NONBLOCK ? -EAGAIN : file_wait(file, event, deadline);
	}
	return 0;
}

int64_t sys_mq_timedsend(struct task *t, uint32_t fd, gptr_bytes buffer, uint64_t length, uint32_t priority,
			 gptr_timespec until)
{
	nanos deadline;
	int err = get_deadline(t, until, &deadline);
	if (err < 0 || priority >= MQUEUE_PRIORITIES)
		return err ?: -EINVAL;
	AUTO(file) *file = fdtable_get(t->fds, fd);
	struct mqueue *queue = mqueue_of(file);
	if (!queue || !(file->mode & FILE_WRITABLE))
		return -EBADF;
	if (length > (uint64_t)queue->attr.message_size)
		return -EMSGSIZE;
	AUTO_FREE struct mqueue_message *message = kalloc_buffer(sizeof(*message) + length);
	if (!message)
		return -ENOMEM;
	*message = (struct mqueue_message){ .priority = priority, .length = (uint32_t)length };
	err = guest_read(t, buffer.addr, message->bytes, length) ?: wait_until_ready(file, POLLOUT, deadline);
	if (err == 0)
		mqueue_put(queue, TAKE(message), t);
	return err;
}

int64_t sys_mq_timedreceive(struct task *t, uint32_t fd, uint64_t buffer, uint64_t capacity, gptr_u32 priority,
			    gptr_timespec until)
{
	nanos deadline;
	int err = get_deadline(t, until, &deadline);
	if (err < 0)
		return err;
	AUTO(file) *file = fdtable_get(t->fds, fd);
	struct mqueue *queue = mqueue_of(file);
	if (!queue || !(file->mode & FILE_READABLE))
		return -EBADF;
	if (capacity < (uint64_t)queue->attr.message_size)
		return -EMSGSIZE;
	queue->receivers++;
	err = wait_until_ready(file, POLLIN, deadline);
	queue->receivers--;
	if (err < 0)
		return err;
	AUTO_FREE struct mqueue_message *message = mqueue_take(queue);
	err = (priority.addr ? put_u32(t, priority, &message->priority) : 0)
		      ?: guest_write(t, buffer, message->bytes, message->length);
	return err ?: (int64_t)message->length;
}

/* Leaves a reference to any socket in `out`, even if it fails. */
static int get_listener(struct task *t, gptr_sigevent p, struct mqueue_listener *out)
{
	const struct abi_sigevent *event = &out->event;
	if (get_sigevent(t, p, &out->event) < 0)
		return -EFAULT;
	if (event->notify == SIGEV_SIGNAL)
		return (uint32_t)event->signo > SIGNAL_COUNT ? -EINVAL : 0;
	if (event->notify != SIGEV_THREAD)
		return event->notify == SIGEV_NONE ? 0 : -EINVAL;
	if (guest_read(t, event->value, out->cookie, sizeof(out->cookie)) < 0)
		return -EFAULT;
	out->socket = fdtable_get(t->fds, (uint32_t)event->signo);
	if (!out->socket)
		return -EBADF;
	const struct socket *socket = socket_of(out->socket);
	return !socket ? -ENOTSOCK : socket->family == AF_NETLINK ? 0 : -EINVAL;
}

int64_t sys_mq_notify(struct task *t, uint32_t fd, gptr_sigevent event)
{
	struct mqueue_listener listener = { .process = t->process };
	AUTO(file) *file = fdtable_get(t->fds, fd);
	struct mqueue *queue = mqueue_of(file);
	int err = (event.addr ? get_listener(t, event, &listener) : 0) ?: queue ? 0 : -EBADF;
	if (err == 0 && event.addr)
		err = mqueue_listen(queue, &listener);
	else if (err == 0)
		mqueue_stop_listening(queue, t->process);
	file_unref(listener.socket);
	return err;
}

int64_t sys_mq_getsetattr(struct task *t, uint32_t fd, gptr_mq_attr setting, gptr_mq_attr old)
{
	struct abi_mq_attr wanted = { 0 };
	if (setting.addr && get_mq_attr(t, setting, &wanted) < 0)
		return -EFAULT;
	if (wanted.flags & ~O_NONBLOCK)
		return -EINVAL;
	AUTO(file) *file = fdtable_get(t->fds, fd);
	const struct mqueue *queue = mqueue_of(file);
	if (!queue)
		return -EBADF;
	struct abi_mq_attr former = queue->attr;
	former.flags = file->flags & O_NONBLOCK;
	if (setting.addr)
		file->flags = (file->flags & ~O_NONBLOCK) | (uint32_t)wanted.flags;
	return old.addr ? put_mq_attr(t, old, &former) : 0;
}
