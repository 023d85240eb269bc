/* Changes to shared host folders. Where a mount namespace confines the sentry it makes them itself.
 * Elsewhere its filter forbids them and the broker makes them, trusting nothing in the request.
 * Results are the host's. No call follows a symlink. All keep the kernel lock. */
#pragma once

#include <time.h>

#include "platform/base/base.h"

/* One entry of a folder in a shared tree, named both ways. */
struct host_place {
	uint32_t tree; /* the mount's index in the boot message */
	int dir_fd; /* -1 if the tree is a single file, which `tree` then names alone */
	const char *dir_path; /* the same folder from the tree's root; "" for the root */
	const char *name; /* one component; "." for the folder itself */
};

/* For any open that writes, creates or truncates. Returns a descriptor. */
MUST_USE int hostchange_open(const struct host_place *place, int flags, uint32_t mode);
MUST_USE int hostchange_mkdir(const struct host_place *place, uint32_t mode);
/* FIFOs and socket files only. */
MUST_USE int hostchange_mknod(const struct host_place *place, uint32_t mode);
MUST_USE int hostchange_symlink(const struct host_place *place, const char *target);
MUST_USE int hostchange_link(const struct host_place *from, const struct host_place *to);
MUST_USE int hostchange_unlink(const struct host_place *place, int flags);
MUST_USE int hostchange_rename(const struct host_place *from, const struct host_place *to, uint32_t flags);
MUST_USE int hostchange_chmod(const struct host_place *place, uint32_t mode);
MUST_USE int hostchange_chown(const struct host_place *place, uint32_t uid, uint32_t gid);
MUST_USE int hostchange_utimes(const struct host_place *place, const struct timespec times[2]);
