/* Makes threads and processes. All that can block or fail is done while the child is still unknown
 * to other tasks; then it is published in one step. */
#include <string.h>

#include "platform/base/worker.h"
#include "sentry/container.h"
#include "sentry/guest.h"
#include "sentry/ipc/ipc.h"
#include "sentry/ns/ns.h"
#include "sentry/ptrace.h"
#include "sentry/task/ids.h"
#include "sentry/task/life.h"
#include "sentry/task/pidfd.h"

/* What terminals and shells send to a whole job. */
#define JOB_SIGNALS                                                                                                  \
	(SIGNAL_BIT(SIGHUP) | SIGNAL_BIT(SIGINT) | SIGNAL_BIT(SIGQUIT) | SIGNAL_BIT(SIGTERM) | SIGNAL_BIT(SIGSTOP) | \
	 SIGNAL_BIT(SIGTSTP) | SIGNAL_BIT(SIGTTIN) | SIGNAL_BIT(SIGTTOU))

static bool has_all(uint64_t flags, uint64_t wanted)
{
	return (flags & wanted) == wanted;
}

static int check_request(const struct clone_request *request)
{
	uint64_t flags = request->flags;
	if (((flags & CLONE_FS) && (flags & (CLONE_NEWNS | CLONE_NEWUSER))) ||
	    ((flags & CLONE_THREAD) && (flags & (CLONE_NEWUSER | CLONE_NEWPID | CLONE_PIDFD))) ||
	    ((flags & CLONE_THREAD) && !(flags & CLONE_SIGHAND)) || ((flags & CLONE_SIGHAND) && !(flags & CLONE_VM)) ||
	    has_all(flags, CLONE_PIDFD | CLONE_DETACHED) || has_all(flags, CLONE_NEWIPC | CLONE_SYSVSEM))
		return -EINVAL;
	if (has_all(flags, CLONE_PIDFD | CLONE_PARENT_SETTID) && request->pidfd == request->parent_tid)
		return -EINVAL;
	if (flags & (CLONE_NEWNET | CLONE_NEWTIME))
		return (flags & CLONE_NEWUSER) || cred_capable_here(current->cred, CAP_SYS_ADMIN) ? -EINVAL : -EPERM;
	return (flags & CLONE_SETTLS) && request->tls >= GUEST_TOP ? -EPERM : 0;
}

/* Blocks. */
static int copy_processor_state(struct task *child, struct task *parent, const struct clone_request *request)
{
	child->regs = parent->regs;
	child->regs.rax = 0;
	if (request->stack)
		child->regs.rsp = request->stack;
	if (request->flags & CLONE_SETTLS)
		child->regs.fs_base = request->tls;

	AUTO_FREE void *image = kalloc_buffer(platform_fpu_size());
	if (!image)
		return -ENOMEM;
	int err = context_get_fpu(parent->context, image);
	return err < 0 ? err : context_set_fpu(child->context, image);
}

/* Blocks. */
static int copy_memory(struct task *child, struct task *parent, uint64_t flags)
{
	struct mm *mm = NULL;
	if (flags & CLONE_VM) {
		if (!mm_has_room(parent->mm))
			return -EAGAIN;
		mm = mm_ref(parent->mm);
	} else {
		int err = mm_fork(parent->mm, &mm);
		if (err < 0)
			return err;
	}
	child->mm = mm;
	mm_enter(mm, child->context);
	return 0;
}

/* Other tasks ran while the memory was copied. A child born now would miss what they sent to the job. */
static int check_still_wanted(const struct task *parent, uint64_t flags)
{
	if (parent->exiting)
		return -ERESTARTNOINTR;
	if (!(flags & CLONE_THREAD) && parent->caller.interrupted &&
	    (signal_summary(parent).shared_pending & JOB_SIGNALS))
		return -ERESTARTNOINTR;
	return ids_have_room(parent) ? 0 : -EAGAIN;
}

static int copy_files(struct task *child, struct task *parent, uint64_t flags)
{
	child->fds = flags & CLONE_FILES ? fdtable_ref(parent->fds) : fdtable_copy(parent->fds);
	child->fs = flags & CLONE_FS ? fs_context_ref(parent->fs) : fs_context_copy(parent->fs);
	return child->fds && child->fs ? 0 : -ENOMEM;
}

static int copy_namespaces(struct task *child, const struct task *parent, uint64_t flags)
{
	namespaces_inherit(child, parent);
	if (!(flags & CLONE_THREAD)) {
		child->process->pids = namespace_ref(parent->process->pids);
		child->process->program_users = namespace_ref(parent->process->program_users);
	}
	int err = unlikely(flags & NAMESPACE_FLAGS) ? namespaces_unshare(child, flags & NAMESPACE_FLAGS) : 0;
	return err < 0 ? err : task_reserve_numbers(child);
}

static void inherit_task_settings(struct task *child, const struct task *parent)
{
	memcpy(child->name, parent->name, sizeof(child->name));
	child->personality = parent->personality;
	child->nice = parent->nice;

	struct scheduling *scheduling = &child->scheduling;
	*scheduling = parent->scheduling;
	scheduling->default_timer_slack = scheduling->timer_slack;
	if (!scheduling->reset_on_fork)
		return;
	scheduling->reset_on_fork = false;
	child->nice = scheduling->priority > 0 ? 0 : max(child->nice, 0);
	if (scheduling->priority > 0)
		scheduling->policy = SCHED_NORMAL;
	scheduling->priority = 0;
}

