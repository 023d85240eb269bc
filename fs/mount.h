/* The tree of mounts. A file system is mounted by its root inode, which may be a single file.
 * These calls check no permission. `flags` are MOUNT_*; `source` is what /proc/mounts shows. */
#pragma once

#include "fs/path.h"
#include "platform/base/namespace.h"
#include "platform/base/text.h"

/* A flag for a guest's own mount. All others are locked: whatever its capabilities, a guest can
 * neither lift their restrictions nor get at what they cover. */
#define MOUNT_BY_GUEST 0x100

/* A tree of mounts. It is taken apart when the last reference goes. */
struct mount_namespace {
	struct namespace_base base;
	struct mount *root;
	uint32_t count;
};

/* The first fs_context that is made for it gives it a namespace of its own. */
MUST_USE int mount_root(struct inode *root, const char *source, uint32_t flags, struct path *out);
MUST_USE int mount_attach(const struct path *at, struct inode *root, const char *source, uint32_t flags);
MUST_USE int mount_bind(const struct path *at, const struct path *from, uint32_t flags);
/* Makes the place read-only for good, with a mount of its own if it has none. */
MUST_USE int mount_freeze(const struct path *place);

/* What guests ask for: a bind mount that keeps the restrictions and locks of `from`, a remount and
 * an unmount. The last two take a mount's root. */
MUST_USE int mount_copy(const struct path *at, const struct path *from, bool recursive);
MUST_USE int mount_set_flags(const struct path *root, uint32_t flags);
MUST_USE int mount_detach(const struct path *root, bool lazy);
MUST_USE int mount_set_unbindable(const struct path *root, bool unbindable, bool recursive);
MUST_USE int mount_move(const struct path *at, const struct path *from);
/* Puts the mount at `new_root` in the place of the one at `root`, and that one at `put_old`. */
MUST_USE int mount_pivot(const struct path *root, const struct path *new_root, const struct path *put_old);

/* The mounts below `root`, as /proc/PID/mountinfo if `info` is set, else as /proc/PID/mounts. */
void mounts_describe(const struct path *root, bool info, struct text *out);
uint32_t mount_id(const struct mount *mount);
