/* The tree of mounts. */
#include "fs/counters.h"
#include "fs/mount_tree.h"
#include "fs/notify.h"
#include "fs/offers.h"
#include "platform/base/alloc.h"

/* Bounds the time that a walk spends among stacked mounts. */
#define MAX_MOUNTS 4096
/* And among those that cover one name in many namespaces. */
#define MAX_MOUNTS_IN_ALL 65536

struct mount anonymous_mount = { .ref = { 1 }, .id = 1 };

struct list all_mounts;
static uint32_t mount_count;

struct mount *mount_new(struct dentry *root, const char *source, uint32_t flags)
{
	AUTO_FREE struct mount *mount = kalloc(sizeof(*mount));
	if (!mount)
		return NULL;
	mount->source = kstrdup(source);
	if (!mount->source)
		return NULL;
	ref_init(&mount->ref);
	mount->id = ++vfs_counters.mount_id;
	mount->flags = flags & MOUNT_RESTRICTIONS;
	mount->locked = mount->from_sandbox = !(flags & MOUNT_BY_GUEST);
	mount->locked_flags = mount->locked ? mount->flags : 0;
	mount->root = dentry_ref(root);
	COUNT_UP(root->inode->sb->mounts);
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
	if (COUNT_DOWN(mount->root->inode->sb->mounts) == 0)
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
	return mount->space != NULL;
}

void mount_enlist(struct mount *mount, struct mount_namespace *space)
{
	mount->space = space;
	space->count++;
}

void mount_place(struct mount *mount, const struct path *at)
{
	folders_cancel_offers();
	mount->point = path_copy(at);
	list_append(&at->dentry->mounts, &mount->point_node);
	list_append(&at->mount->children, &mount->sibling_node);
}

struct path mount_lift(struct mount *mount)
{
	struct path point = mount->point;
	folders_cancel_offers();
	mount->point = (struct path){ 0 };
	list_remove(&mount->point_node);
	list_remove(&mount->sibling_node);
	return point;
}

int mount_new_in(struct mount_namespace *space, struct dentry *root, const char *source, uint32_t flags,
		 struct mount **out)
{
	if (space->count >= MAX_MOUNTS || mount_count >= MAX_MOUNTS_IN_ALL)
		return -ENOSPC;
	*out = mount_new(root, source, flags);
	if (!*out)
		return -ENOMEM;
	mount_enlist(*out, space);
	return 0;
}

static int check_place(const struct path *top, const struct dentry *root)
{
	if (!is_in_tree(top->mount))
		return -EINVAL;
	if (dentry_is_deleted(top->dentry))
		return -ENOENT;
	return S_ISDIR(root->inode->mode) == S_ISDIR(top->dentry->inode->mode) ? 0 : -ENOTDIR;
}

static int attach(const struct path *at, struct dentry *root, const char *source, uint32_t flags)
{
	struct path top = mount_descend(*at);
	struct mount *mount = NULL;
	int err = check_place(&top, root) ?: mount_new_in(top.mount->space, root, source, flags, &mount);
	if (err == 0)
		mount_place(mount, &top);
	return err;
}

int mount_attach(const struct path *at, struct inode *root, const char *source, uint32_t flags)
{
	AUTO(dentry) *dentry = root_dentry_get(root);
	return dentry ? attach(at, dentry, source, flags) : -ENOMEM;
}

int mount_bind(const struct path *at, const struct path *from, uint32_t flags)
{
	return is_in_tree(from->mount) ? attach(at, from->dentry, from->mount->source, flags) : -EINVAL;
}

static struct mount *first_on(const struct mount *mount)
{
	return list_first(&mount->children, struct mount, sibling_node);
}

/* A walk over the tree of `top` meets each mount before those on it. This skips those on `mount`. */
static struct mount *next_beside(struct mount *mount, const struct mount *top)
{
	for (; mount != top; mount = mount->point.mount) {
		struct mount *sibling = list_next(&mount->point.mount->children, mount, sibling_node);
		if (sibling)
			return sibling;
	}
	return NULL;
}

static struct mount *next_in_tree(struct mount *mount, const struct mount *top)
{
	return first_on(mount) ?: next_beside(mount, top);
}

static void detach(struct mount *mount)
{
	AUTO_PATH point = mount_lift(mount);
	if (point.mount)
		point.mount->sealed |= mount->locked;
	TAKE(mount->space)->count--;
	list_remove(&mount->node);
	mount_unref(mount);
}

