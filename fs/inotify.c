/* An inotify instance: numbered watches, and the queue of their events. */
#include "fs/inotify.h"

#include <string.h>
#include <sys/ioctl.h>

#include "fs/host/watch.h"
#include "fs/inotify_queue.h"
#include "fs/notify.h"
#include "fs/saved/types.h"
#include "platform/base/alloc.h"
#include "platform/base/tree.h"

#define KEPT_BITS (IN_ALL_EVENTS | IN_ONESHOT | IN_EXCL_UNLINK)
/* The events that come through an open file, and so still can after its name is gone. */
#define FILE_EVENTS (IN_ACCESS | IN_MODIFY | IN_OPEN | IN_CLOSE)

static unsigned instance_count;

static size_t event_size(const struct event *event)
{
	return sizeof(event->head) + event->head.name_size;
}

static void enqueue(struct inotify *inotify, struct event *event)
{
	list_append(&inotify->events, &event->node);
	inotify->event_count++;
	inotify->event_bytes += event_size(event);
	waitq_wake(&inotify->queue, POLLIN | POLLRDNORM);
}

void inotify_report_overflow(struct inotify *inotify)
{
	if (!list_linked(&inotify->overflow.node))
		enqueue(inotify, &inotify->overflow);
}

static void discard(struct inotify *inotify, struct event *event)
{
	list_remove(&event->node);
	inotify->event_count--;
	inotify->event_bytes -= event_size(event);
	if (event != &inotify->overflow)
		kfree(event);
}

static bool repeats_last(const struct inotify *inotify, const struct abi_inotify_event *head, const char *name)
{
	const struct event *last = list_last(&inotify->events, struct event, node);
	return last && memcmp(&last->head, head, sizeof(*head)) == 0 &&
	       (!name || strcmp((const char *)(last + 1), name) == 0);
}

void inotify_report(struct inotify *inotify, struct abi_inotify_event head, const char *name)
{
	size_t size = name ? strlen(name) + 1 : 0;
	head.name_size = align_up(size, sizeof(head));
	if (repeats_last(inotify, &head, name))
		return;
	struct event *event =
		inotify->event_count < INOTIFY_MAX_EVENTS ? kalloc(sizeof(*event) + head.name_size) : NULL;
	if (event) {
		event->head = head;
		memcpy(event + 1, name ?: "", size);
		enqueue(inotify, event);
	} else {
		inotify_report_overflow(inotify);
	}
}

static void report(const struct inotify_watch *watch, const struct notice *notice)
{
	struct abi_inotify_event head = { (int32_t)watch->node.key, notice->events, notice->cookie, 0 };
	inotify_report(watch->inotify, head, notice->name);
}

static void free_watch(struct inotify_watch *watch)
{
	tree_remove(&watch->inotify->watches, &watch->node);
	watch_stop(&watch->watch);
	kfree(watch);
}

static void end_watch(struct inotify_watch *watch)
{
	report(watch, &(struct notice){ .events = IN_IGNORED });
	free_watch(watch);
}

static void deliver(struct watch *base, const struct notice *notice)
{
	struct inotify_watch *watch = container_of(base, struct inotify_watch, watch);
	if (notice->events & IN_Q_OVERFLOW)
		inotify_report_overflow(watch->inotify);
	uint32_t wanted = (watch->mask & IN_ALL_EVENTS) | IN_UNMOUNT;
	if (notice->deleted && (watch->mask & IN_EXCL_UNLINK))
		wanted &= ~FILE_EVENTS;
	bool reported = notice->events & wanted;
	if (reported)
		report(watch, notice);
	if ((reported && (watch->mask & IN_ONESHOT)) || (notice->events & (IN_DELETE_SELF | IN_UNMOUNT)))
		end_watch(watch);
}

static struct inotify_watch *watch_on(const struct inotify *inotify, struct inode *inode)
{
	list_for_each(&inode->watches, struct watch, base, node) {
		struct inotify_watch *watch = container_of(base, struct inotify_watch, watch);
		if (base->deliver == deliver && watch->inotify == inotify)
			return watch;
	}
	return NULL;
}

static struct inotify_watch *watch_from(const struct inotify *inotify, uint64_t number)
{
	return tree_entry(tree_at_least(&inotify->watches, number), struct inotify_watch, node);
}

