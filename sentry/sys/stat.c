/* The calls that ask about a file or its file system. */
#include "sentry/sys/stat.h"

#include <linux/securebits.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "fs/mount.h"
#include "sentry/sys/at.h"

/* Says that statfs() filled in the flags. */
#define ABI_ST_VALID 0x20
_Static_assert(MOUNT_READ_ONLY == (int)ST_RDONLY && MOUNT_NO_SUID == (int)ST_NOSUID && MOUNT_NO_DEV == (int)ST_NODEV &&
		       MOUNT_NO_EXEC == (int)ST_NOEXEC,
	       "mount flags");
_Static_assert(MAY_READ == R_OK && MAY_WRITE == W_OK && MAY_EXEC == X_OK, "access modes");

static int lookup_for_stat(struct task *t, int32_t dirfd, gptr_str name, uint32_t flags, struct path *out)
{
	/* Nothing is mounted on demand, and attributes are always fresh. */
	flags &= ~(AT_NO_AUTOMOUNT | AT_STATX_SYNC_TYPE);
	if (name.addr || (flags & ~AT_SYMLINK_NOFOLLOW) != AT_EMPTY_PATH)
		return at_lookup_by_flags(t, dirfd, name, flags, out);
	/* With AT_EMPTY_PATH, no name is as good as an empty one. */
	AUTO_PATH start = { 0 };
	return at_resolve(t, dirfd, "", &start)
		       ?: vfs_lookup(t->fs, at_start(&start), "", LOOKUP_EMPTY | LOOKUP_FRESH, out);
}

static struct abi_timespec stat_time(struct file_time time)
{
	return (struct abi_timespec){ time.sec, time.nsec };
}

struct abi_stat stat_of(const struct inode *inode)
{
	return (struct abi_stat){
		.dev = inode->sb->dev,
		.ino = inode->ino,
		.nlink = inode->nlink,
		.mode = inode->mode,
		.uid = uid_shown(current->cred, inode->uid),
		.gid = gid_shown(current->cred, inode->gid),
		.rdev = inode->rdev,
		.size = inode->size,
		.block_size = PAGE_BYTES,
		.blocks = (int64_t)inode->blocks,
		.atime = stat_time(inode->atime),
		.mtime = stat_time(inode->mtime),
		.ctime = stat_time(inode->ctime),
	};
}

static int report_stat(struct task *t, const struct inode *inode, gptr_stat out)
{
	struct abi_stat stat = stat_of(inode);
	return put_stat(t, out, &stat);
}

int64_t sys_newfstatat(struct task *t, int32_t dirfd, gptr_str name, gptr_stat out, uint32_t flags)
{
	AUTO_PATH path = { 0 };
	return lookup_for_stat(t, dirfd, name, flags, &path) ?: report_stat(t, path_inode(&path), out);
}

int64_t sys_stat(struct task *t, gptr_str name, gptr_stat out)
{
	return sys_newfstatat(t, AT_FDCWD, name, out, 0);
}

int64_t sys_lstat(struct task *t, gptr_str name, gptr_stat out)
{
	return sys_newfstatat(t, AT_FDCWD, name, out, AT_SYMLINK_NOFOLLOW);
}

int64_t sys_fstat(struct task *t, uint32_t fd, gptr_stat out)
{
	AUTO(file) *file = fdtable_get_any(t->fds, fd);
	if (!file)
		return -EBADF;
	return inode_refresh(file->inode) ?: report_stat(t, file->inode, out);
}

static struct abi_statx_time statx_time(struct file_time time)
{
	return (struct abi_statx_time){ .sec = time.sec, .nsec = time.nsec };
}

static struct abi_statx statx_of(const struct path *path)
{
	const struct inode *inode = path_inode(path);
	return (struct abi_statx){
		.mask = STATX_BASIC_STATS | STATX_MNT_ID | (inode->btime.sec ? STATX_BTIME : 0),
		.block_size = PAGE_BYTES,
		.attributes = path_is_mount_root(path) ? STATX_ATTR_MOUNT_ROOT : 0,
		.attributes_mask = STATX_ATTR_MOUNT_ROOT,
		.nlink = inode->nlink,
		.uid = uid_shown(current->cred, inode->uid),
		.gid = gid_shown(current->cred, inode->gid),
		.mode = inode->mode,
		.ino = inode->ino,
		.size = inode->size,
		.blocks = inode->blocks,
		.atime = statx_time(inode->atime),
		.btime = statx_time(inode->btime),
		.ctime = statx_time(inode->ctime),
		.mtime = statx_time(inode->mtime),
		.rdev_major = major(inode->rdev),
		.rdev_minor = minor(inode->rdev),
		.dev_major = major(inode->sb->dev),
		.dev_minor = minor(inode->sb->dev),
		.mount_id = mount_id(path->mount),
	};
}

