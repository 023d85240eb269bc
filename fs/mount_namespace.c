/* Mount namespaces, and the changes that rearrange a tree of mounts: moves and pivots. */
#include "fs/mount_tree.h"
#include "fs/offers.h"
#include "fs/vfs.h"

void mount_namespace_release(struct namespace_base *base)
{
	struct mount_namespace *space = container_of(base, struct mount_namespace, base);
	if (space->root)
		mount_detach_tree(space->root);
}

static struct mount_namespace *mount_namespace_new(struct user_namespace *owner)
{
	struct mount_namespace *space = namespace_new(sizeof(*space), NAMESPACE_MOUNT, owner);
	if (space)
		space->base.release = mount_namespace_release;
	return space;
}

struct mount_namespace *mount_namespace_get(struct mount *mount)
{
	if (mount->space)
		return namespace_ref(mount->space);
	struct mount_namespace *space = mount_namespace_new(NULL);
	if (space) {
		space->root = mount_ref(mount);
		mount_enlist(mount, space);
	}
	return space;
}

static void follow_to_copy(struct path *path, const struct mount_namespace *from)
{
	if (path->mount->space == from)
		path_set(path, &(struct path){ path->mount->copy, path->dentry });
}

static void set_namespace(struct fs_context *fs, struct mount_namespace *space)
{
	struct mount_namespace *old = fs->mounts;
	fs->mounts = namespace_ref(space);
	namespace_unref(old);
}

int fs_context_unshare_mounts(struct fs_context *fs, struct user_namespace *owner)
{
	struct mount_namespace *old = fs->mounts, *space = mount_namespace_new(owner);
	if (!space)
		return -ENOMEM;
	/* A less privileged owner must take the tree as it is. */
	enum mount_copying how = owner == old->base.owner ? COPY_ALL : COPY_ALL_AND_LOCK;
	int err = mount_copy_tree(&(struct path){ old->root, old->root->root }, space, how, &space->root);
	if (err == 0) {
		follow_to_copy(&fs->root, old);
		follow_to_copy(&fs->cwd, old);
		set_namespace(fs, space);
	}
	namespace_unref(space);
	return err;
}

static struct path top_of(const struct mount_namespace *space)
{
	return mount_descend((struct path){ space->root, space->root->root });
}

void fs_context_join_mounts(struct fs_context *fs, struct mount_namespace *space)
{
	struct path root = top_of(space);
	folders_cancel_offers();
	path_set(&fs->root, &root);
	path_set(&fs->cwd, &root);
	set_namespace(fs, space);
}

bool fs_context_is_chrooted(const struct fs_context *fs)
{
	struct path root = top_of(fs->mounts);
	return !path_equal(&fs->root, &root);
}

bool fs_context_holds(const struct fs_context *fs, const struct path *path)
{
	return path->mount->space == fs->mounts;
}

/* Whether going up from `path` leads through `top`. */
static bool is_reachable(struct path path, const struct path *top)
{
	while (path.mount != top->mount && path.mount->point.mount)
		path = path.mount->point;
	return path.mount == top->mount && dentry_is_within(path.dentry, top->dentry);
}

static bool is_movable(const struct path *root)
{
	return path_is_mount_root(root) && root->mount->point.mount && !root->mount->locked;
}

int mount_move(const struct path *at, const struct path *from)
{
	struct path top = mount_descend(*at);
	if (!is_movable(from) || from->mount->space != top.mount->space ||
	    S_ISDIR(path_inode(from)->mode) != S_ISDIR(path_inode(&top)->mode))
		return -EINVAL;
	if (dentry_is_deleted(top.dentry))
		return -ENOENT;
	if (is_reachable(top, from))
		return -ELOOP;
	UNUSED AUTO_PATH old_point = mount_lift(from->mount);
	mount_place(from->mount, &top);
	return 0;
}

static int check_pivot(const struct path *root, const struct path *new_root, const struct path *put_old)
{
	const struct mount_namespace *space = root->mount->space;
	if (!space || new_root->mount->space != space || new_root->mount->locked)
		return -EINVAL;
	if (dentry_is_deleted(new_root->dentry) || dentry_is_deleted(put_old->dentry))
		return -ENOENT;
	if (new_root->mount == root->mount || put_old->mount == root->mount)
		return -EBUSY;
	if (!path_is_mount_root(root) || !is_movable(new_root) || !is_reachable(*put_old, new_root) ||
	    !is_reachable(*new_root, root))
		return -EINVAL;
	return 0;
}

int mount_pivot(const struct path *root, const struct path *new_root, const struct path *put_old)
{
	struct path top = mount_descend(*put_old);
	int err = check_pivot(root, new_root, &top);
	if (err < 0)
		return err;
	struct mount *old = root->mount, *successor = new_root->mount;
	UNUSED AUTO_PATH vacated = mount_lift(successor);
	AUTO_PATH root_point = mount_lift(old);
	/* A lock guards what a mount covers, so it stays with the place. */
	successor->locked = old->locked;
	old->locked = false;
	if (root_point.mount)
		mount_place(successor, &root_point);
	else
		old->space->root = successor;
	mount_place(old, &top);
	return 0;
}
