/* POSIX message queues as objects and as files. */
#include "sentry/ipc/mqueue.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "fs/ready.h"
#include "net/netlink/netlink.h"
#include "sentry/saved.h"

#define MQUEUE_MAGIC 0x19800202
/* Linux's limits for the privileged, and what it charges to RLIMIT_MSGQUEUE for each message. */
#define CAPACITY_MAX 65536
#define MESSAGE_SIZE_MAX (16 << 20)
#define MESSAGE_OVERHEAD 96
#define STATUS_LINE_SIZE 80

/* The last byte of a cookie. */
enum {
	COOKIE_WOKEN = 1,
	COOKIE_REMOVED = 2
};

static void dismiss_listener(struct mqueue *queue, uint8_t reason)
{
	struct mqueue_listener listener = queue->listener;
	queue->listener = (struct mqueue_listener){ 0 };
	listener.cookie[MQUEUE_COOKIE_SIZE - 1] = reason;
	if (listener.socket)
		netlink_notify(socket_of(listener.socket), listener.cookie, sizeof(listener.cookie));
	file_unref(listener.socket);
	process_unref(listener.process);
}

int mqueue_listen(struct mqueue *queue, const struct mqueue_listener *listener)
{
	if (queue->listener.process && !queue->listener.process->exiting)
		return -EBUSY;
	dismiss_listener(queue, COOKIE_REMOVED);
	queue->listener = *listener;
	process_ref(listener->process);
	file_ref(listener->socket);
	return 0;
}

void mqueue_stop_listening(struct mqueue *queue, const struct process *process)
{
	if (queue->listener.process == process)
		dismiss_listener(queue, COOKIE_REMOVED);
}

static void tell_listener(struct mqueue *queue, const struct task *sender)
{
	const struct mqueue_listener *listener = &queue->listener;
	if (listener->event.notify == SIGEV_SIGNAL && listener->event.signo && !listener->process->exiting) {
		struct abi_siginfo info = { .signo = listener->event.signo,
					    .code = SI_MESGQ,
					    .sender = signal_sender(sender, listener->process->leader) };
		info.sender.value = listener->event.value;
		signal_send_process(listener->process, &info);
	}
	dismiss_listener(queue, COOKIE_WOKEN);
}

static void touch(struct inode *inode)
{
	inode->atime = inode->mtime = inode->ctime = file_time_now();
}

void mqueue_put(struct mqueue *queue, struct mqueue_message *message, const struct task *sender)
{
	tree_insert(&queue->messages, &message->node, MQUEUE_PRIORITIES - message->priority);
	queue->bytes += message->length;
	/* The first messages are spoken for by those who sleep in a receive. */
	if (queue->attr.count++ == queue->receivers && queue->listener.process)
		tell_listener(queue, sender);
	touch(&queue->inode);
	waitq_wake(&queue->changes, POLL_READABLE);
}

struct mqueue_message *mqueue_take(struct mqueue *queue)
{
	struct mqueue_message *message = container_of(tree_at_least(&queue->messages, 0), struct mqueue_message, node);
	tree_remove(&queue->messages, &message->node);
	queue->bytes -= message->length;
	queue->attr.count--;
	touch(&queue->inode);
	waitq_wake(&queue->changes, POLL_WRITABLE);
	return message;
}

static int64_t queue_read(struct file *file, struct iter *to, int64_t *offset)
{
	const struct mqueue *queue = file->data;
	const struct mqueue_listener *listener = &queue->listener;
	char line[STATUS_LINE_SIZE];
	int length =
		snprintf(line, sizeof(line), "QSIZE:%-10lu NOTIFY:%-5d SIGNO:%-5d NOTIFY_PID:%-6d\n", queue->bytes,
			 listener->event.notify, listener->event.notify == SIGEV_SIGNAL ? listener->event.signo : 0,
			 listener->process ? listener->process->pid : 0);
	int64_t count = *offset < length ? iter_put(to, line + *offset, (size_t)(length - *offset)) : 0;
	*offset += max(count, 0);
	return count;
}

static uint32_t queue_poll(struct file *file)
{
	const struct mqueue *queue = file->data;
	return (queue->attr.count ? POLL_READABLE : 0) | (queue->attr.count < queue->attr.capacity ? POLL_WRITABLE : 0);
}

