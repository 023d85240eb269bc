/* Who may change a file's mode, owner, times and size, and what else such a change changes. */
#include "fs/attr.h"

#include <signal.h>
#include <sys/resource.h>

#include "fs/leases.h"
#include "fs/notify.h"
#include "platform/base/caller.h"

static uint32_t events_of(uint32_t which)
{
	if (which == ATTR_ATIME)
		return IN_ACCESS;
	if (which == ATTR_MTIME || which == ATTR_SIZE)
		return IN_MODIFY;
	return which ? IN_ATTRIB : 0;
}

static int apply(const struct path *path, const struct attr_change *change)
{
	struct inode *inode = path_inode(path);
	int err = inode->ops->setattr ? inode->ops->setattr(inode, change) : -EPERM;
	if (err < 0)
		return err;
	notify_path(path, events_of(change->which));
	return 0;
}

int vfs_chmod(const struct path *path, uint32_t mode)
{
	const struct inode *inode = path_inode(path);
	int err = path_check_writable(path);
	if (err < 0)
		return err;
	if (S_ISLNK(inode->mode))
		return -EOPNOTSUPP;
	if (!inode_is_callers(inode))
		return -EPERM;
	if (!may_keep_setgid(inode->gid))
		mode &= ~S_ISGID;
	return apply(path, &(struct attr_change){ .which = ATTR_MODE, .mode = mode & ALLPERMS });
}

static bool may_chown(const struct inode *inode, const struct attr_change *change)
{
	const struct cred *cred = current->cred;
	if ((change->which & ATTR_MODE) && !inode_is_callers(inode))
		return false;
	if (!(change->which & (ATTR_UID | ATTR_GID)) || capable_over_inode(inode, CAP_CHOWN))
		return true;
	if (cred->fsuid != inode->uid || ((change->which & ATTR_UID) && change->uid != inode->uid))
		return false;
	return !(change->which & ATTR_GID) || change->gid == inode->gid || cred_in_group(cred, change->gid);
}

int vfs_chown(const struct path *path, uint32_t uid, uint32_t gid)
{
	const struct inode *inode = path_inode(path);
	int err = path_check_writable(path);
	if (err < 0)
		return err;
	const struct user_namespace *users = current->cred->users;
	uint32_t stored_uid = id_to_stored(users, ID_USER, uid), stored_gid = id_to_stored(users, ID_GROUP, gid);
	if ((uid != ID_UNCHANGED && stored_uid == UNMAPPED_ID) || (gid != ID_UNCHANGED && stored_gid == UNMAPPED_ID))
		return -EINVAL;
	uint32_t mode = S_ISDIR(inode->mode) ? inode->mode : inode_unprivileged_mode(inode);
	struct attr_change change = {
		.which = (uid != ID_UNCHANGED ? ATTR_UID : 0) | (gid != ID_UNCHANGED ? ATTR_GID : 0) |
			 (mode != inode->mode ? ATTR_MODE : 0),
		.mode = mode & ALLPERMS,
		.uid = stored_uid,
		.gid = stored_gid,
	};
	return may_chown(inode, &change) ? apply(path, &change) : -EPERM;
}

int vfs_utimes(const struct path *path, const struct file_time times[2])
{
	const struct inode *inode = path_inode(path);
	int err = path_check_writable(path);
	if (err == 0 && !inode_is_callers(inode)) {
		bool touch = times[0].nsec == UTIME_NOW && times[1].nsec == UTIME_NOW;
		err = touch ? inode_permission(inode, MAY_WRITE) : -EPERM;
	}
	if (err < 0)
		return err;
	struct file_time now = file_time_now();
	struct attr_change change = {
		.which =
			(times[0].nsec != UTIME_OMIT ? ATTR_ATIME : 0) | (times[1].nsec != UTIME_OMIT ? ATTR_MTIME : 0),
		.atime = times[0].nsec == UTIME_NOW ? now : times[0],
		.mtime = times[1].nsec == UTIME_NOW ? now : times[1],
	};
	return apply(path, &change);
}

int vfs_set_size(const struct path *path, struct file *file, int64_t size)
{
	struct inode *inode = path_inode(path);
	if (inode->writers < 0)
		return -ETXTBSY;
	if (size > inode->size && (uint64_t)size > caller_ops->limit(RLIMIT_FSIZE)) {
		caller_ops->raise(SIGXFSZ);
		return -EFBIG;
	}
	inode_drop_privileges(inode);
	return apply(path, &(struct attr_change){ .which = ATTR_SIZE, .size = size, .file = file });
}

int vfs_truncate(const struct path *path, int64_t size)
{
	uint32_t mode = path_inode(path)->mode;
	if (!S_ISREG(mode))
		return S_ISDIR(mode) ? -EISDIR : -EINVAL;
	return path_permission(path, MAY_WRITE) ?: leases_break(path_inode(path), true, false) ?: vfs_set_size(path, NULL, size);
}
