/* Passes transfers and wake-ups between a restored stream and the file that now serves it. */
#include "fs/relay.h"

#include "fs/ready.h"

static void pass_on(struct waiter *waiter, uint32_t events)
{
	waitq_wake(container_of(waiter, struct relay, waiter)->queue, events);
}

void relay_start(struct relay *relay, struct file *file, struct waitq *queue)
{
	relay_stop(relay);
	*relay = (struct relay){ file_ref(file), { .events = ANY_EVENT, .wake = pass_on }, queue };
	if (file && file->queue)
		waitq_add(file->queue, &relay->waiter);
	waitq_wake(queue, relay_poll(relay));
}

void relay_stop(struct relay *relay)
{
	waitq_remove(&relay->waiter);
	relay->queue = NULL;
	file_unref(TAKE(relay->file));
}

int64_t relay_read(struct relay *relay, struct iter *to)
{
	struct file *file = relay->file;
	return file ? file->ops->read(file, to, &file->offset) : 0;
}

int64_t relay_write(struct relay *relay, struct iter *from)
{
	struct file *file = relay->file;
	if (file)
		return file->ops->write(file, from, &file->offset, false);
	size_t length = from->left;
	iter_skip(from, length);
	return (int64_t)length;
}

uint32_t relay_poll(const struct relay *relay)
{
	return relay->file ? file_poll(relay->file) : POLL_READABLE | POLL_WRITABLE;
}
