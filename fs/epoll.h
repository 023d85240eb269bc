/* epoll: a file that watches other files. It holds no reference to them, and forgets one when its
 * last descriptor closes. */
#pragma once

#include "fs/file.h"

struct __attribute__((packed)) abi_epoll_event {
	uint32_t events;
	uint64_t data;
};
_Static_assert(sizeof(struct abi_epoll_event) == 12, "epoll_event");

MUST_USE struct file *epoll_new(void);
bool file_is_epoll(const struct file *file);

/* As epoll_ctl(), with all its checks. `target` is the file that is open as `fd`. */
MUST_USE int epoll_control(struct file *file, int operation, uint32_t fd, struct file *target,
			   struct abi_epoll_event event);

/* Puts as many events as are ready and fit, and returns how many. Sleeps until there is one, or else
 * gives 0 at the deadline or -ERESTARTSYS. A deadline of 0 never sleeps. */
MUST_USE int epoll_collect(struct file *file, struct iter *to, nanos deadline);
