/* What the parts of the futex code share. The kernel lock is held from the test of a word until the
 * sleep, which is all the atomicity that futexes need. Other guest threads still change the words. */
#pragma once

#include "sentry/abi/futex.h"

/* A guest that keeps changing a word must not keep the sentry trying. */
#define EXCHANGE_ATTEMPTS 128

/* A word as one task sees it. */
struct futex {
	struct task *task;
	uint64_t addr;
	bool shared;
	struct memory_key key;
};

/* Lives on the stack of the task that sleeps. */
struct futex_waiter {
	struct tree_node node; /* linked until it is woken */
	struct futex futex;
	uint32_t bitset;
	/* For priority-inheriting locks. */
	const struct futex *requeue_to; /* set until it has been moved there */
	struct task *owner; /* set while it waits for the lock itself */
	struct list contender_node;
};

static inline bool futex_same(const struct futex *a, const struct futex *b)
{
	return a->key.object == b->key.object && a->key.offset == b->key.offset;
}

static inline bool waiter_is_plain(const struct futex_waiter *waiter)
{
	return !waiter->requeue_to && !waiter->owner;
}

/* queue.c */

/* -EINVAL if `addr` is not aligned. */
MUST_USE int futex_find(struct task *t, uint64_t addr, bool shared, struct futex *futex);
/* -EAGAIN if the word holds anything else. */
MUST_USE int futex_expect(const struct futex *futex, uint32_t value);

void waiter_enqueue(struct futex_waiter *waiter);
/* Does nothing to one that is not queued. */
void waiter_dequeue(struct futex_waiter *waiter);
void waiter_wake(struct futex_waiter *waiter);
/* The waiters of one futex, oldest first. */
struct futex_waiter *waiter_first(const struct futex *futex);
struct futex_waiter *waiter_next(const struct futex_waiter *waiter);
/* Sleeps until one of the queued `waiters` is woken, and dequeues all. Returns its index, or an
 * error of caller_sleep(). */
MUST_USE int waiters_sleep(struct futex_waiter *waiters, int count, nanos deadline);

/* Declares `item`, which the body may dequeue. */
#define for_each_waiter(futex, item)                                                \
	for (struct futex_waiter *item = waiter_first(futex), *item##_after = NULL; \
	     (item) && (item##_after = waiter_next(item), true); (item) = item##_after)

/* plain.c. Those that wake return how many waiters they woke or moved. */

MUST_USE int futex_wait(const struct futex *futex, uint32_t value, uint32_t bitset, nanos deadline);
int futex_wake(const struct futex *futex, int32_t limit, uint32_t bitset);
MUST_USE int futex_requeue(const struct futex *from, const struct futex *to, int32_t wake_limit, int32_t move_limit);
/* Applies the encoded FUTEX_WAKE_OP `operation`, and returns whether its comparison holds. */
MUST_USE int futex_operate(const struct futex *futex, uint32_t operation);

/* pi.c */

MUST_USE int futex_lock(const struct futex *futex, nanos deadline);
MUST_USE int futex_try_lock(const struct futex *futex);
MUST_USE int futex_unlock(const struct futex *futex);
MUST_USE int futex_wait_for_requeue(const struct futex *futex, uint32_t value, const struct futex *lock,
				    nanos deadline);
MUST_USE int futex_requeue_to_lock(const struct futex *from, const struct futex *lock, int32_t move_limit);
/* Passes on the locks that a dying task holds and others wait for. */
void futex_abandon_locks(struct task *task);
