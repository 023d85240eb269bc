/* The life of IPC namespaces. */
#include "sentry/ipc/mqueue.h"
#include "sentry/ipc/object.h"

#define NO_PRACTICAL_LIMIT (UINT64_MAX - (1u << 24))

/* Linux's. */
#define DEFAULTS                                                                                                   \
	{                                                                                                          \
		.base = { .ref = { 1 } }, .queues = { .most = 32000 },                                             \
		.sets = { .most = 32000, .most_weight = 1024000000 },                                              \
		.segments = { .most = 4096, .most_weight = NO_PRACTICAL_LIMIT }, .message_size = 8192,             \
		.queue_size = 16384, .set_size = 32000, .set_operations = 500, .segment_size = NO_PRACTICAL_LIMIT, \
	}

struct ipc_namespace first_ipc_namespace = DEFAULTS;

struct ipc_namespace *ipc_namespace_of(const struct task *task)
{
	return (struct ipc_namespace *)task->namespaces[NAMESPACE_IPC] ?: &first_ipc_namespace;
}

static void empty_table(struct ipc_table *table)
{
	for (struct ipc_object *object; (object = ipc_from(table, 0));)
		ipc_remove(object);
}

static void release_objects(struct namespace_base *base)
{
	struct ipc_namespace *ns = container_of(base, struct ipc_namespace, base);
	empty_table(&ns->queues);
	empty_table(&ns->sets);
	empty_table(&ns->segments);
	list_for_each(&ns->named_queues, struct mqueue, queue, node)
		mqueue_unlink(ns, queue);
}

struct ipc_namespace *ipc_namespace_prepare(struct ipc_namespace *ns)
{
	struct namespace_base base = ns->base;
	*ns = (struct ipc_namespace)DEFAULTS;
	ns->base = base;
	ns->base.release = release_objects;
	return ns;
}

struct ipc_namespace *ipc_namespace_new(struct user_namespace *owner)
{
	struct ipc_namespace *ns = namespace_new(sizeof(*ns), NAMESPACE_IPC, owner);
	return ns ? ipc_namespace_prepare(ns) : NULL;
}
