/* The saved forms of IPC namespaces, and of what System V objects have in common. */
#include "sentry/saved.h"
#include "sentry/ipc/mqueue.h"
#include "sentry/ipc/object.h"

#define TABLE_MEMBERS(name, table)                                                                  \
	SAVED_BOUNDED(name "-next-index", struct ipc_namespace, table.next_index, IPC_INDEX_LIMIT), \
		SAVED_BOUNDED(name "-sequence", struct ipc_namespace, table.sequence, UINT16_MAX),  \
		SAVED_BOUNDED(name "-most", struct ipc_namespace, table.most, IPC_INDEX_LIMIT),     \
		SAVED_NUMBER(name "-most-weight", struct ipc_namespace, table.most_weight)

static const struct saved_member namespace_members[] = {
	TABLE_MEMBERS("queues", queues),
	TABLE_MEMBERS("sets", sets),
	TABLE_MEMBERS("segments", segments),
	SAVED_BOUNDED("message-size", struct ipc_namespace, message_size, INT32_MAX),
	SAVED_BOUNDED("queue-size", struct ipc_namespace, queue_size, INT32_MAX),
	SAVED_BOUNDED("set-size", struct ipc_namespace, set_size, INT32_MAX),
	SAVED_BOUNDED("set-operations", struct ipc_namespace, set_operations, INT32_MAX),
	SAVED_NUMBER("segment-size", struct ipc_namespace, segment_size),
	{ 0 },
};

static void save_contents(const struct ipc_namespace *ns)
{
	const struct ipc_table *const tables[] = { &ns->queues, &ns->sets, &ns->segments };
	save_members(namespace_members, ns);
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
		ipc_for_each(tables[i], object)
			save_needed("object", object->kind->saved, object);
	list_for_each(&ns->named_queues, struct mqueue, queue, node)
		save_inode("named-queue", &queue->inode);
}

static void *load_contents(const struct record *record, struct ipc_namespace *ns)
{
	load_members(record, namespace_members, ns);
	load_each(record, "object", field) {
		struct ipc_object *object = load_object(field, NULL, "ipc-object");
		struct ipc_table *table = (void *)((char *)ns + object->kind->table_offset);
		LOAD_CHECK(!object->table && !tree_find(&table->by_index, (uint32_t)object->id % IPC_INDEX_LIMIT));
		ipc_enter(table, ipc_object_ref(object));
	}
	load_each(record, "named-queue", field)
		mqueue_restore_name(ns, load_object(field, NULL, "mqueue"));
	return ns;
}

static void save_own(void *object)
{
	const struct ipc_namespace *ns = object;
	save_namespace_base(&ns->base);
	save_contents(ns);
}

static void *create_own(const struct record *record)
{
	return load_contents(record, ipc_namespace_prepare(
					     load_namespace_base(record, sizeof(struct ipc_namespace), NAMESPACE_IPC)));
}

SAVED_TYPE(saved_ipc_namespace, .name = "ipc-namespace", .save = save_own, .create = create_own,
	   .release = namespace_unref);

static void save_first(void *unused UNUSED)
{
	save_contents(&first_ipc_namespace);
}

static void *create_first(const struct record *record)
{
	return load_contents(record, &first_ipc_namespace);
}

SAVED_TYPE(saved_first_ipc_namespace, .name = "first-ipc-namespace", .save = save_first, .create = create_first);

static const struct saved_member object_members[] = {
	SAVED_BOUNDED("id", struct ipc_object, id, INT32_MAX),
	SAVED_BYTES("permissions", struct ipc_object, perm),
	SAVED_BOUNDED("size", struct ipc_object, size, INT64_MAX - PAGE_BYTES),
	SAVED_NUMBER("change-time", struct ipc_object, change_time),
	{ 0 },
};

void save_ipc_object(const struct ipc_object *object)
{
	save_members(object_members, object);
}

void *load_ipc_object(const struct record *record, const struct ipc_kind *kind, size_t size)
{
	struct ipc_object *object = load_allocated(kalloc(size));
	ref_init(&object->ref);
	object->kind = kind;
	load_members(record, object_members, object);
	return object;
}

void saved_ipc_object_release(void *any)
{
	struct ipc_object *object = any;
	if (!object->table)
		object->kind->removed(object);
	ipc_object_unref(object);
}
