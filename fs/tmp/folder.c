/* The entries of tmp folders.
 *
 * An entry has one position in listings for life, and a name that is given another file keeps its
 * entry. So a listing shows every name that stays exactly once, whatever else changes. Each new
 * entry comes before all others, so a program that renames all that it lists comes to an end.
 * The origin's names follow from ORIGIN_POSITION on. */
#include <dirent.h>
#include <stdio.h>
#include <string.h>

#include "fs/saved.h"
#include "fs/tmp/node.h"
#include "platform/base/alloc.h"

/* For the folders and devices that a sandbox starts with. */
#define LAYOUT_NAMES 1024

static uint64_t entry_count;

uint64_t tmp_names_left(void)
{
	uint64_t most = min(disk_quota.limit, (uint64_t)UINT32_MAX) * (PAGE_BYTES / BYTES_PER_FILE) + LAYOUT_NAMES;
	return most - min(entry_count, most);
}

static uint64_t entry_hash(const struct tmp_node *folder, const char *name)
{
	return hash_bytes(name, strlen(name), (uintptr_t)folder);
}

struct tmp_entry *tmp_entry_find(const struct tmp_node *folder, const char *name)
{
	if (!folder->folder.entries.root)
		return NULL;
	uint64_t hash = entry_hash(folder, name);
	for (struct hash_node *node = NULL; (node = hash_find(&tmp_fs_of(folder)->entries, hash, node));) {
		struct tmp_entry *entry = container_of(node, struct tmp_entry, by_name);
		if (entry->folder == folder && strcmp(entry->name, name) == 0)
			return entry;
	}
	return NULL;
}

struct tmp_entry *tmp_entry_new(struct tmp_node *folder, const char *name, uint64_t position)
{
	size_t size = strlen(name) + 1;
	struct tmp_entry *entry = kalloc(sizeof(*entry) + size);
	if (!entry)
		return NULL;
	entry_count++;
	memcpy(entry->name, name, size);
	entry->folder = folder;
	entry->covers = position >= ORIGIN_POSITION;
	hash_insert(&tmp_fs_of(folder)->entries, &entry->by_name, entry_hash(folder, name));
	tree_insert(&folder->folder.entries, &entry->by_position, position);
	return entry;
}

/* Finds or adds the entry that a change of this name needs. `in_use` tells whether the name leads
 * to a file now. Follow it with entry_set(), or free it if it was `added`. */
static struct tmp_entry *entry_prepare(struct tmp_node *folder, const char *name, bool in_use, bool *added)
{
	struct tmp_entry *entry = tmp_entry_find(folder, name);
	*added = !entry;
	if (entry)
		return entry;
	/* Those that cover lie past the others, where listings do not look. */
	uint64_t count = ++folder->folder.ever_added;
	return tmp_entry_new(folder, name, in_use ? ORIGIN_POSITION + count : ORIGIN_POSITION - count);
}

void tmp_entry_point(struct tmp_entry *entry, struct tmp_node *node)
{
	struct tmp_node *former = entry->node;
	if (former) {
		COUNT_DOWN(former->names);
		if (S_ISDIR(former->inode.mode) && former->folder.place == entry)
			former->folder.place = NULL;
	}
	if (node) {
		COUNT_UP(node->names);
		if (S_ISDIR(node->inode.mode))
			node->folder.place = entry;
	}
	entry->folder->folder.named += (node != NULL) - (former != NULL);
	entry->node = node;
}

static void entry_free(struct tmp_entry *entry)
{
	hash_remove(&tmp_fs_of(entry->folder)->entries, &entry->by_name);
	tree_remove(&entry->folder->folder.entries, &entry->by_position);
	entry_count--;
	kfree(entry);
}

/* Some host file systems give every folder one link, which means "not counted". */
static void count_subfolder(struct inode *dir, int change)
{
	if (dir->nlink >= 2 && dir->nlink + change >= 2)
		dir->nlink += change;
}

/* Makes the name lead to `node` instead of `former`. Either may be NULL. */
static void entry_set(struct tmp_entry *entry, struct tmp_node *former, struct tmp_node *node)
{
	struct tmp_node *folder = entry->folder;
	if (former && !entry->node && former->origin && former->origin->parent &&
	    strcmp(former->origin->trail.name, entry->name) == 0)
		former->left_origin = true;
	if (former && !entry->node)
		entry->seen = former->seen;
	if (former && S_ISDIR(former->inode.mode))
		count_subfolder(&folder->inode, -1);
	if (node && S_ISDIR(node->inode.mode)) {
		count_subfolder(&folder->inode, 1);
		node->folder.parent_ino = folder->inode.ino;
	}
	tmp_entry_point(entry, node);
	if (!node && !entry->covers && !entry->pinned)
		entry_free(entry);
	tmp_node_changed(folder);
	folder->inode.mtime = folder->inode.ctime;
}

