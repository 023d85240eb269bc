/* Tasks and processes as objects: making and freeing them, their credentials and their usage. */
#include <stdlib.h>
#include <string.h>

#include "platform/base/alloc.h"
#include "sentry/container.h"
#include "sentry/mm/mm.h"
#include "sentry/syscall.h"
#include "sentry/task/ids.h"
#include "sentry/task/life.h"

struct process *process_ref(struct process *process)
{
	if (process)
		ref_get(&process->ref);
	return process;
}

void process_unref(struct process *process)
{
	if (!process || !ref_put(&process->ref))
		return;
	signal_release_process(process);
	process_group_unref(process->group);
	namespace_unref(process->pids);
	namespace_unref(process->program_users);
	container_unref(process->container);
	kfree(process);
}

static struct process *process_new(void)
{
	struct process *process = kalloc(sizeof(*process));
	if (process)
		ref_init(&process->ref);
	return process;
}

struct task *task_ref(struct task *task)
{
	if (task)
		ref_get(&task->ref);
	return task;
}

void task_unref(struct task *task)
{
	if (!task || !ref_put(&task->ref))
		return;
	seccomp_release_task(task);
	cred_unref(task->caller.cred);
	process_unref(task->process);
	kfree(task->aliases);
	kfree(task->tracing);
	free(task->frozen.fpu);
	kfree(task);
}

struct task *task_new(struct process *process, struct cred *cred)
{
	AUTO(task) *task = kalloc(sizeof(*task));
	if (!task)
		return NULL;
	ref_init(&task->ref);
	task->call = -1;
	task->caller.cred = cred_ref(cred);
	task->process = process ? process_ref(process) : process_new();
	if (!task->process)
		return NULL;
	task->context = context_new();
	return task->context ? TAKE(task) : NULL;
}

void task_publish(struct task *task)
{
	struct process *process = task->process;
	task_list(task);
	task->start_time = clock_monotonic();
	list_append(&process->tasks, &task->process_node);
	process->task_count++;
	if (!process->leader) {
		process->leader = task;
		process->pid = task->tid;
		process->start_time = task->start_time;
		if (process->pids)
			pids_process_started(process);
	}
	task_update_answers(task);
}

void process_set_parent(struct process *process, struct task *parent)
{
	list_remove(&process->sibling_node);
	process->parent = parent->process;
	process->parent_task = parent;
	list_append(&process->parent->children, &process->sibling_node);
}

void task_update_answers(struct task *task)
{
	const struct cred *cred = task->caller.cred;
	struct fast_answers answers = {
		.pid = (uint32_t)pid_shown(task, task->process->pid),
		.tid = (uint32_t)task_own_tid(task),
		.uid = uid_shown(cred, cred->uid),
		.euid = uid_shown(cred, cred->euid),
		.gid = gid_shown(cred, cred->gid),
		.egid = gid_shown(cred, cred->egid),
		.disabled = task->tracer || strace_enabled || task->seccomp.mode,
	};
	context_set_answers(task->context, &answers);
}

static bool gains_capabilities(const struct cred *cred, const struct cred *old)
{
	if (cred->users == old->users)
		return cred->permitted & ~old->permitted;
	/* It had them all from outside a namespace that its user made. */
	const struct user_namespace *users = cred->users;
	while (users && users->base.owner != old->users)
		users = users->base.owner;
	return !users || users->creator != old->euid;
}

void task_set_cred(struct task *task, struct cred *cred)
{
	AUTO(cred) *old = task->caller.cred;
	task->caller.cred = cred_ref(cred);
	task->offers.folders_version = 0;
	task_update_answers(task);
	if (cred->euid != old->euid || cred->egid != old->egid || cred->fsuid != old->fsuid ||
	    cred->fsgid != old->fsgid || gains_capabilities(cred, old)) {
		mm_image(task->mm)->dumpable = false;
		task->parent_death_signal = 0;
	}
}

struct file *task_get_file(struct task *task, uint32_t fd)
{
	offers_settle_descriptor(task);
	return task->fds ? fdtable_get_any(task->fds, fd) : NULL;
}

void task_set_name(struct task *task, const char *name)
{
	memset(task->name, 0, sizeof(task->name));
	memcpy(task->name, name, strnlen(name, sizeof(task->name) - 1));
}

static bool may_access(const struct task *task, uint32_t uid, uint32_t gid, uint64_t capabilities)
{
	const struct cred *own = current->cred, *other = task->caller.cred;
	if (task->process == current_task()->process)
		return true;
	/* A program that guards its memory does not lose that by entering a namespace. */
	if (task->mm && !mm_image(task->mm)->dumpable &&
	    !cred_capable_in(own, task->process->program_users, CAP_SYS_PTRACE))
		return false;
	return cred_capable_in(own, other->users, CAP_SYS_PTRACE) ||
	       (cred_is_only(other, uid, gid) && own->users == other->users && !(other->permitted & ~capabilities));
}

bool task_may_inspect(const struct task *task)
{
	return may_access(task, current->cred->fsuid, current->cred->fsgid, current->cred->effective);
}

bool task_may_trace(const struct task *task)
{
	return may_access(task, current->cred->uid, current->cred->gid, current->cred->permitted);
}

void task_kill(struct task *task)
{
	if (task->exiting || task->process->inert)
		return;
	task->exiting = true;
	task->caller.killed = true;
	task->caller.interrupted = true;
	if (task->in_guest)
		context_interrupt(task->context);
	else
		caller_wake(&task->caller);
}

void process_kill(struct process *process, int status)
{
	if (process->exiting || process->inert)
		return;
	process->exiting = true;
	process->exit_status = status;
	list_for_each(&process->tasks, struct task, task, process_node)
		task_kill(task);
}

nanos task_deadline(struct task *task, nanos duration)
{
	if (!task->restart.resuming)
		task->restart.deadline = deadline_after(duration);
	return task->restart.deadline;
}

nanos task_cpu_time(struct task *task)
{
	return task->context ? task->earlier_cpu_time + context_cpu_time(task->context) : task->usage.cpu_time;
}

void usage_add(struct usage *total, const struct usage *part)
{
	total->cpu_time += part->cpu_time;
	total->faults += part->faults;
	total->sleeps += part->sleeps;
	total->read.calls += part->read.calls;
	total->read.bytes += part->read.bytes;
	total->written.calls += part->written.calls;
	total->written.bytes += part->written.bytes;
	total->peak_resident = max(total->peak_resident, part->peak_resident);
}

struct usage task_usage(struct task *task)
{
	struct usage usage = task->usage;
	usage.cpu_time = task_cpu_time(task);
	usage.sleeps = task->caller.sleeps;
	if (task->mm)
		usage.peak_resident = max(usage.peak_resident, mm_peak_resident(task->mm));
	return usage;
}

struct usage process_usage(struct process *process)
{
	struct usage total = process->exited_usage;
	list_for_each(&process->tasks, struct task, task, process_node) {
		struct usage usage = task_usage(task);
		usage_add(&total, &usage);
	}
	return total;
}
