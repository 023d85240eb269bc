/* The life and attributes of tmp nodes and their file systems. */
#include "fs/tmp/node.h"

#include <linux/magic.h>
#include <string.h>

#include "fs/saved/types.h"
#include "platform/base/alloc.h"

#define BLOCKS_PER_PAGE (PAGE_BYTES / 512)
#define ATIME_REFRESH_SECONDS (24L * 60 * 60)

struct page_quota disk_quota = { .limit = UINT64_MAX };

void tmp_fs_usage(struct superblock *sb, struct fs_usage *usage)
{
	const struct tmp_fs *fs = container_of(sb, struct tmp_fs, sb);
	uint64_t free_memory = charge_limit() - min(charge_used(), charge_limit());
	const struct page_quota *quota = fs->quota ?: &disk_quota;
	uint64_t free_quota = quota->limit - min(quota->used, quota->limit);
	/* Nodes take space besides the quota, so no file system shows as unused. */
	uint64_t node_pages = page_up(fs->node_count * BYTES_PER_FILE) / PAGE_BYTES;
	usage->blocks =
		quota != &disk_quota ? quota->limit : min(quota->limit, charge_limit() / PAGE_BYTES) + node_pages;
	usage->free_blocks = min(free_quota, free_memory / PAGE_BYTES);
	usage->free_files = min(free_memory / BYTES_PER_FILE, tmp_names_left());
	usage->files = usage->free_files + fs->node_count;
}

void tmp_fs_release(struct superblock *sb)
{
	struct tmp_fs *fs = container_of(sb, struct tmp_fs, sb);
	if (fs->lower)
		host_view_destroy(fs->lower);
	kfree(fs->lower);
	hash_destroy(&fs->entries);
	hash_destroy(&fs->by_origin);
	kfree(fs);
}

const struct superblock_ops tmpfs_ops = {
	.type = "tmpfs",
	.magic = TMPFS_MAGIC,
	.usage = tmp_fs_usage,
	.release = tmp_fs_release,
};

struct tmp_fs *tmp_fs_new(const struct superblock_ops *ops)
{
	struct tmp_fs *fs = kalloc(sizeof(*fs));
	if (!fs)
		return NULL;
	superblock_init(&fs->sb, ops);
	fs->quota = &disk_quota;
	fs->next_ino = 1;
	return fs;
}

int tmpfs_new(const struct inode_spec *root, struct inode **out)
{
	struct tmp_fs *fs = tmp_fs_new(&tmpfs_ops);
	if (!fs)
		return -ENOMEM;
	struct inode_spec spec = { .mode = S_IFDIR | (root->mode & ALLPERMS), .uid = root->uid, .gid = root->gid };
	int err = tmp_node_new(fs, &spec, out);
	if (err == 0) {
		fs->root = tmp_node_of(*out);
		fs->root->folder.parent_ino = fs->root->inode.ino;
	}
	superblock_unref(&fs->sb);
	return err;
}

static void set_kept(struct tmp_node *node, bool kept)
{
	struct tmp_fs *fs = tmp_fs_of(node);
	if (kept == list_linked(&node->kept_node) || node == fs->root)
		return;
	if (kept) {
		list_append(&fs->kept, &node->kept_node);
		inode_ref(&node->inode);
	} else {
		changes_walks_pass(node);
		list_remove(&node->kept_node);
		inode_unref(&node->inode);
	}
}

void tmp_node_keep(struct tmp_node *node)
{
	AUTO(inode) *held = inode_ref(&node->inode);
	set_kept(tmp_node_of(held), false);
	set_kept(node, true);
}

void (*on_next_tmp_change)(void);

void tmp_node_changed(struct tmp_node *node)
{
	node->inode.ctime = file_time_now();
	set_kept(node, (node->inode.nlink > 0 || node->names > 0) && tmp_fs_of(node)->root);
	if (on_next_tmp_change && node->inode.nlink > 0)
		TAKE(on_next_tmp_change)();
}

void tmp_node_written(struct tmp_node *node)
{
	node->modified = true;
	tmp_node_changed(node);
	node->inode.mtime = node->inode.ctime;
}

static bool is_after(struct file_time a, struct file_time b)
{
	return a.sec != b.sec ? a.sec > b.sec : a.nsec > b.nsec;
}

/* As Linux's relatime. A node that is only a cache would forget the time again, so it has noatime. */
void tmp_file_accessed(struct file *file)
{
	struct inode *inode = file->inode;
	const struct tmp_node *node = tmp_node_of(inode);
	if ((node->origin && !node->modified) || file->flags & O_NOATIME ||
	    path_mount_flags(&file->path) & MOUNT_READ_ONLY)
		return;
	struct file_time now = file_time_now();
	if (!is_after(inode->atime, inode->mtime) || !is_after(inode->atime, inode->ctime) ||
	    inode->atime.sec <= now.sec - ATIME_REFRESH_SECONDS)
		inode->atime = now;
}

