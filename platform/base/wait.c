/* Wait queues and sleeping locks. */
#include "platform/base/wait.h"

#include "platform/base/caller.h"

void waitq_add(struct waitq *queue, struct waiter *waiter)
{
	list_append(&queue->waiters, &waiter->node);
}

static void wake_caller(struct waiter *waiter, uint32_t events UNUSED)
{
	caller_wake(waiter->data);
}

void waitq_add_caller(struct waitq *queue, struct waiter *waiter, uint32_t events)
{
	*waiter = (struct waiter){ .events = events, .wake = wake_caller, .data = current };
	waitq_add(queue, waiter);
}

void waitq_remove(struct waiter *waiter)
{
	list_remove(&waiter->node);
}

void waitq_wake(struct waitq *queue, uint32_t events)
{
	list_for_each(&queue->waiters, struct waiter, waiter, node)
		if (waiter->events & events)
			waiter->wake(waiter, events);
}

int waitq_wait(struct waitq *queue, uint32_t events, nanos deadline)
{
	struct waiter waiter;
	waitq_add_caller(queue, &waiter, events);
	int err = caller_sleep(deadline);
	waitq_remove(&waiter);
	return err;
}

int sleeplock_take(struct sleeplock *lock)
{
	while (lock->held) {
		struct waiter waiter;
		waitq_add_caller(&lock->queue, &waiter, ANY_EVENT);
		int err = caller_sleep_killable(FOREVER);
		waitq_remove(&waiter);
		if (err < 0)
			return -ERESTARTNOINTR;
	}
	lock->held = true;
	return 0;
}

void sleeplock_release(struct sleeplock *lock)
{
	lock->held = false;
	waitq_wake(&lock->queue, ANY_EVENT);
}
