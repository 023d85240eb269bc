/* Passes events to the watches of an inode and of its folder. */
#include "fs/notify.h"

#include "fs/dentry.h"
#include "fs/host/watch.h"
#include "fs/notes.h"
#include "fs/offers.h"

#define NAME_EVENTS (IN_CREATE | IN_DELETE | IN_MOVE)

static struct list all_watches;

void watch_start(struct watch *watch, struct inode *inode)
{
	files_settle_offers();
	watch->inode = inode_ref(inode);
	list_append(&inode->watches, &watch->node);
	list_append(&all_watches, &watch->all_node);
}

void watch_stop(struct watch *watch)
{
	list_remove(&watch->node);
	list_remove(&watch->all_node);
	if (list_empty(&watch->inode->watches))
		shared_watch_stop(watch->inode);
	inode_unref(TAKE(watch->inode));
}

void notify_watchers(struct inode *inode, const struct notice *notice)
{
	list_for_each(&inode->watches, struct watch, watch, node)
		watch->deliver(watch, notice);
}

static void update_offers(struct inode *inode, struct inode *subject, uint32_t events)
{
	inode_cancel_offer(subject);
	if (events & NAME_EVENTS)
		inode_cancel_offer(inode);
	if (S_ISDIR(subject->mode) && (events & (IN_DELETE | IN_MOVED_FROM | IN_ATTRIB)))
		folders_cancel_offers();
	if ((events & IN_ATTRIB) && !subject->nlink && subject->opens)
		files_settle_offers();
}

/* Something that a guest did to `subject`. What the host has seen comes first, so that the order holds. */
static void deliver(struct inode *inode, struct inode *subject, const struct notice *notice)
{
	update_offers(inode, subject, notice->events);
	if (list_empty(&inode->watches))
		return;
	if (shared_watch_started(inode)) {
		shared_watch_flush();
		bool passes_host_by = notice->events & IN_MODIFY && !S_ISREG(subject->mode);
		if (notice->events & HOST_REPORTED_EVENTS && !passes_host_by)
			return;
	}
	notify_watchers(inode, notice);
}

static uint32_t with_type(const struct inode *inode, uint32_t events)
{
	bool about_itself = events & (IN_DELETE_SELF | IN_MOVE_SELF);
	return S_ISDIR(inode->mode) && !about_itself ? events | IN_ISDIR : events;
}

void notify_path(const struct path *path, uint32_t events)
{
	const struct dentry *dentry = path->dentry;
	struct notice notice = { .events = with_type(dentry->inode, events), .deleted = dentry_is_deleted(dentry) };
	if (events & (IN_MODIFY | IN_ATTRIB))
		note_file(events & IN_MODIFY ? NOTE_MODIFIED : NOTE_ATTRIBUTES, dentry);
	if (dentry->parent) {
		notice.name = dentry->name;
		deliver(dentry->parent->inode, dentry->inode, &notice);
		notice.name = NULL;
	}
	deliver(dentry->inode, dentry->inode, &notice);
}

void notify_inode(struct inode *inode, uint32_t events)
{
	deliver(inode, inode, &(struct notice){ .events = with_type(inode, events) });
}

void notify_if_gone(struct inode *inode)
{
	if (inode->nlink == 0)
		notify_watchers(inode, &(struct notice){ .events = IN_DELETE_SELF });
}

void notify_entry(const struct dentry *dentry, struct inode *inode, uint32_t events, uint32_t cookie)
{
	if (events & (IN_CREATE | IN_DELETE))
		note_file(events & IN_CREATE ? NOTE_CREATED : NOTE_DELETED, dentry);
	deliver(dentry->parent->inode, inode,
		&(struct notice){ .events = with_type(inode, events), .cookie = cookie, .name = dentry->name });
}

void notify_unmount(const struct superblock *sb)
{
	list_for_each(&all_watches, struct watch, watch, all_node) {
		if (watch->inode->sb == sb)
			watch->deliver(watch, &(struct notice){ .events = with_type(watch->inode, IN_UNMOUNT) });
	}
}
