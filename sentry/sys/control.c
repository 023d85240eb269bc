/* fcntl, ioctl and flock: the commands that all files share. The rest go to the file's ops. */
#include "generated/calls/control.h"

#include <linux/sockios.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "fs/leases.h"
#include "fs/locks.h"
#include "fs/pipe.h"
#include "fs/transfer.h"
#include "fs/tty.h"
#include "sentry/dnotify.h"
#include "sentry/sigio.h"

#ifndef F_DUPFD_QUERY
#define F_DUPFD_QUERY 1027
#define F_CREATED_QUERY 1028
#endif

#define SETTABLE_FLAGS (O_APPEND | O_NONBLOCK | O_DIRECT | O_NOATIME)

static void set_flags(struct file *file, uint32_t mask, uint32_t flags)
{
	file->flags = (file->flags & ~mask) | (flags & mask);
}

static int set_status_flags(struct file *file, uint32_t fd, uint32_t flags)
{
	const struct inode *inode = file->inode;
	uint32_t added = flags & ~file->flags;
	if (added & O_NOATIME && inode->uid != current->cred->fsuid && !cred_capable(current->cred, CAP_FOWNER))
		return -EPERM;
	if (added & O_DIRECT && !S_ISREG(inode->mode) && !S_ISFIFO(inode->mode))
		return -EINVAL;
	int err = (flags ^ file->flags) & O_ASYNC ? sigio_enable(file, fd, flags & O_ASYNC) : 0;
	if (err < 0 && err != -ENOTTY)
		return err;
	set_flags(file, SETTABLE_FLAGS, flags);
	return 0;
}

/* Turns a struct flock's range, which may run backwards, into first and last bytes. */
static int resolve_range(struct file *file, const struct abi_flock *abi, struct file_lock *lock)
{
	if (abi->whence != SEEK_SET && abi->whence != SEEK_CUR && abi->whence != SEEK_END)
		return -EINVAL;
	int64_t start, base = abi->whence == SEEK_SET ? 0 : abi->whence == SEEK_CUR ? file->offset : file_size(file);
	if (__builtin_add_overflow(base, abi->start, &start))
		return -EOVERFLOW;
	if (start < 0 || start + min(abi->length, 0) < 0)
		return -EINVAL;
	if (abi->length > 0 && abi->length - 1 > LOCK_END_OF_FILE - start)
		return -EOVERFLOW;
	lock->start = start + min(abi->length, 0);
	lock->last = abi->length ? start + (max(abi->length, 0) - 1) : LOCK_END_OF_FILE;
	return 0;
}

static int get_lock(struct task *t, struct file *file, enum lock_kind kind, gptr_flock p, struct abi_flock *abi,
		    struct file_lock *lock)
{
	int err = get_flock(t, p, abi) ?: resolve_range(file, abi, lock);
	if (err < 0)
		return err;
	bool posix = kind == LOCK_KIND_POSIX;
	if ((abi->type != F_RDLCK && abi->type != F_WRLCK && abi->type != F_UNLCK) || (!posix && abi->pid))
		return -EINVAL;
	lock->kind = kind;
	lock->owner = posix ? (const void *)t->fds : file;
	lock->pid = posix ? t->process->pid : -1;
	lock->type = abi->type;
	return 0;
}

static int test_lock(struct task *t, struct file *file, enum lock_kind kind, gptr_flock p)
{
	struct abi_flock abi;
	struct file_lock lock;
	int err = get_lock(t, file, kind, p, &abi, &lock);
	if (err == 0)
		err = lock.type == F_UNLCK ? -EINVAL : locks_test(file, &lock);
	if (err < 0)
		return err;
	abi.type = (int16_t)lock.type;
	if (lock.type != F_UNLCK) {
		abi.whence = SEEK_SET;
		abi.start = lock.start;
		abi.length = lock.last == LOCK_END_OF_FILE ? 0 : lock.last - lock.start + 1;
		abi.pid = lock.pid > 0 ? pid_shown(t, lock.pid) : lock.pid;
	}
	return put_flock(t, p, &abi);
}

static bool is_open_as(const struct task *t, uint32_t fd, const struct file *file)
{
	AUTO(file) *found = fdtable_get_any(t->fds, fd);
	return found == file;
}

