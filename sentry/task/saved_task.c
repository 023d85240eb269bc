/* The saved form of a task. One that has exited keeps only its number, its credentials and its usage. */
#include <linux/seccomp.h>
#include <sys/syscall.h>

#include "platform/base/alloc.h"
#include "sentry/container.h"
#include "sentry/ipc/ipc.h"
#include "sentry/mm/mm.h"
#include "sentry/saved.h"
#include "sentry/task/freeze.h"
#include "sentry/task/ids.h"
#include "sentry/task/life.h"

#define NICE_LIMIT 20

static const struct saved_member task_members[] = {
	SAVED_BOUNDED("id", struct task, tid, TASK_ID_LIMIT - 1),
	SAVED_TEXT("name", struct task, name),
	SAVED_NUMBER("nice", struct task, nice),
	SAVED_BOUNDED("policy", struct task, scheduling.policy, SCHED_IDLE),
	SAVED_NUMBER("priority", struct task, scheduling.priority),
	SAVED_NUMBER("reset-on-fork", struct task, scheduling.reset_on_fork),
	SAVED_NUMBER("io-priority", struct task, scheduling.io_priority),
	SAVED_NUMBER("timer-slack", struct task, scheduling.timer_slack),
	SAVED_NUMBER("default-timer-slack", struct task, scheduling.default_timer_slack),
	SAVED_BYTES("affinity", struct task, scheduling.affinity),
	SAVED_NUMBER("personality", struct task, personality),
	SAVED_BOUNDED("parent-death-signal", struct task, parent_death_signal, SIGNAL_COUNT),
	SAVED_NUMBER("no-new-privs", struct task, no_new_privs),
	SAVED_BOUNDED("seccomp-mode", struct task, seccomp.mode, SECCOMP_MODE_FILTER),
	SAVED_BOUNDED("start-time", struct task, start_time, SAVED_TIME_MAX),
	SAVED_NUMBER("robust-list", struct task, futexes.robust_list),
	SAVED_NUMBER("clear-tid", struct task, futexes.clear_tid),
	{ 0 },
};

/* How a living one goes on. */
static const struct saved_member call_members[] = {
	SAVED_NUMBER("call", struct task, call),
	SAVED_BOUNDED("restart-call", struct task, restart.number, UINT32_MAX),
	SAVED_BOUNDED("restart-deadline", struct task, restart.deadline, FOREVER),
	SAVED_NUMBER("sleep-number", struct task, frozen.sleep_number),
	SAVED_NUMBER("bytes-done", struct task, caller.progress.bytes),
	SAVED_NUMBER("items-done", struct task, caller.progress.items),
	SAVED_NUMBER("call-done", struct task, caller.progress.all),
	SAVED_NUMBER("awaited-futex", struct task, futexes.awaited),
	{ 0 },
};

/* The others go with its credentials and its file system context. */
static const enum namespace_kind own_namespaces[] = { NAMESPACE_PID, NAMESPACE_UTS, NAMESPACE_IPC, NAMESPACE_CGROUP };

static void save_life(const struct task *task)
{
	enum frozen_place place = task_frozen_place(task);
	save_uint("place", place);
	save_members(call_members, task);
	save_uint("may-restart", task->restart.valid || (place == FROZEN_IN_CALL && task->call == SYS_restart_syscall));
	if (place == FROZEN_IN_CALL)
		save_uint("deadline", (uint64_t)max(task->caller.sleep_deadline, (nanos)1));
	save_link("vfork-child", &saved_task, task->vfork_child);
	save_link("memory", &saved_mm, task->mm);
	save_link("descriptors", &saved_fdtable, task->fds);
	save_link("files", &saved_fs_context, task->fs);
	for (size_t i = 0; i < ARRAY_SIZE(own_namespaces); i++)
		save_namespace(task->namespaces[own_namespaces[i]], own_namespaces[i]);
	save_link("semaphore-undos", &saved_undo_list, task->semaphore_undos);
	save_processor(task);
	save_task_signals(task);
}

