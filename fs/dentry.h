/* The name cache, private to the VFS. A dentry is what one name in one folder leads to: an inode,
 * or nothing. Each holds a reference to its parent, so the names of all that is in use are known.
 * Unused ones are kept, up to a bound, until memory is short. Nothing here sleeps. */
#pragma once

#include "fs/inode.h"
#include "platform/base/hash.h"

struct dentry {
	struct hash_node node;
	uint64_t users;
	struct dentry *parent; /* NULL for the root of a file system */
	struct inode *inode; /* NULL for "no such name"; never changes while a path holds it */
	char *name;
	uint32_t length;
	bool cached; /* a lookup finds it */
	bool removed; /* by a guest; one that the host replaced is only no longer cached */
	struct list mounts; /* those that cover it, of mount.point_node */
	struct list children, sibling_node;
	struct list unused_node;
	char first_name[];
};

/* One that no lookup finds. `parent` may be NULL. It takes its own references. */
MUST_USE struct dentry *dentry_new(struct dentry *parent, const char *name, struct inode *inode);
struct dentry *dentry_ref(struct dentry *dentry);
void dentry_unref(struct dentry *dentry);
DEFINE_AUTO(dentry, dentry_unref)

/* Asks the cache and then the file system. `name` need not be terminated. A missing name is no
 * error: it gives a dentry without an inode. */
MUST_USE int dentry_lookup(struct dentry *dir, const char *name, size_t length, struct dentry **out);
bool dentry_is_known(const struct dentry *dir, const char *name, size_t length);

/* Lets lookups find one that dentry_new() made. Its name must not be known. */
void dentry_enter(struct dentry *dentry);
/* Records that the name is gone. */
void dentry_remove(struct dentry *dentry);
/* Records a rename. It takes `name`, which is from kalloc. */
void dentry_move(struct dentry *dentry, struct dentry *parent, char *name);
/* Drops the unused dentries below `top`, and so their hold on inodes. */
void dentry_prune(struct dentry *top);

/* Whether it is `top` or lies below it. */
bool dentry_is_within(const struct dentry *dentry, const struct dentry *top);

/* Whether its name no longer leads to it. */
static inline bool dentry_is_deleted(const struct dentry *dentry)
{
	return dentry->parent && !dentry->cached;
}

static inline bool dentry_is_covered(const struct dentry *dentry)
{
	return !list_empty(&dentry->mounts);
}
