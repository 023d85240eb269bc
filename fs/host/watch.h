/* Watches on the host for the watched inodes of shared trees. The host cannot say who made a change, so
 * while an inode has such a watch, the guests' changes to it are reported from there too, and only from there.
 * Each function accepts an inode of any file system. Nothing here sleeps. */
#pragma once

#include <sys/inotify.h>

#include "fs/inode.h"

/* What the host reports in the guests' stead. Opens and closes are not among these, since guests share
 * the host's descriptors. */
#define HOST_REPORTED_EVENTS (IN_CREATE | IN_DELETE | IN_MOVE | IN_MOVE_SELF | IN_MODIFY | IN_ATTRIB)

/* Says that each tree is at /INDEX, and that the filter allows the calls. Without this the host is not watched.
 * At most `most` watches are made, unless that is 0. */
void shared_watch_enable(uint32_t most);

/* Does nothing where the host cannot be watched. -ENOSPC at a limit, or why else the host refused. */
MUST_USE int shared_watch_start(struct inode *inode);
void shared_watch_stop(struct inode *inode);
bool shared_watch_started(struct inode *inode);

/* Delivers what the host has reported so far. */
void shared_watch_flush(void);
/* The same, right after the sentry has closed a writer of its own, which is no news. */
void shared_watch_flush_after_close(struct inode *inode);
