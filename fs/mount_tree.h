/* A mount, as the rest of the VFS sees it. */
#pragma once

#include "fs/dentry.h"
#include "fs/mount.h"

struct mount {
	struct ref ref; /* one is the tree's, while it is attached */
	uint32_t id;
	struct mount_namespace *space; /* borrowed; NULL once it is detached */
	uint32_t flags; /* MOUNT_* */
	uint32_t locked_flags; /* those that a guest may not clear */
	bool locked; /* a guest may not uncover what it covers */
	bool from_sandbox; /* no guest made it */
	bool unbindable;
	bool sealed; /* it was detached along with a locked mount on it, so it shows no names any more */
	uint64_t writers; /* files that are open for writing */
	struct dentry *root;
	struct path point; /* what it covers; zeroed for the root and once it is detached */
	struct list point_node;
	struct list children, sibling_node;
	struct list node; /* in all_mounts, until it is detached */
	char *source;
	struct mount *copy; /* meaningful only right after mount_copy_tree() */
};

/* Of every namespace, the oldest first. */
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

/* Both make a mount that is in no place yet, with one reference. */
MUST_USE struct mount *mount_new(struct dentry *root, const char *source, uint32_t flags);
MUST_USE int mount_new_in(struct mount_namespace *space, struct dentry *root, const char *source, uint32_t flags,
			  struct mount **out);
/* Counts a mount that is in no namespace as one of `space`. */
void mount_enlist(struct mount *mount, struct mount_namespace *space);
/* Takes a mount, with all on it, off its place, and returns that place. */
MUST_USE struct path mount_lift(struct mount *mount);
void mount_place(struct mount *mount, const struct path *at);
/* Takes it and all on it out of their namespace, and apart. */
void mount_detach_tree(struct mount *top);

enum mount_copying {
	COPY_ONE,
	COPY_BINDABLE,
	COPY_ALL,
	COPY_ALL_AND_LOCK,
};

/* Copies what shows at `from` into `space`, in no place yet. `*out` is the tree's reference. */
MUST_USE int mount_copy_tree(const struct path *from, struct mount_namespace *space, enum mount_copying how,
			     struct mount **out);
void mount_namespace_release(struct namespace_base *base);
/* The namespace of a mount, or a new one around a mount that mount_root() has just made. */
MUST_USE struct mount_namespace *mount_namespace_get(struct mount *mount);

/* Whether a mount forbids removing or renaming the name. Those of other namespaces do not, or any user
 * could pin another's files. */
bool mounts_pin(const struct path *path);
/* Detaches all that covers a name that was removed. */
void mounts_evict(struct dentry *dentry);
