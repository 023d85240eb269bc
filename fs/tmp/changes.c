/* What an overlay has changed: the entries of its kept folders, and the kept nodes that were
 * modified where they are. */
#include <linux/limits.h>
#include <string.h>

#include "fs/host/backward_path.h"
#include "fs/tmp/node.h"

struct change_walk {
	const struct tmp_fs *fs;
	uint64_t count, wanted;
	struct text *paths;
};

/* Goes up by entries where a folder has one, and else by origins. False if the path is too long. */
static bool prepend_folders(const struct tmp_fs *fs, struct backward_path *path, const struct tmp_node *folder,
			    const struct host_entry *origin)
{
	for (;;) {
		if (folder && folder->folder.place) {
			if (!backward_path_prepend(path, folder->folder.place->name))
				return false;
			folder = folder->folder.place->folder;
			origin = folder->origin;
		} else if (origin && origin->parent) {
			if (!backward_path_prepend(path, origin->trail.name))
				return false;
			origin = origin->parent;
			folder = origin_find_node(fs, origin, false);
		} else {
			return true;
		}
	}
}

static void report(struct change_walk *walk, const struct tmp_node *folder, const struct host_entry *origin,
		   const char *name)
{
	if (walk->count++ >= walk->wanted)
		return;
	char buffer[PATH_MAX];
	struct backward_path path = backward_path_in(buffer, sizeof(buffer));
	if (!backward_path_prepend(&path, name) || !prepend_folders(walk->fs, &path, folder, origin))
		text_puts(walk->paths, ".../");
	text_add(walk->paths, path.start, strlen(path.start) + 1);
}

static void report_node(struct change_walk *walk, const struct tmp_node *node)
{
	if (node->origin && node->modified && !node->left_origin) {
		const struct host_entry *above = node->origin->parent;
		report(walk, above ? origin_find_node(walk->fs, above, false) : NULL, above,
		       above ? node->origin->trail.name : ".");
	}
	if (!S_ISDIR(node->inode.mode))
		return;
	for (struct tree_node *at = tree_at_least(&node->folder.entries, 0); at; at = tree_next(at))
		report(walk, node, node->origin, container_of(at, struct tmp_entry, by_position)->name);
}

uint64_t overlayfs_changes(struct inode *root, uint64_t path_count, struct text *paths)
{
	struct tmp_fs *fs = tmp_fs_of(tmp_node_of(root));
	struct change_walk walk = { .fs = fs, .wanted = path_count, .paths = paths };
	report_node(&walk, fs->root);
	list_for_each(&fs->kept, struct tmp_node, node, kept_node)
		report_node(&walk, node);
	return walk.count;
}
