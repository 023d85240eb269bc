/* Numbers for tasks, process groups and sessions, and lookup by them. */
#include "sentry/task/ids.h"

#include "platform/base/alloc.h"
#include "sentry/container.h"
#include "sentry/saved.h"

/* Each task can keep three numbers in use, so below this one is always free. */
#define MOST_TASKS (TASK_ID_LIMIT / 4)

static struct tree tasks, groups, sessions;
static struct task_totals totals = { .limit = MOST_TASKS };

struct task *task_find(int32_t tid)
{
	return tree_entry(tree_find(&tasks, (uint64_t)tid), struct task, id_node);
}

struct task *task_after(int32_t tid)
{
	return tree_entry(tree_at_least(&tasks, (uint64_t)max(tid, 0) + 1), struct task, id_node);
}

struct process *process_find(int32_t pid)
{
	struct task *task = task_find(pid);
	return task && task->process->pid == pid ? task->process : NULL;
}

struct task *task_after_in(const struct pid_namespace *pids, int32_t number)
{
	if (!pids)
		return task_after(number);
	struct task *task = NULL;
	while (!task && (number = pid_namespace_number_after(pids, number)))
		task = task_find(pid_id_in(pids, number));
	return task;
}

struct process *process_after_in(const struct pid_namespace *pids, int32_t number)
{
	struct task *task = task_after_in(pids, number);
	while (task && task != task->process->leader)
		task = task_after_in(pids, pid_number_in(pids, task->tid));
	return task ? task->process : NULL;
}

struct process *process_after(int32_t pid)
{
	return process_after_in(NULL, pid);
}

struct process_group *process_group_find(int32_t pgid)
{
	return tree_entry(tree_find(&groups, (uint64_t)pgid), struct process_group, id_node);
}

struct task_totals task_totals(void)
{
	struct task_totals result = totals;
	for (struct task *task = task_after(0); task; task = task_after(task->tid))
		result.running += task->in_guest || &task->caller == current;
	return result;
}

static uint64_t tasks_of_user(uint32_t uid)
{
	uint64_t count = 0;
	for (struct task *task = task_after(0); task; task = task_after(task->tid))
		count += task->caller.cred->uid == uid;
	return count;
}

bool ids_have_room(const struct task *parent)
{
	const struct container *container = parent->process->container;
	if (totals.tasks >= totals.limit || container->tasks >= container->task_limit)
		return false;
	const struct cred *cred = parent->caller.cred;
	uint64_t limit = parent->process->limits[RLIMIT_NPROC].soft;
	if (totals.tasks < limit || cred->uid == 0 || cred_capable(cred, CAP_SYS_RESOURCE) ||
	    cred_capable(cred, CAP_SYS_ADMIN))
		return true;
	return tasks_of_user(cred->uid) < limit;
}

static bool id_in_use(int32_t id)
{
	return tree_find(&tasks, (uint64_t)id) || tree_find(&groups, (uint64_t)id) ||
	       tree_find(&sessions, (uint64_t)id);
}

/* Takes an id out of one of the three trees. Its numbers in pid namespaces go with its last use. */
static void release_id(struct tree *from, struct tree_node *node)
{
	int32_t id = (int32_t)node->key;
	tree_remove(from, node);
	if (unlikely(pid_aliases_exist(id)) && !id_in_use(id))
		pid_aliases_drop(id);
}

int task_reserve_numbers(struct task *task)
{
	struct pid_namespace *pids = (struct pid_namespace *)task->namespaces[NAMESPACE_PID];
	struct process *process = task->process;
	if (process->leader && pids != process->pids)
		return -EINVAL;
	if (likely(!pids))
		return 0;
	if (pids_are_closed(pids))
		return -ENOMEM;
	struct pid_namespace *former = process->pids;
	process->pids = namespace_ref(pids);
	namespace_unref(former);
	task->aliases = pid_aliases_new(pids);
	return task->aliases ? 0 : -ENOMEM;
}

void task_list(struct task *task)
{
	do {
		totals.last_id = id_after(totals.last_id);
	} while (id_in_use(totals.last_id));
	task->tid = totals.last_id;
	if (task->aliases)
		pid_aliases_assign(TAKE(task->aliases), task->process->pids, task->tid);
	task_enter_list(task);
	totals.created++;
}

