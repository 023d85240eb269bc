/* Each watched file has an item that waits on the file's queue. A wake-up only puts the item on the
 * ready list; what is reported is always asked of the file afresh. A level-triggered item goes back
 * on the list after a report, and leaves it when it is next found not to be ready.
 *
 * An epoll can watch another. Polls, wake-ups and the check for loops then recurse, but
 * never by more than MAX_NESTING, and a wake-up or a check passes through each epoll only once. */
#include "fs/epoll.h"

#include "fs/epoll_items.h"
#include "fs/ready.h"
#include "fs/saved/types.h"
#include "platform/base/alloc.h"
#include "platform/base/caller.h"

/* The most links in a chain of epolls, as on Linux. */
#define MAX_NESTING 4
#define ALLOWED_WITH_EXCLUSIVE (EPOLLIN | EPOLLOUT | POLL_TROUBLE | EPOLLET | EPOLLEXCLUSIVE | EPOLLWAKEUP)

struct sleeper {
	struct list node;
	struct caller *caller;
};

static struct item *item_of(struct tree_node *node)
{
	return tree_entry(node, struct item, node);
}

static struct item *first_item(const struct epoll *epoll)
{
	return item_of(tree_at_least(&epoll->items, 0));
}

static struct item *next_item(const struct item *item)
{
	return item_of(tree_next(&item->node));
}

static uint32_t poll_item(const struct item *item)
{
	return file_poll(item->target) & item->waiter.events;
}

/* Waking. */

/* One is enough: when it leaves events behind, it wakes the next. */
static bool wake_a_sleeper(struct epoll *epoll)
{
	struct sleeper *sleeper = list_first(&epoll->sleepers, struct sleeper, node);
	if (!sleeper)
		return false;
	list_remove(&sleeper->node);
	caller_wake(sleeper->caller);
	return true;
}

static void wake_pollers(struct epoll *epoll)
{
	static uint64_t wave;
	static int depth;
	if (depth == 0)
		wave++;
	if (epoll->last_wave == wave)
		return;
	epoll->last_wave = wave;
	depth++;
	waitq_wake(&epoll->queue, POLL_READABLE);
	depth--;
}

/* Returns whether a sleeper was woken. */
static bool make_ready(struct item *item)
{
	if (!list_linked(&item->ready_node))
		list_append(&item->epoll->ready, &item->ready_node);
	wake_pollers(item->epoll);
	return wake_a_sleeper(item->epoll);
}

static void item_wake(struct waiter *waiter, uint32_t events);

/* A queue is woken from first to last, so the nearest exclusive item ahead knows. */
static bool wake_was_served(const struct item *item, uint32_t events)
{
	for (struct list *node = item->waiter.node.prev; node != &item->target->queue->waiters; node = node->prev) {
		struct waiter *waiter = container_of(node, struct waiter, node);
		if (waiter->wake != item_wake || !(waiter->events & events))
			continue;
		const struct item *other = container_of(waiter, struct item, waiter);
		if (other->modes & EPOLLEXCLUSIVE)
			return other->wake_was_served;
	}
	return false;
}

static void item_wake(struct waiter *waiter, uint32_t events)
{
	struct item *item = container_of(waiter, struct item, waiter);
	bool exclusive = item->modes & EPOLLEXCLUSIVE && !(events & POLL_TROUBLE);
	item->wake_was_served = (exclusive && wake_was_served(item, events)) || make_ready(item);
}

/* Items. */

static void item_free(struct item *item)
{
	tree_remove(&item->epoll->items, &item->node);
	list_remove(&item->ready_node);
	list_remove(&item->hook.node);
	waitq_remove(&item->waiter);
	kfree(item);
}

static void target_closing(struct file_hook *hook, UNUSED struct file *file)
{
	item_free(container_of(hook, struct item, hook));
}

static struct item *find_item(const struct epoll *epoll, uint32_t fd, const struct file *target)
{
	struct item *item = item_of(tree_at_least(&epoll->items, fd));
	for (; item && item->node.key == fd; item = next_item(item))
		if (item->target == target)
			return item;
	return NULL;
}

void epoll_item_check(struct item *item)
{
	if (!list_linked(&item->ready_node) && poll_item(item))
		make_ready(item);
}

static void arm(struct item *item, struct abi_epoll_event event)
{
	item->waiter.events = (event.events & ~MODE_BITS) | POLL_TROUBLE;
	item->modes = event.events & MODE_BITS & ~EPOLLWAKEUP;
	item->data = event.data;
	epoll_item_check(item);
}

struct item *epoll_item_new(struct epoll *epoll, uint32_t fd, struct file *target)
{
	struct item *item = kalloc(sizeof(*item));
	if (!item)
		return NULL;
	item->epoll = epoll;
	item->target = target;
	item->hook.closing = target_closing;
	item->waiter.wake = item_wake;
	tree_insert(&epoll->items, &item->node, fd);
	list_append(&target->hooks, &item->hook.node);
	/* A restore can turn a stream into a regular file, which has no queue and is always ready. */
	if (target->queue)
		waitq_add(target->queue, &item->waiter);
	return item;
}

static int add_item(struct epoll *epoll, uint32_t fd, struct file *target, struct abi_epoll_event event)
{
	struct item *item = epoll_item_new(epoll, fd, target);
	if (!item)
		return -ENOMEM;
	arm(item, event);
	return 0;
}

/* Nesting. */

static uint64_t search;

