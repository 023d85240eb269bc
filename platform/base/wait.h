/* Wait queues and sleeping. The kernel lock is held from the test of a condition until the sleep,
 * so no wake-up is lost. Wake-ups may be spurious: always test again. */
#pragma once

#include "platform/base/clock.h"
#include "platform/base/list.h"

#define ANY_EVENT UINT32_MAX

/* Zeroed is empty. It must outlive its waiters. */
struct waitq {
	struct list waiters;
};

struct waiter {
	struct list node;
	uint32_t events; /* POLL* bits of interest */
	/* Must not sleep, and may remove no waiter but its own. */
	void (*wake)(struct waiter *waiter, uint32_t events);
	void *data;
};

void waitq_add(struct waitq *queue, struct waiter *waiter);
/* Adds a waiter that wakes the current caller. */
void waitq_add_caller(struct waitq *queue, struct waiter *waiter, uint32_t events);
/* Does nothing to a waiter that is on no queue. */
void waitq_remove(struct waiter *waiter);
void waitq_wake(struct waitq *queue, uint32_t events);

/* Sleeps on one queue, with the results of caller_sleep(). */
MUST_USE int waitq_wait(struct waitq *queue, uint32_t events, nanos deadline);

/* Excludes others across a sleep, as a file's position needs. Zeroed is free. */
struct sleeplock {
	struct waitq queue;
	bool held;
};

/* Sleeps if it is taken. Fails, with -ERESTARTNOINTR, only for a caller that was killed. */
MUST_USE int sleeplock_take(struct sleeplock *lock);
void sleeplock_release(struct sleeplock *lock);
