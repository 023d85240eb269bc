/* Tables of System V objects. */
#include "sentry/ipc/object.h"
#include "sentry/ns/ns.h"

#define SEQUENCE_LIMIT 65536u
/* Indexes go round at least this many, so that an id does not soon come back. */
#define SHORTEST_CYCLE 64u

struct ipc_object *ipc_object_ref(struct ipc_object *object)
{
	ref_get(&object->ref);
	return object;
}

void ipc_object_unref(struct ipc_object *object)
{
	if (object && ref_put(&object->ref))
		kfree(object);
}

struct ipc_table *ipc_table_of(const struct task *t, const struct ipc_kind *kind)
{
	return (void *)((char *)ipc_namespace_of(t) + kind->table_offset);
}

struct ipc_object *ipc_from(const struct ipc_table *table, uint64_t index)
{
	return tree_entry(tree_at_least(&table->by_index, index), struct ipc_object, index_node);
}

static struct ipc_object *at_index_of(const struct ipc_table *table, int32_t id)
{
	return tree_entry(tree_find(&table->by_index, (uint32_t)id % IPC_INDEX_LIMIT), struct ipc_object, index_node);
}

static bool is_user(const struct cred *cred, const struct abi_ipc_perm *perm)
{
	return cred->euid == perm->uid || cred->euid == perm->creator_uid;
}

bool ipc_is_owned(const struct task *t, const struct ipc_object *object)
{
	return is_user(t->caller.cred, &object->perm);
}

int ipc_permission(const struct task *t, const struct ipc_object *object, int may)
{
	const struct cred *cred = t->caller.cred;
	const struct abi_ipc_perm *perm = &object->perm;
	uint32_t granted = perm->mode;
	if (is_user(cred, perm))
		granted >>= 6;
	else if (cred_in_group(cred, perm->gid) || cred_in_group(cred, perm->creator_gid))
		granted >>= 3;
	return (may & ~granted & S_IRWXO) && !task_capable_in_own(t, NAMESPACE_IPC, CAP_IPC_OWNER) ? -EACCES : 0;
}

int ipc_find(struct task *t, const struct ipc_kind *kind, int32_t id, int may, struct ipc_object **out)
{
	struct ipc_object *object = at_index_of(ipc_table_of(t, kind), id);
	if (!object || object->id != id)
		return -EINVAL;
	*out = object;
	return ipc_permission(t, object, may);
}

/* The table has room. */
static uint32_t choose_index(struct ipc_table *table)
{
	uint32_t cycle = min(max(table->count + table->count / 2, SHORTEST_CYCLE), IPC_INDEX_LIMIT);
	for (;;) {
		if (table->next_index >= cycle) {
			table->next_index = 0;
			table->sequence = (table->sequence + 1) % SEQUENCE_LIMIT;
		}
		uint32_t index = table->next_index++;
		if (!tree_find(&table->by_index, index))
			return index;
	}
}

void ipc_enter(struct ipc_table *table, struct ipc_object *object)
{
	object->table = table;
	tree_insert(&table->by_index, &object->index_node, (uint32_t)object->id % IPC_INDEX_LIMIT);
	if (object->perm.key != IPC_PRIVATE)
		tree_insert(&table->by_key, &object->key_node, (uint32_t)object->perm.key);
	table->count++;
	table->weight += object->weight;
}

static int create(struct task *t, const struct ipc_kind *kind, int32_t key, uint64_t size, uint32_t flags)
{
	struct ipc_table *table = ipc_table_of(t, kind);
	struct ipc_object *object;
	int err = kind->create(t, size, flags, &object);
	if (err < 0)
		return err;
	uint64_t weight;
	if (table->count >= table->most || __builtin_add_overflow(table->weight, object->weight, &weight) ||
	    weight > table->most_weight) {
		kind->removed(object);
		kfree(object);
		return -ENOSPC;
	}
	const struct cred *cred = t->caller.cred;
	uint32_t index = choose_index(table);
	ref_init(&object->ref);
	object->kind = kind;
	object->id = (int32_t)(table->sequence * IPC_INDEX_LIMIT + index);
	object->size = size;
	object->change_time = ipc_now();
	object->perm = (struct abi_ipc_perm){ key,
					      cred->euid,
					      cred->egid,
					      cred->euid,
					      cred->egid,
					      flags & ACCESSPERMS,
					      .sequence = (uint16_t)table->sequence };
	ipc_enter(table, object);
	return object->id;
}

