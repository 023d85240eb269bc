/* The saved forms of processes, their groups and sessions, and their container. */
#include "platform/base/alloc.h"
#include "sentry/container.h"
#include "sentry/saved.h"
#include "sentry/task/ids.h"
#include "sentry/task/life.h"

static int32_t load_id(const struct record *record)
{
	return (int32_t)load_int(record, "id", 1, TASK_ID_LIMIT - 1);
}

static void save_session(void *session)
{
	save_int("id", ((const struct session *)session)->sid);
}

static void *create_session(const struct record *record)
{
	struct session *session = load_allocated(session_new());
	LOAD_CHECK(session_list_as(session, load_id(record)));
	return session;
}

static void release_session(void *session)
{
	session_unref(session);
}

SAVED_TYPE(saved_session, .name = "session", .save = save_session, .create = create_session,
	   .release = release_session);

static void save_group(void *object)
{
	const struct process_group *group = object;
	save_int("id", group->pgid);
	save_needed("session", &saved_session, group->session);
}

static void *create_group(const struct record *record)
{
	struct process_group *group = load_allocated(process_group_new(load_object(record, "session", "session")));
	group->pgid = load_id(record);
	return group;
}

static void release_group(void *group)
{
	process_group_unref(group);
}

SAVED_TYPE(saved_process_group, .name = "process-group", .save = save_group, .create = create_group,
	   .release = release_group);

static void save_container(void *object)
{
	const struct container *container = object;
	save_needed("files", &saved_fs_context, container->fs);
	save_needed("pids", &saved_pid_namespace, container->pids);
}

static void *create_container(const struct record *record)
{
	static const struct limit none[RLIM_NLIMITS];
	return load_allocated(container_new(load_object(record, "files", "fs-context"),
					    load_optional(record, "pids", "pid-namespace"), none));
}

static void release_container(void *container)
{
	container_unref(container);
}

SAVED_TYPE(saved_container, .name = "container", .save = save_container, .create = create_container,
	   .release = release_container);

static const struct saved_member usage_members[] = {
	SAVED_BOUNDED("cpu-time", struct usage, cpu_time, SAVED_TIME_MAX),
	SAVED_NUMBER("faults", struct usage, faults),
	SAVED_NUMBER("sleeps", struct usage, sleeps),
	SAVED_NUMBER("reads", struct usage, read.calls),
	SAVED_NUMBER("bytes-read", struct usage, read.bytes),
	SAVED_NUMBER("writes", struct usage, written.calls),
	SAVED_NUMBER("bytes-written", struct usage, written.bytes),
	SAVED_NUMBER("peak-resident", struct usage, peak_resident),
	{ 0 },
};

void save_usage(const char *name, const struct usage *usage)
{
	save_begin(name);
	save_members(usage_members, usage);
	save_end();
}

void load_usage(const struct record *record, const char *name, struct usage *usage)
{
	load_members(load_field(record, name), usage_members, usage);
}

static const struct saved_member process_members[] = {
	SAVED_BOUNDED("id", struct process, pid, TASK_ID_LIMIT - 1),
	SAVED_NUMBER("shielded", struct process, shielded),
	SAVED_NUMBER("subreaper", struct process, subreaper),
	SAVED_NUMBER("executions", struct process, executions),
	SAVED_NUMBER("left-terminal", struct process, left_terminal),
	SAVED_NUMBER("no-huge-pages", struct process, huge_pages_disabled),
	SAVED_NUMBER("oom-score", struct process, oom_score_adj),
	SAVED_NUMBER("oom-score-floor", struct process, oom_score_adj_min),
	SAVED_NUMBER("zombie", struct process, zombie),
	SAVED_NUMBER("exit-status", struct process, exit_status),
	SAVED_BOUNDED("exit-signal", struct process, exit_signal, UINT8_MAX),
	SAVED_BOUNDED("start-time", struct process, start_time, SAVED_TIME_MAX),
	SAVED_BYTES("limits", struct process, limits), /* as prlimit() has each */
	{ 0 },
};

