/* The calls that change a file's size, mode, owner and times. */
#include "generated/calls/attr.h"

#include "fs/attr.h"
#include "sentry/sys/at.h"

int64_t sys_truncate(struct task *t, gptr_str name, int64_t size)
{
	if (size < 0)
		return -EINVAL;
	AUTO_PATH path = { 0 };
	return at_lookup(t, AT_FDCWD, name, LOOKUP_FOLLOW, &path) ?: vfs_truncate(&path, size);
}

int64_t sys_ftruncate(struct task *t, uint32_t fd, int64_t size)
{
	if (size < 0)
		return -EINVAL;
	AUTO(file) *file = fdtable_get(t->fds, fd);
	if (!file)
		return -EBADF;
	if (!S_ISREG(file->inode->mode) || !(file->mode & FILE_WRITABLE))
		return -EINVAL;
	return vfs_set_size(&file->path, file, size);
}

int64_t sys_fchmodat2(struct task *t, int32_t dirfd, gptr_str name, uint32_t mode, uint32_t flags)
{
	AUTO_PATH path = { 0 };
	return at_lookup_by_flags(t, dirfd, name, flags, &path) ?: vfs_chmod(&path, mode);
}

int64_t sys_fchmodat(struct task *t, int32_t dirfd, gptr_str name, uint32_t mode)
{
	return sys_fchmodat2(t, dirfd, name, mode, 0);
}

int64_t sys_chmod(struct task *t, gptr_str name, uint32_t mode)
{
	return sys_fchmodat2(t, AT_FDCWD, name, mode, 0);
}

int64_t sys_fchmod(struct task *t, uint32_t fd, uint32_t mode)
{
	AUTO_PATH path = { 0 };
	return at_open_file(t, fd, &path) ?: vfs_chmod(&path, mode);
}

int64_t sys_fchownat(struct task *t, int32_t dirfd, gptr_str name, uint32_t uid, uint32_t gid, uint32_t flags)
{
	AUTO_PATH path = { 0 };
	return at_lookup_by_flags(t, dirfd, name, flags, &path) ?: vfs_chown(&path, uid, gid);
}

int64_t sys_chown(struct task *t, gptr_str name, uint32_t uid, uint32_t gid)
{
	return sys_fchownat(t, AT_FDCWD, name, uid, gid, 0);
}

int64_t sys_lchown(struct task *t, gptr_str name, uint32_t uid, uint32_t gid)
{
	return sys_fchownat(t, AT_FDCWD, name, uid, gid, AT_SYMLINK_NOFOLLOW);
}

int64_t sys_fchown(struct task *t, uint32_t fd, uint32_t uid, uint32_t gid)
{
	AUTO_PATH path = { 0 };
	return at_open_file(t, fd, &path) ?: vfs_chown(&path, uid, gid);
}

static const struct abi_timespec both_now[2] = { { .nsec = UTIME_NOW }, { .nsec = UTIME_NOW } };

static bool time_is_valid(struct abi_timespec time)
{
	return (time.nsec >= 0 && time.nsec < SECOND) || time.nsec == UTIME_NOW || time.nsec == UTIME_OMIT;
}

/* Without a name, it is about the open file `dirfd`. */
static int set_times(struct task *t, int32_t dirfd, gptr_str name, const struct abi_timespec times[2], uint32_t flags)
{
	AUTO_PATH path = { 0 };
	int err;
	if (name.addr || dirfd == AT_FDCWD)
		err = at_lookup_by_flags(t, dirfd, name, flags, &path);
	else
		err = flags ? -EINVAL : at_open_file(t, dirfd, &path);
	if (err < 0)
		return err;
	if (!time_is_valid(times[0]) || !time_is_valid(times[1]))
		return -EINVAL;
	return vfs_utimes(&path,
			  (struct file_time[]){ { times[0].sec, times[0].nsec }, { times[1].sec, times[1].nsec } });
}

int64_t sys_utimensat(struct task *t, int32_t dirfd, gptr_str name, gptr_timespec times, uint32_t flags)
{
	if (!times.addr)
		return set_times(t, dirfd, name, both_now, flags);
	struct abi_timespec wanted[2];
	int err = guest_read(t, times.addr, wanted, sizeof(wanted));
	if (err < 0 || (wanted[0].nsec == UTIME_OMIT && wanted[1].nsec == UTIME_OMIT))
		return err;
	return set_times(t, dirfd, name, wanted, flags);
}

int64_t sys_futimesat(struct task *t, int32_t dirfd, gptr_str name, gptr_timeval times)
{
	if (!times.addr)
		return set_times(t, dirfd, name, both_now, 0);
	struct abi_timeval given[2];
	int err = guest_read(t, times.addr, given, sizeof(given));
	if (err < 0)
		return err;
	struct abi_timespec wanted[2];
	for (size_t i = 0; i < ARRAY_SIZE(wanted); i++) {
		if (given[i].usec < 0 || given[i].usec >= SECOND / MICROSECOND)
			return -EINVAL;
		wanted[i] = (struct abi_timespec){ given[i].sec, given[i].usec * MICROSECOND };
	}
	return set_times(t, dirfd, name, wanted, 0);
}

int64_t sys_utimes(struct task *t, gptr_str name, gptr_timeval times)
{
	return sys_futimesat(t, AT_FDCWD, name, times);
}

int64_t sys_utime(struct task *t, gptr_str name, gptr_utimbuf times)
{
	if (!times.addr)
		return set_times(t, AT_FDCWD, name, both_now, 0);
	struct abi_utimbuf given;
	int err = get_utimbuf(t, times, &given);
	if (err < 0)
		return err;
	return set_times(t, AT_FDCWD, name, (struct abi_timespec[]){ { given.atime, 0 }, { given.mtime, 0 } }, 0);
}
