/* The calls that make, remove and rename names. */
#include "generated/calls/names.h"

#include <stdio.h>

#include "sentry/sys/at.h"

static int make(struct task *t, int32_t dirfd, gptr_str name, uint32_t mode, uint64_t rdev, const char *target)
{
	NOT_ZEROED struct at_name at;
	return at_name_get(t, dirfd, name, &at) ?: vfs_make(t->fs, at.start, at.text, mode, rdev, target, NULL);
}

int64_t sys_mkdirat(struct task *t, int32_t dirfd, gptr_str name, uint32_t mode)
{
	return make(t, dirfd, name, S_IFDIR | (mode & (ACCESSPERMS | S_ISVTX)), 0, NULL);
}

int64_t sys_mkdir(struct task *t, gptr_str name, uint32_t mode)
{
	return sys_mkdirat(t, AT_FDCWD, name, mode);
}

int64_t sys_mknodat(struct task *t, int32_t dirfd, gptr_str name, uint32_t mode, uint32_t device)
{
	uint32_t type = mode & S_IFMT ?: S_IFREG;
	bool is_device = type == S_IFCHR || type == S_IFBLK;
	if (!is_device && type != S_IFREG && type != S_IFIFO && type != S_IFSOCK)
		return type == S_IFDIR ? -EPERM : -EINVAL;
	return make(t, dirfd, name, type | (mode & ALLPERMS), is_device ? device : 0, NULL);
}

int64_t sys_mknod(struct task *t, gptr_str name, uint32_t mode, uint32_t device)
{
	return sys_mknodat(t, AT_FDCWD, name, mode, device);
}

int64_t sys_symlinkat(struct task *t, gptr_str target, int32_t dirfd, gptr_str name)
{
	NOT_ZEROED struct at_name to;
	return at_name_get(t, AT_FDCWD, target, &to) ?: make(t, dirfd, name, S_IFLNK, 0, to.text);
}

int64_t sys_symlink(struct task *t, gptr_str target, gptr_str name)
{
	return sys_symlinkat(t, target, AT_FDCWD, name);
}

int64_t sys_linkat(struct task *t, int32_t from_dirfd, gptr_str from, int32_t to_dirfd, gptr_str to, uint32_t flags)
{
	if (flags & ~(AT_SYMLINK_FOLLOW | AT_EMPTY_PATH))
		return -EINVAL;
	uint32_t lookup = (flags & AT_SYMLINK_FOLLOW ? LOOKUP_FOLLOW : 0) | (flags & AT_EMPTY_PATH ? LOOKUP_EMPTY : 0);
	AUTO_PATH path = { 0 };
	NOT_ZEROED struct at_name at;
	int err = at_lookup(t, from_dirfd, from, lookup, &path) ?: at_name_get(t, to_dirfd, to, &at);
	return err ?: vfs_link(t->fs, &path, at.start, at.text);
}

int64_t sys_link(struct task *t, gptr_str from, gptr_str to)
{
	return sys_linkat(t, AT_FDCWD, from, AT_FDCWD, to, 0);
}

int64_t sys_unlinkat(struct task *t, int32_t dirfd, gptr_str name, uint32_t flags)
{
	if (flags & ~AT_REMOVEDIR)
		return -EINVAL;
	NOT_ZEROED struct at_name at;
	int err = at_name_get(t, dirfd, name, &at);
	if (err < 0)
		return err;
	return flags ? vfs_rmdir(t->fs, at.start, at.text) : vfs_unlink(t->fs, at.start, at.text);
}

int64_t sys_unlink(struct task *t, gptr_str name)
{
	return sys_unlinkat(t, AT_FDCWD, name, 0);
}

int64_t sys_rmdir(struct task *t, gptr_str name)
{
	return sys_unlinkat(t, AT_FDCWD, name, AT_REMOVEDIR);
}

int64_t sys_renameat2(struct task *t, int32_t from_dirfd, gptr_str from, int32_t to_dirfd, gptr_str to, uint32_t flags)
{
	if (flags != 0 && flags != RENAME_NOREPLACE && flags != RENAME_EXCHANGE)
		return -EINVAL;
	NOT_ZEROED struct at_name source, target;
	int err = at_name_get(t, from_dirfd, from, &source) ?: at_name_get(t, to_dirfd, to, &target);
	return err ?: vfs_rename(t->fs, source.start, source.text, target.start, target.text, flags);
}

int64_t sys_renameat(struct task *t, int32_t from_dirfd, gptr_str from, int32_t to_dirfd, gptr_str to)
{
	return sys_renameat2(t, from_dirfd, from, to_dirfd, to, 0);
}

int64_t sys_rename(struct task *t, gptr_str from, gptr_str to)
{
	return sys_renameat2(t, AT_FDCWD, from, AT_FDCWD, to, 0);
}
