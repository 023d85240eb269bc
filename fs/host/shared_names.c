/* Changes to the names in a shared tree. None may make, replace or uncover what is hidden. */
#include <stdio.h>

#include "fs/host/listing.h"
#include "fs/host/shared.h"
#include "fs/notes.h"
#include "platform/base/alloc.h"
#include "platform/base/host.h"

static bool refuses_name(const struct host_view *view, const struct host_entry *folder, const char *name)
{
	if (!host_hides(view, folder, name, false))
		return false;
	struct trail trail = host_trail(view, folder, name);
	note_hidden(&trail);
	return true;
}

#define COMPARED_DEPTH 8
#define COMPARED_NAMES 16384

/* Every call that makes a name fails if it is taken, so nothing unseen is ever replaced. */
static int new_place(struct shared_node *folder, const char *name, struct change_place *out)
{
	struct shared_fs *fs = shared_fs_of(folder);
	int err = shared_place(fs, folder->entry, name, out);
	return err == 0 && refuses_name(&fs->view, folder->entry, name) ? -EACCES : err;
}

/* Gives a descriptor for a regular file, and else 0. */
static int make_on_host(const struct host_place *place, const struct inode_spec *spec)
{
	uint32_t permissions = spec->mode & ALLPERMS & ~MODE_PRIVILEGE_BITS;
	switch (spec->mode & S_IFMT) {
	case S_IFREG:
		return hostchange_open(place, O_RDWR | O_CREAT | O_EXCL | HOST_OPEN_FLAGS, permissions);
	case S_IFDIR:
		return hostchange_mkdir(place, permissions);
	case S_IFLNK:
		return hostchange_symlink(place, spec->target);
	case S_IFIFO:
	case S_IFSOCK:
		return hostchange_mknod(place, (spec->mode & S_IFMT) | permissions);
	default:
		return -EPERM;
	}
}

static void give_to_creator(const struct shared_fs *fs, const struct host_place *place, const struct inode_spec *spec)
{
	const struct host_tree *tree = &fs->view.tree;
	if (spec->uid == tree->guest_uid && spec->gid == tree->guest_gid)
		return;
	/* Without privilege on the host, the file stays with the sandbox's own user. */
	int ignored UNUSED = shared_chown(fs, place, spec->uid, spec->gid);
}

int shared_create(struct inode *dir, const char *name, const struct inode_spec *spec, struct inode **out)
{
	/* It could not be given a name later: the host allows that only through /proc or with privilege. */
	if (!name)
		return -EOPNOTSUPP;
	struct shared_node *folder = shared_node_of(dir);
	struct change_place at;
	int err = new_place(folder, name, &at);
	int made = err < 0 ? err : make_on_host(&at.place, spec);
	if (made < 0)
		return made;
	AUTO_CLOSE int fd = S_ISREG(spec->mode) ? made : -1;
	give_to_creator(shared_fs_of(folder), &at.place, spec);

	AUTO(inode) *inode = NULL;
	err = shared_lookup(dir, name, &inode);
	if (err < 0)
		return err;
	if ((inode->mode & S_IFMT) != (spec->mode & S_IFMT))
		return -ESTALE;
	if (fd >= 0)
		shared_adopt_new_file(shared_node_of(inode), fd);
	fd = -1;
	*out = TAKE(inode);
	return 0;
}

int shared_link(struct inode *dir, const char *name, struct inode *inode)
{
	struct shared_node *node = shared_node_of(inode), *folder = shared_node_of(dir);
	AUTO(host_entry) *entry = host_entry_new(&shared_fs_of(node)->view, folder->entry, name, &node->entry->id);
	if (!entry)
		return -ENOMEM;
	struct change_place from, to;
	int err = shared_own_place(node, &from);
	if (err == 0)
		err = new_place(folder, name, &to);
	if (err == 0)
		err = hostchange_link(&from.place, &to.place);
	if (err < 0)
		return err;
	inode->nlink++;
	shared_seen_at(node, TAKE(entry));
	return 0;
}

static void drop_link(struct inode *inode)
{
	inode->nlink = S_ISDIR(inode->mode) || !inode->nlink ? 0 : inode->nlink - 1;
	shared_close_unused(shared_node_of(inode));
}

int shared_remove(struct inode *dir, const char *name, struct inode *inode)
{
	struct shared_node *folder = shared_node_of(dir);
	struct change_place at;
	int err = shared_place(shared_fs_of(folder), folder->entry, name, &at);
	if (err == 0)
		err = hostchange_unlink(&at.place, S_ISDIR(inode->mode) ? AT_REMOVEDIR : 0);
	if (err == 0)
		drop_link(inode);
	return err;
}

