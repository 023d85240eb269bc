/* System V message queues, and their calls. */
#include <string.h>
#include <sys/msg.h>

#include "generated/calls/sysvipc.h"
#include "sentry/ipc/object.h"

/* Linux reports these and heeds neither. */
#define REPORTED_SEGMENT_SIZE 16
#define REPORTED_SEGMENTS UINT16_MAX

struct typed_message {
	struct list node;
	uint64_t length;
	int64_t type;
	uint8_t bytes[];
};

struct message_queue {
	struct ipc_object object;
	struct abi_msqid status;
	struct list messages;
	struct waitq changes; /* POLLIN for a new message, POLLOUT for room */
};

static struct message_queue *queue_of(const struct ipc_object *object)
{
	return container_of(object, struct message_queue, object);
}

static int queue_create(struct task *t, UNUSED uint64_t size, UNUSED uint32_t flags, struct ipc_object **out)
{
	struct message_queue *queue = kalloc(sizeof(*queue));
	if (!queue)
		return -ENOMEM;
	queue->status.capacity = ipc_namespace_of(t)->queue_size;
	*out = &queue->object;
	return 0;
}

static void queue_stat(const struct ipc_object *object, union abi_ipc_status *out)
{
	out->queue = queue_of(object)->status;
	out->queue.sender = caller_ops->pid_shown(out->queue.sender);
	out->queue.receiver = caller_ops->pid_shown(out->queue.receiver);
	out->queue.change_time = object->change_time;
}

static int queue_set(struct task *t, struct ipc_object *object, const union abi_ipc_status *status)
{
	if (status->queue.capacity > ipc_namespace_of(t)->queue_size && !cred_capable(t->caller.cred, CAP_SYS_RESOURCE))
		return -EPERM;
	queue_of(object)->status.capacity = status->queue.capacity;
	waitq_wake(&queue_of(object)->changes, ANY_EVENT);
	return 0;
}

static int32_t clamped(uint64_t count)
{
	return (int32_t)min(count, (uint64_t)INT32_MAX);
}

static int queue_report(struct task *t, bool limits, uint64_t addr)
{
	const struct ipc_namespace *ns = ipc_namespace_of(t);
	uint64_t messages = 0, bytes = 0;
	ipc_for_each(&ns->queues, object) {
		messages += queue_of(object)->status.count;
		bytes += queue_of(object)->status.bytes;
	}
	const struct abi_msginfo info = {
		.pool = clamped(limits ? ns->queues.most * ns->queue_size / KIB : ns->queues.count),
		.map = clamped(limits ? ns->queue_size : messages),
		.messages = clamped(limits ? ns->queue_size : bytes),
		.message_size = clamped(ns->message_size),
		.queue_size = clamped(ns->queue_size),
		.queues = clamped(ns->queues.most),
		.segment_size = REPORTED_SEGMENT_SIZE,
		.segments = REPORTED_SEGMENTS,
	};
	return guest_write(t, addr, &info, sizeof(info));
}

static void queue_removed(struct ipc_object *object)
{
	struct message_queue *queue = queue_of(object);
	list_for_each(&queue->messages, struct typed_message, message, node) {
		list_remove(&message->node);
		kfree(message);
	}
	waitq_wake(&queue->changes, ANY_EVENT);
}

static void queue_save(void *object)
{
	const struct message_queue *queue = object;
	save_ipc_object(object);
	save_bytes("status", &queue->status, sizeof(queue->status));
	list_for_each(&queue->messages, struct typed_message, message, node) {
		save_begin("message");
		save_int("type", message->type);
		save_bytes("bytes", message->bytes, message->length);
		save_end();
	}
}

static void *queue_load(const struct record *record)
{
	struct message_queue *queue = load_ipc_object(record, &ipc_queue_kind, sizeof(*queue));
	load_exactly(record, "status", &queue->status, sizeof(queue->status));
	queue->status.bytes = queue->status.count = 0;
	load_each(record, "message", group) {
		size_t length;
		const void *bytes = load_bytes(group, "bytes", INT32_MAX, &length);
		LOAD_CHECK(bytes);
		struct typed_message *message = load_allocated(kalloc(sizeof(*message) + length));
		message->type = load_int(group, "type", 1, INT64_MAX);
		message->length = length;
		memcpy(message->bytes, bytes, length);
		list_append(&queue->messages, &message->node);
		queue->status.bytes += length;
		queue->status.count++;
	}
	return queue;
}

SAVED_IPC_TYPE(saved_message_queue, "message-queue", .save = queue_save, .create = queue_load);

