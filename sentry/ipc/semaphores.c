/* System V semaphores, and their calls. Whoever changes a set carries out the requests that this
 * allows on behalf of their sleepers, so that none misses a value that lasts only a moment. */
#include <sys/sem.h>

#include "generated/calls/sysvipc.h"
#include "sentry/ipc/semaphores.h"

#define REPORTED_UNDO_SIZE 20
/* The result of a request that cannot be met yet. */
#define MUST_WAIT 1

struct request {
	struct list node;
	struct task *task;
	struct abi_sembuf *operations;
	uint32_t count;
	bool alters;
	struct undo *undo;
	const struct abi_sembuf *obstacle;
	int result;
};

static struct semaphore_set *set_of(const struct ipc_object *object)
{
	return container_of(object, struct semaphore_set, object);
}

static void apply(struct semaphore_set *set, struct undo *undo, const struct abi_sembuf *operation, int direction)
{
	int change = direction * operation->change;
	set->semaphores[operation->index].value += change;
	if (operation->flags & SEM_UNDO)
		undo->adjustments[operation->index] = (int16_t)(undo->adjustments[operation->index] - change);
}

static int check(const struct semaphore_set *set, const struct undo *undo, const struct abi_sembuf *operation)
{
	int32_t value = set->semaphores[operation->index].value + operation->change;
	if (operation->change ? value < 0 : value != 0)
		return operation->flags & IPC_NOWAIT ? -EAGAIN : MUST_WAIT;
	int32_t adjustment = operation->flags & SEM_UNDO ? undo->adjustments[operation->index] - operation->change : 0;
	return value > SEMAPHORE_MAX || adjustment < INT16_MIN || adjustment > INT16_MAX ? -ERANGE : 0;
}

/* All of the request or none. */
static int attempt(struct semaphore_set *set, struct request *request)
{
	const struct abi_sembuf *operations = request->operations;
	for (uint32_t done = 0; done < request->count; done++) {
		int result = check(set, request->undo, &operations[done]);
		if (result != 0) {
			request->obstacle = &operations[done];
			while (done-- > 0)
				apply(set, request->undo, &operations[done], -1);
			return result;
		}
		apply(set, request->undo, &operations[done], 1);
	}
	for (uint32_t i = 0; i < request->count; i++)
		set->semaphores[operations[i].index].last_user = request->task->process->pid;
	set->operation_time = ipc_now();
	return 0;
}

static void finish(struct request *request, int result)
{
	request->result = result;
	list_remove(&request->node);
	caller_wake(&request->task->caller);
}

/* Returns true as soon as it has changed the set. */
static bool serve_some(struct semaphore_set *set, bool alters)
{
	list_for_each(&set->requests, struct request, request, node) {
		int result = request->alters == alters && !request->task->exiting ? attempt(set, request) : MUST_WAIT;
		if (result != MUST_WAIT)
			finish(request, result);
		if (result == 0 && alters)
			return true;
	}
	return false;
}

/* Those that only wait for zeroes see each state before it is changed again. */
static void serve_requests(struct semaphore_set *set)
{
	do
		serve_some(set, false);
	while (serve_some(set, true));
}

static void undo_free(struct undo *undo)
{
	list_remove(&undo->set_node);
	list_remove(&undo->list_node);
	kfree(undo);
}

static struct undo_list *undo_list_of(struct task *task)
{
	if (!task->semaphore_undos && (task->semaphore_undos = kalloc(sizeof(struct undo_list))))
		ref_init(&task->semaphore_undos->ref);
	return task->semaphore_undos;
}

int semaphores_share_undos(struct task *child, struct task *parent)
{
	child->semaphore_undos = undo_list_of(parent);
	if (!child->semaphore_undos)
		return -ENOMEM;
	ref_get(&child->semaphore_undos->ref);
	return 0;
}

struct undo *undo_new(struct undo_list *list, struct semaphore_set *set)
{
	struct undo *undo = kalloc(sizeof(*undo) + set->object.size * sizeof(undo->adjustments[0]));
	if (!undo)
		return NULL;
	undo->set = set;
	list_append(&set->undos, &undo->set_node);
	list_prepend(&list->undos, &undo->list_node);
	return undo;
}

