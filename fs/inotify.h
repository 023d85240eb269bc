/* inotify instances. They report what guests do, and the changes that the host makes to a shared mount. */
#pragma once

#include "fs/file.h"

/* Each instance has one watch on an inode at most, so this bounds the work that one change causes. */
#define INOTIFY_MAX_INSTANCES 1024
#define INOTIFY_MAX_EVENTS 16384 /* queued in each */

/* `flags` may hold O_NONBLOCK. */
MUST_USE int inotify_new(uint32_t flags, struct file **out);
bool file_is_inotify(const struct file *file);

/* These take an instance's file. The first returns the watch's number. */
MUST_USE int inotify_watch(struct file *file, struct inode *inode, uint32_t mask);
MUST_USE int inotify_unwatch(struct file *file, int32_t number);
