/* Waiting for one file or for many. Poll ops keep the kernel lock, so nothing can change between
 * a look at the files and the sleep, and a call that finds one ready joins no queue. */
#include "fs/ready.h"

#include "fs/fdtable.h"
#include "platform/base/caller.h"

uint32_t file_poll(struct file *file)
{
	return file->ops->poll ? file->ops->poll(file) : POLL_READABLE | POLL_WRITABLE;
}

int file_wait(struct file *file, uint32_t events, nanos deadline)
{
	return file->queue ? waitq_wait(file->queue, events | POLL_TROUBLE, deadline) : 0;
}

static int scan(const struct fdtable *table, struct poll_entry *entries, uint32_t count)
{
	int ready = 0;
	for (struct poll_entry *entry = entries; entry < entries + count; entry++) {
		AUTO(file) *file = fdtable_get(table, entry->fd);
		if (file)
			entry->found = file_poll(file) & entry->wanted;
		else
			entry->found = entry->fd < 0 ? 0 : POLLNVAL;
		ready += entry->found != 0;
	}
	return ready;
}

static int sleep_on_all(const struct fdtable *table, struct poll_entry *entries, uint32_t count, nanos deadline)
{
	for (struct poll_entry *entry = entries; entry < entries + count; entry++) {
		entry->watched = fdtable_get(table, entry->fd);
		entry->waiter = (struct waiter){ 0 };
		if (entry->watched && entry->watched->queue)
			waitq_add_caller(entry->watched->queue, &entry->waiter, entry->wanted);
	}
	int err = caller_sleep(deadline);
	for (struct poll_entry *entry = entries; entry < entries + count; entry++) {
		waitq_remove(&entry->waiter);
		file_unref(entry->watched);
	}
	return err;
}

int poll_descriptors(const struct fdtable *table, struct poll_entry *entries, uint32_t count, nanos deadline)
{
	for (bool expired = deadline == 0;; expired = sleep_on_all(table, entries, count, deadline) == -ETIMEDOUT) {
		int ready = scan(table, entries, count);
		if (ready)
			return ready;
		if (current->interrupted)
			return -ERESTARTNOHAND;
		if (expired)
			return 0;
	}
}
