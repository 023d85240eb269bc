/* The name cache. A tree can be as deep as a guest likes, so nothing here recurses. */
#include "fs/dentry.h"

#include <linux/limits.h>
#include <string.h>

#include "fs/notify.h"
#include "platform/base/alloc.h"

#define MAX_UNUSED 65536

static struct hash_table table;
static struct list unused; /* the longest unused first */
static size_t unused_count;

static uint64_t hash_name(const struct dentry *dir, const char *name, size_t length)
{
	return hash_bytes(name, length, (uintptr_t)dir);
}

static struct dentry *find(const struct dentry *dir, const char *name, size_t length, uint64_t hash)
{
	for (struct hash_node *node = NULL; (node = hash_find(&table, hash, node));) {
		struct dentry *dentry = container_of(node, struct dentry, node);
		if (dentry->parent == dir && dentry->length == length && memcmp(dentry->name, name, length) == 0)
			return dentry;
	}
	return NULL;
}

static void cache(struct dentry *dentry, uint64_t hash)
{
	hash_insert(&table, &dentry->node, hash);
	dentry->cached = true;
}

static void uncache(struct dentry *dentry)
{
	if (dentry->cached)
		hash_remove(&table, &dentry->node);
	dentry->cached = false;
}

static void free_name(struct dentry *dentry)
{
	if (dentry->name != dentry->first_name)
		kfree(dentry->name);
}

struct dentry *dentry_ref(struct dentry *dentry)
{
	if (dentry && COUNT_UP(dentry->users) == 0) {
		list_remove(&dentry->unused_node);
		unused_count--;
	}
	return dentry;
}

void dentry_unref(struct dentry *dentry)
{
	while (dentry && COUNT_DOWN(dentry->users) == 0) {
		if (dentry->cached) {
			list_append(&unused, &dentry->unused_node);
			unused_count++;
			return;
		}
		struct dentry *parent = dentry->parent;
		list_remove(&dentry->sibling_node);
		if (dentry->inode)
			notify_if_gone(dentry->inode);
		inode_unref(dentry->inode);
		free_name(dentry);
		kfree(dentry);
		dentry = parent;
	}
}

static void evict_down_to(size_t count)
{
	while (unused_count > count) {
		struct dentry *oldest = dentry_ref(list_first(&unused, struct dentry, unused_node));
		uncache(oldest);
		dentry_unref(oldest);
	}
}

static void evict_all(void)
{
	evict_down_to(0);
}

static struct reclaimer reclaimer = { .shrink = evict_all };

static struct dentry *allocate(struct dentry *parent, const char *name, size_t length)
{
	struct dentry *dentry = kalloc(sizeof(*dentry) + length + 1);
	if (!dentry)
		return NULL;
	dentry->users = 1;
	dentry->name = memcpy(dentry->first_name, name, length);
	dentry->length = length;
	dentry->parent = dentry_ref(parent);
	if (parent)
		list_append(&parent->children, &dentry->sibling_node);
	return dentry;
}

struct dentry *dentry_new(struct dentry *parent, const char *name, struct inode *inode)
{
	struct dentry *dentry = allocate(parent, name, strlen(name));
	if (dentry)
		dentry->inode = inode_ref(inode);
	return dentry;
}

static struct dentry *first_leaf(struct dentry *dentry)
{
	while (!list_empty(&dentry->children))
		dentry = list_first(&dentry->children, struct dentry, sibling_node);
	return dentry;
}

void dentry_prune(struct dentry *top)
{
	struct dentry *dentry = dentry_ref(first_leaf(top));
	while (dentry != top) {
		struct dentry *sibling = list_next(&dentry->parent->children, dentry, sibling_node);
		struct dentry *next = dentry_ref(sibling ? first_leaf(sibling) : dentry->parent);
		if (dentry->users == 1)
			uncache(dentry);
		dentry_unref(dentry);
		dentry = next;
	}
	dentry_unref(top);
}

/* A mount point is trusted, so that a mount stays when the host replaces what it covers. */
static bool still_holds(struct inode *dir, const struct dentry *dentry)
{
	return !dir->ops->revalidate || dentry_is_covered(dentry) ||
	       dir->ops->revalidate(dir, dentry->name, dentry->inode);
}

/* A dentry, not cached yet, with the file system's answer. */
static int ask_file_system(struct dentry *dir, const char *name, size_t length, struct dentry **out)
{
	if (length > NAME_MAX)
		return -ENAMETOOLONG;
	if (!list_linked(&reclaimer.node))
		reclaimer_register(&reclaimer);
	evict_down_to(MAX_UNUSED);

	AUTO(dentry) *dentry = allocate(dir, name, length);
	if (!dentry)
		return -ENOMEM;
	struct inode *inode = NULL;
	int err = dir->inode->ops->lookup ? dir->inode->ops->lookup(dir->inode, dentry->name, &inode) : -ENOENT;
	if (err < 0 && err != -ENOENT)
		return err;
	dentry->inode = err < 0 ? NULL : inode;
	*out = TAKE(dentry);
	return 0;
}

int dentry_lookup(struct dentry *dir, const char *name, size_t length, struct dentry **out)
{
	if (dir->removed) {
		struct dentry *missing = allocate(dir, name, length);
		if (!missing)
			return -ENOMEM;
		*out = missing;
		return 0;
	}
	uint64_t hash = hash_name(dir, name, length);
	AUTO(dentry) *known = dentry_ref(find(dir, name, length, hash));
	if (known && still_holds(dir->inode, known)) {
		*out = TAKE(known);
		return 0;
	}

	AUTO(dentry) *fresh = NULL;
	int err = ask_file_system(dir, name, length, &fresh);
	if (err < 0)
		return err;
	if (known && known->inode == fresh->inode) {
		*out = TAKE(known);
		return 0;
	}
	if (known) {
		uncache(known);
		dentry_prune(known);
	}
	cache(fresh, hash);
	*out = TAKE(fresh);
	return 0;
}

bool dentry_is_known(const struct dentry *dir, const char *name, size_t length)
{
	return find(dir, name, length, hash_name(dir, name, length));
}

void dentry_enter(struct dentry *dentry)
{
	cache(dentry, hash_name(dentry->parent, dentry->name, dentry->length));
}

void dentry_remove(struct dentry *dentry)
{
	dentry->removed = true;
	uncache(dentry);
	dentry_prune(dentry);
}

void dentry_move(struct dentry *dentry, struct dentry *parent, char *name)
{
	struct dentry *old_parent = dentry->parent;
	uncache(dentry);
	free_name(dentry);
	dentry->name = name;
	dentry->length = strlen(name);
	dentry->parent = dentry_ref(parent);
	list_remove(&dentry->sibling_node);
	list_append(&parent->children, &dentry->sibling_node);
	dentry_enter(dentry);
	dentry_unref(old_parent);
}

bool dentry_is_within(const struct dentry *dentry, const struct dentry *top)
{
	while (dentry && dentry != top)
		dentry = dentry->parent;
	return dentry;
}