static void queue_close(struct file *file)
{
	mqueue_stop_listening(file->data, process_find(caller_ops->ids().pid));
}

static const struct file_ops queue_ops = {
	.saved = &saved_reopened_file,
	.read = queue_read,
	.seek = file_seek_by_size,
	.poll = queue_poll,
	.release = queue_close,
};

struct mqueue *mqueue_of(const struct file *file)
{
	return file && file->ops == &queue_ops ? file->data : NULL;
}

static int queue_open(struct inode *inode, struct file *file)
{
	struct mqueue *queue = container_of(inode, struct mqueue, inode);
	file->ops = &queue_ops;
	file->data = queue;
	file->queue = &queue->changes;
	return 0;
}

static int queue_setattr(struct inode *inode, const struct attr_change *change)
{
	return change->which & ATTR_SIZE ? -EINVAL : inode_apply_attrs(inode, change);
}

static void queue_free(struct inode *inode)
{
	struct mqueue *queue = container_of(inode, struct mqueue, inode);
	dismiss_listener(queue, COOKIE_REMOVED);
	while (queue->attr.count)
		kfree(mqueue_take(queue));
	kfree(queue);
}

static uint64_t last_ino;
static const struct inode_ops queue_inode_ops;

static struct superblock *queue_superblock(void)
{
	static const struct superblock_ops ops = { .type = "mqueue", .magic = MQUEUE_MAGIC };
	static struct superblock sb;
	if (!sb.ops)
		superblock_init(&sb, &ops);
	return &sb;
}

static const struct saved_member queue_members[] = {
	SAVED_BOUNDED("capacity", struct mqueue, attr.capacity, CAPACITY_MAX),
	SAVED_BOUNDED("message-size", struct mqueue, attr.message_size, MESSAGE_SIZE_MAX),
	SAVED_BYTES("sigevent", struct mqueue, listener.event),
	SAVED_BYTES("cookie", struct mqueue, listener.cookie),
	{ 0 },
};

static void queue_save(void *inode)
{
	const struct mqueue *queue = container_of(inode, struct mqueue, inode);
	save_inode_common(inode);
	save_members(queue_members, queue);
	save_string("name", queue->name);
	save_link("listener", &saved_process, queue->listener.process);
	save_file_link("listener-socket", queue->listener.socket);
	for (const struct tree_node *node = tree_at_least(&queue->messages, 0); node; node = tree_next(node)) {
		const struct mqueue_message *message = container_of(node, const struct mqueue_message, node);
		save_begin("message");
		save_uint("priority", message->priority);
		save_bytes("bytes", message->bytes, message->length);
		save_end();
	}
}

static void load_message(const struct record *group, struct mqueue *queue)
{
	size_t length;
	const void *bytes = load_bytes(group, "bytes", (size_t)queue->attr.message_size, &length);
	LOAD_CHECK(bytes && queue->attr.count < queue->attr.capacity);
	struct mqueue_message *message = load_allocated(kalloc(sizeof(*message) + length));
	message->priority = (uint32_t)load_uint(group, "priority", MQUEUE_PRIORITIES - 1);
	message->length = (uint32_t)length;
	memcpy(message->bytes, bytes, length);
	tree_insert(&queue->messages, &message->node, MQUEUE_PRIORITIES - message->priority);
	queue->bytes += length;
	queue->attr.count++;
}

static void *queue_load(const struct record *record)
{
	const char *name = load_string(record, "name", NAME_MAX + 1);
	LOAD_CHECK(name && name[0] == '/');
	struct mqueue *queue = load_allocated(kalloc(sizeof(*queue) + strlen(name) + 1));
	memcpy(queue->name, name, strlen(name));
	load_inode_common(record, &queue->inode, queue_superblock(), &queue_inode_ops);
	LOAD_CHECK(S_ISREG(queue->inode.mode));
	last_ino = max(last_ino, queue->inode.ino);
	load_members(record, queue_members, queue);
	load_each(record, "message", group)
		load_message(group, queue);
	return &queue->inode;
}

