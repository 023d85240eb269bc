/* The numbers of pid namespaces, and the life of a namespace, which is that of its first process. */
#include "sentry/ns/pids.h"

#include "platform/base/alloc.h"
#include "sentry/task/ids.h"

struct pid_alias {
	struct tree_node node; /* keyed by the number */
	struct pid_namespace *pids;
	int32_t id;
};

struct pid_aliases {
	struct tree_node node; /* keyed by the id */
	struct pid_namespace *innermost; /* owns a reference */
	struct pid_alias by_depth[];
};

static struct tree aliases_by_id;

static void release_parent(struct namespace_base *base)
{
	namespace_unref(container_of(base, struct pid_namespace, base)->parent);
}

struct pid_namespace *pid_namespace_new(struct pid_namespace *parent, struct user_namespace *owner)
{
	struct pid_namespace *pids = namespace_new(sizeof(*pids), NAMESPACE_PID, owner);
	if (!pids)
		return NULL;
	pids->base.release = release_parent;
	pids->parent = namespace_ref(parent);
	pids->depth = parent ? parent->depth + 1 : 1;
	return pids;
}

bool pid_namespace_is_within(const struct pid_namespace *pids, const struct pid_namespace *outer)
{
	while (pids && pids != outer)
		pids = pids->parent;
	return pids == outer;
}

struct pid_aliases *pid_aliases_new(const struct pid_namespace *pids)
{
	return kalloc(sizeof(struct pid_aliases) + pids->depth * sizeof(struct pid_alias));
}

void pid_aliases_assign(struct pid_aliases *aliases, struct pid_namespace *pids, int32_t id)
{
	aliases->innermost = namespace_ref(pids);
	tree_insert(&aliases_by_id, &aliases->node, (uint64_t)id);
	for (; pids; pids = pids->parent) {
		do
			pids->last_number = id_after(pids->last_number);
		while (tree_find(&pids->numbers, (uint64_t)pids->last_number));
		struct pid_alias *alias = &aliases->by_depth[pids->depth - 1];
		alias->pids = pids;
		alias->id = id;
		tree_insert(&pids->numbers, &alias->node, (uint64_t)pids->last_number);
	}
}

static struct pid_aliases *aliases_of(int32_t id)
{
	return tree_entry(tree_find(&aliases_by_id, (uint64_t)id), struct pid_aliases, node);
}

bool pid_aliases_exist(int32_t id)
{
	return aliases_of(id) != NULL;
}

void pid_aliases_drop(int32_t id)
{
	struct pid_aliases *aliases = aliases_of(id);
	for (struct pid_namespace *pids = aliases->innermost; pids; pids = pids->parent)
		tree_remove(&pids->numbers, &aliases->by_depth[pids->depth - 1].node);
	tree_remove(&aliases_by_id, &aliases->node);
	namespace_unref(aliases->innermost);
	kfree(aliases);
}

int32_t pid_namespace_number(const struct pid_namespace *pids, int32_t id)
{
	const struct pid_aliases *aliases = aliases_of(id);
	if (!aliases || aliases->innermost->depth < pids->depth)
		return 0;
	const struct pid_alias *alias = &aliases->by_depth[pids->depth - 1];
	return alias->pids == pids ? (int32_t)alias->node.key : 0;
}

int32_t pid_namespace_id(const struct pid_namespace *pids, int32_t number)
{
	const struct pid_alias *alias = tree_entry(tree_find(&pids->numbers, (uint64_t)number), struct pid_alias, node);
	return alias ? alias->id : 0;
}

int32_t pid_namespace_number_after(const struct pid_namespace *pids, int32_t number)
{
	const struct tree_node *node = tree_at_least(&pids->numbers, (uint64_t)max(number, 0) + 1);
	return node ? (int32_t)node->key : 0;
}

void pids_process_started(struct process *process)
{
	if (!process->pids->init) {
		process->pids->init = process;
		process->shielded = true;
	}
	for (struct pid_namespace *pids = process->pids; pids; pids = pids->parent)
		pids->living++;
}

void pids_process_ended(struct process *process)
{
	if (process->pids->init == process)
		process->pids->init = NULL;
	for (struct pid_namespace *pids = process->pids; pids; pids = pids->parent) {
		pids->living--;
		waitq_wake(&pids->thinned, ANY_EVENT);
	}
}

bool pids_are_closed(const struct pid_namespace *pids)
{
	while (pids && !pids->closed)
		pids = pids->parent;
	return pids != NULL;
}

void pid_namespace_close(struct pid_namespace *pids)
{
	pids->closed = true;
	for (struct task *task = NULL; (task = task_after_in(pids, task ? pid_number_in(pids, task->tid) : 0));)
		process_kill(task->process, SIGKILL);
	struct waiter waiter = { 0 };
	waitq_add_caller(&pids->thinned, &waiter, ANY_EVENT);
	/* The caller is dying already, and nothing may cut this short. */
	do
		current->killed = false;
	while (pids->living > 1 && caller_sleep_killable(FOREVER) <= 0);
	current->killed = true;
	waitq_remove(&waiter);
}
