/* Making and ending host tasks.
 *
 * A new task's pidfd and listener appear in the sentry's descriptor table, and their numbers come
 * back through the mailbox, which guest code can write. So tasks are made one at a time, and a
 * number counts only if it is a descriptor of that kind which no other task has claimed. */
#include "platform/trap/hosttask.h"

#include <linux/sched.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "generated/stub_image.h"
#include "platform/base/host.h"
#include "platform/base/mutex.h"

#define FD_MAX (1 << 20)
#define FDS_PER_TASK 2
#define FDS_LEFT_FOR_FILES 2048
#define SA_RESTORER_FLAG 0x04000000
#define WAIT_BY_PIDFD 3
/* A task that has added its filter cannot wake anyone, so its report is polled for. */
#define YIELDING_TIME (2 * MILLISECOND)
#define POLL_STEP (200 * MICROSECOND)
#define MAKING_TIME_MAX (30 * SECOND)

#define NEW_STUB_FLAGS (CLONE_FILES | CLONE_PARENT | CLONE_PIDFD | SIGCHLD)
#define NEW_THREAD_FLAGS (NEW_STUB_FLAGS | CLONE_VM)

extern const struct sock_fprog filter_stub, filter_mapper, filter_guest;

static struct mutex making;
static struct maker spawner;
static uint64_t claimed[FD_MAX / 64];
static int fd_end, claimed_end, claimed_count;
static int32_t sentry_pid;

static bool is_claimed(int fd)
{
	return claimed[fd / 64] >> (fd % 64) & 1;
}

static int claim(int fd)
{
	ASSERT(fd >= 0 && fd < FD_MAX);
	claimed[fd / 64] |= (uint64_t)1 << (fd % 64);
	claimed_end = max(claimed_end, fd + 1);
	WRITE_ONCE(claimed_count, claimed_count + 1);
	return fd;
}

static void close_claimed(int fd)
{
	if (fd >= 0) {
		claimed[fd / 64] &= ~((uint64_t)1 << (fd % 64));
		WRITE_ONCE(claimed_count, claimed_count - 1);
		host_close(fd);
	}
}

bool host_tasks_have_room(uint32_t count)
{
	return READ_ONCE(claimed_count) + FDS_PER_TASK * (int64_t)count <= fd_end - min(fd_end / 2, FDS_LEFT_FOR_FILES);
}

static bool is_new_pidfd(int fd)
{
	int64_t err = fd >= 0 && fd < fd_end && !is_claimed(fd) ? host_call(pidfd_send_signal, fd, 0, NULL, 0) : -EBADF;
	return err == 0 || err == -ESRCH;
}

static bool is_new_listener(int fd)
{
	uint64_t id = 0;
	return fd >= 0 && fd < fd_end && !is_claimed(fd) &&
	       host_call(ioctl, fd, SECCOMP_IOCTL_NOTIF_ID_VALID, &id) == -ENOENT;
}

/* Reaps it, if it has ended. With WNOHANG, false while it lives. */
static bool reap(int pidfd, int flags)
{
	siginfo_t info = { 0 };
	int64_t err;
	do
		err = host_call(waitid, WAIT_BY_PIDFD, pidfd, &info, WEXITED | __WALL | flags, NULL);
	while (err == -EINTR);
	return err < 0 || info.si_pid != 0;
}

void host_task_kill(const struct host_task *task)
{
	if (task->pidfd >= 0) {
		host_task_signal(task, SIGKILL);
		reap(task->pidfd, 0);
	}
}

void host_task_destroy(struct host_task *task)
{
	host_task_kill(task);
	mutex_lock(&making);
	close_claimed(task->pidfd);
	close_claimed(task->listener);
	mutex_unlock(&making);
	*task = NO_HOST_TASK;
}

void host_tasks_kill_all(void)
{
	mutex_lock(&making);
	for (int fd = 0; fd < claimed_end; fd++)
		if (is_claimed(fd))
			host_call(pidfd_send_signal, fd, SIGKILL, NULL, 0);
	for (int fd = 0; fd < claimed_end; fd++)
		if (is_claimed(fd))
			reap(fd, 0);
}

