/* The tree of mounts. */
#include "fs/mount_tree.h"
#include "fs/notify.h"
#include "platform/base/alloc.h"

/* Bounds the time that a walk spends among stacked mounts. */
#define MAX_MOUNTS 4096

struct mount anonymous_mount = { .ref = { 1 }, .id = 1 };

struct list all_mounts;
static uint32_t mount_count;

static struct mount *mount_new(struct dentry *root, const char *source, uint32_t flags)
{
	static uint32_t last_id = 1;
	AUTO_FREE struct mount *mount = kalloc(sizeof(*mount));
	if (!mount)
		return NULL;
	mount->source = kstrdup(source);
	if (!mount->source)
		return NULL;
	ref_init(&mount->ref);
	mount->id = ++last_id;
	mount->flags = flags & MOUNT_RESTRICTIONS;
	mount->locked = !(flags & MOUNT_BY_GUEST);
	mount->locked_flags = mount->locked ? mount->flags : 0;
	mount->root = dentry_ref(root);
	root->inode->sb->mounts++;
	list_append(&all_mounts, &mount->node);
	mount_count++;
	return TAKE(mount);
}

/* Drops what would keep its inodes, and so its memory, after the last mount. */
static void forget_file_system(struct dentry *dentry)
{
	notify_unmount(dentry->inode->sb);
	while (dentry->parent)
		dentry = dentry->parent;
	dentry_prune(dentry);
}

void mount_unref(struct mount *mount)
{
	if (!mount || !ref_put(&mount->ref))
		return;
	list_remove(&mount->node);
	mount_count--;
	if (--mount->root->inode->sb->mounts == 0)
		forget_file_system(mount->root);
	dentry_unref(mount->root);
	kfree(mount->source);
	kfree(mount);
}

uint32_t mount_id(const struct mount *mount)
{
	return mount->id;
}

static struct mount *mount_on(const struct path *path)
{
	list_for_each(&path->dentry->mounts, struct mount, mount, point_node) {
		if (mount->point.mount == path->mount)
			return mount;
	}
	return NULL;
}

struct path mount_descend(struct path path)
{
	for (struct mount *mount; (mount = mount_on(&path));)
		path = (struct path){ mount, mount->root };
	return path;
}

struct path mount_ascend(struct path path, const struct path *root)
{
	while (path.dentry == path.mount->root && path.mount->point.mount && !path_equal(&path, root))
		path = path.mount->point;
	return path;
}

/* Mounts of one inode share their dentries, so that each sees the changes made through the others. */
static struct dentry *root_dentry_get(struct inode *root)
{
	list_for_each(&all_mounts, struct mount, mount, node) {
		if (mount->root->inode == root)
			return dentry_ref(mount->root);
	}
	return dentry_new(NULL, "", root);
}

int mount_root(struct inode *root, const char *source, uint32_t flags, struct path *out)
{
	AUTO(dentry) *dentry = root_dentry_get(root);
	struct mount *mount = dentry ? mount_new(dentry, source, flags) : NULL;
	if (!mount)
		return -ENOMEM;
	*out = (struct path){ mount, TAKE(dentry) };
	return 0;
}

static bool is_in_tree(const struct mount *mount)
{
	return list_linked(&mount->node);
}

/* `*out` is borrowed from the tree. */
static int attach(const struct path *at, struct dentry *root, const char *source, uint32_t flags, struct mount **out)
{
	struct path top = mount_descend(*at);
	if (!is_in_tree(top.mount))
		return -EINVAL;
	if (dentry_is_deleted(top.dentry))
		return -ENOENT;
	if (S_ISDIR(root->inode->mode) != S_ISDIR(top.dentry->inode->mode))
		return -ENOTDIR;
	if (mount_count >= MAX_MOUNTS)
		return -ENOSPC;
	struct mount *mount = mount_new(root, source, flags);
	if (!mount)
		return -ENOMEM;
	mount->point = path_copy(&top);
	list_append(&top.dentry->mounts, &mount->point_node);
	*out = mount;
	return 0;
}

