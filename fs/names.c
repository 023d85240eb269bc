/* Making, linking, removing and renaming names. The checks come in Linux's order. */
#include <stdio.h>

#include "fs/counters.h"
#include "fs/mount_tree.h"
#include "fs/notes.h"
#include "fs/notify.h"
#include "fs/walk.h"
#include "platform/base/alloc.h"
#include "platform/base/caller.h"

static struct inode *folder_of(const struct dentry *dentry)
{
	return dentry->parent->inode;
}

static bool is_folder(const struct dentry *dentry)
{
	return dentry->inode && S_ISDIR(dentry->inode->mode);
}

/* Whether the caller may change the names in the folder that holds `dentry`. */
static int may_change_folder(const struct dentry *dentry)
{
	return dentry->parent->removed ? -ENOENT : inode_permission(folder_of(dentry), MAY_WRITE | MAY_EXEC);
}

/* `folder` is whether the call is meant for a folder. */
static int may_remove(const struct dentry *victim, bool folder)
{
	const struct inode *dir = folder_of(victim);
	int err = may_change_folder(victim);
	if (err < 0)
		return err;
	if ((dir->mode & S_ISVTX) && current->cred->fsuid != dir->uid && !inode_is_callers(victim->inode))
		return -EPERM;
	if (folder != is_folder(victim))
		return folder ? -ENOTDIR : -EISDIR;
	return 0;
}

static void settle_owner_and_mode(const struct fs_context *fs, const struct inode *dir, struct inode_spec *spec)
{
	spec->uid = current->cred->fsuid;
	spec->gid = dir->mode & S_ISGID ? dir->gid : current->cred->fsgid;
	if (S_ISDIR(spec->mode))
		spec->mode |= dir->mode & S_ISGID;
	else if ((spec->mode & S_IXGRP) && !may_keep_setgid(spec->gid))
		spec->mode &= ~S_ISGID;
	if (S_ISLNK(spec->mode))
		spec->mode |= ACCESSPERMS;
	else
		spec->mode &= ~fs->umask;
}

int name_create(const struct fs_context *fs, const struct path *place, struct inode_spec spec)
{
	struct dentry *dentry = place->dentry;
	struct inode *dir = folder_of(dentry), *inode;
	int err = path_check_writable(place) ?: may_change_folder(dentry);
	if (err < 0)
		return err;
	if ((S_ISCHR(spec.mode) || S_ISBLK(spec.mode)) && !cred_capable(current->cred, CAP_MKNOD))
		return -EPERM;
	if (!dir->ops->create)
		return S_ISREG(spec.mode) ? -EACCES : -EPERM;
	settle_owner_and_mode(fs, dir, &spec);
	err = dir->ops->create(dir, dentry->name, &spec, &inode);
	if (err < 0)
		return err;
	dentry->inode = inode;
	notify_entry(dentry, inode, IN_CREATE, 0);
	return 0;
}

int name_create_unlinked(const struct fs_context *fs, const struct path *dir, uint32_t mode, struct path *out)
{
	struct inode *folder = path_inode(dir);
	int err = path_permission(dir, MAY_WRITE | MAY_EXEC);
	if (err < 0)
		return err;
	if (!folder->ops->create)
		return -EOPNOTSUPP;
	struct inode_spec spec = { .mode = mode };
	settle_owner_and_mode(fs, folder, &spec);
	AUTO(inode) *inode = NULL;
	err = folder->ops->create(folder, NULL, &spec, &inode);
	if (err < 0)
		return err;

	char name[sizeof("#18446744073709551615")];
	snprintf(name, sizeof(name), "#%lu", inode->ino);
	struct dentry *dentry = dentry_new(dir->dentry, name, inode);
	if (!dentry)
		return -ENOMEM;
	*out = (struct path){ mount_ref(dir->mount), dentry };
	return 0;
}

static int check_vacant(const struct entry *entry, bool for_folder)
{
	if (entry->kind != ENTRY_NAME || entry->path.dentry->inode)
		return -EEXIST;
	return entry->path.dentry->parent->removed || (entry->trailing_slash && !for_folder) ? -ENOENT : 0;
}