/* After a failed order: ends whatever it made, so that no later order can claim it. */
static void sweep(const struct maker *maker)
{
	/* Guest code may have forged the report, and then the order may not even have begun.
	 * No guest can write the spawner's mailbox. */
	if (maker != &spawner)
		host_task_kill(&maker->task);
	for (int fd = 0; fd < fd_end; fd++) {
		if (is_new_pidfd(fd)) {
			host_task_kill(&(struct host_task){ .pidfd = fd });
			host_close(fd);
		}
	}
	for (int fd = 0; fd < fd_end; fd++)
		if (is_new_listener(fd))
			host_close(fd);
}

static struct mailbox *mailbox_of(const struct maker *maker)
{
	return (struct mailbox *)(maker->control + 1);
}

static bool has_report(const struct maker *maker)
{
	return __atomic_load_n(&mailbox_of(maker)->done, __ATOMIC_ACQUIRE) != 0;
}

/* The report is in the maker's mailbox, or in that of the stub that it made. */
static int await_report(const struct maker *maker, const struct maker *made)
{
	for (nanos start = host_monotonic(); !has_report(maker) && !has_report(made);) {
		nanos waited = host_monotonic() - start;
		if (waited < YIELDING_TIME)
			host_call(sched_yield);
		else if (waited < MAKING_TIME_MAX && !reap(maker->task.pidfd, WNOHANG))
			host_futex_wait(&mailbox_of(made)->done, 0, POLL_STEP, true);
		else
			return -ESRCH;
	}
	return READ_ONCE(mailbox_of(has_report(maker) ? maker : made)->result);
}

static void set_filter(struct order *order, const struct sock_fprog *filter)
{
	ASSERT(filter->len <= STUB_FILTER_MAX);
	memcpy(order->filter_code, filter->filter, filter->len * sizeof(*filter->filter));
	order->filter.length = filter->len;
	order->filter.code = STUB_CONTROL + offsetof(struct order, filter_code);
}

/* Runs the order that the maker's control holds. `made` is the new stub, or else the maker again. */
static int run_order(struct maker *maker, const struct maker *made, uint64_t entry, struct host_task *out)
{
	struct order *order = &maker->control->order;
	bool new_stub = made != maker;
	order->clone_flags = new_stub ? NEW_STUB_FLAGS : NEW_THREAD_FLAGS;
	order->entry = STUB_CODE + entry;
	order->parent = (uint64_t)sentry_pid;
	order->memfile = (uint64_t)memfile_fd;
	*mailbox_of(maker) = (struct mailbox){ .pidfd = -1 };
	__atomic_store_n(&order->ticket, order->ticket + 1, __ATOMIC_RELEASE);
	host_futex_wake(&order->ticket, true);

	int listener = await_report(maker, made), pidfd = READ_ONCE(mailbox_of(maker)->pidfd);
	*out = NO_HOST_TASK;
	if (listener < 0 || !is_new_pidfd(pidfd) || (!new_stub && !is_new_listener(listener))) {
		sweep(maker);
		return listener == -EBUSY || listener == -ENOMEM ? listener : -EAGAIN;
	}
	out->pidfd = claim(pidfd);
	out->listener = new_stub ? -1 : claim(listener);
	return 0;
}

static uint64_t memfile_offset(const void *bytes)
{
	return (uint64_t)frame_of(bytes) << PAGE_BITS;
}

int host_task_make_cloner(struct maker *out)
{
	mutex_lock(&making);
	spawner.control->order.offset = memfile_offset(out->control);
	int err = run_order(&spawner, out, stub_at_cloner_entry, &out->task);
	mutex_unlock(&making);
	return err;
}