static int set_lock(struct task *t, uint32_t fd, struct file *file, uint32_t command, gptr_flock p)
{
	enum lock_kind kind = command == F_SETLK || command == F_SETLKW ? LOCK_KIND_POSIX : LOCK_KIND_OFD;
	struct abi_flock abi;
	struct file_lock lock;
	int err = get_lock(t, file, kind, p, &abi, &lock);
	if (err < 0)
		return err;
	if (lock.type != F_UNLCK && !(file->mode & (lock.type == F_WRLCK ? FILE_WRITABLE : FILE_READABLE)))
		return -EBADF;
	err = locks_set(file, &lock, command == F_SETLKW || command == F_OFD_SETLKW);
	/* If another thread closed the descriptor meanwhile, nothing would ever release the lock. */
	if (command == F_SETLKW && err == 0 && !is_open_as(t, fd, file)) {
		locks_release(file, t->fds);
		return -EBADF;
	}
	return err;
}

/* An owner as one number: a process, or minus a group. */
static int32_t owner_number(struct file *file)
{
	struct abi_owner owner = sigio_owner(file);
	return owner.type == F_OWNER_PGRP ? -owner.id : owner.id;
}

static int set_owner_number(struct file *file, int32_t number)
{
	if (number == INT32_MIN)
		return -EINVAL;
	return sigio_set_owner(file, (struct abi_owner){ number < 0 ? F_OWNER_PGRP : F_OWNER_PID, abs(number) });
}

static int64_t control_signals(struct task *t, struct file *file, uint32_t command, uint64_t argument)
{
	struct abi_owner owner = sigio_owner(file);
	switch (command) {
	case F_GETOWN:
		return owner_number(file);
	case F_SETOWN:
		return set_owner_number(file, (int32_t)argument);
	case F_GETOWN_EX:
		return put_owner(t, (gptr_owner){ argument }, &owner);
	case F_SETOWN_EX:
		return get_owner(t, (gptr_owner){ argument }, &owner) ?: sigio_set_owner(file, owner);
	case F_GETSIG:
		return file->signal_number;
	default:
		if ((uint32_t)argument > SIGNAL_COUNT)
			return -EINVAL;
		file->signal_number = (int)argument;
		return 0;
	}
}

static int set_lease(struct task *t, uint32_t fd, struct file *file, int type)
{
	int err = lease_set(file, type, fd, &sigio_lease_ops);
	return err < 0 || type == F_UNLCK || file->signal_owner ? err : set_owner_number(file, t->process->pid);
}

static int64_t control_open_file(struct task *t, uint32_t fd, struct file *file, uint32_t command, uint64_t argument)
{
	switch (command) {
	case F_SETFL:
		return set_status_flags(file, fd, argument);
	case F_GETLK:
		return test_lock(t, file, LOCK_KIND_POSIX, (gptr_flock){ argument });
	case F_OFD_GETLK:
		return test_lock(t, file, LOCK_KIND_OFD, (gptr_flock){ argument });
	case F_SETLK:
	case F_SETLKW:
	case F_OFD_SETLK:
	case F_OFD_SETLKW:
		return set_lock(t, fd, file, command, (gptr_flock){ argument });
	case F_GETOWN:
	case F_SETOWN:
	case F_GETOWN_EX:
	case F_SETOWN_EX:
	case F_GETSIG:
	case F_SETSIG:
		return control_signals(t, file, command, argument);
	case F_NOTIFY:
		return dnotify_set(file, fd, argument);
	case F_SETLEASE:
		return set_lease(t, fd, file, (int)argument);
	case F_GETLEASE:
		return lease_get(file);
	case F_GETPIPE_SZ:
	case F_SETPIPE_SZ:
		return file_is_pipe(file) ? file->ops->fcntl(file, command, argument) : -EBADF;
	default:
		return file->ops->fcntl ? file->ops->fcntl(file, command, argument) : -EINVAL;
	}
}

int64_t sys_fcntl(struct task *t, uint32_t fd, uint32_t command, uint64_t argument)
{
	AUTO(file) *file = fdtable_get_any(t->fds, fd);
	if (!file)
		return -EBADF;
	switch (command) {
	case F_DUPFD:
	case F_DUPFD_CLOEXEC:
		if ((uint32_t)argument >= fdtable_limit())
			return -EINVAL;
		return fdtable_add(t->fds, file, argument, command == F_DUPFD_CLOEXEC);
	case F_DUPFD_QUERY:
		return is_open_as(t, argument, NULL) ? -EBADF : is_open_as(t, argument, file);
	case F_CREATED_QUERY:
		return file->created;
	case F_GETFD:
		return fdtable_is_close_on_exec(t->fds, fd) ? FD_CLOEXEC : 0;
	case F_SETFD:
		fdtable_set_close_on_exec(t->fds, fd, argument & FD_CLOEXEC);
		return 0;
	case F_GETFL:
		return file_status_flags(file);
	default:
		return file->flags & O_PATH ? -EBADF : control_open_file(t, fd, file, command, argument);
	}
}