static void save_task(void *object)
{
	struct task *task = object;
	save_needed("process", &saved_process, task->process);
	if (task->process->inert)
		return;
	struct usage usage = task_usage(task);
	save_members(task_members, task);
	save_usage("usage", &usage);
	save_needed("cred", &saved_cred, task->caller.cred);
	save_needed("seccomp-filter", &saved_seccomp_filter, task->seccomp.filter);
	save_uint("listed", tree_linked(&task->id_node));
	if (task->context)
		save_life(task);
}

static void *create_task(const struct record *record)
{
	struct process *process = load_object(record, "process", "process");
	if (process->inert)
		return task_ref(process->leader);
	struct task *task = load_allocated(task_new(process, load_object(record, "cred", "cred")));
	load_members(record, task_members, task);
	LOAD_CHECK(task->tid > 0 && task->nice >= -NICE_LIMIT && task->nice < NICE_LIMIT);
	load_usage(record, "usage", &task->usage);
	task->caller.sleeps = task->usage.sleeps;
	task->earlier_cpu_time = task->usage.cpu_time;
	seccomp_restore(task, load_optional(record, "seccomp-filter", "seccomp-filter"));
	LOAD_CHECK((task->seccomp.mode == SECCOMP_MODE_FILTER) == (task->seccomp.filter != NULL));

	bool lives = load_field(record, "place"), listed = load_uint(record, "listed", true);
	LOAD_CHECK(listed ? process->parent && (lives || task->tid == process->pid) && !task_find(task->tid) : !lives);
	if (listed)
		task_enter_list(task);
	if (lives) {
		list_append(&process->tasks, &task->process_node);
		process->task_count++;
	} else {
		task->exiting = task->futexes.gone = true;
		context_free(TAKE(task->context));
	}
	return task;
}

static bool lives(const struct task *task)
{
	return task->context && !task->process->inert;
}

static void link_task(const struct record *record, void *object)
{
	struct task *task = object;
	if (!lives(task))
		return;
	/* A namespace that ends finds its tasks by their numbers. */
	LOAD_CHECK(task_own_tid(task) != 0);
	task->frozen.place = (uint8_t)load_uint(record, "place", FROZEN_PLACES - 1);
	load_members(record, call_members, task);
	LOAD_CHECK(task->restart.number != SYS_restart_syscall);
	task->restart.valid = load_uint(record, "may-restart", true);
	task->caller.resumed_deadline = (nanos)load_uint(record, "deadline", FOREVER);
	task->mm = mm_ref(load_object(record, "memory", "address-space"));
	task->fds = fdtable_ref(load_object(record, "descriptors", "fdtable"));
	task->fs = fs_context_ref(load_object(record, "files", "fs-context"));
	for (size_t i = 0; i < ARRAY_SIZE(own_namespaces); i++)
		task->namespaces[own_namespaces[i]] = load_namespace(record, own_namespaces[i]);
	semaphores_restore_undos(task, load_optional(record, "semaphore-undos", "semaphore-undos"));
	if (task->frozen.place != FROZEN_IN_VFORK)
		return;
	struct task *child = load_object(record, "vfork-child", "task");
	LOAD_CHECK(child != task && lives(child) && !child->vfork_parent);
	child->vfork_parent = task;
	task->vfork_child = task_ref(child);
}

static void finish_task(const struct record *record, void *object)
{
	struct task *task = object;
	if (!lives(task))
		return;
	load_processor(record, task);
	load_task_signals(record, task);
	mm_enter(task->mm, task->context);
	task_update_answers(task);
}

static void release_task(void *task)
{
	task_unref(task);
}

SAVED_TYPE(saved_task, .name = "task", .save = save_task, .create = create_task, .link = link_task,
	   .finish = finish_task, .release = release_task);
