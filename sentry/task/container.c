/* Containers and their reapers. Linux shields pid 1 from signals and makes it reap orphans, which
 * ordinary commands do not expect, so under `kordon do` the reaper is pid 1. Under an engine the
 * command is, in a pid namespace, and the reaper has no number and cannot be seen. */
#include "sentry/container.h"

#include <string.h>

#include "platform/base/alloc.h"
#include "platform/base/log.h"
#include "sentry/init.h"
#include "sentry/mm/mm.h"
#include "sentry/task/ids.h"
#include "sentry/task/life.h"

/* How far the sandbox may grow between two counts of a member's memory. */
#define CHECK_STEP MIB

static int place_reaper(struct container *container)
{
	struct task *reaper = container->reaper;
	struct process *process = reaper->process;
	process->inert = true;
	process->container = container;
	if (container->pids) {
		process->leader = reaper;
		list_append(&process->tasks, &reaper->process_node);
		return 0;
	}
	task_set_name(reaper, "init");
	task_publish(reaper);
	return process_lead_session(process);
}

struct container *container_new(struct fs_context *fs, struct pid_namespace *pids, const struct limit *limits)
{
	AUTO(cred) *root = cred_new(NULL, NULL, 0);
	AUTO(container) *container = root ? kalloc(sizeof(*container)) : NULL;
	if (!container)
		return NULL;
	ref_init(&container->ref);
	container->fs = fs_context_ref(fs);
	container->pids = namespace_ref(pids);
	container->reaper = task_new_orphan(root, limits);
	return container->reaper && place_reaper(container) == 0 ? TAKE(container) : NULL;
}

struct container *container_ref(struct container *container)
{
	ref_get(&container->ref);
	return container;
}

void container_unref(struct container *container)
{
	if (!container || !ref_put(&container->ref))
		return;
	if (container->reaper) {
		container->reaper->process->container = NULL;
		task_release(container->reaper);
		task_unref(container->reaper);
	}
	namespace_unref(container->pids);
	fs_context_unref(container->fs);
	kfree(container);
}

static struct process *member_after(const struct container *container, const struct process *last)
{
	struct process *process = process_after(last ? last->pid : 0);
	while (process && (process->container != container || process->inert))
		process = process_after(process->pid);
	return process;
}

void container_signal(struct container *container, int signo)
{
	for (struct process *process = NULL; (process = member_after(container, process));)
		signal_from_outside(process, signo);
}

nanos container_cpu_time(struct container *container)
{
	nanos total = container->reaper->process->children_usage.cpu_time;
	for (struct process *process = NULL; (process = member_after(container, process));)
		total += process_usage(process).cpu_time + process->children_usage.cpu_time;
	return total;
}

static uint64_t memory_of(const struct process *process)
{
	const struct task *task = list_first(&process->tasks, struct task, process_node);
	return task && task->mm && !task->vfork_parent && !process->exiting ? mm_usage(task->mm).anonymous : 0;
}

uint64_t container_memory(struct container *container)
{
	uint64_t total = 0;
	for (struct process *process = NULL; (process = member_after(container, process));)
		total += memory_of(process);
	/* Pages that a fork has left shared were counted more than once. */
	return min(total, charge_used());
}

void container_check_memory(struct container *container)
{
	container->charge_at_check = min(container->charge_at_check, charge_used());
	if (charge_used() - container->charge_at_check < CHECK_STEP)
		return;
	container->charge_at_check = charge_used();
	if (container_memory(container) <= container->memory_limit)
		return;
	struct process *largest = member_after(container, NULL);
	for (struct process *process = largest; (process = member_after(container, process));)
		if (memory_of(process) > memory_of(largest))
			largest = process;
	log_line("out of memory: killed %s, since its container is over its limit", largest->leader->name);
	process_kill_for_memory(largest);
}
