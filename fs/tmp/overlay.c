/* What tmp nodes take from their origins on the host. A new name costs the host one statx, and a
 * file is opened only when its data is needed. The host tree is assumed not to change. */
#include <linux/limits.h>
#include <linux/magic.h>
#include <string.h>
#include <unistd.h>

#include "fs/host/descriptors.h"
#include "fs/tmp/node.h"
#include "platform/base/alloc.h"
#include "platform/base/host.h"

/* A folder is listed once its failed lookups have cost about as much as the listing would. */
#define MISSES_BEFORE_LISTING 4
#define FOLDER_BYTES_PER_MISS 256
#define COPY_BYTES (128 * KIB)

/* A file with several names on the host is known by its identity, so that it stays one inode.
 * Any other is known by its path, since the host can show one folder in several places. */
static uint64_t origin_hash(const struct host_entry *entry, bool linked_on_host)
{
	if (linked_on_host)
		return hash_pair(entry->id.dev, entry->id.ino);
	return entry->parent ? hash_bytes(entry->trail.name, strlen(entry->trail.name), entry->parent->id.ino) : 0;
}

static bool same_path(const struct host_entry *a, const struct host_entry *b)
{
	for (; a != b; a = a->parent, b = b->parent)
		if (!a->parent || !b->parent || strcmp(a->trail.name, b->trail.name) != 0)
			return false;
	return true;
}

struct tmp_node *origin_find_node(const struct tmp_fs *fs, const struct host_entry *entry, bool linked_on_host)
{
	uint64_t hash = origin_hash(entry, linked_on_host);
	for (struct hash_node *found = NULL; (found = hash_find(&fs->by_origin, hash, found));) {
		struct tmp_node *node = container_of(found, struct tmp_node, by_origin);
		if (linked_on_host ? host_id_equal(&node->origin->id, &entry->id) : same_path(node->origin, entry))
			return node;
	}
	return NULL;
}

static bool is_linked(const struct statx *status)
{
	return !S_ISDIR(status->stx_mode) && status->stx_nlink > 1;
}

void origin_attach(struct tmp_node *node, struct host_entry *origin, const struct statx *status)
{
	node->origin = host_entry_ref(origin);
	node->linked_on_host = is_linked(status);
	hash_insert(&tmp_fs_of(node)->by_origin, &node->by_origin, origin_hash(origin, node->linked_on_host));
}

static struct tmp_node *node_from_origin(struct tmp_fs *fs, struct host_entry *origin, const struct statx *status)
{
	struct tmp_node *node = tmp_node_new_bare(fs, &(struct inode_spec){ .mode = status->stx_mode });
	if (!node)
		return NULL;
	host_view_fill(fs->lower, status, &node->inode);
	node->inode.nlink = max(node->inode.nlink, 1U);
	origin_attach(node, origin, status);
	node->seen = (struct sighting){ stamp_of(status, !node->linked_on_host), clock_realtime() };
	if (S_ISDIR(status->stx_mode)) {
		const struct host_id *above = &(origin->parent ?: origin)->id;
		node->folder.parent_ino = host_view_ino(fs->lower, above->dev, above->ino);
	}
	return node;
}

void origin_forget(struct tmp_node *node)
{
	hash_remove(&tmp_fs_of(node)->by_origin, &node->by_origin);
	host_entry_unref(node->origin);
}

int origin_load_listing(struct tmp_node *folder)
{
	return folder->folder.listing ? 0
				      : host_list(tmp_fs_of(folder)->lower, folder->origin, &folder->folder.listing);
}

static bool listing_rules_out(struct tmp_node *folder, const char *name)
{
	struct tmp_folder *state = &folder->folder;
	if (state->misses > MISSES_BEFORE_LISTING + folder->inode.size / FOLDER_BYTES_PER_MISS &&
	    origin_load_listing(folder) < 0)
		state->misses = 0;
	/* Listings lack what is hidden, but asking for that is reported to the user. */
	return state->misses && state->listing && !host_listing_may_have(state->listing, name) &&
	       !host_hides(tmp_fs_of(folder)->lower, folder->origin, name, false);
}

int origin_lookup(struct tmp_node *folder, const char *name, struct inode **out)
{
	if (listing_rules_out(folder, name))
		return -ENOENT;
	struct tmp_fs *fs = tmp_fs_of(folder);
	struct statx status;
	AUTO(host_entry) *entry = NULL;
	int err = host_lookup(fs->lower, folder->origin, name, &status, &entry);
	if (err == -ENOENT)
		folder->folder.misses++;
	if (err < 0)
		return err;

	struct tmp_node *node = origin_find_node(fs, entry, is_linked(&status));
	/* It may have had one name when it was changed, before `kordon apply` gave it another. */
	if (!node && is_linked(&status))
		node = origin_find_node(fs, entry, false);
	if (node)
		inode_ref(&node->inode);
	else
		node = node_from_origin(fs, entry, &status);
	if (!node)
		return -ENOMEM;
	*out = &node->inode;
	return 0;
}

int origin_load_target(struct tmp_node *link)
{
	char target[PATH_MAX];
	int length = host_entry_readlink(tmp_fs_of(link)->lower, link->origin, target, sizeof(target) - 1);
	if (length < 0)
		return length;
	link->target = kstrndup(target, (size_t)length);
	return link->target ? 0 : -ENOMEM;
}

