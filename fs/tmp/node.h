/* The file system in memory, which is also the overlay.
 *
 * In an overlay a node may have an origin: the host file that it stands for. Until it changes, such
 * a node is only a cache, which lives while the VFS refers to it and is made again by a lookup.
 * A folder's entries say only how it differs from its origin, so a folder that is renamed takes
 * its host contents along. A file reads from its origin until it gets pages of its own.
 *
 * Nodes that are new or changed are "kept": their file system holds one reference on each until
 * its last link goes. Entries hold none, so freeing a tree takes no recursion, and the kept list
 * is the whole of what an overlay has changed. */
#pragma once

#include "fs/host/listing.h"
#include "fs/tmp/changes_format.h"
#include "platform/base/hash.h"

/* About what an empty file costs, with its entry here and in the VFS. */
#define BYTES_PER_FILE KIB

struct tmp_fs {
	struct superblock sb;
	struct tmp_node *root; /* borrowed; when it goes, so do the kept nodes */
	struct page_quota *quota, own_quota;
	uint64_t next_ino, node_count;
	uint32_t number; /* of its mount in a changes file, or 0 */
	struct list kept;
	struct hash_table entries; /* by folder and name */

	struct host_view *lower; /* of an overlay */
	struct hash_table by_origin;
};

/* Where the origin's names start in listings. */
#define ORIGIN_POSITION ((int64_t)1 << 48)

struct tmp_entry {
	struct hash_node by_name;
	struct tree_node by_position;
	struct tmp_node *folder;
	struct tmp_node *node; /* NULL where a name of the origin was removed */
	bool covers; /* the origin has this name too, and gives it its place in listings */
	bool pinned; /* the origin may have this name by now, so it stays even without a node */
	struct sighting seen; /* what the origin had under this name */
	char name[];
};

struct tmp_folder {
	struct tree entries;
	uint64_t named; /* entries that have a node */
	uint64_t ever_added;
	struct tmp_entry *place; /* its own entry, unless it is where its origin is */
	uint64_t parent_ino;
	struct host_listing *listing; /* of the origin, once read */
	uint32_t misses; /* lookups that the origin could not serve */
};

struct tmp_node {
	struct inode inode;
	struct list kept_node;
	struct list xattrs; /* of xattr.node */
	uint32_t names; /* entries that lead to it; the link count also has the origin's, and may be wrong */

	struct host_entry *origin;
	struct hash_node by_origin;
	struct sighting seen; /* the origin */
	uint64_t serial; /* in changes files, once it has been in one */
	bool linked_on_host; /* the origin has several names */
	bool modified; /* in its data or attributes, since it left the origin */
	bool left_origin; /* the origin's name no longer leads to it */

	union {
		struct tmp_folder folder;
		struct {
			struct pageset *pages; /* NULL while the origin has the data */
			uint32_t seals;
		};
		char *target; /* NULL until it is read from the origin */
	};
};

struct xattr {
	struct list node;
	size_t name_size, length;
	char name[]; /* and then the value */
};

static inline struct tmp_node *tmp_node_of(struct inode *inode)
{
	return container_of(inode, struct tmp_node, inode);
}

static inline struct tmp_fs *tmp_fs_of(const struct tmp_node *node)
{
	return container_of(node->inode.sb, struct tmp_fs, sb);
}

/* node.c */
MUST_USE struct tmp_fs *tmp_fs_new(const struct superblock_ops *ops);
void tmp_fs_usage(struct superblock *sb, struct fs_usage *usage);
void tmp_fs_release(struct superblock *sb);
extern const struct superblock_ops tmpfs_ops, overlay_ops;
/* With nothing in it, and no pages or target yet. */
MUST_USE struct tmp_node *tmp_node_new_bare(struct tmp_fs *fs, const struct inode_spec *spec);
MUST_USE int tmp_node_new(struct tmp_fs *fs, const struct inode_spec *spec, struct inode **out);
/* Call after any change to a node or its link count. Sets ctime. */
void tmp_node_changed(struct tmp_node *node);
/* The same for a change of its contents, which sets mtime too. */
void tmp_node_written(struct tmp_node *node);
void tmp_file_accessed(struct file *file);
/* Puts it last on the kept list, and changes nothing else. */
void tmp_node_keep(struct tmp_node *node);

