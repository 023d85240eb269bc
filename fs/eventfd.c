/* A 64-bit counter that writes add to and reads take from. */
#include "fs/eventfd.h"

#include "fs/ready.h"
#include "fs/saved/types.h"
#include "platform/base/alloc.h"

#define LARGEST_COUNT (UINT64_MAX - 1)

struct eventfd {
	uint64_t count;
	bool semaphore;
	struct waitq queue;
};

static int64_t counter_read(struct file *file, struct iter *to, UNUSED int64_t *offset)
{
	struct eventfd *event = file->data;
	uint64_t value = event->semaphore ? 1 : event->count;
	if (to->left < sizeof(value))
		return -EINVAL;
	if (!event->count)
		return -EAGAIN;
	event->count -= value;
	waitq_wake(&event->queue, POLLOUT);
	return iter_put_all(to, &value, sizeof(value)) ?: (int64_t)sizeof(value);
}

static int64_t counter_write(struct file *file, struct iter *from, UNUSED int64_t *offset, UNUSED bool append)
{
	struct eventfd *event = file->data;
	uint64_t value;
	/* Each buffer of a writev() is a write of its own. */
	if (from->left < sizeof(value) || (from->head.length && from->head.length != sizeof(value)))
		return -EINVAL;
	struct iter ahead = *from;
	if (iter_get_all(&ahead, &value, sizeof(value)) < 0)
		return -EFAULT;
	if (value > LARGEST_COUNT)
		return -EINVAL;
	if (value > LARGEST_COUNT - event->count)
		return -EAGAIN;
	*from = ahead;
	event->count += value;
	waitq_wake(&event->queue, POLLIN);
	return sizeof(value);
}

static uint32_t counter_poll(struct file *file)
{
	const struct eventfd *event = file->data;
	return (event->count ? POLLIN : 0) | (event->count < LARGEST_COUNT ? POLLOUT : 0);
}

static void counter_describe(struct file *file, struct text *out)
{
	const struct eventfd *event = file->data;
	text_printf(out, "eventfd-count: %16lx\neventfd-semaphore: %d\n", event->count, event->semaphore);
}

static void counter_release(struct file *file)
{
	kfree(file->data);
}

static const struct file_ops counter_ops = {
	.read = counter_read,
	.write = counter_write,
	.seek = file_seek_nowhere,
	.poll = counter_poll,
	.describe = counter_describe,
	.release = counter_release,
	.saved = &saved_eventfd,
};

static const struct saved_member counter_members[] = {
	SAVED_BOUNDED("count", struct eventfd, count, LARGEST_COUNT),
	SAVED_NUMBER("semaphore", struct eventfd, semaphore),
	{ 0 },
};

static void counter_save(void *object)
{
	const struct file *file = object;
	save_file_common(file);
	save_members(counter_members, file->data);
}

static void *counter_create(const struct record *record)
{
	struct eventfd *event = load_allocated(kalloc(sizeof(*event)));
	load_members(record, counter_members, event);
	struct file *file = load_anonymous_file(record, 0, &counter_ops, event);
	file->queue = &event->queue;
	return file;
}

SAVED_FILE_TYPE(saved_eventfd, "eventfd", .save = counter_save, .create = counter_create);

struct file *eventfd_new(uint32_t count, bool semaphore, uint32_t flags)
{
	AUTO_FREE struct eventfd *event = kalloc(sizeof(*event));
	struct file *file = event ? file_new_anonymous(0, "[eventfd]", &counter_ops, event, O_RDWR | flags) : NULL;
	if (!file)
		return NULL;
	event->count = count;
	event->semaphore = semaphore;
	file->queue = &TAKE(event)->queue;
	return file;
}

bool file_is_eventfd(const struct file *file)
{
	return file->ops == &counter_ops;
}

void eventfd_signal(struct file *file)
{
	struct eventfd *event = file->data;
	event->count += event->count < LARGEST_COUNT;
	waitq_wake(&event->queue, POLLIN);
}