/* Whether a move would leave hidden exactly what is hidden now below a folder. It looks only where
 * the rules differ, and says no when that is too deep or too much. The folders below must stay under
 * the same rules, since their entries remember them. */
// NOLINTNEXTLINE(misc-no-recursion): no deeper than COMPARED_DEPTH
static bool move_keeps_hidden(struct host_entry *folder, const struct trail *from, const struct trail *to, int depth,
			      int64_t *names_left)
{
	static const struct host_view unfiltered = { .changing = true };
	if (trails_hide_alike(from, to))
		return true;
	AUTO(host_listing) *listing = NULL;
	if (from->rule != to->rule || depth == COMPARED_DEPTH || host_list(&unfiltered, folder, &listing) < 0)
		return false;
	*names_left -= listing->count;
	bool alike = *names_left >= 0;
	for (uint32_t i = 0; alike && i < listing->count; i++) {
		const char *name = host_listing_name(listing, i);
		struct trail before = trail_step(from, name), after = trail_step(to, name);
		alike = trail_visibility(&before) == trail_visibility(&after);
		if (!alike || trails_hide_alike(&before, &after))
			continue;
		struct statx status;
		AUTO(host_entry) *entry = NULL;
		alike = host_lookup(&unfiltered, folder, name, &status, &entry) == 0 &&
			(!S_ISDIR(status.stx_mode) || move_keeps_hidden(entry, &before, &after, depth + 1, names_left));
	}
	return alike;
}

/* On EXDEV, mv falls back to copying, which sees only what is visible. */
static int check_move(const struct shared_node *node, const struct shared_node *folder, const char *name)
{
	const struct host_view *view = &shared_fs_of(node)->view;
	if (refuses_name(view, folder->entry, name))
		return -EACCES;
	if (!S_ISDIR(node->inode.mode))
		return 0;
	/* The VFS checks this too, but on its own picture, which the host can outdate. */
	for (const struct host_entry *above = folder->entry; above; above = above->parent)
		if (above == node->entry)
			return -EINVAL;
	struct trail destination = host_trail(view, folder->entry, name);
	int64_t names_left = COMPARED_NAMES;
	return !view->hides || move_keeps_hidden(node->entry, &node->entry->trail, &destination, 0, &names_left)
		       ? 0
		       : -EXDEV;
}

/* A name that lookups refuse as an alias must not be replaced either. */
static int check_vacant(const struct host_place *place)
{
	struct statx status;
	return hidden_may_alias(place->name) && host_stat(place->dir_fd, place->name, &status) == 0 ? -EACCES : 0;
}

static int rename_on_host(struct shared_node *from_folder, const char *from_name, struct shared_node *to_folder,
			  const char *to_name, bool replaces, uint32_t flags)
{
	struct shared_fs *fs = shared_fs_of(from_folder);
	struct change_place from, to;
	int err = shared_place(fs, from_folder->entry, from_name, &from);
	if (err == 0)
		err = shared_place(fs, to_folder->entry, to_name, &to);
	if (err == 0 && !replaces)
		err = check_vacant(&to.place);
	return err < 0 ? err : hostchange_rename(&from.place, &to.place, flags);
}

int shared_rename(struct inode *from_dir, const char *from_name, struct inode *inode, struct inode *to_dir,
		  const char *to_name, struct inode *target, uint32_t flags)
{
	if (flags & ~(RENAME_NOREPLACE | RENAME_EXCHANGE))
		return -EINVAL;
	bool exchange = flags & RENAME_EXCHANGE;
	struct shared_node *from_folder = shared_node_of(from_dir), *to_folder = shared_node_of(to_dir);
	struct shared_node *node = shared_node_of(inode);
	AUTO_FREE char *new_name = kstrdup(to_name);
	AUTO_FREE char *targets_new_name = exchange ? kstrdup(from_name) : NULL;
	if (!new_name || (exchange && !targets_new_name))
		return -ENOMEM;

	int err = check_move(node, to_folder, to_name);
	if (err == 0 && exchange)
		err = check_move(shared_node_of(target), from_folder, from_name);
	if (err == 0)
		err = rename_on_host(from_folder, from_name, to_folder, to_name, target != NULL, flags);
	if (err < 0)
		return err;

	const struct host_view *view = &shared_fs_of(node)->view;
	host_entry_move(view, node->entry, to_folder->entry, TAKE(new_name));
	if (exchange)
		host_entry_move(view, shared_node_of(target)->entry, from_folder->entry, TAKE(targets_new_name));
	else if (target)
		drop_link(target);
	return 0;
}