int vfs_make(const struct fs_context *fs, const struct path *start, const char *name, uint32_t mode, uint64_t rdev,
	     const char *target, struct path *out)
{
	AUTO_ENTRY entry = { 0 };
	int err = entry_lookup(fs, start, name, &entry) ?: check_vacant(&entry, S_ISDIR(mode));
	if (err < 0)
		return err;
	err = name_create(fs, &entry.path, (struct inode_spec){ .mode = mode, .rdev = rdev, .target = target });
	if (err == 0 && out)
		*out = path_copy(&entry.path);
	return err;
}

/* As fs.protected_hardlinks, which distributions turn on: nobody may pin another's file, unless it is
 * an ordinary one that they could rewrite anyway. */
static bool may_link_to(const struct inode *inode)
{
	bool runs_as_owner = (inode->mode & S_ISUID) || ((inode->mode & S_ISGID) && (inode->mode & S_IXGRP));
	return inode_is_callers(inode) ||
	       (S_ISREG(inode->mode) && !runs_as_owner && inode_permission(inode, MAY_READ | MAY_WRITE) == 0);
}

static int link_into(struct dentry *dentry, struct inode *inode)
{
	struct inode *dir = folder_of(dentry);
	int err = may_link_to(inode) ? may_change_folder(dentry) : -EPERM;
	if (err < 0)
		return err;
	if (!dir->ops->link || S_ISDIR(inode->mode))
		return -EPERM;
	if (inode->nlink == 0 && !inode->linkable)
		return -ENOENT;
	/* A restore keeps the deleted files of a shared mount in another file system. */
	if (inode->sb != dir->sb)
		return -EXDEV;
	err = dir->ops->link(dir, dentry->name, inode);
	if (err < 0)
		return err;
	inode->linkable = false;
	dentry->inode = inode_ref(inode);
	notify_inode(inode, IN_ATTRIB);
	notify_entry(dentry, inode, IN_CREATE, 0);
	return 0;
}

int vfs_link(const struct fs_context *fs, const struct path *from, const struct path *start, const char *name)
{
	AUTO_ENTRY to = { 0 };
	int err = entry_lookup(fs, start, name, &to) ?: check_vacant(&to, false) ?: path_check_writable(&to.path);
	if (err < 0)
		return err;
	return from->mount == to.path.mount ? link_into(to.path.dentry, path_inode(from)) : -EXDEV;
}

static int remove_entry(const struct entry *entry, bool folder)
{
	struct dentry *victim = entry->path.dentry;
	struct inode *dir = folder_of(victim);
	int err = path_check_writable(&entry->path);
	if (err < 0)
		return err;
	if (!victim->inode)
		return -ENOENT;
	if (entry->trailing_slash && !folder)
		return is_folder(victim) ? -EISDIR : -ENOTDIR;
	err = may_remove(victim, folder);
	if (err < 0)
		return err;
	if (!dir->ops->remove)
		return -EPERM;
	if (mounts_pin(&entry->path))
		return -EBUSY;
	err = dir->ops->remove(dir, victim->name, victim->inode);
	if (err < 0)
		return err;
	mounts_evict(victim);
	dentry_remove(victim);
	if (!folder)
		notify_inode(victim->inode, IN_ATTRIB);
	if (victim->users == 1)
		notify_if_gone(victim->inode);
	notify_entry(victim, victim->inode, IN_DELETE, 0);
	return 0;
}

int vfs_unlink(const struct fs_context *fs, const struct path *start, const char *name)
{
	AUTO_ENTRY entry = { 0 };
	int err = entry_lookup(fs, start, name, &entry);
	if (err < 0)
		return err;
	return entry.kind == ENTRY_NAME ? remove_entry(&entry, false) : -EISDIR;
}

int vfs_rmdir(const struct fs_context *fs, const struct path *start, const char *name)
{
	static const int refusals[] = { [ENTRY_DOT] = -EINVAL, [ENTRY_DOT_DOT] = -ENOTEMPTY, [ENTRY_ROOT] = -EBUSY };
	AUTO_ENTRY entry = { 0 };
	return entry_lookup(fs, start, name, &entry) ?: refusals[entry.kind] ?: remove_entry(&entry, true);
}

