/* The life of superblocks and inodes, and who may do what to an inode. */
#include "fs/inode.h"

#include <sys/sysmacros.h>

#include "fs/counters.h"
#include "platform/base/caller.h"

#define ANY_EXEC (S_IXUSR | S_IXGRP | S_IXOTH)
#define OWNER_SHIFT 6
#define GROUP_SHIFT 3

struct vfs_counters vfs_counters = { .device_minor = HOST_STREAM_MINOR, .mount_id = 1 };

void superblock_init(struct superblock *sb, const struct superblock_ops *ops)
{
	ref_init(&sb->ref);
	sb->ops = ops;
	sb->dev = makedev(0, ++vfs_counters.device_minor);
}

void superblock_unref(struct superblock *sb)
{
	if (sb && ref_put(&sb->ref) && sb->ops->release)
		sb->ops->release(sb);
}

void inode_init(struct inode *inode, struct superblock *sb, const struct inode_ops *ops, uint64_t ino,
		const struct inode_spec *spec)
{
	ref_init(&inode->ref);
	ref_get(&sb->ref);
	inode->ops = ops;
	inode->sb = sb;
	inode->ino = ino;
	inode->mode = spec->mode;
	inode->uid = spec->uid;
	inode->gid = spec->gid;
	inode->rdev = spec->rdev;
	inode->nlink = 1;
	inode->atime = inode->mtime = inode->ctime = inode->btime = file_time_now();
}

struct inode *inode_ref(struct inode *inode)
{
	if (inode)
		ref_get(&inode->ref);
	return inode;
}

void inode_unref(struct inode *inode)
{
	if (!inode || !ref_put(&inode->ref))
		return;
	struct superblock *sb = inode->sb;
	inode->ops->release(inode);
	superblock_unref(sb);
}

int inode_refresh(struct inode *inode)
{
	return inode->ops->refresh ? inode->ops->refresh(inode) : 0;
}

struct file_time file_time_now(void)
{
	nanos now = clock_realtime();
	return (struct file_time){ now / SECOND, now % SECOND };
}

int inode_apply_attrs(struct inode *inode, const struct attr_change *change)
{
	if (change->which & ATTR_MODE)
		inode->mode = (inode->mode & S_IFMT) | (change->mode & ALLPERMS);
	if (change->which & ATTR_UID)
		inode->uid = change->uid;
	if (change->which & ATTR_GID)
		inode->gid = change->gid;
	if (change->which & ATTR_ATIME)
		inode->atime = change->atime;
	if (change->which & ATTR_MTIME)
		inode->mtime = change->mtime;
	inode->ctime = file_time_now();
	return 0;
}

bool capable_over_inode(const struct inode *inode, int capability)
{
	return cred_capable_over(current->cred, inode->uid, inode->gid, capability);
}

static bool capabilities_allow(const struct inode *inode, int may)
{
	uint32_t mode = inode->mode;
	bool only_looks = S_ISDIR(mode) ? !(may & MAY_WRITE) : may == MAY_READ;
	if (only_looks && capable_over_inode(inode, CAP_DAC_READ_SEARCH))
		return true;
	/* Not even root runs a file that nobody may run. */
	if ((may & MAY_EXEC) && !S_ISDIR(mode) && !(mode & ANY_EXEC))
		return false;
	return capable_over_inode(inode, CAP_DAC_OVERRIDE);
}

int inode_permission(const struct inode *inode, int may)
{
	const struct cred *cred = current->cred;
	uint32_t granted = inode->mode;
	if (cred->fsuid == inode->uid)
		granted >>= OWNER_SHIFT;
	else if (((granted ^ granted >> GROUP_SHIFT) & may) && cred_in_group(cred, inode->gid))
		granted >>= GROUP_SHIFT;
	return !(may & ~granted) || capabilities_allow(inode, may) ? 0 : -EACCES;
}

bool inode_is_callers(const struct inode *inode)
{
	return current->cred->fsuid == inode->uid || capable_over_inode(inode, CAP_FOWNER);
}

bool may_keep_setgid(uint32_t gid)
{
	return cred_in_group(current->cred, gid) ||
	       cred_capable_over(current->cred, current->cred->fsuid, gid, CAP_FSETID);
}

uint32_t inode_unprivileged_mode(const struct inode *inode)
{
	uint32_t mode = inode->mode & ~S_ISUID;
	if ((mode & S_IXGRP) || !may_keep_setgid(inode->gid))
		mode &= ~S_ISGID;
	return mode;
}

void inode_drop_privileges(struct inode *inode)
{
	if (!(inode->mode & (S_ISUID | S_ISGID)) || !S_ISREG(inode->mode) || cred_capable(current->cred, CAP_FSETID))
		return;
	uint32_t mode = inode_unprivileged_mode(inode);
	if (mode != inode->mode && inode->ops->setattr)
		inode->ops->setattr(inode, &(struct attr_change){ .which = ATTR_MODE, .mode = mode & ALLPERMS });
}
