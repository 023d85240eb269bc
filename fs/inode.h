/* Inodes, and what a file system implements. The VFS has checked permissions, types, names and
 * read-only mounts before it calls an op. No op sleeps unless its comment says so. */
#pragma once

#include <sys/stat.h>

#include "platform/base/clock.h"
#include "platform/base/list.h"
#include "platform/base/ref.h"

struct file;
struct inode;
struct path;
struct saved_type;
struct superblock;

struct file_time {
	int64_t sec;
	uint32_t nsec;
};

struct fs_usage {
	uint64_t blocks, free_blocks; /* in pages */
	uint64_t files, free_files;
};

struct superblock_ops {
	const char *type; /* as /proc/mounts shows it */
	uint32_t magic;
	void (*usage)(struct superblock *sb, struct fs_usage *usage); /* optional */
	void (*release)(struct superblock *sb); /* frees it */
	const struct saved_type *saved; /* only for those of fs/pseudo.h */
};

/* Embedded in each file system's own structure. Inodes and mounts hold references. */
struct superblock {
	struct ref ref;
	const struct superblock_ops *ops;
	uint64_t dev; /* as makedev() gives it */
	uint32_t mounts;
};

/* Gives it one reference and a device number of its own. */
void superblock_init(struct superblock *sb, const struct superblock_ops *ops);
void superblock_unref(struct superblock *sb);

/* What to create. The VFS has applied the umask and the folder's setgid bit. */
struct inode_spec {
	uint32_t mode; /* with the type */
	uint32_t uid, gid;
	uint64_t rdev;
	const char *target; /* of a symlink */
};

enum {
	ATTR_MODE = 1,
	ATTR_UID = 2,
	ATTR_GID = 4,
	ATTR_SIZE = 8,
	ATTR_ATIME = 16,
	ATTR_MTIME = 32,
};

struct attr_change {
	uint32_t which;
	uint32_t mode; /* without the type */
	uint32_t uid, gid;
	int64_t size;
	struct file_time atime, mtime;
	struct file *file; /* the open file that it was asked through, or NULL */
};

/* Ops keep link counts and times up to date themselves. An op left NULL gives Linux's error for a
 * file system that lacks it. `out` receives a reference. */
struct inode_ops {
	int (*lookup)(struct inode *dir, const char *name, struct inode **out);
	/* Whether a cached answer (`found` is NULL for "no such name") still holds. Without this op
	 * the VFS trusts its cache, so all changes must pass through the VFS. With it, both this op
	 * and lookup bring the attributes of what they find up to date, as refresh does. */
	bool (*revalidate)(struct inode *dir, const char *name, struct inode *found);
	/* Any type. A NULL name makes an unlinked regular file, for O_TMPFILE. */
	int (*create)(struct inode *dir, const char *name, const struct inode_spec *spec, struct inode **out);
	int (*link)(struct inode *dir, const char *name, struct inode *inode);
	/* Both unlink and rmdir; checks that a folder is empty, as rename does for its target. */
	int (*remove)(struct inode *dir, const char *name, struct inode *inode);
	/* `target` is what `to_name` holds now, or NULL. `flags` are RENAME_*. */
	int (*rename)(struct inode *from_dir, const char *from_name, struct inode *inode, struct inode *to_dir,
		      const char *to_name, struct inode *target, uint32_t flags);
	/* Returns the length, cut to `capacity`, with no terminator. */
	int (*readlink)(struct inode *inode, char *buffer, size_t capacity);
	/* For a link that leads to an object, not a name, as in /proc/PID/fd. */
	int (*jump)(struct inode *inode, struct path *out);
	/* Sets the file's ops and data; its flags and mode are set already. May sleep. Not called for
	 * devices, FIFOs, sockets or O_PATH. O_TRUNC follows as a setattr. */
	int (*open)(struct inode *inode, struct file *file);
	/* Brings the attributes up to date for stat. Optional. */
	int (*refresh)(struct inode *inode);
	/* Also sets ctime, and mtime for a change of size. */
	int (*setattr)(struct inode *inode, const struct attr_change *change);
	/* As the system calls, but a NULL `value` removes. */
	int (*get_xattr)(struct inode *inode, const char *name, void *value, size_t capacity);
	int (*set_xattr)(struct inode *inode, const char *name, const void *value, size_t length, int flags);
	int (*list_xattrs)(struct inode *inode, char *names, size_t capacity);
	/* Frees it, after the last reference. The VFS then drops the superblock's reference. */
	void (*release)(struct inode *inode);
	/* See fs/saved.h. Without it, such an inode makes a checkpoint fail. */
	const struct saved_type *saved;
};

/* Embedded in each file system's own structure. One file has one inode while anything refers to it. */
struct inode {
	struct ref ref;
	const struct inode_ops *ops;
	struct superblock *sb;
	uint64_t ino;
	uint32_t mode, uid, gid, nlink;
	uint64_t rdev;
	int64_t size;
	uint64_t blocks; /* of 512 bytes */
	struct file_time atime, mtime, ctime, btime;

	/* Above the file system. */
	int32_t writers; /* opens for writing, or minus the programs that run from it */
	uint32_t opens; /* by name */
	bool linkable; /* made by O_TMPFILE, so it may get a name though it has no links */
	struct pipe *fifo; /* while a FIFO is open */
	void *bound_socket; /* the Unix socket that is bound here */
	struct lock_set *locks; /* while it has locks or waiters */
	uint32_t *offer_state; /* see fs/offers.h */
	struct list leases;
	struct list watches; /* of watch.node */
};

/* Gives it one reference, one link and the present time, and takes a reference on `sb`. */
void inode_init(struct inode *inode, struct superblock *sb, const struct inode_ops *ops, uint64_t ino,
		const struct inode_spec *spec);
struct inode *inode_ref(struct inode *inode);
void inode_unref(struct inode *inode);
DEFINE_AUTO(inode, inode_unref)

struct file_time file_time_now(void);
/* Copies all of a change but the size into the inode, and sets ctime. Usable as a setattr op. */
int inode_apply_attrs(struct inode *inode, const struct attr_change *change);

enum {
	MAY_EXEC = 1,
	MAY_WRITE = 2,
	MAY_READ = 4,
};

/* Checks the mode bits against the current caller: 0 or -EACCES. */
MUST_USE int inode_permission(const struct inode *inode, int may);
/* Whether the current caller has the capability, and its user namespace maps the inode's owner and group. */
bool capable_over_inode(const struct inode *inode, int capability);
/* Whether the current caller owns it or has CAP_FOWNER. */
bool inode_is_callers(const struct inode *inode);
/* Whether the current caller may leave the setgid bit on a file of this group. */
bool may_keep_setgid(uint32_t gid);
/* The mode without the setuid and setgid bits that a change by the current caller would clear. */
uint32_t inode_unprivileged_mode(const struct inode *inode);
/* Runs the refresh op, if there is one. */
MUST_USE int inode_refresh(struct inode *inode);
/* Clears setuid and setgid as a write by the current caller does. */
void inode_drop_privileges(struct inode *inode);
