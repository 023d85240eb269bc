/* The saved forms of semaphore sets, and of what their users' exits will undo. */
#include "sentry/ipc/semaphores.h"

static void save_set(void *object)
{
	const struct semaphore_set *set = object;
	save_ipc_object(object);
	save_int("operation-time", set->operation_time);
	for (uint64_t i = 0; i < set->object.size; i++) {
		save_begin("semaphore");
		save_int("value", set->semaphores[i].value);
		save_int("last-user", set->semaphores[i].last_user);
		save_end();
	}
}

static void *create_set(const struct record *record)
{
	size_t count = load_count(record, "semaphore");
	struct semaphore_set *set =
		load_ipc_object(record, &ipc_set_kind, sizeof(*set) + count * sizeof(struct semaphore));
	LOAD_CHECK(count > 0 && set->object.size == count);
	set->object.weight = count;
	set->operation_time = load_int(record, "operation-time", INT64_MIN, INT64_MAX);
	struct semaphore *semaphore = set->semaphores;
	load_each(record, "semaphore", group)
		*semaphore++ = (struct semaphore){ (int32_t)load_int(group, "value", 0, SEMAPHORE_MAX),
						   (int32_t)load_int(group, "last-user", 0, TASK_ID_LIMIT) };
	return set;
}

SAVED_IPC_TYPE(saved_semaphore_set, "semaphore-set", .save = save_set, .create = create_set);

static void save_undos(void *object)
{
	list_for_each(&((const struct undo_list *)object)->undos, struct undo, undo, list_node) {
		save_begin("undo");
		save_needed("set", &saved_semaphore_set, undo->set);
		save_bytes("adjustments", undo->adjustments, undo->set->object.size * sizeof(undo->adjustments[0]));
		save_end();
	}
}

static void *create_undos(const struct record *record)
{
	struct undo_list *list = load_allocated(kalloc(sizeof(*list)));
	ref_init(&list->ref);
	load_each(record, "undo", group) {
		struct semaphore_set *set = load_object(group, "set", "semaphore-set");
		struct undo *undo = load_allocated(undo_new(list, set));
		load_exactly(group, "adjustments", undo->adjustments, set->object.size * sizeof(undo->adjustments[0]));
	}
	return list;
}

/* Only tasks hold one. */
static void release_undos(void *list)
{
	LOAD_CHECK(!ref_put(&((struct undo_list *)list)->ref));
}

SAVED_TYPE(saved_undo_list, .name = "semaphore-undos", .save = save_undos, .create = create_undos,
	   .release = release_undos);

void semaphores_restore_undos(struct task *task, struct undo_list *list)
{
	if (list)
		ref_get(&list->ref);
	task->semaphore_undos = list;
}