/* What the two names alone rule out. */
static int check_rename_names(const struct entry *from, const struct entry *to, uint32_t flags)
{
	const struct dentry *source = from->path.dentry, *target = to->path.dentry;
	bool exchange = flags & RENAME_EXCHANGE;
	if (from->path.mount != to->path.mount)
		return -EXDEV;
	if (from->kind != ENTRY_NAME)
		return -EBUSY;
	if (to->kind != ENTRY_NAME)
		return flags & RENAME_NOREPLACE ? -EEXIST : -EBUSY;
	if (path_check_writable(&from->path) < 0)
		return -EROFS;
	if (!source->inode || (exchange && !target->inode) || target->parent->removed)
		return -ENOENT;
	if ((flags & RENAME_NOREPLACE) && target->inode)
		return -EEXIST;
	if (is_folder(source) && dentry_is_within(target->parent, source))
		return -EINVAL;
	if (is_folder(target) && dentry_is_within(source->parent, target))
		return exchange ? -EINVAL : -ENOTEMPTY;
	if ((from->trailing_slash && !is_folder(source)) ||
	    (to->trailing_slash && !is_folder(exchange ? target : source)))
		return -ENOTDIR;
	return 0;
}

/* A folder that moves to another parent has its ".." rewritten. */
static int may_move(const struct dentry *dentry, const struct dentry *to)
{
	return is_folder(dentry) && dentry->parent != to->parent ? inode_permission(dentry->inode, MAY_WRITE) : 0;
}

static int may_rename(const struct dentry *source, const struct dentry *target, bool exchange)
{
	int err = may_remove(source, is_folder(source));
	if (err < 0)
		return err;
	if (target->inode)
		err = may_remove(target, is_folder(exchange ? target : source));
	else
		err = may_change_folder(target);
	if (err < 0)
		return err;
	if (!folder_of(source)->ops->rename)
		return -EPERM;
	return may_move(source, target) ?: exchange ? may_move(target, source) : 0;
}

static void notify_move(const struct dentry *from, const struct dentry *to, bool replaces)
{
	uint32_t cookie = ++vfs_counters.rename_cookie;
	note_rename(from, to);
	notify_entry(from, from->inode, IN_MOVED_FROM, cookie);
	notify_entry(to, from->inode, IN_MOVED_TO, cookie);
	if (replaces)
		notify_inode(to->inode, IN_ATTRIB);
	notify_inode(from->inode, IN_MOVE_SELF);
}

static int rename_dentries(struct dentry *source, struct dentry *target, uint32_t flags)
{
	bool exchange = flags & RENAME_EXCHANGE;
	/* Copied first, since nothing may fail once the file system has changed. */
	AUTO_FREE char *to_name = kstrdup(target->name);
	AUTO_FREE char *from_name = exchange ? kstrdup(source->name) : NULL;
	if (!to_name || (exchange && !from_name))
		return -ENOMEM;
	AUTO(dentry) *from_dir = dentry_ref(source->parent);
	int err = from_dir->inode->ops->rename(from_dir->inode, source->name, source->inode, folder_of(target), to_name,
					       target->inode, flags);
	if (err < 0)
		return err;

	notify_move(source, target, target->inode && !exchange);
	if (exchange)
		notify_move(target, source, false);
	dentry_move(source, target->parent, TAKE(to_name));
	if (exchange) {
		dentry_move(target, from_dir, TAKE(from_name));
	} else {
		mounts_evict(target);
		dentry_remove(target);
	}
	return 0;
}

int vfs_rename(const struct fs_context *fs, const struct path *from_start, const char *from_name,
	       const struct path *to_start, const char *to_name, uint32_t flags)
{
	AUTO_ENTRY from = { 0 };
	AUTO_ENTRY to = { 0 };
	int err = entry_lookup(fs, from_start, from_name, &from);
	if (err == 0)
		err = entry_lookup(fs, to_start, to_name, &to);
	if (err != 0)
		return err;
	struct dentry *source = from.path.dentry, *target = to.path.dentry;
	err = check_rename_names(&from, &to, flags);
	if (err < 0 || source->inode == target->inode)
		return err;
	err = may_rename(source, target, flags & RENAME_EXCHANGE);
	if (err < 0)
		return err;
	return mounts_pin(&from.path) || mounts_pin(&to.path) ? -EBUSY : rename_dentries(source, target, flags);
}
