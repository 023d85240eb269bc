/* The structures of System V semaphores. */
#pragma once

#include "sentry/ipc/object.h"

#define SEMAPHORE_MAX INT16_MAX

struct semaphore {
	int32_t value, last_user;
};

struct semaphore_set {
	struct ipc_object object;
	int64_t operation_time;
	struct list requests, undos;
	struct semaphore semaphores[];
};

struct undo_list {
	struct ref ref;
	struct list undos;
};

/* What to add to each semaphore of one set when one list is left. */
struct undo {
	struct list set_node, list_node;
	struct semaphore_set *set;
	int16_t adjustments[];
};

/* One that adds nothing yet. The list has none for the set. */
MUST_USE struct undo *undo_new(struct undo_list *list, struct semaphore_set *set);

extern const struct saved_type saved_semaphore_set;
