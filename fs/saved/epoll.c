/* Saves epolls. The ready list is saved as it stands, since an edge that it holds cannot be asked for again. */
#include "fs/epoll_items.h"
#include "fs/saved/types.h"
#include "platform/base/alloc.h"

static const struct saved_member item_members[] = {
	SAVED_NUMBER("events", struct item, waiter.events),
	SAVED_NUMBER("modes", struct item, modes),
	SAVED_NUMBER("data", struct item, data),
	{ 0 },
};

static void save_item(const struct item *item)
{
	save_begin("item");
	save_uint("fd", item->node.key);
	save_file_link("file", item->target);
	save_members(item_members, item);
	save_uint("ready", list_linked(&item->ready_node));
	save_end();
}

static void save_epoll(void *object)
{
	const struct file *file = object;
	const struct epoll *epoll = file->data;
	save_file_common(file);
	list_for_each(&epoll->ready, struct item, item, ready_node)
		save_item(item);
	for (struct tree_node *node = tree_at_least(&epoll->items, 0); node; node = tree_next(node)) {
		const struct item *item = container_of(node, struct item, node);
		if (!list_linked(&item->ready_node))
			save_item(item);
	}
}

static void *create_epoll(const struct record *record)
{
	struct epoll *epoll = load_allocated(kalloc(sizeof(*epoll)));
	epoll->file = load_anonymous_file(record, 0, &epoll_ops, epoll);
	epoll->file->queue = &epoll->queue;
	return epoll->file;
}

/* Before the last step, in which files wake their queues for what the restore has changed. */
static void link_epoll(const struct record *record, void *object)
{
	struct epoll *epoll = ((struct file *)object)->data;
	load_each(record, "item", group) {
		struct file *target = load_object(group, "file", "file");
		LOAD_CHECK(!file_is_epoll(target) || epoll_may_nest(epoll, target->data));
		struct item *item = load_allocated(epoll_item_new(epoll, load_uint(group, "fd", UINT32_MAX), target));
		load_members(group, item_members, item);
		if (load_uint(group, "ready", true))
			list_append(&epoll->ready, &item->ready_node);
	}
}

/* Nothing will ever wake an item whose stream has become a regular file. */
static void finish_epoll(UNUSED const struct record *record, void *object)
{
	const struct epoll *epoll = ((struct file *)object)->data;
	for (struct tree_node *node = tree_at_least(&epoll->items, 0); node; node = tree_next(node)) {
		struct item *item = container_of(node, struct item, node);
		if (!item->target->queue)
			epoll_item_check(item);
	}
}

SAVED_FILE_TYPE(saved_epoll, "epoll", .save = save_epoll, .create = create_epoll, .link = link_epoll,
		.finish = finish_epoll);
