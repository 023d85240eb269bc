/* The life of IPC namespaces. */
#include "sentry/ipc/mqueue.h"
#include "sentry/ipc/object.h"

#define NO_PRACTICAL_LIMIT (UINT64_MAX - (1u << 24))

/* Linux's. */
#define DEFAULTS                                                                                                   \
	{                                                                                                          \
		.ref = { 1 }, .queues = { .most = 32000 }, .sets = { .most = 32000, .most_weight = 1024000000 },   \
		.segments = { .most = 4096, .most_weight = NO_PRACTICAL_LIMIT }, .message_size = 8192,             \
		.queue_size = 16384, .set_size = 32000, .set_operations = 500, .segment_size = NO_PRACTICAL_LIMIT, \
	}

static struct ipc_namespace first_namespace = DEFAULTS;

struct ipc_namespace *ipc_namespace_of(UNUSED const struct task *task)
{
	return &first_namespace;
}

struct ipc_namespace *ipc_namespace_new(void)
{
	struct ipc_namespace *ns = kalloc(sizeof(*ns));
	if (ns)
		*ns = (struct ipc_namespace)DEFAULTS;
	return ns;
}

struct ipc_namespace *ipc_namespace_ref(struct ipc_namespace *ns)
{
	ref_get(&ns->ref);
	return ns;
}

static void empty_table(struct ipc_table *table)
{
	for (struct ipc_object *object; (object = ipc_from(table, 0));)
		ipc_remove(object);
}

void ipc_namespace_unref(struct ipc_namespace *ns)
{
	if (!ns || !ref_put(&ns->ref))
		return;
	empty_table(&ns->queues);
	empty_table(&ns->sets);
	empty_table(&ns->segments);
	list_for_each(&ns->named_queues, struct mqueue, queue, node)
		mqueue_unlink(ns, queue);
	kfree(ns);
}
