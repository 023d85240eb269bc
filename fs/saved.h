/* Saving and loading files, as platform/base/saved.h does for all state. While they are loaded there must be a
 * current caller with every capability, and the hidden rules must have been added. */
#pragma once

#include "fs/filesystems.h"
#include "fs/tty.h"
#include "platform/base/saved.h"

/* Referring to them. Files are of the family "file", and inodes of "inode"; NULL and a zeroed path add nothing.
 * Only save_file_link() may lead round in a circle. A file can be mapped from the `link` step on. */
void save_file(const char *name, const struct file *file);
void save_file_link(const char *name, const struct file *file);
void save_inode(const char *name, const struct inode *inode);
void save_inode_link(const char *name, const struct inode *inode);
void save_path(const char *name, const struct path *path);
/* The caller owns the result. Only the second may give a zeroed path. */
MUST_USE struct path load_path(const struct record *record, const char *name);
MUST_USE struct path load_optional_path(const struct record *record, const char *name);
/* For overlayfs_changes(): what save_inode() was given. Borrowed; NULL if the field is missing. */
struct inode *load_overlay_root(const struct record *record, const char *name);

/* "fdtable", "fs-context" and "mount-namespace". */
extern const struct saved_type saved_fdtable, saved_fs_context, saved_mount_namespace;
/* Every image needs one: save_link("files", &saved_fs_globals, &saved_fs_globals). */
extern const struct saved_type saved_fs_globals;

/* A kind of file names its type in its ops:
 *
 *   SAVED_FILE_TYPE(saved_timerfd, "timerfd", .save = timerfd_save, .create = timerfd_create);
 *
 * Its `save` is given the file and calls save_file_common(). Its `create` returns what load_file_common() or
 * load_anonymous_file() made, and sets the file's queue. Their fields' names all start with "file-". */
#define SAVED_FILE_TYPE(variable, type_name, ...) \
	SAVED_TYPE(variable, .name = type_name, .family = "file", .release = saved_file_release, __VA_ARGS__)
void saved_file_release(void *file);
void save_file_common(const struct file *file);
/* The inode may be of any kind. */
struct file *load_file_common(const struct record *record, const struct file_ops *ops, void *data);
/* For what file_new_anonymous() made with this `type`. */
struct file *load_anonymous_file(const struct record *record, uint32_t type, const struct file_ops *ops, void *data);
/* The type of files that have no state of their own, and get their ops from their inode's open op again. */
extern const struct saved_type saved_reopened_file;

/* The same for a kind of inode, with fields whose names start with "inode-". */
#define SAVED_INODE_TYPE(variable, type_name, ...) \
	SAVED_TYPE(variable, .name = type_name, .family = "inode", .release = saved_inode_release, __VA_ARGS__)
void saved_inode_release(void *inode);
void save_inode_common(const struct inode *inode);
/* In place of inode_init(), once superblock_init() has run for `sb`, which gets its device number back.
 * The caller checks the type in inode->mode. */
void load_inode_common(const struct record *record, struct inode *inode, struct superblock *sb,
		       const struct inode_ops *ops);

/* What lies outside the sandbox. */

#define STANDARD_STREAMS 3

/* Call once, as the first job starts: these attach anew on a restore. Any may be NULL. Nothing is held. */
void saved_mark_standard(struct file *const streams[STANDARD_STREAMS], struct tty *console);

/* The image can use a tree only in the way that is given here. */
struct given_tree {
	struct host_tree tree; /* found by its index */
	enum {
		TREE_COPY_ON_WRITE,
		TREE_READ_ONLY,
		TREE_SHARED,
	} use;
};

struct given_stream {
	int fd; /* -1 for one that is closed or is the console */
	uint32_t flags; /* as for hoststream_new() */
	bool is_console;
};

struct fs_surroundings {
	struct given_tree *trees;
	size_t tree_count;
	struct given_stream streams[STANDARD_STREAMS];
	int console_fd; /* as for console_new(), or -1 */
	struct tty_settings console_settings;
	struct tty_size console_size;
};

/* Call before loading. `given` must last until saved_fs_end(), and all of its descriptors are taken. */
void saved_fs_begin(struct fs_surroundings *given);
/* Call after loading. Returns the first job's console, as console_new() would, or NULL if none was given. */
struct tty *saved_fs_end(void);
