/* The file systems that hold guests' files. Each constructor returns a reference to a root inode. */
#pragma once

#include "fs/file.h"

/* The sandbox's disk limit, which tmp and overlay file systems share. Unlimited until it is set. */
extern struct page_quota disk_quota;

/* Runs once, at the next change to a named file of a tmp or overlay file system. It must not sleep. */
extern void (*on_next_tmp_change)(void);

/* `root` gives the root folder's mode and owner. */
MUST_USE int tmpfs_new(const struct inode_spec *root, struct inode **out);
/* Gives a new one a limit of its own, in place of the disk limit. 0 leaves it alone. */
MUST_USE int tmpfs_set_size(struct inode *root, uint64_t bytes);

/* A folder or a single regular file of the host. */
struct host_tree {
	int fd; /* taken, even on failure; may be O_PATH for a folder */
	uint32_t index; /* for hostchange.h */
	/* Where it is mounted, which hidden paths are matched against; NULL hides nothing.
	 * A rule that would hide the tree itself is passed over. */
	const char *guest_path;
	/* Files that this host user and group own appear as the guest's, and the other way round. */
	uint32_t host_uid, host_gid, guest_uid, guest_gid;
	bool foreign_is_root; /* owners that the sentry's user namespace does not map appear as root */
};

/* Copy-on-write: the host tree is only ever read, and changes stay in memory. */
MUST_USE int overlayfs_new(const struct host_tree *tree, struct inode **out);
/* Counts the entries that were added, removed or modified, and adds the first `path_count` of their
 * paths to `paths`: each from the root, with no leading '/', and ending in a zero byte. */
uint64_t overlayfs_changes(struct inode *root, uint64_t path_count, struct text *paths);
/* Shared: changes go to the host, and the host's changes show. */
MUST_USE int hostfs_new(const struct host_tree *tree, bool read_only, struct inode **out);

/* Makes host entries absent from the guest's view, with all below them, or brings them back.
 * A pattern that starts with '/' is a guest path; any other matches the end of one. `*` and `?`
 * stay within a component. The last rule that matches an entry or a folder above it decides; a
 * hidden folder stays, with nothing else in it, if a later rule names something below it.
 * Add all rules before the first host tree. -EINVAL for a pattern with ".." or with no name. */
MUST_USE int hidden_add(const char *pattern, bool hide);
/* How many lookups were refused an entry that the host has, and the guest path of the first or NULL. */
uint64_t hidden_refusals(const char **first);
/* As many of their paths as fit, each once and ending in a zero byte. An empty one follows the last. */
#define HIDDEN_LIST_BYTES 896
void hidden_list_refused(char paths[HIDDEN_LIST_BYTES]);

#define MEMFD_NAME_MAX 249

/* As memfd_create(). */
MUST_USE int memfd_check_flags(uint32_t flags);
MUST_USE int memfd_new(const char *name, uint32_t flags, struct file **out);
