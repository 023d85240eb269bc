/* What table-driven file systems consist of, for pseudo.c and the code that saves them. */
#pragma once

#include "fs/pseudo.h"

struct pseudo_superblock {
	struct superblock sb;
	struct namespace_base *scope;
};

struct node {
	struct inode inode;
	struct node *parent; /* owns a reference; NULL at the root */
	const struct pseudo_entry *entry;
	int32_t number; /* in the parent's series, or -1 */
	int64_t birth;
};

static inline struct pseudo_superblock *superblock_of(struct superblock *sb)
{
	return container_of(sb, struct pseudo_superblock, sb);
}

static inline struct node *node_of(struct inode *inode)
{
	return container_of(inode, struct node, inode);
}

/* The data of an open file is its `struct text`. */
extern const struct file_ops pseudo_text_ops, pseudo_folder_ops;

/* The entry that a name in `dir` stands for, or NULL. `*number` is its number in the series, or -1. */
const struct pseudo_entry *pseudo_entry_named(const struct node *dir, const char *name, int32_t *number);
/* Does not ask whether its subject exists. NULL if memory is short. */
MUST_USE struct node *pseudo_child_new(struct node *dir, const char *name, const struct pseudo_entry *entry,
				       int32_t number, int64_t birth);