/* changes_write.c: for a node that is about to leave its place on the kept list. */
void changes_walks_pass(struct tmp_node *node);

/* folder.c */
/* The disk limit allows a name for each BYTES_PER_FILE, besides the data. */
uint64_t tmp_names_left(void);
struct tmp_entry *tmp_entry_find(const struct tmp_node *folder, const char *name);
/* One that leads nowhere yet. From ORIGIN_POSITION on it covers a name of the origin. NULL if memory is short. */
MUST_USE struct tmp_entry *tmp_entry_new(struct tmp_node *folder, const char *name, uint64_t position);
/* Makes it lead to `node`, or nowhere. Changes no attribute. */
void tmp_entry_point(struct tmp_entry *entry, struct tmp_node *node);
void tmp_folder_clear(struct tmp_node *folder);
/* Makes a name lead to `node`, which may be NULL, and changes no time or link count. NULL without memory. */
MUST_USE struct tmp_entry *tmp_entry_put(struct tmp_node *folder, const char *name, struct tmp_node *node, bool covers);
/* For a folder that is about to lose its origin: leaves it only entries that have a node and cover nothing. */
void tmp_folder_uncover(struct tmp_node *folder);
int tmp_lookup(struct inode *dir, const char *name, struct inode **out);
int tmp_create(struct inode *dir, const char *name, const struct inode_spec *spec, struct inode **out);
int tmp_link(struct inode *dir, const char *name, struct inode *inode);
int tmp_remove(struct inode *dir, const char *name, struct inode *inode);
int tmp_rename(struct inode *from_dir, const char *from_name, struct inode *inode, struct inode *to_dir,
	       const char *to_name, struct inode *target, uint32_t flags);
extern const struct file_ops tmp_folder_ops;

/* data.c */
MUST_USE int tmp_resize(struct tmp_node *node, int64_t size);
extern const struct file_ops tmp_file_ops;

/* xattr.c */
int tmp_get_xattr(struct inode *inode, const char *name, void *value, size_t capacity);
int tmp_set_xattr(struct inode *inode, const char *name, const void *value, size_t length, int flags);
int tmp_list_xattrs(struct inode *inode, char *names, size_t capacity);
/* Changes no attribute. `replaced` may be NULL, and is left to the caller. */
MUST_USE int tmp_add_xattr(struct tmp_node *node, const char *name, const void *value, size_t length,
			   const struct xattr *replaced);
void tmp_free_xattrs(struct tmp_node *node);
/* A terminated name and then its value, `*length` bytes in all. NULL past the last. */
const char *tmp_xattr_at(const struct tmp_node *node, uint64_t index, size_t *length);

/* memfd.c */
extern struct tmp_fs *memfd_fs;

/* overlay.c: the first gives a node its origin, and the others are for one that has one. */
void origin_attach(struct tmp_node *node, struct host_entry *origin, const struct statx *status);
MUST_USE int origin_lookup(struct tmp_node *folder, const char *name, struct inode **out);
/* The node of a host entry, if it has one now. */
struct tmp_node *origin_find_node(const struct tmp_fs *fs, const struct host_entry *entry, bool linked_on_host);
/* Fails as reading it later would. */
MUST_USE int origin_check_readable(struct tmp_node *node);
MUST_USE int origin_load_listing(struct tmp_node *folder);
MUST_USE int origin_load_target(struct tmp_node *link);
MUST_USE int origin_contents(struct tmp_node *node, bool for_mapping, struct hostfile **out);
MUST_USE int64_t origin_read(struct tmp_node *node, int64_t offset, struct iter *to);
MUST_USE int64_t origin_seek(struct tmp_node *node, int64_t offset, int whence);
/* Gives a file pages of its own, with no more than its first `length` bytes. */
MUST_USE int origin_copy_up(struct tmp_node *node, int64_t length);
void origin_forget(struct tmp_node *node);

#ifndef F_SEAL_EXEC
#define F_SEAL_EXEC 0x20
#endif
#define MODE_EXEC_BITS (S_IXUSR | S_IXGRP | S_IXOTH)