static void queue_link(const struct record *record, void *inode)
{
	struct mqueue_listener *listener = &container_of(inode, struct mqueue, inode)->listener;
	listener->process = process_ref(load_optional(record, "listener", "process"));
	listener->socket = file_ref(load_optional(record, "listener-socket", "file"));
	const struct socket *socket = listener->socket ? socket_of(listener->socket) : NULL;
	LOAD_CHECK(!listener->socket || (socket && socket->family == AF_NETLINK));
	LOAD_CHECK(listener->event.notify != SIGEV_SIGNAL || (uint32_t)listener->event.signo <= SIGNAL_COUNT);
}

SAVED_INODE_TYPE(saved_mqueue, "mqueue", .save = queue_save, .create = queue_load, .link = queue_link);

static const struct inode_ops queue_inode_ops = {
	.saved = &saved_mqueue, .open = queue_open, .setattr = queue_setattr, .release = queue_free
};

void mqueue_restore_name(struct ipc_namespace *ns, struct inode *inode)
{
	struct mqueue *queue = container_of(inode_ref(inode), struct mqueue, inode);
	LOAD_CHECK(!list_linked(&queue->node));
	list_append(&ns->named_queues, &queue->node);
	ns->named_queue_count++;
}

struct mqueue *mqueue_find(const struct ipc_namespace *ns, const char *name)
{
	list_for_each(&ns->named_queues, struct mqueue, queue, node)
		if (strcmp(queue->name + 1, name) == 0)
			return queue;
	return NULL;
}

static uint64_t reserved_bytes(const struct abi_mq_attr *attr)
{
	return (uint64_t)(attr->capacity * (attr->message_size + MESSAGE_OVERHEAD));
}

static int check_limits(const struct task *t, const struct ipc_namespace *ns, const struct abi_mq_attr *attr)
{
	bool privileged = cred_capable(t->caller.cred, CAP_SYS_RESOURCE);
	if (ns->named_queue_count >= MQUEUES_MAX && !privileged)
		return -ENOSPC;
	if (attr->capacity <= 0 || attr->capacity > (privileged ? CAPACITY_MAX : MQUEUE_CAPACITY) ||
	    attr->message_size <= 0 || attr->message_size > (privileged ? MESSAGE_SIZE_MAX : MQUEUE_MESSAGE_SIZE))
		return -EINVAL;
	uint64_t bytes = reserved_bytes(attr);
	list_for_each(&ns->named_queues, struct mqueue, queue, node)
		if (queue->inode.uid == t->caller.cred->fsuid)
			bytes += reserved_bytes(&queue->attr);
	return bytes > t->process->limits[RLIMIT_MSGQUEUE].soft ? -EMFILE : 0;
}

int mqueue_create(struct task *t, const char *name, uint32_t mode, const struct abi_mq_attr *attr, struct mqueue **out)
{
	struct ipc_namespace *ns = ipc_namespace_of(t);
	const struct abi_mq_attr sizes = { .capacity = attr ? attr->capacity : MQUEUE_CAPACITY,
					   .message_size = attr ? attr->message_size : MQUEUE_MESSAGE_SIZE };
	int err = check_limits(t, ns, &sizes);
	if (err < 0)
		return err;
	size_t name_size = sizeof("/") + strlen(name);
	struct mqueue *queue = kalloc(sizeof(*queue) + name_size);
	if (!queue)
		return -ENOMEM;
	const struct cred *cred = t->caller.cred;
	const struct inode_spec spec = { .mode = S_IFREG | (mode & ALLPERMS & ~t->fs->umask),
					 .uid = cred->fsuid,
					 .gid = cred->fsgid };
	inode_init(&queue->inode, queue_superblock(), &queue_inode_ops, ++last_ino, &spec);
	queue->inode.size = STATUS_LINE_SIZE;
	queue->attr = sizes;
	snprintf(queue->name, name_size, "/%s", name);
	list_append(&ns->named_queues, &queue->node);
	ns->named_queue_count++;
	*out = queue;
	return 0;
}

void mqueue_unlink(struct ipc_namespace *ns, struct mqueue *queue)
{
	list_remove(&queue->node);
	ns->named_queue_count--;
	queue->inode.nlink = 0;
	inode_unref(&queue->inode);
}