const struct ipc_kind ipc_queue_kind = {
	.saved = &saved_message_queue,
	.table_offset = offsetof(struct ipc_namespace, queues),
	.stat_by_index = MSG_STAT,
	.status_size = sizeof(struct abi_msqid),
	.create = queue_create,
	.stat = queue_stat,
	.set = queue_set,
	.report = queue_report,
	.removed = queue_removed,
};

int64_t sys_msgget(struct task *t, int32_t key, uint32_t flags)
{
	return ipc_get(t, &ipc_queue_kind, key, 0, flags);
}

int64_t sys_msgctl(struct task *t, int32_t id, int32_t command, uint64_t argument)
{
	return ipc_control(t, &ipc_queue_kind, id, command, argument);
}

/* Sleeps. If it gives 0, the queue is still there and the task may still use it. */
static int wait_for_change(struct task *t, struct ipc_object *object, int may)
{
	AUTO(ipc_object) *held = ipc_object_ref(object);
	int err = waitq_wait(&queue_of(held)->changes, may == MAY_READ ? POLLIN : POLLOUT, FOREVER);
	if (!held->table)
		return -EIDRM;
	return err < 0 ? -ERESTARTNOHAND : ipc_permission(t, held, may);
}

/* Each message counts as a byte at least, or empty ones would never fill it. */
static bool has_room(const struct abi_msqid *status, uint64_t length)
{
	return status->bytes + length <= status->capacity && status->count < status->capacity;
}

int64_t sys_msgsnd(struct task *t, int32_t id, uint64_t buffer, uint64_t length, uint32_t flags)
{
	int64_t type;
	if (get_i64(t, (gptr_i64){ buffer }, &type) < 0)
		return -EFAULT;
	if (length > ipc_namespace_of(t)->message_size || type < 1)
		return -EINVAL;
	AUTO_FREE struct typed_message *message = kalloc_buffer(sizeof(*message) + length);
	if (!message)
		return -ENOMEM;
	*message = (struct typed_message){ .length = length, .type = type };
	struct ipc_object *object;
	int err = guest_read(t, buffer + sizeof(type), message->bytes, length)
			  ?: ipc_find(t, &ipc_queue_kind, id, MAY_WRITE, &object);
	while (err == 0 && !has_room(&queue_of(object)->status, length))
		err = flags & IPC_NOWAIT ? -EAGAIN : wait_for_change(t, object, MAY_WRITE);
	if (err != 0)
		return err;
	struct message_queue *queue = queue_of(object);
	list_append(&queue->messages, &TAKE(message)->node);
	queue->status.bytes += length;
	queue->status.count++;
	queue->status.sender = t->process->pid;
	queue->status.send_time = ipc_now();
	waitq_wake(&queue->changes, POLLIN);
	return 0;
}

static struct typed_message *select_message(const struct message_queue *queue, int64_t type, uint32_t flags)
{
	struct typed_message *lowest = NULL;
	int64_t position = 0;
	list_for_each(&queue->messages, struct typed_message, message, node) {
		if (flags & MSG_COPY) {
			if (position++ == type)
				return message;
		} else if (type < 0) {
			if (-message->type >= type && (!lowest || message->type < lowest->type))
				lowest = message;
		} else if (type == 0 || (message->type == type) != !!(flags & MSG_EXCEPT)) {
			return message;
		}
	}
	return lowest;
}

static void take_message(struct task *t, struct message_queue *queue, struct typed_message *message)
{
	list_remove(&message->node);
	queue->status.bytes -= message->length;
	queue->status.count--;
	queue->status.receiver = t->process->pid;
	queue->status.receive_time = ipc_now();
	waitq_wake(&queue->changes, POLLOUT);
	kfree(message);
}

int64_t sys_msgrcv(struct task *t, int32_t id, uint64_t buffer, uint64_t capacity, int64_t type, uint32_t flags)
{
	if (capacity > INT64_MAX || ((flags & MSG_COPY) && ((flags & MSG_EXCEPT) || !(flags & IPC_NOWAIT))))
		return -EINVAL;
	struct ipc_object *object;
	struct typed_message *message = NULL;
	int err = ipc_find(t, &ipc_queue_kind, id, MAY_READ, &object);
	while (err == 0 && !(message = select_message(queue_of(object), type, flags)))
		err = flags & IPC_NOWAIT ? -ENOMSG : wait_for_change(t, object, MAY_READ);
	if (!message)
		return err;
	if (message->length > capacity && !(flags & MSG_NOERROR))
		return -E2BIG;
	if (message->length > capacity && (flags & MSG_COPY))
		return -EINVAL;
	uint64_t length = min(message->length, capacity);
	err = put_i64(t, (gptr_i64){ buffer }, &message->type)
		      ?: guest_write(t, buffer + sizeof(type), message->bytes, length);
	if (!(flags & MSG_COPY))
		take_message(t, queue_of(object), message);
	return err ?: (int64_t)length;
}