void task_enter_list(struct task *task)
{
	tree_insert(&tasks, &task_ref(task)->id_node, (uint64_t)task->tid);
	task->process->container->tasks += !task->process->inert;
	totals.tasks++;
}

void save_id_totals(void)
{
	save_int("last-id", totals.last_id);
	save_uint("tasks-created", totals.created);
}

void load_id_totals(const struct record *record)
{
	LOAD_CHECK(totals.tasks <= totals.limit);
	totals.last_id = (int32_t)load_int(record, "last-id", 0, TASK_ID_LIMIT - 1);
	totals.created = load_uint(record, "tasks-created", UINT64_MAX);
}

void task_unlist(struct task *task)
{
	release_id(&tasks, &task->id_node);
	task->process->container->tasks--;
	totals.tasks--;
	task_unref(task);
}

void task_replace_leader(struct task *task)
{
	struct process *process = task->process;
	task->start_time = process->leader->start_time;
	release_id(&tasks, &task->id_node);
	task->tid = process->pid;
	tree_insert(&tasks, &task->id_node, (uint64_t)task->tid);
	task_unlist(process->leader);
	process->leader = task;
}

struct session *session_new(void)
{
	struct session *session = kalloc(sizeof(*session));
	if (session)
		ref_init(&session->ref);
	return session;
}

bool session_list_as(struct session *session, int32_t sid)
{
	if (tree_find(&sessions, (uint64_t)sid))
		return false;
	session->sid = sid;
	tree_insert(&sessions, &session->id_node, (uint64_t)sid);
	return true;
}

bool process_group_list(struct process_group *group)
{
	if (process_group_find(group->pgid))
		return false;
	tree_insert(&groups, &group->id_node, (uint64_t)group->pgid);
	return true;
}

void session_unref(struct session *session)
{
	if (!session || !ref_put(&session->ref))
		return;
	if (tree_linked(&session->id_node))
		release_id(&sessions, &session->id_node);
	kfree(session);
}
DEFINE_AUTO(session, session_unref)

void process_group_unref(struct process_group *group)
{
	if (!group || !ref_put(&group->ref))
		return;
	session_unref(group->session);
	kfree(group);
}

void process_leave_group(struct process *process)
{
	list_remove(&process->group_node);
	if (list_empty(&process->group->members))
		release_id(&groups, &process->group->id_node);
}

void process_join_group(struct process *process, struct process_group *group)
{
	if (process->group == group)
		return;
	if (process->group)
		process_leave_group(process);
	process_group_unref(process->group);
	process->group = group;
	ref_get(&group->ref);
	list_append(&group->members, &process->group_node);
}

struct process_group *process_group_new(struct session *session)
{
	struct process_group *group = kalloc(sizeof(*group));
	if (!group)
		return NULL;
	ref_init(&group->ref);
	group->session = session;
	ref_get(&session->ref);
	return group;
}

static void lead_new_group(struct process *process, struct process_group *group)
{
	group->pgid = process->pid;
	tree_insert(&groups, &group->id_node, (uint64_t)group->pgid);
	process_join_group(process, group);
}

int process_lead_group(struct process *process)
{
	struct process_group *existing = process_group_find(process->pid);
	if (existing) {
		process_join_group(process, existing);
		return 0;
	}
	AUTO(process_group) *group = process_group_new(process->group->session);
	if (!group)
		return -ENOMEM;
	lead_new_group(process, group);
	return 0;
}

struct process_group *session_new_unnumbered(void)
{
	AUTO(session) *session = session_new();
	return session ? process_group_new(session) : NULL;
}

void process_lead_new_session(struct process *process, struct process_group *group)
{
	group->session->sid = process->pid;
	tree_insert(&sessions, &group->session->id_node, (uint64_t)process->pid);
	lead_new_group(process, group);
}

int process_lead_session(struct process *process)
{
	AUTO(process_group) *group = session_new_unnumbered();
	if (!group)
		return -ENOMEM;
	process_lead_new_session(process, group);
	return 0;
}
