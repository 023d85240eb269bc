/* Tells watchers, as inotify's, of the changes that guests make. Events are IN_* bits.
 * Nothing here sleeps. */
#pragma once

#include <sys/inotify.h>

#include "fs/path.h"

struct notice {
	uint32_t events, cookie;
	const char *name; /* of an entry in the watched folder, or NULL for the watched file itself */
	bool deleted; /* it came through a name that is gone */
};

/* On an inode's list of watches. It holds a reference to the inode. */
struct watch {
	struct list node;
	/* May end this watch, but no other. */
	void (*deliver)(struct watch *watch, const struct notice *notice);
};

/* Something was done to the file at `path`: tells its watchers and its folder's. */
void notify_path(const struct path *path, uint32_t events);
/* Tells only the inode's own watchers. */
void notify_inode(struct inode *inode, uint32_t events);
/* The name `dentry` of `inode` came or went: tells the folder's watchers. */
void notify_entry(const struct dentry *dentry, const struct inode *inode, uint32_t events, uint32_t cookie);