/* The links in the longest chain down from an epoll; more than MAX_NESTING if one leads to `top`. */
static int links_below(struct epoll *epoll, const struct epoll *top)
{
	if (epoll == top)
		return MAX_NESTING + 1;
	if (epoll->last_search == search)
		return epoll->links;
	epoll->last_search = search;
	epoll->links = 0;
	for (struct item *item = first_item(epoll); item; item = next_item(item))
		if (file_is_epoll(item->target))
			epoll->links = max(links_below(item->target->data, top) + 1, epoll->links);
	return epoll->links;
}

static int links_above(struct epoll *epoll)
{
	if (epoll->last_search == search)
		return epoll->links;
	epoll->last_search = search;
	epoll->links = 0;
	list_for_each(&epoll->file->hooks, struct file_hook, hook, node)
		if (hook->closing == target_closing)
			epoll->links = max(links_above(container_of(hook, struct item, hook)->epoll) + 1, epoll->links);
	return epoll->links;
}

bool epoll_may_nest(struct epoll *outer, struct epoll *inner)
{
	search++;
	int below = links_below(inner, outer);
	search++;
	return links_above(outer) + 1 + below <= MAX_NESTING;
}

int epoll_control(struct file *file, int operation, uint32_t fd, struct file *target, struct abi_epoll_event event)
{
	if (!target->ops->poll || !target->queue)
		return -EPERM;
	if (!file_is_epoll(file) || file == target)
		return -EINVAL;
	if (event.events & EPOLLEXCLUSIVE &&
	    (operation == EPOLL_CTL_MOD || file_is_epoll(target) || event.events & ~ALLOWED_WITH_EXCLUSIVE))
		return -EINVAL;
	struct epoll *epoll = file->data;
	struct item *item = find_item(epoll, fd, target);
	switch (operation) {
	case EPOLL_CTL_ADD:
		if (file_is_epoll(target) && !epoll_may_nest(epoll, target->data))
			return -ELOOP;
		return item ? -EEXIST : add_item(epoll, fd, target, event);
	case EPOLL_CTL_MOD:
		if (!item || item->modes & EPOLLEXCLUSIVE)
			return item ? -EINVAL : -ENOENT;
		arm(item, event);
		return 0;
	case EPOLL_CTL_DEL:
		if (!item)
			return -ENOENT;
		item_free(item);
		return 0;
	default:
		return -EINVAL;
	}
}

/* Reporting. */

/* The first item that is really ready, and its events. Those before it leave the list. */
static struct item *first_ready(struct epoll *epoll, uint32_t *events)
{
	for (struct item *item; (item = list_first(&epoll->ready, struct item, ready_node));) {
		*events = poll_item(item);
		if (*events)
			return item;
		list_remove(&item->ready_node);
	}
	return NULL;
}

static int report(struct epoll *epoll, struct iter *to)
{
	struct list still_ready = { 0 };
	int count = 0, err = 0;
	uint32_t events;
	for (struct item *item; to->left && (item = first_ready(epoll, &events)); count++) {
		err = iter_put_all(to, &(struct abi_epoll_event){ events, item->data }, sizeof(struct abi_epoll_event));
		if (err < 0)
			break;
		list_remove(&item->ready_node);
		if (item->modes & EPOLLONESHOT)
			item->waiter.events = 0;
		else if (!(item->modes & EPOLLET))
			list_append(&still_ready, &item->ready_node);
	}
	/* At the back, so that a small buffer starves no item. */
	list_for_each(&still_ready, struct item, item, ready_node) {
		list_remove(&item->ready_node);
		list_append(&epoll->ready, &item->ready_node);
	}
	if (!list_empty(&epoll->ready))
		wake_a_sleeper(epoll);
	return count ?: err;
}

int epoll_collect(struct file *file, struct iter *to, nanos deadline)
{
	struct epoll *epoll = file->data;
	for (int err = deadline == 0 ? -ETIMEDOUT : 0;;) {
		/* Even after a failed sleep, since this task may have been the one chosen to wake. */
		int count = report(epoll, to);
		if (count || err < 0)
			return count || err == -ETIMEDOUT ? count : err;
		struct sleeper sleeper = { .caller = current };
		list_prepend(&epoll->sleepers, &sleeper.node);
		err = caller_sleep(deadline);
		list_remove(&sleeper.node);
	}
}

/* The file. */

static uint32_t epoll_poll(struct file *file)
{
	uint32_t events;
	return first_ready(file->data, &events) ? POLL_READABLE : 0;
}

static void epoll_describe(struct file *file, struct text *out)
{
	for (const struct item *item = first_item(file->data); item; item = next_item(item)) {
		const struct inode *inode = item->target->inode;
		text_printf(out, "tfd: %8lu events: %8x data: %16lx  pos:%ld ino:%lx sdev:%lx\n", item->node.key,
			    item->waiter.events | item->modes, item->data, item->target->offset, inode->ino,
			    inode->sb->dev);
	}
}

static void epoll_release(struct file *file)
{
	struct epoll *epoll = file->data;
	while (epoll->items.root)
		item_free(item_of(epoll->items.root)); /* NOLINT(clang-analyzer-unix.Malloc): it leaves the tree */
	kfree(epoll);
}

const struct file_ops epoll_ops = {
	.seek = file_seek_nowhere,
	.poll = epoll_poll,
	.describe = epoll_describe,
	.release = epoll_release,
	.saved = &saved_epoll,
};

bool file_is_epoll(const struct file *file)
{
	return file->ops == &epoll_ops;
}

struct file *epoll_new(void)
{
	AUTO_FREE struct epoll *epoll = kalloc(sizeof(*epoll));
	struct file *file = epoll ? file_new_anonymous(0, "[eventpoll]", &epoll_ops, epoll, O_RDWR) : NULL;
	if (!file)
		return NULL;
	epoll->file = file;
	file->queue = &TAKE(epoll)->queue;
	return file;
}