int origin_contents(struct tmp_node *node, bool for_mapping, struct hostfile **out)
{
	int err = host_stable_file(tmp_fs_of(node)->lower, node->origin, for_mapping, out);
	if (err == 0)
		node->inode.size = (int64_t)(*out)->size;
	return err;
}

/* The guest may be root where the sentry is not, so the VFS's own check says little. */
static bool host_will_allow_reading(const struct tmp_node *node)
{
	bool ours = node->inode.uid == tmp_fs_of(node)->lower->tree.guest_uid;
	uint32_t needed = ours ? S_IRUSR | S_IROTH : S_IRGRP | S_IROTH;
	return !node->modified && (node->inode.mode & needed) == needed;
}

int origin_check_readable(struct tmp_node *node)
{
	if (host_will_allow_reading(node))
		return 0;
	if (S_ISDIR(node->inode.mode))
		return node->inode.nlink ? origin_load_listing(node) : 0;
	AUTO(hostfile) *contents = NULL;
	return node->pages ? 0 : origin_contents(node, false, &contents);
}

int64_t origin_read(struct tmp_node *node, int64_t offset, struct iter *to)
{
	if (offset >= node->inode.size || !to->left)
		return 0;
	AUTO(hostfile) *contents = NULL;
	int err = origin_contents(node, false, &contents);
	if (err < 0 || offset >= node->inode.size)
		return err;
	/* Asking for no more than there is spares the pinning of a large buffer, and a second read. */
	size_t beyond = to->left - min(to->left, (size_t)(node->inode.size - offset));
	to->left -= beyond;
	int64_t done = host_read_iter(contents->fd, offset, to);
	to->left += beyond;
	return done;
}

int64_t origin_seek(struct tmp_node *node, int64_t offset, int whence)
{
	if (node->inode.blocks * S_BLKSIZE >= (uint64_t)node->inode.size)
		return whence == SEEK_DATA ? offset : node->inode.size;
	AUTO(hostfile) *contents = NULL;
	int err = origin_contents(node, false, &contents);
	return err < 0 ? err : host_call(lseek, contents->fd, offset, whence);
}

/* Keeps the kernel lock, as mapping and truncation need. The disk limit bounds how long. */
static int copy_range(int fd, int64_t offset, int64_t end, struct pageset *pages)
{
	AUTO_FREE void *buffer = kalloc_buffer(min((uint64_t)(end - offset), COPY_BYTES));
	if (!buffer)
		return -ENOSPC;
	while (offset < end) {
		struct iovec piece = { buffer, min((uint64_t)(end - offset), COPY_BYTES) };
		int64_t length = host_readv(fd, &piece, 1, offset);
		if (length <= 0)
			return (int)length;
		struct iter from = iter_of_buffer(buffer, (size_t)length);
		if (pageset_write(pages, (uint64_t)offset, &from) != length)
			return -ENOSPC;
		offset += length;
	}
	return 0;
}

static int copy_data(struct tmp_node *node, int64_t length, struct pageset *pages)
{
	AUTO(hostfile) *contents = NULL;
	int err = origin_contents(node, false, &contents);
	length = min(length, node->inode.size);
	for (int64_t offset = 0; err == 0 && offset < length;) {
		int64_t start = origin_seek(node, offset, SEEK_DATA);
		if (start == -ENXIO || start >= length)
			break;
		int64_t end = start < 0 ? start : origin_seek(node, start, SEEK_HOLE);
		if (end <= start)
			return end < 0 ? (int)end : -EIO;
		offset = min(end, length);
		err = copy_range(contents->fd, start, offset, pages);
	}
	return err;
}

int origin_copy_up(struct tmp_node *node, int64_t length)
{
	AUTO(pageset) *pages = pageset_new(tmp_fs_of(node)->quota);
	if (!pages)
		return -ENOSPC;
	int err = length && node->inode.size ? copy_data(node, length, pages) : 0;
	if (err < 0)
		return err;
	pageset_resize(pages, (uint64_t)node->inode.size);
	node->pages = TAKE(pages);
	/* A mapping may write to the pages unseen, so they must stay, although no time changes yet. */
	struct file_time ctime = node->inode.ctime;
	node->modified = true;
	tmp_node_changed(node);
	node->inode.ctime = ctime;
	return 0;
}

const struct superblock_ops overlay_ops = {
	.type = "overlay",
	.magic = OVERLAYFS_SUPER_MAGIC,
	.usage = tmp_fs_usage,
	.release = tmp_fs_release,
};

static int attach_lower(struct tmp_fs *fs, const struct host_tree *tree)
{
	struct statx status;
	int err = host_view_init(fs->lower, tree, &status);
	if (err < 0)
		return err;
	fs->next_ino = HOST_INO_SPARE;
	fs->root = node_from_origin(fs, fs->lower->root, &status);
	return fs->root ? 0 : -ENOMEM;
}

int overlayfs_new(const struct host_tree *tree, struct inode **out)
{
	AUTO_FREE struct host_view *lower = kalloc(sizeof(*lower));
	struct tmp_fs *fs = lower ? tmp_fs_new(&overlay_ops) : NULL;
	if (!fs) {
		host_close(tree->fd);
		return -ENOMEM;
	}
	fs->lower = TAKE(lower);
	int err = attach_lower(fs, tree);
	if (err == 0)
		*out = &fs->root->inode;
	superblock_unref(&fs->sb);
	return err;
}
