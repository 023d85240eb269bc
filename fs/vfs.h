/* Path lookup and the operations on names, checked against the current caller.
 * Names are terminated strings in sentry memory. `start` is where a relative name begins;
 * NULL means the working folder. */
#pragma once

#include "fs/file.h"

/* What CLONE_FS shares. */
struct fs_context {
	struct ref ref;
	struct path root, cwd;
	struct mount_namespace *mounts; /* owns a reference */
	uint32_t umask;
};

/* The working folder starts at `root`. */
MUST_USE struct fs_context *fs_context_new(const struct path *root);
MUST_USE struct fs_context *fs_context_copy(const struct fs_context *fs);
struct fs_context *fs_context_ref(struct fs_context *fs);
void fs_context_unref(struct fs_context *fs);
DEFINE_AUTO(fs_context, fs_context_unref)

struct user_namespace;

/* Moves a context that nobody shares to a copy of its mount namespace, or to the root of another. */
MUST_USE int fs_context_unshare_mounts(struct fs_context *fs, struct user_namespace *owner);
void fs_context_join_mounts(struct fs_context *fs, struct mount_namespace *space);
/* Whether its root is another than its namespace's. */
bool fs_context_is_chrooted(const struct fs_context *fs);
/* Whether the place is in its mount namespace. */
bool fs_context_holds(const struct fs_context *fs, const struct path *path);

enum {
	LOOKUP_FOLLOW = 1, /* a symlink in the last place */
	LOOKUP_DIRECTORY = 2,
	LOOKUP_EMPTY = 4, /* "" names `start` */
	LOOKUP_FRESH = 8, /* brings the attributes of the result up to date */
	/* As the RESOLVE_* flags of openat2(). */
	LOOKUP_NO_XDEV = 0x100,
	LOOKUP_NO_MAGICLINKS = 0x200,
	LOOKUP_NO_SYMLINKS = 0x400,
	LOOKUP_BENEATH = 0x800,
	LOOKUP_IN_ROOT = 0x1000,
	LOOKUP_CACHED = 0x2000,
	LOOKUP_STORED = 0x4000, /* our own: -EXDEV for a file system that stores nothing, such as /proc */
	LOOKUP_STILL = 0x8000, /* the same, and for one whose names can change unseen */
};

MUST_USE int vfs_lookup(const struct fs_context *fs, const struct path *start, const char *name, uint32_t flags,
			struct path *out);

/* An open flag of our own: check for execute permission on a regular file, not for read. */
#define OPEN_EXEC 0x40000000u

/* As openat(). May sleep. */
MUST_USE int vfs_open(const struct fs_context *fs, const struct path *start, const char *name, uint32_t flags,
		      uint32_t mode, struct file **out);

struct open_request {
	uint32_t flags, mode;
	uint32_t lookup; /* the LOOKUP_* flags of openat2() */
};

MUST_USE int vfs_open_request(const struct fs_context *fs, const struct path *start, const char *name,
			      const struct open_request *request, struct file **out);
MUST_USE int vfs_open_path(const struct path *path, uint32_t flags, struct file **out);

/* As mkdirat(), mknodat() and symlinkat(); `mode` has the type. `out` may be NULL. */
MUST_USE int vfs_make(const struct fs_context *fs, const struct path *start, const char *name, uint32_t mode,
		      uint64_t rdev, const char *target, struct path *out);
MUST_USE int vfs_link(const struct fs_context *fs, const struct path *from, const struct path *start, const char *name);
MUST_USE int vfs_unlink(const struct fs_context *fs, const struct path *start, const char *name);
MUST_USE int vfs_rmdir(const struct fs_context *fs, const struct path *start, const char *name);
/* `flags` may be RENAME_NOREPLACE or RENAME_EXCHANGE. */
MUST_USE int vfs_rename(const struct fs_context *fs, const struct path *from_start, const char *from_name,
			const struct path *to_start, const char *to_name, uint32_t flags);

MUST_USE int vfs_chdir(struct fs_context *fs, const struct path *path);
MUST_USE int vfs_chroot(struct fs_context *fs, const struct path *path);