int mount_attach(const struct path *at, struct inode *root, const char *source, uint32_t flags)
{
	AUTO(dentry) *dentry = root_dentry_get(root);
	struct mount *mount;
	return dentry ? attach(at, dentry, source, flags, &mount) : -ENOMEM;
}

int mount_bind(const struct path *at, const struct path *from, uint32_t flags)
{
	struct mount *mount;
	return is_in_tree(from->mount) ? attach(at, from->dentry, from->mount->source, flags, &mount) : -EINVAL;
}

/* Whether it is attached at `place` or below it, directly or on other mounts. */
static bool is_below(const struct mount *mount, const struct path *place)
{
	while (mount->point.mount && mount->point.mount != place->mount)
		mount = mount->point.mount;
	return mount->point.mount && dentry_is_within(mount->point.dentry, place->dentry);
}

static void detach(struct mount *mount)
{
	mount->point.mount->sealed |= mount->locked;
	list_remove(&mount->node);
	list_remove(&mount->point_node);
	path_put(&mount->point);
	mount_unref(mount);
}

/* Goes from the newest mount back, so that each is detached before the one that it stands on. */
static void detach_tree(struct mount *top)
{
	struct path root = { top, top->root };
	for (struct mount *mount = list_last(&all_mounts, struct mount, node), *older; mount != top; mount = older) {
		older = container_of(mount->node.prev, struct mount, node);
		if (is_below(mount, &root))
			detach(mount);
	}
	detach(top);
}

/* Shows `from` at `at` too, and leaves the new mount in from->mount->copy. */
static int attach_copy(const struct path *at, const struct path *from, bool locked)
{
	struct mount *original = from->mount;
	int err = attach(at, from->dentry, original->source, original->flags, &original->copy);
	if (err < 0)
		return err;
	original->copy->locked = locked;
	original->copy->locked_flags = original->locked_flags;
	return 0;
}

/* The mounts from `top` on are the copies themselves. */
static int copy_mounts_below(const struct path *from, const struct mount *top)
{
	for (struct mount *mount = from->mount; mount != top; mount = list_next(&all_mounts, mount, node)) {
		if (!is_below(mount, from))
			continue;
		struct path at = { mount->point.mount->copy, mount->point.dentry };
		int err = attach_copy(&at, &(struct path){ mount, mount->root }, mount->locked);
		if (err < 0)
			return err;
	}
	return 0;
}

static bool has_locked_mount_below(const struct path *place)
{
	list_for_each(&all_mounts, struct mount, mount, node) {
		if (mount->locked && mount->point.mount == place->mount && is_below(mount, place))
			return true;
	}
	return false;
}

int mount_copy(const struct path *at, const struct path *from, bool recursive)
{
	if (!is_in_tree(from->mount) || (!recursive && has_locked_mount_below(from)))
		return -EINVAL;
	int err = attach_copy(at, from, false);
	if (err < 0 || !recursive)
		return err;
	struct mount *top = from->mount->copy;
	err = copy_mounts_below(from, top);
	if (err < 0)
		detach_tree(top);
	return err;
}

int mount_set_flags(const struct path *root, uint32_t flags)
{
	struct mount *mount = root->mount;
	if (!path_is_mount_root(root) || !is_in_tree(mount))
		return -EINVAL;
	if (mount->locked_flags & ~flags)
		return -EPERM;
	if ((flags & MOUNT_READ_ONLY) && mount->writers > 0)
		return -EBUSY;
	mount->flags = flags & MOUNT_RESTRICTIONS;
	return 0;
}

int mount_detach(const struct path *root, bool lazy)
{
	struct path top = mount_descend(*root);
	struct mount *mount = top.mount;
	if (!path_is_mount_root(&top) || !mount->point.mount || mount->locked)
		return -EINVAL;
	/* The tree holds one reference, and the caller may hold another. */
	if (!lazy && mount->ref.count > (mount == root->mount ? 2 : 1))
		return -EBUSY;
	detach_tree(mount);
	return 0;
}