int64_t sys_flock(struct task *t, uint32_t fd, uint32_t operation)
{
	uint32_t wanted = operation & ~LOCK_NB;
	if (wanted != LOCK_SH && wanted != LOCK_EX && wanted != LOCK_UN)
		return -EINVAL;
	AUTO(file) *file = fdtable_get(t->fds, fd);
	if (!file || (wanted != LOCK_UN && !(file->mode & (FILE_READABLE | FILE_WRITABLE))))
		return -EBADF;
	const struct file_lock lock = {
		.kind = LOCK_KIND_FLOCK,
		.owner = file,
		.pid = t->process->pid,
		.type = wanted == LOCK_SH   ? F_RDLCK
			: wanted == LOCK_EX ? F_WRLCK
					    : F_UNLCK,
		.last = LOCK_END_OF_FILE,
	};
	return locks_set(file, &lock, !(operation & LOCK_NB));
}

static int set_switch(struct task *t, uint32_t fd, struct file *file, uint32_t command, gptr_i32 p)
{
	int32_t on;
	int err = get_i32(t, p, &on);
	if (err < 0)
		return err;
	if (command == FIOASYNC)
		return !on == !(file->flags & O_ASYNC) ? 0 : sigio_enable(file, fd, on);
	set_flags(file, O_NONBLOCK, on ? O_NONBLOCK : 0);
	return 0;
}

static int put_bytes_left(struct task *t, struct file *file, gptr_i32 out)
{
	int64_t offset = max(file_seek(file, 0, SEEK_CUR), 0);
	int32_t left = (int32_t)(file_size(file) - offset);
	return put_i32(t, out, &left);
}

static int exchange_socket_owner(struct task *t, struct file *file, bool set, gptr_i32 p)
{
	int32_t number = owner_number(file);
	return set ? get_i32(t, p, &number) ?: set_owner_number(file, number) : put_i32(t, p, &number);
}

static int open_terminal_peer(struct task *t, struct file *master, uint32_t flags)
{
	AUTO(file) *peer = NULL;
	int err = tty_open_peer(master, flags, &peer);
	return err < 0 ? err : fdtable_add(t->fds, peer, 0, flags & O_CLOEXEC);
}

static int64_t call_ioctl_op(struct task *t, struct file *file, uint32_t command, uint64_t argument)
{
	if (!file->ops->ioctl)
		return -ENOTTY;
	/* Only the op knows whether it is an address. If it cannot be one, every copy fails. */
	struct ioctl_arg arg = { .value = argument };
	if (argument >= GUEST_TOP || guest_iter(t, argument, min(GUEST_TOP - argument, TRANSFER_MAX), &arg.memory) < 0)
		arg.memory = (struct iter){ 0 };
	return file->ops->ioctl(file, command, &arg);
}

int64_t sys_ioctl(struct task *t, uint32_t fd, uint32_t command, uint64_t argument)
{
	AUTO(file) *file = fdtable_get(t->fds, fd);
	if (!file)
		return -EBADF;
	if (command == FIOCLEX || command == FIONCLEX) {
		fdtable_set_close_on_exec(t->fds, fd, command == FIOCLEX);
		return 0;
	}
	if (command == FIONBIO || command == FIOASYNC)
		return set_switch(t, fd, file, command, (gptr_i32){ argument });
	if (command == FIONREAD && S_ISREG(file->inode->mode))
		return put_bytes_left(t, file, (gptr_i32){ argument });
	bool sets_owner = command == FIOSETOWN || command == SIOCSPGRP;
	if ((sets_owner || command == FIOGETOWN || command == SIOCGPGRP) && S_ISSOCK(file->inode->mode))
		return exchange_socket_owner(t, file, sets_owner, (gptr_i32){ argument });
	if (command == TIOCGPTPEER)
		return open_terminal_peer(t, file, argument);
	return call_ioctl_op(t, file, command, argument);
}