void mount_detach_tree(struct mount *top)
{
	for (struct mount *mount = top, *parent; mount; mount = parent) {
		while (first_on(mount))
			mount = first_on(mount);
		parent = mount == top ? NULL : mount->point.mount;
		detach(mount);
	}
}

bool mounts_pin(const struct path *path)
{
	list_for_each(&path->dentry->mounts, struct mount, mount, point_node) {
		if (mount->from_sandbox || mount->space == path->mount->space)
			return true;
	}
	return false;
}

void mounts_evict(struct dentry *dentry)
{
	while (dentry_is_covered(dentry)) {
		struct mount *mount = list_first(&dentry->mounts, struct mount, point_node);
		mount->locked = false; /* what it covered is gone */
		mount_detach_tree(mount);
	}
}

/* Leaves the new mount in original->copy. */
static int copy_one(struct mount *original, struct dentry *root, struct mount_namespace *space, enum mount_copying how)
{
	int err = mount_new_in(space, root, original->source, original->flags | MOUNT_BY_GUEST, &original->copy);
	if (err < 0)
		return err;
	original->copy->locked = original->locked || how == COPY_ALL_AND_LOCK;
	original->copy->locked_flags = original->locked_flags | (how == COPY_ALL_AND_LOCK ? original->flags : 0);
	return 0;
}

static int copy_mounts_below(const struct path *from, struct mount_namespace *space, enum mount_copying how)
{
	const struct mount *top = from->mount;
	for (struct mount *mount = first_on(top); mount;) {
		bool shows = mount->point.mount != top || dentry_is_within(mount->point.dentry, from->dentry);
		bool left_out = how == COPY_ONE || (how == COPY_BINDABLE && mount->unbindable);
		if (shows && left_out && mount->locked)
			return how == COPY_ONE ? -EINVAL : -EPERM;
		if ((!shows && how < COPY_ALL) || left_out) {
			mount = next_beside(mount, top);
			continue;
		}
		int err = copy_one(mount, mount->root, space, how);
		if (err < 0)
			return err;
		mount_place(mount->copy, &(struct path){ mount->point.mount->copy, mount->point.dentry });
		mount = next_in_tree(mount, top);
	}
	return 0;
}

int mount_copy_tree(const struct path *from, struct mount_namespace *space, enum mount_copying how, struct mount **out)
{
	int err = copy_one(from->mount, from->dentry, space, how);
	if (err < 0)
		return err;
	err = copy_mounts_below(from, space, how);
	if (err < 0)
		mount_detach_tree(from->mount->copy);
	else
		*out = from->mount->copy;
	return err;
}

int mount_copy(const struct path *at, const struct path *from, bool recursive)
{
	struct path top = mount_descend(*at);
	if (from->mount->space != top.mount->space || from->mount->unbindable)
		return -EINVAL;
	struct mount *copy = NULL;
	int err = check_place(&top, from->dentry)
			  ?: mount_copy_tree(from, top.mount->space, recursive ? COPY_BINDABLE : COPY_ONE, &copy);
	if (err < 0)
		return err;
	copy->locked = false;
	mount_place(copy, &top);
	return 0;
}

int mount_set_unbindable(const struct path *root, bool unbindable, bool recursive)
{
	if (!path_is_mount_root(root))
		return -EINVAL;
	for (struct mount *mount = root->mount; mount; mount = recursive ? next_in_tree(mount, root->mount) : NULL)
		mount->unbindable = unbindable;
	return 0;
}

int mount_set_flags(const struct path *root, uint32_t flags)
{
	struct mount *mount = root->mount;
	if (!path_is_mount_root(root) || !is_in_tree(mount))
		return -EINVAL;
	if (mount->locked_flags & ~flags)
		return -EPERM;
	files_settle_offers();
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
	files_settle_offers();
	/* The tree holds one reference, and the caller may hold another. */
	if (!lazy && mount->ref.count > (mount == root->mount ? 2 : 1))
		return -EBUSY;
	mount_detach_tree(mount);
	return 0;
}

int mount_freeze(const struct path *place)
{
	int err = path_is_mount_root(place) ? 0 : mount_copy(place, place, true);
	if (err < 0)
		return err;
	struct mount *mount = mount_descend(*place).mount;
	mount->flags |= MOUNT_READ_ONLY;
	mount->locked_flags = mount->flags;
	mount->locked = mount->from_sandbox = true;
	return 0;
}
