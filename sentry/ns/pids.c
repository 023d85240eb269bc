/* The numbers of pid namespaces, and the life of a namespace, which is that of its first process. */
#include "sentry/ns/pids.h"

#include "platform/base/alloc.h"
#include "sentry/saved.h"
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

static struct pid_namespace *place_in(struct pid_namespace *pids, struct pid_namespace *parent)
{
	pids->base.release = release_parent;
	pids->parent = namespace_ref(parent);
	pids->depth = parent ? parent->depth + 1 : 1;
	return pids;
}

struct pid_namespace *pid_namespace_new(struct pid_namespace *parent, struct user_namespace *owner)
{
	struct pid_namespace *pids = namespace_new(sizeof(*pids), NAMESPACE_PID, owner);
	return pids ? place_in(pids, parent) : NULL;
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

static void aliases_enter(struct pid_aliases *aliases, struct pid_namespace *pids, int32_t id)
{
	aliases->innermost = namespace_ref(pids);
	tree_insert(&aliases_by_id, &aliases->node, (uint64_t)id);
}

static void alias_enter(struct pid_aliases *aliases, struct pid_namespace *pids, int32_t number)
{
	struct pid_alias *alias = &aliases->by_depth[pids->depth - 1];
	alias->pids = pids;
	alias->id = (int32_t)aliases->node.key;
	tree_insert(&pids->numbers, &alias->node, (uint64_t)number);
}

void pid_aliases_assign(struct pid_aliases *aliases, struct pid_namespace *pids, int32_t id)
{
	aliases_enter(aliases, pids, id);
	for (; pids; pids = pids->parent) {
		do
			pids->last_number = id_after(pids->last_number);
		while (tree_find(&pids->numbers, (uint64_t)pids->last_number));
		alias_enter(aliases, pids, pids->last_number);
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

static void save_pids(void *object)
{
	const struct pid_namespace *pids = object;
	save_namespace_base(&pids->base);
	save_needed("parent", &saved_pid_namespace, pids->parent);
	save_int("last-number", pids->last_number);
	save_uint("closed", pids->closed);
}

static void *create_pids(const struct record *record)
{
	struct pid_namespace *pids = load_namespace_base(record, sizeof(*pids), NAMESPACE_PID);
	place_in(pids, load_optional(record, "parent", "pid-namespace"));
	LOAD_CHECK(pids->depth <= MAX_NAMESPACE_DEPTH + 1);
	pids->last_number = (int32_t)load_int(record, "last-number", 0, TASK_ID_LIMIT - 1);
	pids->closed = load_uint(record, "closed", true);
	return pids;
}

SAVED_TYPE(saved_pid_namespace, .name = "pid-namespace", .save = save_pids, .create = create_pids,
	   .release = namespace_unref);

static void save_numbers(void *unused UNUSED)
{
	for (const struct tree_node *node = tree_at_least(&aliases_by_id, 0); node; node = tree_next(node)) {
		const struct pid_aliases *aliases = container_of(node, const struct pid_aliases, node);
		save_begin("aliases");
		save_uint("id", node->key);
		save_needed("innermost", &saved_pid_namespace, aliases->innermost);
		for (uint32_t depth = aliases->innermost->depth; depth > 0; depth--)
			save_uint("number", aliases->by_depth[depth - 1].node.key);
		save_end();
	}
}

static void *create_numbers(const struct record *record)
{
	load_each(record, "aliases", group) {
		int32_t id = (int32_t)load_int(group, "id", 1, TASK_ID_LIMIT - 1);
		struct pid_namespace *pids = load_object(group, "innermost", "pid-namespace");
		LOAD_CHECK(!aliases_of(id) && load_count(group, "number") == pids->depth);
		struct pid_aliases *aliases = load_allocated(pid_aliases_new(pids));
		aliases_enter(aliases, pids, id);
		for (const struct record *field = load_field(group, "number"); pids; pids = pids->parent) {
			int32_t number = (int32_t)load_int(field, NULL, 1, TASK_ID_LIMIT - 1);
			LOAD_CHECK(!pid_namespace_id(pids, number));
			alias_enter(aliases, pids, number);
			field = load_next(group, field);
		}
	}
	return &aliases_by_id;
}

SAVED_TYPE(saved_pid_numbers, .name = "pid-numbers", .save = save_numbers, .create = create_numbers);
