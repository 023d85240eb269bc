/* The calls that make, replace and end tasks, and those on their ids, groups and sessions. */
#include "generated/calls/process.h"

#include <stdio.h>
#include <string.h>

#include "sentry/exec/exec.h"
#include "sentry/sys/at.h"
#include "sentry/task/ids.h"
#include "sentry/task/life.h"

#define CLONE3_FLAGS ((uint64_t)UINT32_MAX | CLONE_CLEAR_SIGHAND | CLONE_INTO_CGROUP)
#define MOST_CHOSEN_IDS 32

int get_growing_struct(struct task *t, uint64_t addr, uint64_t guest_size, void *to, size_t size)
{
	static const uint8_t zeroes[PAGE_BYTES];
	uint8_t bytes[PAGE_BYTES];
	if (guest_size > sizeof(bytes))
		return -E2BIG;
	int err = guest_read(t, addr, bytes, guest_size);
	if (err < 0)
		return err;
	if (guest_size > size && memcmp(bytes + size, zeroes, guest_size - size) != 0)
		return -E2BIG;
	memset(to, 0, size);
	memcpy(to, bytes, min(size, guest_size));
	return 0;
}

int64_t sys_fork(struct task *t)
{
	return task_clone(t, &(struct clone_request){ .exit_signal = SIGCHLD });
}

int64_t sys_vfork(struct task *t)
{
	return task_clone(t, &(struct clone_request){ .flags = CLONE_VM | CLONE_VFORK, .exit_signal = SIGCHLD });
}

int64_t sys_clone(struct task *t, uint32_t flags, uint64_t stack, gptr_i32 parent_tid, gptr_i32 child_tid, uint64_t tls)
{
	struct clone_request request = {
		.flags = flags & ~(uint32_t)CSIGNAL,
		/* A number that is no signal is accepted, and none is sent. */
		.exit_signal = (flags & CSIGNAL) <= SIGNAL_COUNT ? (int)(flags & CSIGNAL) : 0,
		.stack = stack,
		.tls = tls,
		.parent_tid = parent_tid.addr,
		.child_tid = child_tid.addr,
		.pidfd = parent_tid.addr,
	};
	return task_clone(t, &request);
}

static bool clone_args_are_valid(const struct abi_clone_args *args)
{
	uint64_t flags = args->flags;
	if ((flags & ~CLONE3_FLAGS) || (flags & (CLONE_DETACHED | (CSIGNAL & ~CLONE_NEWTIME))) ||
	    ((flags & CLONE_SIGHAND) && (flags & CLONE_CLEAR_SIGHAND)))
		return false;
	if (args->exit_signal > SIGNAL_COUNT || (args->exit_signal && (flags & (CLONE_THREAD | CLONE_PARENT))))
		return false;
	if (args->set_tid_size > MOST_CHOSEN_IDS || !args->set_tid != !args->set_tid_size)
		return false;
	return !args->stack == !args->stack_size && args->stack <= GUEST_TOP &&
	       args->stack_size <= GUEST_TOP - args->stack;
}

int64_t sys_clone3(struct task *t, uint64_t args, uint64_t size)
{
	struct abi_clone_args copy;
	if (size < CLONE_ARGS_SIZE_VER0)
		return -EINVAL;
	int err = get_growing_struct(t, args, size, &copy, sizeof(copy));
	if (err < 0)
		return err;
	if (!clone_args_are_valid(&copy))
		return -EINVAL;
	if (copy.set_tid || (copy.flags & CLONE_INTO_CGROUP))
		return -EPERM;
	struct clone_request request = {
		.flags = copy.flags,
		.exit_signal = (int)copy.exit_signal,
		.stack = copy.stack + copy.stack_size,
		.tls = copy.tls,
		.parent_tid = copy.parent_tid,
		.child_tid = copy.child_tid,
		.pidfd = copy.pidfd,
	};
	return task_clone(t, &request);
}

static int open_program_at(struct task *t, int32_t dirfd, const char *name, uint32_t flags, struct file **out)
{
	if (!name[0] && !(flags & AT_EMPTY_PATH))
		return -ENOENT;
	AUTO_PATH start = { 0 };
	int err = at_resolve(t, dirfd, name, &start);
	if (err < 0)
		return err;
	if (!name[0])
		return vfs_open_path(at_start(&start) ?: &t->fs->cwd, O_RDONLY | OPEN_EXEC, out);
	return exec_open(t, at_start(&start), name, flags & AT_SYMLINK_NOFOLLOW ? O_NOFOLLOW : 0, out);
}

