/* File systems that are described by static tables, as /proc and /sys are. An entry gets an inode
 * when it is looked up, and a file gets its contents when it is read. No callback may sleep. */
#pragma once

#include "fs/saved.h"
#include "platform/base/namespace.h"

/* What the entries below a numbered folder are about. It is worked out afresh for each operation,
 * so an inode keeps nothing alive. Outside such folders it is zeroed. */
struct pseudo_subject {
	void *object; /* borrowed */
	int32_t number;
	int variant; /* the entry's */
	struct namespace_base *scope; /* the file system's */
	int64_t birth; /* tells apart the objects that have had this number */
	uint32_t uid, gid;
	uint32_t permissions; /* added to the entry's mode */
	bool root_owns_files; /* all but the folders that anyone may read */
	bool off_limits; /* the current caller may not use its guarded entries */
};

/* Entries that are named by a number, such as 1234 or cpu0. */
struct pseudo_series {
	const char *prefix; /* optional */
	const struct pseudo_entry *entry; /* what each of them is */
	/* The lowest number to list from `from` on, or -1. */
	int32_t (*next)(const struct pseudo_subject *folder, int32_t from);
	/* Turns the folder's subject, whose `number` is set already, into the member's. False if there
	 * is no such member. Without this, the members are those that are listed. */
	bool (*select)(struct pseudo_subject *subject);
};

struct pseudo_entry {
	const char *name;
	uint32_t mode;
	bool guarded;
	int variant; /* tells apart the entries that share their functions */
	void *object; /* if set, the subject of this entry and of those below it */

	/* A folder has any of these. The tables end with a zeroed entry. */
	const struct pseudo_entry *children, *more_children;
	const struct pseudo_series *series;
	/* For a folder whose link count programs rely on. */
	uint32_t (*count_subfolders)(const struct pseudo_subject *subject);

	/* A file's contents or a link's target, either fixed or made by `show`. */
	const char *fixed;
	int (*show)(const struct pseudo_subject *subject, struct text *out);
	/* Takes what one write() gave, terminated. Without it not even root may write. */
	int (*store)(const struct pseudo_subject *subject, const char *value);
	/* For a file that has ops of its own instead. */
	int (*open)(const struct pseudo_subject *subject, struct file *file);
	/* For a link that leads to an object. */
	int (*jump)(const struct pseudo_subject *subject, struct path *out);
};

#define PSEUDO_FOLDER(entry_name, ...)                                    \
	{                                                                 \
		.name = (entry_name), .mode = S_IFDIR | 0555, __VA_ARGS__ \
	}
#define PSEUDO_FILE(entry_name, ...)                                      \
	{                                                                 \
		.name = (entry_name), .mode = S_IFREG | 0444, __VA_ARGS__ \
	}
#define PSEUDO_LINK(entry_name, ...)                                      \
	{                                                                 \
		.name = (entry_name), .mode = S_IFLNK | 0777, __VA_ARGS__ \
	}

/* Defines the `show` function of a file that holds one line. */
#define PSEUDO_LINE(function, format, ...)                                                 \
	static int function(UNUSED const struct pseudo_subject *subject, struct text *out) \
	{                                                                                  \
		text_printf(out, format "\n", __VA_ARGS__);                                \
		return 0;                                                                  \
	}

/* How a kind of file system is saved. `save` is given the root inode, and `create` makes a new one. */
#define SAVED_PSEUDO_TYPE(variable, type_name, ...) \
	SAVED_TYPE(variable, .name = type_name, .family = "pseudo-fs", .release = saved_inode_release, __VA_ARGS__)
/* The `save` of one that has no state. */
void pseudo_save_nothing(void *root);

/* `ops` has pseudo_release() as its release op, and such a type. */
MUST_USE int pseudo_new(const struct superblock_ops *ops, const struct pseudo_entry *root, struct inode **out);
/* Makes it the view of a namespace, to which it takes a reference. */
void pseudo_set_scope(struct inode *root, struct namespace_base *scope);
struct namespace_base *pseudo_scope(struct inode *root);
void pseudo_release(struct superblock *sb);

/* Finds the subject of an inode that was made from `entry`: -EBADF for any other, -ESRCH if it is gone. */
MUST_USE int pseudo_subject_of(struct inode *inode, const struct pseudo_entry *entry, struct pseudo_subject *out);

/* The number that a name spells in plain decimal, or -1. */
int32_t pseudo_number(const char *name);
