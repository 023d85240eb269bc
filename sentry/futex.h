/* Futexes, as a task's life cycle needs them. */
#pragma once

#include "platform/base/list.h"

struct futex_waiter;
struct task;

/* Zeroed for a new task. */
struct task_futexes {
	uint64_t robust_list;
	uint64_t clear_tid; /* from CLONE_CHILD_CLEARTID or set_tid_address */
	uint64_t awaited; /* the word that it sleeps on in a plain wait; see struct call_progress */
	/* For priority-inheriting locks. */
	struct list contenders; /* the waiters for those that it holds */
	struct futex_waiter *contending;
	bool gone; /* it has exited, so nothing will release a lock that names it */
};

/* The task leaves its address space, by exit or exec: releases its robust futexes, clears and wakes
 * `clear_tid`, and forgets both. Does not sleep. */
void futex_leave_mm(struct task *task);
