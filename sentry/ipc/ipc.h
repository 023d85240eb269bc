/* IPC namespaces, each of which owns its System V objects, its POSIX message queues and their limits.
 * Nothing here sleeps. */
#pragma once

#include "fs/pseudo.h"
#include "sentry/task.h"

/* The System V objects of one kind. It holds a reference to each. */
struct ipc_table {
	struct tree by_index, by_key;
	uint32_t count, next_index, sequence;
	uint64_t most;
	uint64_t weight, most_weight; /* in semaphores or pages */
};

struct ipc_namespace {
	struct namespace_base base;
	struct ipc_table queues, sets, segments;
	uint64_t message_size, queue_size, set_size, set_operations, segment_size; /* the limits */
	struct list named_queues;
	uint32_t named_queue_count;
};

extern struct ipc_namespace first_ipc_namespace;

MUST_USE struct ipc_namespace *ipc_namespace_new(struct user_namespace *owner);
/* Its second half, for one that has only its base. */
struct ipc_namespace *ipc_namespace_prepare(struct ipc_namespace *ns);
/* Borrowed. */
struct ipc_namespace *ipc_namespace_of(const struct task *task);

/* CLONE_SYSVSEM: what SEM_UNDO asks for is carried out when the last of the tasks that share it leaves. */
MUST_USE int semaphores_share_undos(struct task *child, struct task *parent);
void semaphores_leave_undos(struct task *task);
/* For a task that is being loaded. `list` may be NULL. */
void semaphores_restore_undos(struct task *task, struct undo_list *list);

/* /proc/sysvipc, the limits in /proc/sys/kernel, and /proc/sys/fs/mqueue. */
extern const struct pseudo_entry proc_sysvipc[], proc_ipc_limits[], proc_mqueue_limits[];