static int tmp_readlink(struct inode *inode, char *buffer, size_t capacity)
{
	struct tmp_node *node = tmp_node_of(inode);
	int err = node->target ? 0 : origin_load_target(node);
	if (err < 0)
		return err;
	size_t length = strnlen(node->target, capacity);
	memcpy(buffer, node->target, length);
	return (int)length;
}

static int tmp_open(struct inode *inode, struct file *file)
{
	struct tmp_node *node = tmp_node_of(inode);
	file->ops = S_ISDIR(inode->mode) ? &tmp_folder_ops : &tmp_file_ops;
	return node->origin && !(file->flags & O_TRUNC) ? origin_check_readable(node) : 0;
}

/* Page faults fill holes without passing through this file system. */
static int tmp_refresh(struct inode *inode)
{
	const struct tmp_node *node = tmp_node_of(inode);
	if (S_ISREG(inode->mode) && node->pages)
		inode->blocks = node->pages->pages * BLOCKS_PER_PAGE;
	return 0;
}

static int tmp_setattr(struct inode *inode, const struct attr_change *change)
{
	struct tmp_node *node = tmp_node_of(inode);
	bool changes_exec = change->which & ATTR_MODE && (change->mode ^ inode->mode) & MODE_EXEC_BITS;
	if (changes_exec && S_ISREG(inode->mode) && node->seals & F_SEAL_EXEC)
		return -EPERM;
	int err = change->which & ATTR_SIZE ? tmp_resize(node, change->size) : 0;
	if (err < 0)
		return err;
	node->modified = true;
	tmp_node_changed(node);
	return inode_apply_attrs(inode, change);
}

/* What is still open lives on, unlinked. Every folder is emptied before any node goes. */
static void drop_kept_nodes(struct tmp_fs *fs)
{
	fs->root = NULL;
	list_for_each(&fs->kept, struct tmp_node, node, kept_node)
		if (S_ISDIR(node->inode.mode))
			tmp_folder_clear(node);
	list_for_each(&fs->kept, struct tmp_node, node, kept_node) {
		node->inode.nlink = 0;
		set_kept(node, false);
	}
}

/* An image may say that something holds them for longer than their file system, and so than its own quota. */
static void drop_pages(struct tmp_node *node)
{
	if (node->pages && node->pages->quota != &disk_quota)
		pageset_set_quota(node->pages, NULL);
	pageset_unref(node->pages);
}

static void tmp_release(struct inode *inode)
{
	struct tmp_node *node = tmp_node_of(inode);
	struct tmp_fs *fs = tmp_fs_of(node);
	if (S_ISDIR(inode->mode))
		tmp_folder_clear(node);
	else if (S_ISREG(inode->mode))
		drop_pages(node);
	else if (S_ISLNK(inode->mode))
		kfree(node->target);
	if (node == fs->root)
		drop_kept_nodes(fs);
	if (node->origin)
		origin_forget(node);
	tmp_free_xattrs(node);
	fs->node_count--;
	kfree(node);
}

static const struct inode_ops tmp_inode_ops = {
	.lookup = tmp_lookup,
	.create = tmp_create,
	.link = tmp_link,
	.remove = tmp_remove,
	.rename = tmp_rename,
	.readlink = tmp_readlink,
	.open = tmp_open,
	.refresh = tmp_refresh,
	.setattr = tmp_setattr,
	.get_xattr = tmp_get_xattr,
	.set_xattr = tmp_set_xattr,
	.list_xattrs = tmp_list_xattrs,
	.release = tmp_release,
	.saved = &saved_tmp_node,
};

struct tmp_node *tmp_node_new_bare(struct tmp_fs *fs, const struct inode_spec *spec)
{
	struct tmp_node *node = kalloc(sizeof(*node));
	if (!node)
		return NULL;
	inode_init(&node->inode, &fs->sb, &tmp_inode_ops, fs->next_ino++, spec);
	if (S_ISREG(spec->mode))
		node->seals = F_SEAL_SEAL;
	fs->node_count++;
	return node;
}

int tmp_node_new(struct tmp_fs *fs, const struct inode_spec *spec, struct inode **out)
{
	struct tmp_node *node = tmp_node_new_bare(fs, spec);
	if (!node)
		return -ENOSPC;
	AUTO(inode) *inode = &node->inode;
	if (S_ISDIR(spec->mode)) {
		inode->nlink = 2;
		inode->size = PAGE_BYTES;
	} else if (S_ISREG(spec->mode)) {
		node->pages = pageset_new(fs->quota);
		if (!node->pages)
			return -ENOSPC;
	} else if (S_ISLNK(spec->mode)) {
		node->target = kstrdup(spec->target);
		if (!node->target)
			return -ENOSPC;
		inode->size = (int64_t)strlen(spec->target);
	}
	*out = TAKE(inode);
	return 0;
}

int tmpfs_set_size(struct inode *root, uint64_t bytes)
{
	struct tmp_fs *fs = container_of(root->sb, struct tmp_fs, sb);
	if (bytes > INT64_MAX)
		return -EINVAL;
	fs->own_quota.limit = page_up(bytes) >> PAGE_BITS;
	if (bytes)
		fs->quota = &fs->own_quota;
	return 0;
}
