/* Passes events to the watches of an inode and of its folder. */
#include "fs/notify.h"

#include "fs/dentry.h"

static struct list all_watches;

void watch_start(struct watch *watch, struct inode *inode)
{
	watch->inode = inode_ref(inode);
	list_append(&inode->watches, &watch->node);
	list_append(&all_watches, &watch->all_node);
}

void watch_stop(struct watch *watch)
{
	list_remove(&watch->node);
	list_remove(&watch->all_node);
	inode_unref(TAKE(watch->inode));
}

static void deliver(struct inode *inode, const struct notice *notice)
{
	list_for_each(&inode->watches, struct watch, watch, node)
		watch->deliver(watch, notice);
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
	if (dentry->parent) {
		notice.name = dentry->name;
		deliver(dentry->parent->inode, &notice);
		notice.name = NULL;
	}
	deliver(dentry->inode, &notice);
}

void notify_inode(struct inode *inode, uint32_t events)
{
	deliver(inode, &(struct notice){ .events = with_type(inode, events) });
}

void notify_if_gone(struct inode *inode)
{
	if (inode->nlink == 0)
		notify_inode(inode, IN_DELETE_SELF);
}

void notify_entry(const struct dentry *dentry, const struct inode *inode, uint32_t events, uint32_t cookie)
{
	deliver(dentry->parent->inode,
		&(struct notice){ .events = with_type(inode, events), .cookie = cookie, .name = dentry->name });
}

void notify_unmount(const struct superblock *sb)
{
	list_for_each(&all_watches, struct watch, watch, all_node) {
		if (watch->inode->sb == sb)
			watch->deliver(watch, &(struct notice){ .events = with_type(watch->inode, IN_UNMOUNT) });
	}
}
