/* The calls on signals: actions, masks, waiting and sending. */
#include "generated/calls/signal.h"

#include <string.h>

#include "sentry/signal/internal.h"

/* How much of a siginfo from the guest Linux keeps. */
#define SIGINFO_KEPT_BYTES 48

static int get_signal_set(struct task *t, gptr_sigset p, uint64_t size, uint64_t *set)
{
	if (size != sizeof(*set))
		return -EINVAL;
	if (get_sigset(t, p, set) < 0)
		return -EFAULT;
	*set &= ~UNBLOCKABLE_SIGNALS;
	return 0;
}

int64_t sys_rt_sigaction(struct task *t, int32_t signo, gptr_sigaction action, gptr_sigaction old, uint64_t size)
{
	if (size != sizeof(uint64_t))
		return -EINVAL;
	struct abi_sigaction wanted;
	if (action.addr && get_sigaction(t, action, &wanted) < 0)
		return -EFAULT;
	if (!signal_valid(signo) || (action.addr && (SIGNAL_BIT(signo) & UNBLOCKABLE_SIGNALS)))
		return -EINVAL;
	struct abi_sigaction previous = *signal_action(t->process, signo);
	if (action.addr)
		signal_set_action(t->process, signo, &wanted);
	return old.addr ? put_sigaction(t, old, &previous) : 0;
}

int64_t sys_rt_sigprocmask(struct task *t, int32_t how, gptr_sigset set, gptr_sigset old, uint64_t size)
{
	if (size != sizeof(uint64_t))
		return -EINVAL;
	uint64_t previous = context_sigmask(t->context), given;
	if (set.addr) {
		if (get_sigset(t, set, &given) < 0)
			return -EFAULT;
		if (how == SIG_BLOCK)
			signal_set_mask(t, previous | given);
		else if (how == SIG_UNBLOCK)
			signal_set_mask(t, previous & ~given);
		else if (how == SIG_SETMASK)
			signal_set_mask(t, given);
		else
			return -EINVAL;
	}
	return old.addr ? put_sigset(t, old, &previous) : 0;
}

int64_t sys_rt_sigreturn(struct task *t)
{
	t->call = -1;
	t->restart.valid = false;
	if (frame_pop(t) == 0)
		return (int64_t)t->regs.rax;
	signal_force_bad_frame(t);
	return 0;
}

int64_t sys_rt_sigpending(struct task *t, gptr_sigset out, uint64_t size)
{
	uint64_t pending = signal_pending(t) & context_sigmask(t->context);
	return size > sizeof(pending) ? -EINVAL : guest_write(t, out.addr, &pending, size);
}

int64_t sys_sigaltstack(struct task *t, gptr_sigstack stack, gptr_sigstack old)
{
	struct abi_sigstack previous = altstack_get(t), wanted;
	if (stack.addr) {
		int err = get_sigstack(t, stack, &wanted) ?: altstack_set(t, &wanted);
		if (err < 0)
			return err;
	}
	return old.addr ? put_sigstack(t, old, &previous) : 0;
}

int64_t sys_pause(UNUSED struct task *t)
{
	while (caller_sleep(FOREVER) == 0)
		continue;
	return -ERESTARTNOHAND;
}

int64_t sys_rt_sigsuspend(struct task *t, gptr_sigset set, uint64_t size)
{
	uint64_t mask;
	int err = get_signal_set(t, set, size, &mask);
	if (err < 0)
		return err;
	signal_mask_for_call(t, mask);
	return sys_pause(t);
}

static int await_signal(struct task *t, uint64_t set, nanos timeout, struct abi_siginfo *info)
{
	nanos deadline = call_deadline(timeout);
	for (int err = timeout ? 0 : -ETIMEDOUT; !signal_take(t, set, info);) {
		if (err < 0)
			return err == -ETIMEDOUT ? -EAGAIN : -EINTR;
		/* Another task may have taken the signal that ended the last sleep. */
		signal_refresh(t);
		t->signals.awaited = set;
		err = caller_sleep(deadline);
		t->signals.awaited = 0;
	}
	return 0;
}