static int make_ringing_task(struct maker *cloner, uint64_t entry, struct host_task *out)
{
	int err = run_order(cloner, cloner, entry, out);
	mutex_unlock(&making);
	if (err < 0)
		return err;
	host_task_wake_here(out);
	if (host_task_receive(out, MAKING_TIME_MAX) < 0) {
		host_task_destroy(out);
		return -EAGAIN;
	}
	out->pid = (int32_t)out->ring.pid;
	return 0;
}

int host_task_make_mapper(struct maker *cloner, struct host_task *out)
{
	mutex_lock(&making);
	set_filter(&cloner->control->order, &filter_mapper);
	return make_ringing_task(cloner, stub_at_mapper_entry, out);
}

int host_task_make_thread(struct maker *cloner, uint64_t slot_addr, const struct slot *slot, struct host_task *out)
{
	struct order *order = &cloner->control->order;
	mutex_lock(&making);
	set_filter(order, &filter_guest);
	order->slot = slot_addr;
	order->offset = memfile_offset(slot);
	order->altstack.base = slot_addr + SLOT_STACK;
	order->altstack.size = sizeof(slot->stack);
	order->action.handler = STUB_CODE + stub_at_signal_entry;
	order->action.flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER | SA_RESTORER_FLAG;
	return make_ringing_task(cloner, stub_at_thread_entry, out);
}

/* In the fork: sheds what it has from the sentry, and enters the stub's code. */
static _Noreturn void become_spawner(uint64_t code_offset, uint64_t control_offset)
{
	static const uint64_t default_action[4], no_signals;
	static const stack_t no_stack = { .ss_flags = SS_DISABLE };
	static const struct rlimit no_core;
	for (int signo = 1; signo < NSIG; signo++)
		host_call(rt_sigaction, signo, default_action, NULL, sizeof(no_signals));
	host_call(rt_sigprocmask, SIG_SETMASK, &no_signals, NULL, sizeof(no_signals));
	host_call(sigaltstack, &no_stack, NULL);
	host_call(prlimit64, 0, RLIMIT_CORE, &no_core, NULL);
	host_call(prctl, PR_SET_NAME, "kordon-stub");
	if (host_call(prctl, PR_SET_NO_NEW_PRIVS, 1) == 0 &&
	    host_call(mmap, STUB_BOOTSTRAP, STUB_CODE_BYTES, PROT_READ | PROT_EXEC, MAP_SHARED | MAP_FIXED_NOREPLACE,
		      memfile_fd, code_offset) == STUB_BOOTSTRAP)
		__asm__ volatile("jmp *%0"
				 :
				 : "r"((uint64_t)STUB_BOOTSTRAP + stub_at_bootstrap), "D"((uint64_t)memfile_fd),
				   "S"(code_offset), "d"(control_offset));
	host_call(exit, 1);
	__builtin_trap();
}

int spawner_start(frame_t code, frame_t control, const char **why)
{
	_Static_assert(sizeof(stub_image) <= STUB_CODE_BYTES, "the stub's code");
	struct rlimit files = { 0 };
	host_call(prlimit64, 0, RLIMIT_NOFILE, NULL, &files);
	fd_end = (int)min(files.rlim_cur, (rlim_t)FD_MAX);
	sentry_pid = (int32_t)host_call(getpid);

	memset(frame_bytes(code), 0xcc, STUB_CODE_BYTES); /* int3 */
	memcpy(frame_bytes(code), stub_image, sizeof(stub_image));
	spawner = (struct maker){ .task = NO_HOST_TASK, .control = (struct control *)frame_bytes(control) };
	spawner.control->order.parent = (uint64_t)sentry_pid;
	set_filter(&spawner.control->order, &filter_stub);

	int64_t pid = host_call(clone, CLONE_FILES | CLONE_PIDFD | SIGCHLD, 0, &spawner.task.pidfd);
	if (pid == 0)
		become_spawner(memfile_offset(frame_bytes(code)), memfile_offset(spawner.control));
	if (pid < 0) {
		*why = "the host refused to start a process";
		return (int)pid;
	}
	claim(spawner.task.pidfd);
	*why = "the host refused to map the stub or to filter its system calls";
	return min(await_report(&spawner, &spawner), 0);
}