static struct undo *undo_of(struct task *task, struct semaphore_set *set)
{
	struct undo_list *list = undo_list_of(task);
	if (!list)
		return NULL;
	list_for_each(&list->undos, struct undo, known, list_node)
		if (known->set == set)
			return known;
	return undo_new(list, set);
}

void semaphores_leave_undos(struct task *task)
{
	struct undo_list *list = TAKE(task->semaphore_undos);
	if (!list || !ref_put(&list->ref))
		return;
	list_for_each(&list->undos, struct undo, undo, list_node) {
		struct semaphore_set *set = undo->set;
		for (uint64_t i = 0; i < set->object.size; i++) {
			int32_t value = set->semaphores[i].value + undo->adjustments[i];
			if (undo->adjustments[i])
				set->semaphores[i] =
					(struct semaphore){ min(max(value, 0), SEMAPHORE_MAX), task->process->pid };
		}
		undo_free(undo);
		serve_requests(set);
	}
	kfree(list);
}

static int set_create(UNUSED struct task *t, uint64_t size, UNUSED uint32_t flags, struct ipc_object **out)
{
	if (size == 0)
		return -EINVAL;
	struct semaphore_set *set = kalloc(sizeof(*set) + size * sizeof(struct semaphore));
	if (!set)
		return -ENOMEM;
	set->object.weight = size;
	*out = &set->object;
	return 0;
}

static void set_stat(const struct ipc_object *object, union abi_ipc_status *out)
{
	out->set = (struct abi_semid){ .operation_time = set_of(object)->operation_time,
				       .change_time = object->change_time,
				       .count = object->size };
}

static int set_report(struct task *t, bool limits, uint64_t addr)
{
	const struct ipc_namespace *ns = ipc_namespace_of(t);
	const struct abi_seminfo info = {
		.map = (int32_t)ns->sets.most_weight,
		.sets = (int32_t)ns->sets.most,
		.semaphores = (int32_t)ns->sets.most_weight,
		.undos = (int32_t)ns->sets.most_weight,
		.set_size = (int32_t)ns->set_size,
		.operations = (int32_t)ns->set_operations,
		.undo_entries = (int32_t)ns->set_operations,
		.undo_size = limits ? REPORTED_UNDO_SIZE : (int32_t)ns->sets.count,
		.value = SEMAPHORE_MAX,
		.adjustment = limits ? INT16_MAX : (int32_t)ns->sets.weight,
	};
	return guest_write(t, addr, &info, sizeof(info));
}

static void set_removed(struct ipc_object *object)
{
	list_for_each(&set_of(object)->requests, struct request, request, node)
		finish(request, -EIDRM);
	list_for_each(&set_of(object)->undos, struct undo, undo, set_node)
		undo_free(undo);
}

const struct ipc_kind ipc_set_kind = {
	.saved = &saved_semaphore_set,
	.table_offset = offsetof(struct ipc_namespace, sets),
	.stat_by_index = SEM_STAT,
	.status_size = sizeof(struct abi_semid),
	.create = set_create,
	.stat = set_stat,
	.report = set_report,
	.removed = set_removed,
};

int64_t sys_semget(struct task *t, int32_t key, uint32_t count, uint32_t flags)
{
	return count > ipc_namespace_of(t)->set_size ? -EINVAL : ipc_get(t, &ipc_set_kind, key, count, flags);
}

static int prepare(struct request *request, struct semaphore_set *set)
{
	bool undoes = false;
	for (uint32_t i = 0; i < request->count; i++) {
		if (request->operations[i].index >= set->object.size)
			return -EFBIG;
		request->alters |= request->operations[i].change != 0;
		undoes |= (request->operations[i].flags & SEM_UNDO) != 0;
	}
	int err = ipc_permission(request->task, &set->object, request->alters ? MAY_WRITE : MAY_READ);
	if (err < 0 || !undoes)
		return err;
	request->undo = undo_of(request->task, set);
	return request->undo ? 0 : -ENOMEM;
}

