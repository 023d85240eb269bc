/* Stands in for the other end of a stream or a terminal, after a restore that had none of the same kind.
 * It passes transfers on to a file. Without one it reads as ended, and takes writes as /dev/null does. */
#pragma once

#include "fs/file.h"

/* Zeroed, it is stopped and has no file. */
struct relay {
	struct file *file; /* owns a reference */
	struct waiter waiter;
	struct waitq *queue;
};

/* `queue` is woken now, and whenever the file's own is. `file` may be NULL. */
void relay_start(struct relay *relay, struct file *file, struct waitq *queue);
void relay_stop(struct relay *relay);

static inline bool relay_started(const struct relay *relay)
{
	return relay->queue != NULL;
}

/* As a file's ops. */
MUST_USE int64_t relay_read(struct relay *relay, struct iter *to);
MUST_USE int64_t relay_write(struct relay *relay, struct iter *from);
uint32_t relay_poll(const struct relay *relay);
