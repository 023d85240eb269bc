/* What System V message queues, semaphore sets and shared memory segments have in common: keys, ids,
 * permissions and most control commands. Keys and ids come from the guest. Nothing here sleeps. */
#pragma once

#include <sys/ipc.h>

#include "sentry/abi/ipc.h"
#include "sentry/ipc/ipc.h"
#include "sentry/saved.h"

/* An id is a sequence number above an index. */
#define IPC_INDEX_LIMIT 32768u

/* The first member of each kind's own structure. kfree() frees it. */
struct ipc_object {
	struct ref ref;
	const struct ipc_kind *kind;
	struct ipc_table *table; /* NULL once it is removed */
	struct tree_node index_node, key_node;
	int32_t id;
	struct abi_ipc_perm perm;
	uint64_t size; /* in semaphores or bytes, as it was asked for */
	uint64_t weight;
	int64_t change_time;
};

struct ipc_kind {
	const struct saved_type *saved;
	size_t table_offset; /* in a namespace */
	int32_t stat_by_index; /* as SHM_STAT, which SHM_INFO and SHM_STAT_ANY follow */
	size_t status_size;
	/* Gives one zeroed allocation with `weight` set. */
	int (*create)(struct task *t, uint64_t size, uint32_t flags, struct ipc_object **out);
	/* Fills in all but the permissions. */
	void (*stat)(const struct ipc_object *object, union abi_ipc_status *out);
	/* Takes what else IPC_SET changes. Optional. */
	int (*set)(struct task *t, struct ipc_object *object, const union abi_ipc_status *status);
	/* Writes the limits for IPC_INFO, or else what is in use. */
	int (*report)(struct task *t, bool limits, uint64_t addr);
	/* Whether IPC_RMID must leave it in the table for now. Optional. */
	bool (*lingers)(struct ipc_object *object);
	/* It has left the table: frees what it holds, and wakes who waits for it. */
	void (*removed)(struct ipc_object *object);
};

extern const struct ipc_kind ipc_queue_kind, ipc_set_kind, ipc_segment_kind;

struct ipc_object *ipc_object_ref(struct ipc_object *object);
void ipc_object_unref(struct ipc_object *object);
DEFINE_AUTO(ipc_object, ipc_object_unref)

struct ipc_table *ipc_table_of(const struct task *t, const struct ipc_kind *kind);
/* The one with the lowest index from this one on; borrowed, or NULL. */
struct ipc_object *ipc_from(const struct ipc_table *table, uint64_t index);
#define ipc_for_each(table, object)                                  \
	for (struct ipc_object *object = ipc_from(table, 0); object; \
	     (object) = ipc_from(table, (object)->index_node.key + 1))

/* As shmget() and its kin. */
MUST_USE int ipc_get(struct task *t, const struct ipc_kind *kind, int32_t key, uint64_t size, uint32_t flags);
/* Lends the object with this id, if the task has the MAY_* rights to it. */
MUST_USE int ipc_find(struct task *t, const struct ipc_kind *kind, int32_t id, int may, struct ipc_object **out);
/* 0 or -EACCES. */
MUST_USE int ipc_permission(const struct task *t, const struct ipc_object *object, int may);
bool ipc_is_owned(const struct task *t, const struct ipc_object *object);
/* As shmctl() and its kin, for the commands that they share. */
MUST_USE int ipc_control(struct task *t, const struct ipc_kind *kind, int32_t id, int32_t command, uint64_t addr);
void ipc_stat(const struct ipc_object *object, union abi_ipc_status *out);
/* The table takes the reference. The object's index must be free. */
void ipc_enter(struct ipc_table *table, struct ipc_object *object);
/* Drops the table's reference. */
void ipc_remove(struct ipc_object *object);

static inline int64_t ipc_now(void)
{
	return clock_realtime() / SECOND;
}

/* For /proc/sysvipc. */
uint64_t segment_resident_pages(const struct ipc_object *object);

/* A kind's saved type. Its `save` calls the first, and its `create` the second, with the size of its structure. */
#define SAVED_IPC_TYPE(variable, type_name, ...)                                                             \
	SAVED_TYPE(variable, .name = type_name, .family = "ipc-object", .release = saved_ipc_object_release, \
		   __VA_ARGS__)
void save_ipc_object(const struct ipc_object *object);
void *load_ipc_object(const struct record *record, const struct ipc_kind *kind, size_t size);
void saved_ipc_object_release(void *any);
