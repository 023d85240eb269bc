/* Leases: an open file's claim to hear before anyone else in the sandbox opens or truncates its inode. */
#pragma once

#include "fs/file.h"

#define LEASE_BREAK_SECONDS 45

/* As F_SETLEASE. `warn` is called with `fd` when someone waits for the lease; it must not sleep. */
MUST_USE int lease_set(struct file *file, int type, uint32_t fd, void (*warn)(struct file *file, uint32_t fd));
/* As F_GETLEASE. */
int lease_get(struct file *file);
/* Warns the holders that stand in the way, and sleeps until they give way or their time is up. */
MUST_USE int leases_break(struct inode *inode, bool write, bool nonblocking);
