/* Tells watchers, as inotify's, of changes to files. Events are IN_* bits.
 * Nothing here sleeps. */
#pragma once

#include <sys/inotify.h>

#include "fs/path.h"

struct notice {
	uint32_t events, cookie;
	const char *name; /* of an entry in the watched folder, or NULL for the watched file itself */
	bool deleted; /* it came through a name that is gone */
};

struct watch {
	struct inode *inode; /* owns a reference */
	struct list node, all_node;
	/* May end this watch, but no other. */
	void (*deliver)(struct watch *watch, const struct notice *notice);
};

void watch_start(struct watch *watch, struct inode *inode);
void watch_stop(struct watch *watch);

/* Passes on a notice as it is. IN_Q_OVERFLOW says that some were lost. */
void notify_watchers(struct inode *inode, const struct notice *notice);

/* Something was done to the file at `path`: tells its watchers and its folder's. */
void notify_path(const struct path *path, uint32_t events);
/* Tells only the inode's own watchers. */
void notify_inode(struct inode *inode, uint32_t events);
/* One of the inode's names is no longer in use. If it has no links left, it is gone for its watchers. */
void notify_if_gone(struct inode *inode);
/* The name `dentry` of `inode` came or went: tells the folder's watchers. */
void notify_entry(const struct dentry *dentry, struct inode *inode, uint32_t events, uint32_t cookie);
/* The file system's last mount is gone. */
void notify_unmount(const struct superblock *sb);
