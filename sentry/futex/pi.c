/* Priority-inheriting futexes: locks whose word holds the owner's thread id. The host schedules the
 * guest's threads, so there is no priority to lend; a lock passes straight to its oldest waiter. */
#include "sentry/futex/internal.h"

#define LONGEST_CHAIN 1024

static int exchange(const struct futex *futex, uint32_t *expected, uint32_t value)
{
	return mm_compare_exchange32(futex->task->mm, futex->addr, expected, value);
}

static void wait_behind(struct futex_waiter *waiter, struct task *owner)
{
	list_remove(&waiter->contender_node);
	list_append(&owner->futexes.contenders, &waiter->contender_node);
	waiter->owner = owner;
	waiter->futex.task->futexes.contending = waiter;
}

static bool would_deadlock(const struct task *task, const struct task *owner)
{
	for (int i = 0; i < LONGEST_CHAIN && owner != task; i++) {
		if (!owner->futexes.contending)
			return false;
		owner = owner->futexes.contending->owner;
	}
	return true;
}

/* Takes a free lock for futex->task, or marks a held one as contended. Gives the owner's id, or 0. */
static int take_or_mark(const struct futex *futex, int32_t *owner)
{
	uint32_t word = 0, tid = task_own_tid(futex->task);
	for (int attempt = 0; attempt < EXCHANGE_ATTEMPTS; attempt++) {
		*owner = (int32_t)(word & FUTEX_TID_MASK);
		if (*owner == (int32_t)tid)
			return -EDEADLK;
		int stored = exchange(futex, &word, *owner ? word | FUTEX_WAITERS : (word & FUTEX_OWNER_DIED) | tid);
		if (stored)
			return stored < 0 ? stored : 0;
	}
	return -ERESTARTNOINTR;
}

/* Takes the lock (NULL) or finds whom to wait for. */
static int contend(const struct futex *futex, struct task **owner)
{
	const struct futex_waiter *first = waiter_first(futex);
	if (first && !first->owner)
		return -EINVAL;
	int32_t tid;
	int err = take_or_mark(futex, &tid);
	if (err < 0)
		return err;
	*owner = tid ? task_named(futex->task, tid) : NULL;
	if (first && first->owner != *owner)
		return -EINVAL;
	if (tid && (!*owner || !(*owner)->mm || (*owner)->futexes.gone))
		return -ESRCH;
	return *owner && would_deadlock(futex->task, *owner) ? -EDEADLK : 0;
}

int futex_try_lock(const struct futex *futex)
{
	struct task *owner;
	return contend(futex, &owner) ?: owner ? -EAGAIN : 0;
}

int futex_lock(const struct futex *futex, nanos deadline)
{
	struct task *owner;
	int err = contend(futex, &owner);
	if (err < 0 || !owner)
		return err;
	struct futex_waiter waiter = { .futex = *futex };
	waiter_enqueue(&waiter);
	wait_behind(&waiter, owner);
	err = waiters_sleep(&waiter, 1, deadline);
	return err == -ERESTARTSYS ? -ERESTARTNOINTR : err;
}

/* The word already names the heir. */
static void hand_over(struct futex_waiter *heir)
{
	waiter_wake(heir);
	for_each_waiter(&heir->futex, waiter)
		if (waiter->owner)
			wait_behind(waiter, heir->futex.task);
}

int futex_unlock(const struct futex *futex)
{
	uint32_t word;
	int err = mm_load32(futex->task->mm, futex->addr, &word);
	if (err < 0)
		return err;
	if ((int32_t)(word & FUTEX_TID_MASK) != task_own_tid(futex->task))
		return -EPERM;
	struct futex_waiter *heir = waiter_first(futex);
	if (heir && heir->owner != futex->task)
		return -EINVAL;
	int stored = exchange(futex, &word, heir ? task_own_tid(heir->futex.task) | FUTEX_WAITERS : 0);
	if (stored <= 0)
		return stored ?: -EAGAIN;
	if (heir)
		hand_over(heir);
	return 0;
}

void futex_abandon_locks(struct task *task)
{
	for (struct futex_waiter *heir;
	     (heir = list_first(&task->futexes.contenders, struct futex_waiter, contender_node));) {
		uint32_t word = 0, inherited = task_own_tid(heir->futex.task) | FUTEX_WAITERS | FUTEX_OWNER_DIED;
		for (int attempt = 0; attempt < EXCHANGE_ATTEMPTS; attempt++)
			if (exchange(&heir->futex, &word, inherited))
				break;
		hand_over(heir);
	}
}

int futex_wait_for_requeue(const struct futex *futex, uint32_t value, const struct futex *lock, nanos deadline)
{
	if (futex_same(futex, lock))
		return -EINVAL;
	int err = futex_expect(futex, value);
	if (err < 0)
		return err;
	struct futex_waiter waiter = { .futex = *futex, .bitset = FUTEX_BITSET_MATCH_ANY, .requeue_to = lock };
	waiter_enqueue(&waiter);
	err = waiters_sleep(&waiter, 1, deadline);
	if (err != -ERESTARTSYS)
		return err;
	/* Once it was moved, the first word has changed, and a restart would only find that out. */
	return waiter.requeue_to ? -ERESTARTNOINTR : -EAGAIN;
}

int futex_requeue_to_lock(const struct futex *from, const struct futex *lock, int32_t move_limit)
{
	if (futex_same(from, lock))
		return -EINVAL;
	int count = 0;
	for_each_waiter(from, waiter) {
		if (count > move_limit)
			break;
		if (!waiter->requeue_to || !futex_same(waiter->requeue_to, lock))
			return -EINVAL;
		struct task *owner;
		int err = contend(waiter->requeue_to, &owner);
		if (err < 0)
			return err == -ERESTARTNOINTR ? -EAGAIN : err;
		waiter_dequeue(waiter);
		waiter->futex = *TAKE(waiter->requeue_to);
		if (owner) {
			waiter_enqueue(waiter);
			wait_behind(waiter, owner);
		} else {
			waiter_wake(waiter);
		}
		count++;
	}
	return count;
}