static void inherit_process_settings(struct process *child, const struct process *parent)
{
	child->container = container_ref(parent->container);
	memcpy(child->limits, parent->limits, sizeof(child->limits));
	child->left_terminal = parent->left_terminal;
	child->huge_pages_disabled = parent->huge_pages_disabled;
	child->oom_score_adj = parent->oom_score_adj;
	child->oom_score_adj_min = parent->oom_score_adj_min;
}

static void run_child(void *child)
{
	task_begin_serving(child);
	task_loop(child);
	task_end_serving();
}

/* The last step that can fail: it leaves the child a worker, and the parent any pidfd. */
static int start_child(struct task *child, struct task *parent, const struct clone_request *request)
{
	int32_t pidfd = -1;
	int err = 0;
	if (request->flags & CLONE_PIDFD) {
		pidfd = pidfd_add(parent, child->process, 0);
		err = pidfd < 0 ? pidfd : put_i32(parent, (gptr_i32){ request->pidfd }, &pidfd);
	}
	if (err == 0)
		err = worker_start(run_child, child);
	if (err < 0 && pidfd >= 0)
		fdtable_close(parent->fds, (uint32_t)pidfd);
	return err;
}

static int build_child(struct task *child, struct task *parent, const struct clone_request *request)
{
	int err = copy_processor_state(child, parent, request);
	if (err == 0)
		err = copy_memory(child, parent, request->flags);
	if (err == 0)
		err = check_still_wanted(parent, request->flags);
	if (err == 0 && (request->flags & CLONE_SYSVSEM))
		err = semaphores_share_undos(child, parent);
	if (err == 0)
		err = copy_files(child, parent, request->flags) ?: copy_namespaces(child, parent, request->flags);
	if (err < 0)
		return err;
	inherit_task_settings(child, parent);
	if (!(request->flags & CLONE_THREAD))
		inherit_process_settings(child->process, parent->process);
	err = signal_clone(child, parent, request->flags);
	if (err == 0 && unlikely(parent->tracer))
		err = ptrace_prepare_child(child, parent);
	return err < 0 ? err : start_child(child, parent, request);
}

static void place_in_family(struct process *child, struct task *parent, const struct clone_request *request)
{
	bool sibling = request->flags & CLONE_PARENT;
	process_set_parent(child, sibling ? parent->process->parent_task : parent);
	child->exit_signal = sibling ? parent->process->exit_signal : request->exit_signal;
	process_join_group(child, parent->process->group);
	if (child->limits[RLIMIT_CPU].soft != RLIM_INFINITY)
		timers_cpu_limit_changed(child);
}

/* Linux ignores a bad address here. */
static void store_tid(struct task *in, uint64_t addr, int32_t tid)
{
	UNUSED int err = put_i32(in, (gptr_i32){ addr }, &tid);
}

static void publish_child(struct task *child, struct task *parent, const struct clone_request *request)
{
	seccomp_inherit(child, parent); /* so late that it cannot miss a filter for all threads */
	task_publish(child);
	if (request->flags & CLONE_THREAD)
		child->caller.interrupted = parent->caller.interrupted; /* it must join a stop that has begun */
	else
		place_in_family(child->process, parent, request);
	if (request->flags & CLONE_CHILD_CLEARTID)
		child->futexes.clear_tid = request->child_tid;
	if (request->flags & CLONE_CHILD_SETTID)
		store_tid(child, request->child_tid, task_own_tid(child));
	if (request->flags & CLONE_PARENT_SETTID)
		store_tid(parent, request->parent_tid, pid_shown(parent, child->tid));
}

void task_await_vfork_child(struct task *parent)
{
	while (parent->vfork_child->vfork_parent)
		if (caller_sleep_killable(FOREVER) < 0)
			parent->vfork_child->vfork_parent = NULL;
	task_unref(TAKE(parent->vfork_child));
}

/* Returns the child's number for the tracer. Sleeps. */
static uint64_t report_to_tracer(struct task *child, struct task *parent, const struct clone_request *request)
{
	uint64_t tid = (uint64_t)pid_shown(parent->tracer, child->tid);
	int event = ptrace_clone_event(parent, request->flags, request->exit_signal);
	ptrace_adopt_child(child, parent, request->flags, event);
	if (event)
		ptrace_event(parent, event, tid);
	return tid;
}

int64_t task_clone(struct task *parent, const struct clone_request *request)
{
	int err = check_request(request);
	if (err < 0)
		return err;
	/* An init has no siblings: nobody in its namespace could reap them. */
	if ((request->flags & CLONE_PARENT) && parent->process->shielded)
		return -EINVAL;
	if (!ids_have_room(parent))
		return -EAGAIN;
	AUTO(task) *child = task_new(request->flags & CLONE_THREAD ? parent->process : NULL, parent->caller.cred);
	if (!child)
		return -ENOMEM;
	err = build_child(child, parent, request);
	if (err < 0) {
		task_release(child);
		return err;
	}
	publish_child(child, parent, request);
	int32_t tid = pid_shown(parent, child->tid);
	if (request->flags & CLONE_VFORK)
		child->vfork_parent = parent;
	uint64_t tid_for_tracer = unlikely(parent->tracer) ? report_to_tracer(child, parent, request) : 0;
	if (request->flags & CLONE_VFORK) {
		parent->vfork_child = task_ref(child);
		task_await_vfork_child(parent);
		ptrace_event(parent, PTRACE_EVENT_VFORK_DONE, tid_for_tracer);
	}
	return tid;
}
