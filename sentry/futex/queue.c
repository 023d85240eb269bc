/* The queue of every task that waits on a futex, ordered by the hash of the word and then by age. */
#include "platform/base/hash.h"
#include "sentry/futex/internal.h"

static struct tree waiters;

int futex_find(struct task *t, uint64_t addr, bool shared, struct futex *futex)
{
	if (addr % sizeof(uint32_t))
		return -EINVAL;
	*futex = (struct futex){ .task = t, .addr = addr, .shared = shared };
	return mm_memory_key(t->mm, addr, shared, &futex->key);
}

int futex_expect(const struct futex *futex, uint32_t value)
{
	uint32_t found;
	return mm_load32(futex->task->mm, futex->addr, &found) ?: found == value ? 0 : -EAGAIN;
}

static uint64_t hash_of(const struct futex *futex)
{
	return hash_pair(futex->key.object, futex->key.offset);
}

void waiter_enqueue(struct futex_waiter *waiter)
{
	tree_insert(&waiters, &waiter->node, hash_of(&waiter->futex));
}

void waiter_dequeue(struct futex_waiter *waiter)
{
	if (tree_linked(&waiter->node))
		tree_remove(&waiters, &waiter->node);
	list_remove(&waiter->contender_node);
	waiter->owner = NULL;
	waiter->futex.task->futexes.contending = NULL;
}

void waiter_wake(struct futex_waiter *waiter)
{
	waiter_dequeue(waiter);
	caller_wake(&waiter->futex.task->caller);
}

static struct futex_waiter *match_from(struct tree_node *node, const struct futex *futex, uint64_t hash)
{
	for (; node && node->key == hash; node = tree_next(node)) {
		struct futex_waiter *waiter = container_of(node, struct futex_waiter, node);
		if (futex_same(&waiter->futex, futex))
			return waiter;
	}
	return NULL;
}

struct futex_waiter *waiter_first(const struct futex *futex)
{
	uint64_t hash = hash_of(futex);
	return match_from(tree_at_least(&waiters, hash), futex, hash);
}

struct futex_waiter *waiter_next(const struct futex_waiter *waiter)
{
	return match_from(tree_next(&waiter->node), &waiter->futex, waiter->node.key);
}

static int last_woken(const struct futex_waiter *own, int count)
{
	while (--count >= 0 && tree_linked(&own[count].node))
		continue;
	return count;
}

int waiters_sleep(struct futex_waiter *own, int count, nanos deadline)
{
	int woken, err = 0;
	while ((woken = last_woken(own, count)) < 0 && err == 0)
		err = caller_sleep(deadline);
	for (int i = 0; i < count; i++)
		waiter_dequeue(&own[i]);
	return woken >= 0 ? woken : err;
}
