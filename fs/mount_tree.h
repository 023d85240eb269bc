/* A mount, as the rest of the VFS sees it. */
#pragma once

#include "fs/dentry.h"
#include "fs/mount.h"

struct mount {
	struct ref ref; /* one is the tree's, while it is attached */
	uint32_t id;
	uint32_t flags; /* MOUNT_* */
	uint32_t locked_flags; /* those that a guest may not clear */
	bool locked; /* a guest may not uncover what it covers */
	bool sealed; /* it was detached along with a locked mount on it, so it shows no names any more */
	uint64_t writers; /* files that are open for writing */
	struct dentry *root;
	struct path point; /* what it covers; zeroed for the root and once it is detached */
	struct list point_node;
	struct list node; /* in all_mounts, until it is detached */
	char *source;
	struct mount *copy; /* meaningful only during mount_copy() */
};

/* The oldest first, so each comes after the one that it stands on. */
extern struct list all_mounts;

/* The mount of the files that are in no folder. It is never freed. */
extern struct mount anonymous_mount;

static inline struct mount *mount_ref(struct mount *mount)
{
	if (mount)
		ref_get(&mount->ref);
	return mount;
}

void mount_unref(struct mount *mount);
DEFINE_AUTO(mount, mount_unref)

/* The top of the mounts that cover `path`, or `path` itself. Borrowed. */
struct path mount_descend(struct path path);
/* The place whose parent is the parent of `path`: itself, or what the mounts there cover. It stops at
 * `root`. Borrowed. */
struct path mount_ascend(struct path path, const struct path *root);
