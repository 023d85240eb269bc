/* An intrusive balanced tree ordered by a 64-bit key. Equal keys keep their order of insertion.
 * A zeroed tree is empty. No operation allocates or recurses. */
#pragma once

#include "platform/base/base.h"

struct tree_node {
	struct tree_node *child[2], *parent;
	uint64_t key;
	int height; /* 0 while in no tree */
};

struct tree {
	struct tree_node *root;
};

void tree_insert(struct tree *tree, struct tree_node *node, uint64_t key);
void tree_remove(struct tree *tree, struct tree_node *node);

/* Each gives NULL when there is no such node. */
struct tree_node *tree_find(const struct tree *tree, uint64_t key);
struct tree_node *tree_at_least(const struct tree *tree, uint64_t key);
struct tree_node *tree_at_most(const struct tree *tree, uint64_t key);
struct tree_node *tree_next(const struct tree_node *node);
struct tree_node *tree_prev(const struct tree_node *node);

static inline bool tree_linked(const struct tree_node *node)
{
	return node->height != 0;
}

static inline void *tree_owner(struct tree_node *node, size_t offset)
{
	return node ? (char *)node - offset : NULL;
}

/* container_of that passes NULL through. */
#define tree_entry(node, type, member) ((type *)tree_owner(node, offsetof(type, member)))
