/* The locks of one inode, for locks.c and the code that saves them. */
#pragma once

#include "fs/locks.h"

struct held_lock {
	struct list node;
	struct file_lock lock;
};

struct lock_set {
	struct list node;
	const struct inode *inode;
	struct list ranges, flocks; /* of held_lock */
	struct list waiters; /* of lock_waiter.node */
};