struct tmp_entry *tmp_entry_put(struct tmp_node *folder, const char *name, struct tmp_node *node, bool covers)
{
	bool added;
	struct tmp_entry *entry = entry_prepare(folder, name, covers, &added);
	if (!entry)
		return NULL;
	if (node && S_ISDIR(node->inode.mode))
		node->folder.parent_ino = folder->inode.ino;
	tmp_entry_point(entry, node);
	return entry;
}

void tmp_folder_uncover(struct tmp_node *folder)
{
	struct tree *entries = &folder->folder.entries;
	for (struct tree_node *at = tree_at_least(entries, 0), *next; at; at = next) {
		struct tmp_entry *entry = container_of(at, struct tmp_entry, by_position);
		next = tree_next(at);
		entry->pinned = false;
		entry->seen = (struct sighting){ 0 };
		if (!entry->node) {
			entry_free(entry);
		} else if (entry->covers) {
			entry->covers = false;
			tree_remove(entries, at);
			tree_insert(entries, at, ORIGIN_POSITION - ++folder->folder.ever_added);
		}
	}
	host_listing_free(TAKE(folder->folder.listing));
}

void tmp_folder_clear(struct tmp_node *folder)
{
	struct tmp_entry *entry;
	while ((entry = tree_entry(tree_at_least(&folder->folder.entries, 0), struct tmp_entry, by_position))) {
		tmp_entry_point(entry, NULL);
		entry_free(entry);
	}
	host_listing_free(TAKE(folder->folder.listing));
}

int tmp_lookup(struct inode *dir, const char *name, struct inode **out)
{
	struct tmp_node *folder = tmp_node_of(dir);
	const struct tmp_entry *entry = tmp_entry_find(folder, name);
	if (!entry && folder->origin && dir->nlink)
		return origin_lookup(folder, name, out);
	if (!entry || !entry->node)
		return -ENOENT;
	*out = inode_ref(&entry->node->inode);
	return 0;
}

static int add_name(struct tmp_node *folder, const char *name, struct tmp_node *node)
{
	if (!folder->inode.nlink || !tmp_fs_of(folder)->root)
		return -ENOENT;
	if (!tmp_names_left() || charge_headroom_for_files() < PAGE_BYTES)
		return -ENOSPC;
	bool added;
	struct tmp_entry *entry = entry_prepare(folder, name, false, &added);
	if (!entry)
		return -ENOSPC;
	entry_set(entry, NULL, node);
	return 0;
}

int tmp_create(struct inode *dir, const char *name, const struct inode_spec *spec, struct inode **out)
{
	struct tmp_node *folder = tmp_node_of(dir);
	AUTO(inode) *inode = NULL;
	int err = tmp_node_new(tmp_fs_of(folder), spec, &inode);
	if (err == 0 && name)
		err = add_name(folder, name, tmp_node_of(inode));
	if (err < 0)
		return err;
	if (!name)
		inode->nlink = 0;
	tmp_node_changed(tmp_node_of(inode));
	inode->atime = inode->mtime = inode->btime = inode->ctime;
	*out = TAKE(inode);
	return 0;
}

int tmp_link(struct inode *dir, const char *name, struct inode *inode)
{
	if (inode->nlink == UINT32_MAX)
		return -EMLINK;
	int err = add_name(tmp_node_of(dir), name, tmp_node_of(inode));
	if (err < 0)
		return err;
	inode->nlink++;
	tmp_node_changed(tmp_node_of(inode));
	return 0;
}

static int check_removable(struct tmp_node *node)
{
	if (!S_ISDIR(node->inode.mode))
		return 0;
	if (node->folder.named)
		return -ENOTEMPTY;
	if (!node->origin)
		return 0;
	int err = origin_load_listing(node);
	for (uint32_t i = 0; err == 0 && i < node->folder.listing->count; i++)
		if (!tmp_entry_find(node, host_listing_name(node->folder.listing, i)))
			err = -ENOTEMPTY;
	return err;
}

static void drop_link(struct tmp_node *node)
{
	if (S_ISDIR(node->inode.mode)) {
		node->inode.nlink = 0;
		tmp_folder_clear(node);
	} else if (node->inode.nlink) {
		node->inode.nlink--;
	}
	tmp_node_changed(node);
}

