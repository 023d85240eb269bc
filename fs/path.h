/* A place in the tree of mounts. It owns a reference to both parts. Zeroed is no place. */
#pragma once

#include "fs/inode.h"

struct dentry;
struct mount;

struct path {
	struct mount *mount;
	struct dentry *dentry;
};

struct path path_copy(const struct path *path);
/* Leaves it zeroed. */
void path_put(struct path *path);
#define AUTO_PATH __attribute__((cleanup(path_put))) struct path

/* Borrowed. */
struct inode *path_inode(const struct path *path);

enum {
	MOUNT_READ_ONLY = 1,
	MOUNT_NO_SUID = 2,
	MOUNT_NO_DEV = 4,
	MOUNT_NO_EXEC = 8,
};

uint32_t path_mount_flags(const struct path *path);

/* Writes the absolute name as seen from `root`, terminated, as /proc/PID/fd shows it: with
 * " (deleted)", or as "pipe:[7]" for an anonymous file. Returns the length or -ENAMETOOLONG. */
MUST_USE int path_describe(const struct path *path, const struct path *root, char *buffer, size_t capacity);