/* A reaper is made anew with its container, and only gets its children back. */
static void save_process(void *object)
{
	const struct process *process = object;
	save_needed("container", &saved_container, process->container);
	save_usage("children-usage", &process->children_usage);
	list_for_each(&process->children, struct process, child, sibling_node)
		save_link("child", &saved_process, child);
	if (process->inert) {
		save_uint("reaper", true);
		return;
	}
	save_members(process_members, process);
	save_usage("exited-usage", &process->exited_usage);
	save_needed("parent", &saved_process, process->parent);
	save_needed("group", &saved_process_group, process->group);
	save_needed("pids", &saved_pid_namespace, process->pids);
	save_needed("program-users", &saved_user_namespace, process->program_users);
	save_uint("is-init", process->pids && process->pids->init == process);
	save_link("leader", &saved_task, process->leader);
	save_link("parent-task", &saved_task, process->parent_task);
	list_for_each(&process->tasks, struct task, task, process_node)
		save_link("task", &saved_task, task);
	save_timers(process);
	save_process_signals(process);
}

static void join_family(const struct record *record, struct process *process)
{
	struct process_group *group = load_object(record, "group", "process-group");
	process->parent = load_optional(record, "parent", "process");
	if (!process->parent) {
		LOAD_CHECK(process->zombie);
		ref_get(&group->ref);
		process->group = group;
		return;
	}
	LOAD_CHECK(!process->parent->zombie && process->parent->container == process->container);
	LOAD_CHECK(pid_namespace_is_within(process->pids, process->parent->pids));
	list_append(&process->parent->children, &process->sibling_node);
	LOAD_CHECK(!list_empty(&group->members) || process_group_list(group));
	process_join_group(process, group);
}

static void *create_process(const struct record *record)
{
	struct container *container = load_object(record, "container", "container");
	if (load_uint(record, "reaper", true))
		return process_ref(container->reaper->process);
	struct process *process = load_allocated(kalloc(sizeof(*process)));
	ref_init(&process->ref);
	load_members(record, process_members, process);
	load_usage(record, "exited-usage", &process->exited_usage);
	load_signal_actions(record, process);
	process->exiting = process->zombie;
	process->container = container_ref(container);
	process->pids = namespace_ref(load_optional(record, "pids", "pid-namespace"));
	process->program_users = namespace_ref(load_optional(record, "program-users", "user-namespace"));
	join_family(record, process);
	if (process->zombie)
		return process;
	for (struct pid_namespace *pids = process->pids; pids; pids = pids->parent)
		pids->living++;
	if (process->pids && load_uint(record, "is-init", true)) {
		/* As it ends, an init reaps all its children and waits for the rest of its namespace. */
		LOAD_CHECK(!process->pids->init && process->parent->pids != process->pids);
		process->pids->init = process;
	}
	return process;
}

/* The lists are whole already. These put them in their old order. */
static void link_process(const struct record *record, void *object)
{
	struct process *process = object;
	load_usage(record, "children-usage", &process->children_usage);
	load_each(record, "child", field) {
		struct process *child = load_object(field, NULL, "process");
		LOAD_CHECK(child->parent == process);
		list_remove(&child->sibling_node);
		list_append(&process->children, &child->sibling_node);
	}
	if (process->inert)
		return;
	load_each(record, "task", field) {
		struct task *task = load_object(field, NULL, "task");
		LOAD_CHECK(task->process == process && task->context);
		list_remove(&task->process_node);
		list_append(&process->tasks, &task->process_node);
	}
	LOAD_CHECK(process->zombie == (process->task_count == 0));
	if (!process->parent)
		return;
	process->leader = load_object(record, "leader", "task");
	process->parent_task = load_object(record, "parent-task", "task");
	LOAD_CHECK(process->leader->process == process && process->leader == task_find(process->pid));
	LOAD_CHECK(process->parent_task->process == process->parent && process->parent_task->context);
	LOAD_CHECK(process->zombie || !process->pids || process->pids->init);
	if (!process->zombie)
		load_timers(record, process);
}

static void finish_process(const struct record *record, void *object)
{
	struct process *process = object;
	if (!process->inert && !process->zombie)
		load_process_signals(record, process);
}

static void release_process(void *process)
{
	process_unref(process);
}

SAVED_TYPE(saved_process, .name = "process", .save = save_process, .create = create_process, .link = link_process,
	   .finish = finish_process, .release = release_process);
