/* What an inotify instance consists of, for inotify.c and the code that saves it. */
#pragma once

#include "fs/inotify.h"
#include "fs/notify.h"

/* The name follows, padded with zeroes to a multiple of this structure's size. */
struct abi_inotify_event {
	int32_t number;
	uint32_t events, cookie, name_size;
};
_Static_assert(sizeof(struct abi_inotify_event) == 16, "inotify_event");

struct event {
	struct list node;
	struct abi_inotify_event head;
};

struct inotify {
	struct tree watches; /* by number */
	int32_t last_number;
	struct list events;
	size_t event_count, event_bytes;
	struct event overflow; /* at hand even when there is no memory */
	struct waitq queue;
};

struct inotify_watch {
	struct watch watch;
	struct tree_node node;
	struct inotify *inotify;
	uint32_t mask;
};

extern const struct file_ops inotify_ops;

/* Sets up a new file whose data is a zeroed instance. */
void inotify_start(struct file *file);
/* `name` may be NULL, and the head's `name_size` is worked out. Reports an overflow if there is no room. */
void inotify_report(struct inotify *inotify, struct abi_inotify_event head, const char *name);
void inotify_report_overflow(struct inotify *inotify);
