/* Leases: an open file's claim to hear before anyone else in the sandbox opens or truncates its inode. */
#pragma once

#include "fs/file.h"

#define LEASE_BREAK_SECONDS 45

struct record;

/* What leases need from the sentry. */
struct lease_ops {
	/* Someone waits for the lease. It must not sleep. */
	void (*warn)(struct file *file, uint32_t fd);
	const struct saved_type *saved; /* made of lease_save() and lease_load() */
};

void lease_save(void *object);
void *lease_load(const struct record *record, const struct lease_ops *ops);

/* As F_SETLEASE. Warnings name the file as `fd`. */
MUST_USE int lease_set(struct file *file, int type, uint32_t fd, const struct lease_ops *ops);
/* As F_GETLEASE. */
int lease_get(struct file *file);
/* Warns the holders that stand in the way, and sleeps until they give way or their time is up. */
MUST_USE int leases_break(struct inode *inode, bool write, bool nonblocking);
