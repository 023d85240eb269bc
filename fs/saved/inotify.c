/* Saves inotify instances, with their watches and the events that have not been read. */
#include "fs/inotify_queue.h"
#include "fs/saved/types.h"
#include "platform/base/alloc.h"

static const struct saved_member event_members[] = {
	SAVED_NUMBER("number", struct abi_inotify_event, number),
	SAVED_NUMBER("events", struct abi_inotify_event, events),
	SAVED_NUMBER("cookie", struct abi_inotify_event, cookie),
	{ 0 },
};

static void inotify_save(void *object)
{
	const struct file *file = object;
	const struct inotify *inotify = file->data;
	save_file_common(file);
	save_uint("last-number", inotify->last_number);
	for (struct tree_node *node = tree_at_least(&inotify->watches, 0); node; node = tree_next(node)) {
		const struct inotify_watch *watch = container_of(node, struct inotify_watch, node);
		save_begin("watch");
		save_uint("number", node->key);
		save_inode("inode", watch->watch.inode);
		save_uint("mask", watch->mask);
		save_end();
	}
	list_for_each(&inotify->events, struct event, event, node) {
		save_begin("event");
		save_members(event_members, &event->head);
		save_string("name", event->head.name_size ? (const char *)(event + 1) : NULL);
		save_end();
	}
}

/* They come in the order of their numbers, and each is given the one after the last. */
static void load_watch(const struct record *group, struct file *file)
{
	struct inotify *inotify = file->data;
	int32_t number = (int32_t)load_uint(group, "number", INT32_MAX);
	LOAD_CHECK(number > inotify->last_number);
	inotify->last_number = number - 1;
	uint32_t mask = load_uint(group, "mask", UINT32_MAX) | IN_MASK_CREATE;
	int err = inotify_watch(file, load_object(group, "inode", "inode"), mask);
	if (err == -ENOSPC)
		load_fail("the host allows no more inotify watches; raise fs.inotify.max_user_watches");
	load_must(err);
}

static void load_event(const struct record *group, struct inotify *inotify)
{
	struct abi_inotify_event head = { 0 };
	load_members(group, event_members, &head);
	if (head.number < 0)
		inotify_report_overflow(inotify);
	else
		inotify_report(inotify, head, load_string(group, "name", NAME_MAX));
}

static void *inotify_create(const struct record *record)
{
	struct inotify *inotify = load_allocated(kalloc(sizeof(*inotify)));
	struct file *file = load_anonymous_file(record, 0, &inotify_ops, inotify);
	inotify_start(file);
	load_each(record, "event", group)
		load_event(group, inotify);
	load_each(record, "watch", group)
		load_watch(group, file);
	inotify->last_number = max(inotify->last_number, (int32_t)load_uint(record, "last-number", INT32_MAX));
	return file;
}

SAVED_FILE_TYPE(saved_inotify, "inotify", .save = inotify_save, .create = inotify_create);