int64_t sys_statx(struct task *t, int32_t dirfd, gptr_str name, uint32_t flags, uint32_t mask, gptr_statx out)
{
	if ((mask & STATX__RESERVED) || (flags & AT_STATX_SYNC_TYPE) == AT_STATX_SYNC_TYPE)
		return -EINVAL;
	AUTO_PATH path = { 0 };
	int err = lookup_for_stat(t, dirfd, name, flags, &path);
	if (err < 0)
		return err;
	struct abi_statx statx = statx_of(&path);
	return put_statx(t, out, &statx);
}

static int report_statfs(struct task *t, const struct path *path, gptr_statfs out)
{
	struct superblock *sb = path_inode(path)->sb;
	struct fs_usage usage = { 0 };
	if (sb->ops->usage)
		sb->ops->usage(sb, &usage);
	struct abi_statfs statfs = {
		.type = sb->ops->magic,
		.block_size = PAGE_BYTES,
		.blocks = usage.blocks,
		.free_blocks = usage.free_blocks,
		.available_blocks = usage.free_blocks,
		.files = usage.files,
		.free_files = usage.free_files,
		.id = sb->dev,
		.name_max = NAME_MAX,
		.fragment_size = PAGE_BYTES,
		.flags = ABI_ST_VALID | ST_RELATIME | path_mount_flags(path),
	};
	return put_statfs(t, out, &statfs);
}

int64_t sys_statfs(struct task *t, gptr_str name, gptr_statfs out)
{
	AUTO_PATH path = { 0 };
	return at_lookup(t, AT_FDCWD, name, LOOKUP_FOLLOW, &path) ?: report_statfs(t, &path, out);
}

int64_t sys_fstatfs(struct task *t, uint32_t fd, gptr_statfs out)
{
	AUTO(file) *file = fdtable_get_any(t->fds, fd);
	return file ? report_statfs(t, &file->path, out) : -EBADF;
}

/* The credentials of the user who started the program, as access() judges by. Mostly they are the same. */
static struct cred *real_cred_get(struct cred *cred)
{
	uint64_t effective = uid_is_root(cred, cred->uid) ? cred->permitted : 0;
	if (cred->securebits & SECBIT_NO_SETUID_FIXUP)
		effective = cred->effective;
	if (cred->fsuid == cred->uid && cred->fsgid == cred->gid && cred->effective == effective)
		return cred_ref(cred);
	struct cred *real = cred_copy(cred);
	if (real) {
		real->fsuid = cred->uid;
		real->fsgid = cred->gid;
		real->effective = effective;
	}
	return real;
}

int64_t sys_faccessat2(struct task *t, int32_t dirfd, gptr_str name, uint32_t mode, uint32_t flags)
{
	if (mode & ~(R_OK | W_OK | X_OK))
		return -EINVAL;
	struct cred *own = t->caller.cred;
	AUTO(cred) *judged = flags & AT_EACCESS ? cred_ref(own) : real_cred_get(own);
	if (!judged)
		return -ENOMEM;
	/* Nothing sleeps meanwhile, so no other task sees the swap. */
	t->caller.cred = judged;
	AUTO_PATH path = { 0 };
	int err = at_lookup_by_flags(t, dirfd, name, flags & ~AT_EACCESS, &path) ?: path_permission(&path, (int)mode);
	t->caller.cred = own;
	return err;
}

int64_t sys_faccessat(struct task *t, int32_t dirfd, gptr_str name, uint32_t mode)
{
	return sys_faccessat2(t, dirfd, name, mode, 0);
}

int64_t sys_access(struct task *t, gptr_str name, uint32_t mode)
{
	return sys_faccessat2(t, AT_FDCWD, name, mode, 0);
}

static int refuse_as_no_link(struct task *t, gptr_str name, const struct inode *inode)
{
	char text[OFFERED_PATH_SIZE];
	int64_t length = get_string(t, name, text, sizeof(text));
	if (length > 0 && S_ISDIR(inode->mode))
		offers_note_folder(t, text);
	return length == 0 ? -ENOENT : -EINVAL;
}

int64_t sys_readlinkat(struct task *t, int32_t dirfd, gptr_str name, gptr_bytes out, int32_t size)
{
	if (size <= 0)
		return -EINVAL;
	AUTO_PATH path = { 0 };
	int err = at_lookup(t, dirfd, name, LOOKUP_EMPTY, &path);
	if (err < 0)
		return err;
	struct inode *link = path_inode(&path);
	if (!S_ISLNK(link->mode) || !link->ops->readlink)
		return refuse_as_no_link(t, name, link);
	char target[PATH_MAX];
	int length = min(link->ops->readlink(link, target, sizeof(target)), size);
	if (length < 0)
		return length;
	return guest_write(t, out.addr, target, length) ?: length;
}

int64_t sys_readlink(struct task *t, gptr_str name, gptr_bytes out, int32_t size)
{
	return sys_readlinkat(t, AT_FDCWD, name, out, size);
}