int inotify_watch(struct file *file, struct inode *inode, uint32_t mask)
{
	struct inotify *inotify = file->data;
	struct inotify_watch *watch = watch_on(inotify, inode);
	if (watch && (mask & IN_MASK_CREATE))
		return -EEXIST;
	if (!watch) {
		if (inotify->last_number == INT32_MAX)
			return -ENOSPC;
		watch = kalloc(sizeof(*watch));
		int err = watch ? shared_watch_start(inode) : -ENOMEM;
		if (err < 0) {
			kfree(watch);
			return err;
		}
		watch->watch.deliver = deliver;
		watch->inotify = inotify;
		watch_start(&watch->watch, inode);
		tree_insert(&inotify->watches, &watch->node, ++inotify->last_number);
	}
	watch->mask = (mask & IN_MASK_ADD ? watch->mask : 0) | (mask & KEPT_BITS);
	return (int)watch->node.key;
}

int inotify_unwatch(struct file *file, int32_t number)
{
	struct inotify *inotify = file->data;
	struct tree_node *node = tree_find(&inotify->watches, number);
	if (!node)
		return -EINVAL;
	end_watch(container_of(node, struct inotify_watch, node));
	return 0;
}

static int64_t inotify_read(struct file *file, struct iter *to, int64_t *offset UNUSED)
{
	struct inotify *inotify = file->data;
	int64_t done = 0;
	list_for_each(&inotify->events, struct event, event, node) {
		size_t size = event_size(event);
		int err = size > to->left ? -EINVAL : iter_put_all(to, &event->head, size);
		if (err < 0)
			return done ?: err;
		done += (int64_t)size;
		discard(inotify, event);
	}
	return done ?: -EAGAIN;
}

static uint32_t inotify_poll(struct file *file)
{
	const struct inotify *inotify = file->data;
	return inotify->event_count ? POLLIN | POLLRDNORM : 0;
}

static int64_t inotify_ioctl(struct file *file, uint32_t command, const struct ioctl_arg *arg)
{
	const struct inotify *inotify = file->data;
	int32_t bytes = (int32_t)inotify->event_bytes;
	return command == FIONREAD ? ioctl_put(arg, &bytes, sizeof(bytes)) : -ENOTTY;
}

static void inotify_describe(struct file *file, struct text *out)
{
	const struct inotify *inotify = file->data;
	for (struct inotify_watch *watch = watch_from(inotify, 0); watch;
	     watch = watch_from(inotify, watch->node.key + 1))
		text_printf(out, "inotify wd:%lx ino:%lx sdev:%lx mask:%x ignored_mask:0\n", watch->node.key,
			    watch->watch.inode->ino, watch->watch.inode->sb->dev, watch->mask);
}

static void inotify_release(struct file *file)
{
	struct inotify *inotify = file->data;
	for (struct inotify_watch *watch; (watch = watch_from(inotify, 0));)
		free_watch(watch);
	list_for_each(&inotify->events, struct event, event, node)
		discard(inotify, event);
	kfree(inotify);
	instance_count--;
}

const struct file_ops inotify_ops = {
	.read = inotify_read,
	.seek = file_seek_nowhere,
	.poll = inotify_poll,
	.ioctl = inotify_ioctl,
	.describe = inotify_describe,
	.release = inotify_release,
	.saved = &saved_inotify,
};

bool file_is_inotify(const struct file *file)
{
	return file->ops == &inotify_ops;
}

void inotify_start(struct file *file)
{
	struct inotify *inotify = file->data;
	inotify->overflow.head = (struct abi_inotify_event){ .number = -1, .events = IN_Q_OVERFLOW };
	file->queue = &inotify->queue;
	instance_count++;
}

int inotify_new(uint32_t flags, struct file **out)
{
	if (instance_count >= INOTIFY_MAX_INSTANCES)
		return -EMFILE;
	struct inotify *inotify = kalloc(sizeof(*inotify));
	struct file *file = inotify ? file_new_anonymous(0, "inotify", &inotify_ops, inotify, O_RDONLY | flags) : NULL;
	if (!file) {
		kfree(inotify);
		return -ENOMEM;
	}
	inotify_start(file);
	*out = file;
	return 0;
}
