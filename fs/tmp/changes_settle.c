/* Prepares an overlay for `kordon apply`, which changes the host tree under it. What the guest has moved gets
 * data of its own, since its origin is about to go, and each entry stays for good, since the host is about to
 * get that name. The guest sees no difference. The kept list serves as the list of what is left to do. */
#include "fs/tmp/changes.h"

static int own_data(struct tmp_node *node)
{
	if (S_ISREG(node->inode.mode) && !node->pages)
		return origin_copy_up(node, INT64_MAX);
	return S_ISLNK(node->inode.mode) && !node->target ? origin_load_target(node) : 0;
}

/* What the host has lost or will not show cannot be helped here, and `apply` says so. */
static int unless_beyond_help(int err)
{
	return err == -ENOENT || err == -EACCES || err == -ESTALE ? 0 : err;
}

static int settle_entry(struct changes_walk *walk)
{
	struct tmp_entry *entry = changes_walk_entry(walk);
	if (!entry) {
		walk->step = settle_next_node;
		return 0;
	}
	entry->pinned = walk->node->origin != NULL;
	return entry->node && entry->node->origin ? unless_beyond_help(own_data(entry->node)) : 0;
}

/* Its subfolders have thereby moved too, so they are visited again. */
static void leave_origin(struct tmp_node *folder)
{
	tmp_folder_uncover(folder);
	origin_forget(folder);
	folder->origin = NULL;
	for (struct tree_node *at = tree_at_least(&folder->folder.entries, 0); at; at = tree_next(at)) {
		struct tmp_node *node = container_of(at, struct tmp_entry, by_position)->node;
		if (node->origin && S_ISDIR(node->inode.mode))
			tmp_node_keep(node);
	}
}

static int adopt(struct tmp_node *folder, const char *name)
{
	AUTO(inode) *inode = NULL;
	int err = tmp_entry_find(folder, name) ? -ENOENT : origin_lookup(folder, name, &inode);
	if (err < 0)
		return err == -ENOENT ? 0 : err;
	struct tmp_node *node = tmp_node_of(inode);
	if (!tmp_entry_put(folder, name, node, true))
		return -ENOSPC;
	node->left_origin = true;
	tmp_node_keep(node);
	return 0;
}

/* Gives the next name of the origin an entry. */
static int settle_moved_folder(struct changes_walk *walk)
{
	struct tmp_node *folder = walk->node;
	bool is_due = folder->origin && folder->inode.nlink;
	int err = is_due ? origin_load_listing(folder) : -ENOENT;
	if (err == 0 && walk->position < folder->folder.listing->count)
		return adopt(folder, host_listing_name(folder->folder.listing, (uint32_t)walk->position++));
	if (err == 0)
		leave_origin(folder);
	walk->position = 0;
	walk->step = settle_entry;
	return unless_beyond_help(err);
}

/* One that was moved back has an entry, and yet is where its origin is. */
static bool has_moved(const struct tmp_node *folder)
{
	const struct tmp_entry *place = folder->folder.place;
	if (!folder->origin || !place)
		return false;
	return strcmp(place->name, folder->origin->trail.name) != 0 ||
	       origin_find_node(tmp_fs_of(folder), folder->origin->parent, false) != place->folder;
}

int settle_next_node(struct changes_walk *walk)
{
	if (!changes_walk_advance(walk))
		return WALK_DONE;
	const struct tmp_node *node = walk->node;
	if (S_ISDIR(node->inode.mode))
		walk->step = has_moved(node) ? settle_moved_folder : settle_entry;
	return 0;
}
