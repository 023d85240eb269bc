/* What an epoll consists of, for epoll.c and the code that saves it. */
#pragma once

#include <sys/epoll.h>

#include "fs/epoll.h"

#define MODE_BITS (EPOLLET | EPOLLONESHOT | EPOLLEXCLUSIVE | EPOLLWAKEUP)

struct epoll {
	struct file *file; /* its own */
	struct tree items; /* by descriptor number, which several may share */
	struct list ready; /* of item.ready_node */
	struct list sleepers; /* the latest first, since its memory is warmest */
	struct waitq queue; /* for those who poll this epoll */
	uint64_t last_wave; /* of wake-ups */
	uint64_t last_search; /* the one that `links` was found by */
	int links;
};

struct item {
	struct tree_node node;
	struct list ready_node;
	struct waiter waiter; /* its events are none while a one-shot item is spent */
	struct file_hook hook;
	struct epoll *epoll;
	struct file *target;
	uint32_t modes;
	uint64_t data;
	bool wake_was_served; /* by this exclusive item, or by one before it on the queue */
};

extern const struct file_ops epoll_ops;

/* One that waits for no events yet. NULL if memory is short. */
MUST_USE struct item *epoll_item_new(struct epoll *epoll, uint32_t fd, struct file *target);
/* Puts it on the ready list if it belongs there. */
void epoll_item_check(struct item *item);
bool epoll_may_nest(struct epoll *outer, struct epoll *inner);