int tmp_remove(struct inode *dir, const char *name, struct inode *inode)
{
	struct tmp_node *node = tmp_node_of(inode);
	int err = check_removable(node);
	if (err < 0)
		return err;
	bool added;
	struct tmp_entry *entry = entry_prepare(tmp_node_of(dir), name, true, &added);
	if (!entry)
		return -ENOSPC;
	entry_set(entry, node, NULL);
	drop_link(node);
	return 0;
}

int tmp_rename(struct inode *from_dir, const char *from_name, struct inode *inode, struct inode *to_dir,
	       const char *to_name, struct inode *target, uint32_t flags)
{
	if (flags & ~(RENAME_NOREPLACE | RENAME_EXCHANGE))
		return -EINVAL;
	if (!to_dir->nlink || !from_dir->nlink)
		return -ENOENT;
	bool exchange = flags & RENAME_EXCHANGE;
	struct tmp_node *node = tmp_node_of(inode), *other = target ? tmp_node_of(target) : NULL;
	int err = other && !exchange ? check_removable(other) : 0;
	if (err < 0)
		return err;

	bool added_from, added_to;
	struct tmp_entry *from = entry_prepare(tmp_node_of(from_dir), from_name, true, &added_from);
	if (!from)
		return -ENOSPC;
	struct tmp_entry *to = entry_prepare(tmp_node_of(to_dir), to_name, other != NULL, &added_to);
	if (!to) {
		if (added_from)
			entry_free(from);
		return -ENOSPC;
	}

	entry_set(to, other, node);
	entry_set(from, node, exchange ? other : NULL);
	tmp_node_changed(node);
	if (other && exchange)
		tmp_node_changed(other);
	else if (other)
		drop_link(other);
	return 0;
}

static bool emit(struct file *file, struct dir_sink *sink, const char *name, uint64_t ino, uint8_t type,
		 int64_t position)
{
	if (!sink->emit(sink, name, ino, type, position + 1))
		return false;
	file->offset = position + 1;
	return true;
}

static bool emit_entry(struct file *file, struct dir_sink *sink, const struct tmp_entry *entry, int64_t position)
{
	const struct inode *inode = &entry->node->inode;
	return emit(file, sink, entry->name, inode->ino, IFTODT(inode->mode), position);
}

static bool emit_own_entries(struct file *file, struct dir_sink *sink, const struct tmp_node *folder)
{
	if (file->offset == 0 && !emit(file, sink, ".", folder->inode.ino, DT_DIR, 0))
		return false;
	if (file->offset == 1 && !emit(file, sink, "..", folder->folder.parent_ino, DT_DIR, 1))
		return false;
	struct tree_node *node = tree_at_least(&folder->folder.entries, (uint64_t)file->offset);
	for (; node && node->key < ORIGIN_POSITION; node = tree_next(node)) {
		const struct tmp_entry *entry = container_of(node, struct tmp_entry, by_position);
		if (entry->node && !emit_entry(file, sink, entry, (int64_t)node->key))
			return false;
	}
	return true;
}

static void emit_origin_entries(struct file *file, struct dir_sink *sink, const struct tmp_node *folder)
{
	const struct host_listing *listing = folder->folder.listing;
	bool room = true;
	for (int64_t i = max(file->offset, ORIGIN_POSITION) - ORIGIN_POSITION; room && i < listing->count; i++) {
		const char *name = host_listing_name(listing, (uint32_t)i);
		const struct tmp_entry *entry = tmp_entry_find(folder, name);
		if (!entry) {
			const struct listed_entry *listed = &listing->entries[i];
			uint64_t ino = host_view_ino(tmp_fs_of(folder)->lower, folder->origin->id.dev, listed->ino);
			room = emit(file, sink, name, ino, listed->type, ORIGIN_POSITION + i);
		} else if (entry->node && entry->covers) {
			room = emit_entry(file, sink, entry, ORIGIN_POSITION + i);
		}
	}
}

static int tmp_readdir(struct file *file, struct dir_sink *sink)
{
	struct tmp_node *folder = tmp_node_of(file->inode);
	if (!folder->inode.nlink)
		return -ENOENT;
	int err = folder->origin ? origin_load_listing(folder) : 0;
	if (err < 0)
		return err;
	if (emit_own_entries(file, sink, folder) && folder->origin)
		emit_origin_entries(file, sink, folder);
	tmp_file_accessed(file);
	return 0;
}

static int tmp_folder_sync(struct file *file UNUSED, bool data_only UNUSED)
{
	return 0;
}

const struct file_ops tmp_folder_ops = {
	.store = STORED_HERE,
	.seek = file_seek_by_size,
	.readdir = tmp_readdir,
	.sync = tmp_folder_sync,
	.saved = &saved_reopened_file,
};
