/* An AVL tree. */
#include "platform/base/tree.h"

enum {
	LEFT,
	RIGHT
};

static int height(const struct tree_node *node)
{
	return node ? node->height : 0;
}

static void update_height(struct tree_node *node)
{
	node->height = 1 + max(height(node->child[LEFT]), height(node->child[RIGHT]));
}

static void set_child(struct tree_node *parent, int side, struct tree_node *child)
{
	parent->child[side] = child;
	if (child)
		child->parent = parent;
}

/* Hangs `new` where `old` hangs. */
static void replace(struct tree *tree, const struct tree_node *old, struct tree_node *new)
{
	struct tree_node *parent = old->parent;
	if (parent)
		parent->child[parent->child[RIGHT] == old] = new;
	else
		tree->root = new;
	if (new)
		new->parent = parent;
}

/* Lifts the child on `side` above the node, and returns it. */
static struct tree_node *rotate(struct tree *tree, struct tree_node *node, int side)
{
	struct tree_node *child = node->child[side];
	ASSERT(child);
	replace(tree, node, child);
	set_child(node, side, child->child[!side]);
	set_child(child, !side, node);
	update_height(node);
	update_height(child);
	return child;
}

static void rebalance(struct tree *tree, struct tree_node *node)
{
	for (; node; node = node->parent) {
		int lean = height(node->child[RIGHT]) - height(node->child[LEFT]);
		if (lean >= -1 && lean <= 1) {
			update_height(node);
			continue;
		}
		int side = lean > 0;
		struct tree_node *tall = node->child[side];
		ASSERT(tall);
		if (height(tall->child[!side]) > height(tall->child[side]))
			rotate(tree, tall, !side);
		node = rotate(tree, node, side);
	}
}

static struct tree_node *extreme(struct tree_node *node, int side)
{
	while (node->child[side])
		node = node->child[side];
	return node;
}

void tree_insert(struct tree *tree, struct tree_node *node, uint64_t key)
{
	struct tree_node *parent = NULL, **link = &tree->root;
	while (*link) {
		parent = *link;
		link = &parent->child[key >= parent->key];
	}
	*node = (struct tree_node){ .parent = parent, .key = key, .height = 1 };
	*link = node;
	rebalance(tree, parent);
}

void tree_remove(struct tree *tree, struct tree_node *node)
{
	ASSERT(tree_linked(node));
	struct tree_node *lowest_changed = node->parent;
	if (node->child[LEFT] && node->child[RIGHT]) {
		struct tree_node *heir = extreme(node->child[RIGHT], LEFT);
		lowest_changed = heir->parent == node ? heir : heir->parent;
		replace(tree, heir, heir->child[RIGHT]);
		set_child(heir, LEFT, node->child[LEFT]);
		set_child(heir, RIGHT, node->child[RIGHT]);
		replace(tree, node, heir);
	} else {
		replace(tree, node, node->child[node->child[LEFT] == NULL]);
	}
	*node = (struct tree_node){ .key = node->key };
	rebalance(tree, lowest_changed);
}

struct tree_node *tree_at_least(const struct tree *tree, uint64_t key)
{
	struct tree_node *best = NULL;
	for (struct tree_node *node = tree->root; node; node = node->child[node->key < key])
		if (node->key >= key)
			best = node;
	return best;
}

struct tree_node *tree_at_most(const struct tree *tree, uint64_t key)
{
	struct tree_node *best = NULL;
	for (struct tree_node *node = tree->root; node; node = node->child[node->key <= key])
		if (node->key <= key)
			best = node;
	return best;
}

struct tree_node *tree_find(const struct tree *tree, uint64_t key)
{
	struct tree_node *node = tree_at_least(tree, key);
	return node && node->key == key ? node : NULL;
}

static struct tree_node *neighbour(const struct tree_node *node, int side)
{
	if (node->child[side])
		return extreme(node->child[side], !side);
	while (node->parent && node->parent->child[side] == node)
		node = node->parent;
	return node->parent;
}

struct tree_node *tree_next(const struct tree_node *node)
{
	return neighbour(node, RIGHT);
}

struct tree_node *tree_prev(const struct tree_node *node)
{
	return neighbour(node, LEFT);
}