/* Sleeps. */
static int carry_out(struct request *request, struct semaphore_set *set, nanos deadline)
{
	request->result = attempt(set, request);
	if (request->result == 0 && request->alters)
		serve_requests(set);
	if (request->result != MUST_WAIT)
		return request->result;
	list_append(&set->requests, &request->node);
	int err = 0;
	while (request->result == MUST_WAIT && err == 0)
		err = caller_sleep(deadline);
	list_remove(&request->node);
	if (request->result != MUST_WAIT)
		return request->result;
	return err == -ETIMEDOUT ? -EAGAIN : -ERESTART_RESTARTBLOCK;
}

int64_t sys_semtimedop(struct task *t, int32_t id, uint64_t operations, uint32_t count, gptr_timespec timeout)
{
	if (count > ipc_namespace_of(t)->set_operations)
		return -E2BIG;
	if (count == 0)
		return -EINVAL;
	AUTO_FREE struct abi_sembuf *copy = kalloc_array(count, sizeof(*copy));
	if (!copy)
		return -ENOMEM;
	struct request request = { .task = t, .operations = copy, .count = count };
	struct ipc_object *object;
	nanos patience = FOREVER;
	int err = guest_read(t, operations, copy, count * sizeof(*copy));
	if (err == 0 && timeout.addr)
		err = get_nanos(t, timeout, &patience);
	if (err == 0)
		err = ipc_find(t, &ipc_set_kind, id, 0, &object) ?: prepare(&request, set_of(object));
	return err ?: carry_out(&request, set_of(object), task_deadline(t, patience));
}

int64_t sys_semop(struct task *t, int32_t id, uint64_t operations, uint32_t count)
{
	return sys_semtimedop(t, id, operations, count, (gptr_timespec){ 0 });
}

static int assign(struct task *t, struct semaphore_set *set, uint64_t first, const uint16_t *values, uint64_t count)
{
	for (uint64_t i = 0; i < count; i++)
		if (values[i] > SEMAPHORE_MAX)
			return -ERANGE;
	for (uint64_t i = 0; i < count; i++)
		set->semaphores[first + i] = (struct semaphore){ values[i], t->process->pid };
	list_for_each(&set->undos, struct undo, undo, set_node)
		for (uint64_t i = 0; i < count; i++)
			undo->adjustments[first + i] = 0;
	set->object.change_time = ipc_now();
	serve_requests(set);
	return 0;
}

static int exchange_all(struct task *t, struct semaphore_set *set, bool write, uint64_t addr)
{
	uint64_t count = set->object.size;
	AUTO_FREE uint16_t *values = kalloc_array(count, sizeof(*values));
	if (!values)
		return -ENOMEM;
	if (write)
		return guest_read(t, addr, values, count * sizeof(*values)) ?: assign(t, set, 0, values, count);
	for (uint64_t i = 0; i < count; i++)
		values[i] = (uint16_t)set->semaphores[i].value;
	return guest_write(t, addr, values, count * sizeof(*values));
}

static int count_sleepers(const struct semaphore_set *set, uint32_t index, bool for_zero)
{
	int count = 0;
	list_for_each(&set->requests, struct request, request, node)
		count += request->obstacle->index == index && (request->obstacle->change == 0) == for_zero;
	return count;
}

int64_t sys_semctl(struct task *t, int32_t id, uint32_t index, int32_t command, uint64_t argument)
{
	if (command < GETPID || command > SETALL)
		return ipc_control(t, &ipc_set_kind, id, command, argument);
	if (command == SETVAL && (uint32_t)argument > SEMAPHORE_MAX)
		return -ERANGE;
	struct ipc_object *object;
	int err =
		ipc_find(t, &ipc_set_kind, id, command == SETVAL || command == SETALL ? MAY_WRITE : MAY_READ, &object);
	if (err < 0)
		return err;
	struct semaphore_set *set = set_of(object);
	if (command == GETALL || command == SETALL)
		return exchange_all(t, set, command == SETALL, argument);
	if (index >= object->size)
		return -EINVAL;
	switch (command) {
	case SETVAL:
		return assign(t, set, index, &(uint16_t){ (uint16_t)argument }, 1);
	case GETVAL:
		return set->semaphores[index].value;
	case GETPID:
		return caller_ops->pid_shown(set->semaphores[index].last_user);
	default:
		return count_sleepers(set, index, command == GETZCNT);
	}
}