int64_t sys_rt_sigtimedwait(struct task *t, gptr_sigset set, gptr_siginfo out, gptr_timespec timeout, uint64_t size)
{
	uint64_t awaited;
	nanos duration = FOREVER;
	int err = get_signal_set(t, set, size, &awaited);
	if (err == 0 && timeout.addr)
		err = get_nanos(t, timeout, &duration);
	if (err < 0)
		return err;

	struct abi_siginfo info;
	err = await_signal(t, awaited, duration, &info);
	signal_refresh(t);
	if (err < 0)
		return err;
	return out.addr && put_siginfo(t, out, &info) < 0 ? -EFAULT : info.signo;
}

static int kill_process(int32_t pid, int signo, const struct abi_siginfo *info)
{
	/* The id of any of its tasks names a process. */
	struct task *target = pid > 0 ? task_named(current_task(), pid) : NULL;
	return target ? signal_send_checked(target, false, signo, info) : -ESRCH;
}

/* Succeeds if any member could be signalled. */
static int kill_group(struct process_group *group, int signo)
{
	int result = -ESRCH;
	if (!group)
		return result;
	list_for_each(&group->members, struct process, process, group_node) {
		int err = signal_send_checked(process->leader, false, signo, NULL);
		if (result < 0)
			result = err;
	}
	return result;
}

static int kill_all_others(const struct process *sender, int signo)
{
	int result = -ESRCH;
	for (struct process *process = process_after_in(sender->pids, 1); process;
	     process = process_after_in(sender->pids, pid_number_in(sender->pids, process->pid))) {
		if (process == sender)
			continue;
		int err = signal_send_checked(process->leader, false, signo, NULL);
		result = err == -EPERM ? 0 : err;
	}
	return result;
}

int64_t sys_kill(struct task *t, int32_t pid, int32_t signo)
{
	if (pid > 0)
		return kill_process(pid, signo, NULL);
	if (pid == -1)
		return kill_all_others(t->process, signo);
	if (pid == INT32_MIN)
		return -ESRCH;
	return kill_group(pid ? process_group_find(pid_meant(t, -pid)) : t->process->group, signo);
}

/* A `pid` of 0 matches any process. */
static int kill_task(int32_t pid, int32_t tid, int signo, const struct abi_siginfo *info)
{
	if (tid <= 0)
		return -EINVAL;
	const struct task *self = current_task();
	struct task *target = task_named(self, tid);
	if (!target || (pid && target->process->pid != pid_meant(self, pid)))
		return -ESRCH;
	return signal_send_checked(target, true, signo, info);
}

int64_t sys_tkill(UNUSED struct task *t, int32_t tid, int32_t signo)
{
	return kill_task(0, tid, signo, NULL);
}

int64_t sys_tgkill(UNUSED struct task *t, int32_t pid, int32_t tid, int32_t signo)
{
	return pid <= 0 ? -EINVAL : kill_task(pid, tid, signo, NULL);
}

static int get_queued_info(struct task *t, gptr_siginfo p, struct abi_siginfo *info)
{
	memset(info, 0, sizeof(*info));
	return guest_read(t, p.addr, info, SIGINFO_KEPT_BYTES);
}

int64_t sys_rt_sigqueueinfo(struct task *t, int32_t pid, int32_t signo, gptr_siginfo info)
{
	struct abi_siginfo given;
	return get_queued_info(t, info, &given) ?: kill_process(pid, signo, &given);
}

int64_t sys_rt_tgsigqueueinfo(struct task *t, int32_t pid, int32_t tid, int32_t signo, gptr_siginfo info)
{
	struct abi_siginfo given;
	if (get_queued_info(t, info, &given) < 0)
		return -EFAULT;
	return pid <= 0 ? -EINVAL : kill_task(pid, tid, signo, &given);
}

int64_t sys_signalfd4(struct task *t, int32_t fd, gptr_sigset set, uint64_t size, uint32_t flags)
{
	uint64_t wanted;
	int err = get_signal_set(t, set, size, &wanted);
	if (err < 0)
		return err;
	if (flags & ~(O_CLOEXEC | O_NONBLOCK))
		return -EINVAL;
	if (fd != -1) {
		AUTO(file) *existing = fdtable_get(t->fds, fd);
		return existing ? signalfd_change(existing, wanted) ?: fd : -EBADF;
	}
	AUTO(file) *file = signalfd_new(wanted, flags & O_NONBLOCK);
	return file ? fdtable_add(t->fds, file, 0, flags & O_CLOEXEC) : -ENOMEM;
}

int64_t sys_signalfd(struct task *t, int32_t fd, gptr_sigset set, uint64_t size)
{
	return sys_signalfd4(t, fd, set, size, 0);
}