int ipc_get(struct task *t, const struct ipc_kind *kind, int32_t key, uint64_t size, uint32_t flags)
{
	struct tree_node *node = tree_find(&ipc_table_of(t, kind)->by_key, (uint32_t)key);
	struct ipc_object *object = tree_entry(node, struct ipc_object, key_node);
	if (!object)
		return key == IPC_PRIVATE || (flags & IPC_CREAT) ? create(t, kind, key, size, flags) : -ENOENT;
	if ((flags & IPC_CREAT) && (flags & IPC_EXCL))
		return -EEXIST;
	if (size > object->size)
		return -EINVAL;
	return ipc_permission(t, object, (int)((flags >> 6 | flags >> 3 | flags) & S_IRWXO)) ?: object->id;
}

static void forget_key(struct ipc_object *object)
{
	if (tree_linked(&object->key_node))
		tree_remove(&object->table->by_key, &object->key_node);
	object->perm.key = IPC_PRIVATE;
}

void ipc_remove(struct ipc_object *object)
{
	forget_key(object);
	struct ipc_table *table = TAKE(object->table);
	tree_remove(&table->by_index, &object->index_node);
	table->count--;
	table->weight -= object->weight;
	object->kind->removed(object);
	ipc_object_unref(object);
}

void ipc_stat(const struct ipc_object *object, union abi_ipc_status *out)
{
	object->kind->stat(object, out);
	out->perm = object->perm;
	out->perm.uid = uid_shown(current->cred, out->perm.uid);
	out->perm.gid = gid_shown(current->cred, out->perm.gid);
	out->perm.creator_uid = uid_shown(current->cred, out->perm.creator_uid);
	out->perm.creator_gid = gid_shown(current->cred, out->perm.creator_gid);
}

static int put_status(struct task *t, const struct ipc_object *object, uint64_t addr)
{
	union abi_ipc_status status;
	ipc_stat(object, &status);
	return guest_write(t, addr, &status, object->kind->status_size);
}

static int find_to_change(struct task *t, const struct ipc_kind *kind, int32_t id, struct ipc_object **out)
{
	int err = ipc_find(t, kind, id, 0, out);
	return err == 0 && !ipc_is_owned(t, *out) && !task_capable_in_own(t, NAMESPACE_IPC, CAP_SYS_ADMIN) ? -EPERM
													   : err;
}

static int set_status(struct task *t, const struct ipc_kind *kind, int32_t id, uint64_t addr)
{
	union abi_ipc_status status;
	struct ipc_object *object;
	int err = guest_read(t, addr, &status, kind->status_size) ?: find_to_change(t, kind, id, &object);
	if (err != 0)
		return err;
	status.perm.uid = id_to_stored(t->caller.cred->users, ID_USER, status.perm.uid);
	status.perm.gid = id_to_stored(t->caller.cred->users, ID_GROUP, status.perm.gid);
	if (status.perm.uid == UINT32_MAX || status.perm.gid == UINT32_MAX)
		return -EINVAL;
	err = kind->set ? kind->set(t, object, &status) : 0;
	if (err < 0)
		return err;
	object->perm.uid = status.perm.uid;
	object->perm.gid = status.perm.gid;
	object->perm.mode = (object->perm.mode & ~ACCESSPERMS) | (status.perm.mode & ACCESSPERMS);
	object->change_time = ipc_now();
	return 0;
}

static int remove_by_id(struct task *t, const struct ipc_kind *kind, int32_t id)
{
	struct ipc_object *object;
	int err = find_to_change(t, kind, id, &object);
	if (err < 0)
		return err;
	if (kind->lingers && kind->lingers(object))
		forget_key(object);
	else
		ipc_remove(object);
	return 0;
}

int ipc_control(struct task *t, const struct ipc_kind *kind, int32_t id, int32_t command, uint64_t addr)
{
	const int32_t usage = kind->stat_by_index + 1, stat_any = kind->stat_by_index + 2;
	const struct ipc_table *table = ipc_table_of(t, kind);
	struct ipc_object *object = at_index_of(table, id);
	if (id < 0)
		return -EINVAL;
	if (command == IPC_RMID)
		return remove_by_id(t, kind, id);
	if (command == IPC_SET)
		return set_status(t, kind, id, addr);
	if (command == IPC_STAT)
		return ipc_find(t, kind, id, MAY_READ, &object) ?: put_status(t, object, addr);
	if (command == IPC_INFO || command == usage) {
		const struct tree_node *last = tree_at_most(&table->by_index, UINT64_MAX);
		return kind->report(t, command == IPC_INFO, addr) ?: last ? (int)last->key : 0;
	}
	if (!object || (command != kind->stat_by_index && command != stat_any))
		return -EINVAL;
	return ipc_permission(t, object, command == stat_any ? 0 : MAY_READ) ?: put_status(t, object, addr) ?: object->id;
}