int64_t sys_execveat(struct task *t, int32_t dirfd, gptr_str name, gptr_u64 argv, gptr_u64 envp, uint32_t flags)
{
	char path[PATH_MAX], path_by_fd[PATH_MAX + sizeof("/dev/fd/-2147483648/")];
	int64_t length = get_string(t, name, path, sizeof(path));
	if (length < 0)
		return length;
	if (flags & ~(uint32_t)(AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW))
		return -EINVAL;
	AUTO(file) *file = NULL;
	int err = open_program_at(t, dirfd, path, flags, &file);
	if (err < 0)
		return err;

	AUTO_EXEC_ARGS args = { 0 };
	struct exec_request request = { .file = file, .name = path, .args = &args };
	if (dirfd != AT_FDCWD && path[0] != '/') {
		snprintf(path_by_fd, sizeof(path_by_fd), "/dev/fd/%d%s%s", dirfd, path[0] ? "/" : "", path);
		request.name = path_by_fd;
		request.name_closes = fdtable_is_close_on_exec(t->fds, (uint32_t)dirfd);
	}
	err = exec_args_from_guest(&args, t, request.name, argv, envp);
	return err < 0 ? err : task_exec(t, &request);
}

int64_t sys_execve(struct task *t, gptr_str name, gptr_u64 argv, gptr_u64 envp)
{
	return sys_execveat(t, AT_FDCWD, name, argv, envp, 0);
}

static int status_of_exit(int32_t code)
{
	return (code & 0xff) << 8;
}

int64_t sys_exit(struct task *t, int32_t code)
{
	/* The last thread to exit gives the process its status. */
	t->process->exit_status = status_of_exit(code);
	task_kill(t);
	return 0;
}

int64_t sys_exit_group(struct task *t, int32_t code)
{
	process_kill(t->process, status_of_exit(code));
	return 0;
}

int64_t sys_set_tid_address(struct task *t, gptr_i32 word)
{
	t->futexes.clear_tid = word.addr;
	return task_own_tid(t);
}

int64_t sys_getpid(struct task *t)
{
	return pid_shown(t, t->process->pid);
}

int64_t sys_gettid(struct task *t)
{
	return task_own_tid(t);
}

int64_t sys_getppid(struct task *t)
{
	return t->process->parent ? pid_shown(t, t->process->parent->pid) : 0;
}

int64_t sys_getpgrp(struct task *t)
{
	return pid_shown(t, t->process->group->pgid);
}

int64_t sys_getpgid(struct task *t, int32_t pid)
{
	const struct task *target = task_find_or_self(t, pid);
	return target ? pid_shown(t, target->process->group->pgid) : -ESRCH;
}

int64_t sys_getsid(struct task *t, int32_t pid)
{
	const struct task *target = task_find_or_self(t, pid);
	return target ? pid_shown(t, target->process->group->session->sid) : -ESRCH;
}

static int check_may_change_group(const struct process *caller, const struct process *process)
{
	if (process != caller) {
		if (process->parent != caller)
			return -ESRCH;
		if (process->group->session != caller->group->session)
			return -EPERM;
		if (process->executions)
			return -EACCES;
	}
	return process_leads_session(process) ? -EPERM : 0;
}

int64_t sys_setpgid(struct task *t, int32_t pid, int32_t pgid)
{
	if ((pgid ?: pid) < 0)
		return -EINVAL;
	pid = pid ? pid_meant(t, pid) : t->process->pid;
	pgid = pgid ? pid_meant(t, pgid) : pid;
	struct process *process = process_find(pid);
	if (!process)
		return task_find(pid) ? -EINVAL : -ESRCH;
	int err = check_may_change_group(t->process, process);
	if (err < 0)
		return err;
	if (pgid == pid)
		return process_lead_group(process);
	struct process_group *group = process_group_find(pgid);
	if (!group || group->session != t->process->group->session)
		return -EPERM;
	process_join_group(process, group);
	return 0;
}

int64_t sys_setsid(struct task *t)
{
	struct process *process = t->process;
	if (process_group_find(process->pid))
		return -EPERM;
	int err = process_lead_session(process);
	if (err < 0)
		return err;
	process->left_terminal = false;
	return pid_shown(t, process->pid);
}
