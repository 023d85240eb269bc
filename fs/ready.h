/* Waiting for a file, once for all kinds. */
#pragma once

#include "fs/file.h"

#define POLL_READABLE (POLLIN | POLLRDNORM)
#define POLL_WRITABLE (POLLOUT | POLLWRNORM)
/* Reported whether or not they were asked for. */
#define POLL_TROUBLE (POLLERR | POLLHUP)

/* The POLL* bits that hold now. */
uint32_t file_poll(struct file *file);

/* Sleeps until one of `events`, an error or a hang-up may hold, with the results of caller_sleep(). */
MUST_USE int file_wait(struct file *file, uint32_t events, nanos deadline);

/* One descriptor of a poll() or select(). */
struct poll_entry {
	int32_t fd; /* a negative one is passed over */
	uint16_t wanted, found; /* POLLNVAL is found without being wanted */
	/* Private to poll_descriptors(). */
	struct file *watched;
	struct waiter waiter;
};

struct fdtable;

/* Sets `found` in every entry and returns in how many it is not zero. Sleeps until there is one, or
 * else gives 0 at the deadline or -ERESTARTNOHAND for a signal. A deadline of 0 never sleeps. */
MUST_USE int poll_descriptors(const struct fdtable *table, struct poll_entry *entries, uint32_t count, nanos deadline);
