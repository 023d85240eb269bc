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

/* Makes `path` a copy of `to`, dropping what it held. */
void path_set(struct path *path, const struct path *to);

static inline bool path_equal(const struct path *a, const struct path *b)
{
	return a->mount == b->mount && a->dentry == b->dentry;
}

/* Borrowed. */
struct inode *path_inode(const struct path *path);

enum {
	MOUNT_READ_ONLY = 1,
	MOUNT_NO_SUID = 2,
	MOUNT_NO_DEV = 4,
	MOUNT_NO_EXEC = 8,
	MOUNT_RESTRICTIONS = MOUNT_READ_ONLY | MOUNT_NO_SUID | MOUNT_NO_DEV | MOUNT_NO_EXEC,
};

uint32_t path_mount_flags(const struct path *path);

/* 0, or -EROFS on a read-only mount. */
MUST_USE int path_check_writable(const struct path *path);
/* As inode_permission(), and as the mount allows: -EROFS for a write, -EACCES to run a program. */
MUST_USE int path_permission(const struct path *path, int may);
bool path_is_mount_root(const struct path *path);
/* Whether it is a folder that was removed, in which nothing can be found or made. */
bool path_is_dead(const struct path *path);

/* Writes the absolute name as seen from `root`, terminated, as /proc/PID/fd shows it: with
 * " (deleted)", or as "pipe:[7]" for an anonymous file. Returns the length or -ENAMETOOLONG. */
MUST_USE int path_describe(const struct path *path, const struct path *root, char *buffer, size_t capacity);
/* The same for a folder, as getcwd() gives it: -ENOENT once it is removed. */
MUST_USE int path_describe_folder(const struct path *path, const struct path *root, char *buffer, size_t capacity);
/* The name alone, or -EXDEV if it does not lie below `root`. */
MUST_USE int path_describe_from_root(const struct path *path, const struct path *root, char *buffer, size_t capacity);
