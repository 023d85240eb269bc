/* The shared file system: a host tree as it is at each moment. It caches no data and no answer;
 * a node only remembers where its file was last seen, and holds descriptors while it is open. */
#pragma once

#include <linux/limits.h>

#include "fs/host/entry.h"
#include "platform/base/hash.h"
#include "platform/base/hostchange.h"
#include "platform/base/tree.h"

/* No host file gets these from a guest. */
#define MODE_PRIVILEGE_BITS (S_ISUID | S_ISGID)

struct shared_fs {
	struct superblock sb;
	struct host_view view;
	bool read_only;
	struct hash_table nodes; /* by identity */
	struct shared_node *just_created; /* has a descriptor that awaits its first open */
};

enum descriptor_use {
	FOR_READING,
	FOR_WRITING, /* reads too, if the host allows it */
	FOR_APPENDING,
	FOR_LOCKING, /* one of the first two, kept so that all locks have one owner on the host */
	DESCRIPTOR_USES,
};

struct shared_node {
	struct inode inode;
	struct hash_node by_id;
	struct tree_node by_watch; /* while the host watches it */
	struct host_entry *entry; /* with a zeroed identity if a restore found no file for it */
	struct host_entry *other_entry; /* the name that it was seen by before, which may be a link */
	bool detached; /* it has no name, so its mode, owner and times are ours to keep */

	/* Shared by all opens, so that mappings of one file have one identity. */
	struct hostfile *descriptors[DESCRIPTOR_USES];
	bool writer_reads;
	bool mapped; /* at some time since it was last closed */
	uint64_t opens, opens_for_writing;
};

static inline struct shared_node *shared_node_of(struct inode *inode)
{
	return container_of(inode, struct shared_node, inode);
}

static inline struct shared_fs *shared_fs_of(const struct shared_node *node)
{
	return container_of(node->inode.sb, struct shared_fs, sb);
}

/* A host_place with room for its path. Its descriptor is borrowed as by host_folder_fd(). */
struct change_place {
	struct host_place place;
	char path[PATH_MAX];
};

/* shared.c */
extern const struct superblock_ops shared_fs_ops;
bool inode_is_shared(const struct inode *inode);
MUST_USE int shared_node_new(struct shared_fs *fs, struct host_entry *entry, const struct statx *status,
			     struct inode **out);
/* -EROFS in a read-only tree, so every change starts here. */
MUST_USE int shared_place(struct shared_fs *fs, struct host_entry *folder, const char *name, struct change_place *out);
/* The place of the node itself, once its name proves to hold it still. */
MUST_USE int shared_own_place(struct shared_node *node, struct change_place *out);
/* Finds a name that still holds the node. -ENOENT if none is known. */
MUST_USE int shared_locate(struct shared_node *node, struct statx *status);
/* Takes the reference on `entry`. */
void shared_seen_at(struct shared_node *node, struct host_entry *entry);
int shared_lookup(struct inode *dir, const char *name, struct inode **out);
int shared_refresh(struct inode *inode);
/* Gives a file to a guest user and group, unless they are -1. */
MUST_USE int shared_chown(const struct shared_fs *fs, const struct host_place *place, uint32_t uid, uint32_t gid);

/* shared_names.c */
int shared_create(struct inode *dir, const char *name, const struct inode_spec *spec, struct inode **out);
int shared_link(struct inode *dir, const char *name, struct inode *inode);
int shared_remove(struct inode *dir, const char *name, struct inode *inode);
int shared_rename(struct inode *from_dir, const char *from_name, struct inode *inode, struct inode *to_dir,
		  const char *to_name, struct inode *target, uint32_t flags);

/* shared_file.c */
/* The descriptor that serves reads, borrowed, or NULL. */
struct hostfile *shared_reader(const struct shared_node *node);
int shared_open(struct inode *inode, struct file *file);
MUST_USE int shared_truncate(struct shared_node *node, int64_t size);
/* Takes the descriptor that created the file, since its mode may forbid another open. */
void shared_adopt_new_file(struct shared_node *node, int fd);
void shared_close_unused(struct shared_node *node);
