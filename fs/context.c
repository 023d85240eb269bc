/* The root, working folder and umask that tasks share through CLONE_FS. */
#include "fs/mount_tree.h"
#include "fs/offers.h"
#include "fs/vfs.h"
#include "platform/base/alloc.h"
#include "platform/base/caller.h"

#define DEFAULT_UMASK (S_IWGRP | S_IWOTH)

struct fs_context *fs_context_new(const struct path *root)
{
	struct mount_namespace *mounts = mount_namespace_get(root->mount);
	if (!mounts)
		return NULL;
	struct fs_context *fs = fs_context_copy(
		&(struct fs_context){ .root = *root, .cwd = *root, .mounts = mounts, .umask = DEFAULT_UMASK });
	namespace_unref(mounts);
	return fs;
}

struct fs_context *fs_context_copy(const struct fs_context *fs)
{
	struct fs_context *copy = kalloc(sizeof(*copy));
	if (!copy)
		return NULL;
	ref_init(&copy->ref);
	copy->root = path_copy(&fs->root);
	copy->cwd = path_copy(&fs->cwd);
	copy->mounts = namespace_ref(fs->mounts);
	copy->umask = fs->umask;
	return copy;
}

struct fs_context *fs_context_ref(struct fs_context *fs)
{
	if (fs)
		ref_get(&fs->ref);
	return fs;
}

void fs_context_unref(struct fs_context *fs)
{
	if (!fs || !ref_put(&fs->ref))
		return;
	path_put(&fs->root);
	path_put(&fs->cwd);
	namespace_unref(fs->mounts);
	kfree(fs);
}

static int may_enter(const struct path *path)
{
	const struct inode *inode = path_inode(path);
	return S_ISDIR(inode->mode) ? inode_permission(inode, MAY_EXEC) : -ENOTDIR;
}

int vfs_chdir(struct fs_context *fs, const struct path *path)
{
	int err = may_enter(path);
	if (err < 0)
		return err;
	path_set(&fs->cwd, path);
	return 0;
}

int vfs_chroot(struct fs_context *fs, const struct path *path)
{
	int err = may_enter(path);
	if (err < 0)
		return err;
	if (!cred_capable_here(current->cred, CAP_SYS_CHROOT))
		return -EPERM;
	folders_cancel_offers();
	path_set(&fs->root, path);
	return 0;
}
