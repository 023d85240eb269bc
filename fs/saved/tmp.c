/* Saves tmp and overlay file systems: the nodes that are kept or in use. What an origin still holds is only named. */
#include <string.h>

#include "fs/saved/host.h"
#include "fs/tmp/node.h"
#include "platform/base/alloc.h"

/* Leaves room below for as many entries again. */
#define MOST_ENTRIES_ADDED (ORIGIN_POSITION / 2)

enum saved_quota {
	QUOTA_NONE,
	QUOTA_DISK,
	QUOTA_OWN,
};

/* File systems. */

static void fs_save(void *object)
{
	const struct tmp_fs *fs = object;
	save_uint("next-inode", fs->next_ino);
	save_uint("number", fs->number);
	save_uint("quota", fs->quota == &disk_quota ? QUOTA_DISK : fs->quota ? QUOTA_OWN : QUOTA_NONE);
	save_uint("page-limit", fs->own_quota.limit);
	save_host_entry("lower", fs->lower ? fs->lower->root : NULL);
	save_inode_link("root", fs->root ? &fs->root->inode : NULL);
	list_for_each(&fs->kept, struct tmp_node, node, kept_node)
		save_inode_link("kept", &node->inode);
}

static void *fs_create(const struct record *record)
{
	bool is_overlay = load_field(record, "lower");
	struct tmp_fs *fs = load_allocated(tmp_fs_new(is_overlay ? &overlay_ops : &tmpfs_ops));
	struct page_quota *quotas[] = { [QUOTA_NONE] = NULL, [QUOTA_DISK] = &disk_quota, [QUOTA_OWN] = &fs->own_quota };
	fs->quota = quotas[load_uint(record, "quota", QUOTA_OWN)];
	fs->number = load_uint(record, "number", UINT32_MAX - 1);
	fs->own_quota.limit = load_uint(record, "page-limit", UINT64_MAX);
	if (is_overlay) {
		fs->lower = load_allocated(kalloc(sizeof(*fs->lower)));
		load_host_view(record, "lower", false, fs->lower);
	}
	return fs;
}

static void fs_link(const struct record *record, void *object)
{
	struct tmp_fs *fs = object;
	fs->next_ino = load_uint(record, "next-inode", UINT64_MAX);
	LOAD_CHECK(fs->root || list_empty(&fs->kept));
}

static void fs_release(void *object)
{
	superblock_unref(&((struct tmp_fs *)object)->sb);
}

SAVED_TYPE(saved_tmp_fs, .name = "tmp-fs", .save = fs_save, .create = fs_create, .link = fs_link,
	   .release = fs_release);

struct inode *load_overlay_root(const struct record *record, const char *name)
{
	if (!load_field(record, name))
		return NULL;
	struct inode *inode = load_object(record, name, "inode");
	/* A project that is mounted in another way has no changes to tell of. */
	if (inode->ops->saved != &saved_tmp_node)
		return NULL;
	const struct tmp_node *node = tmp_node_of(inode);
	LOAD_CHECK(node == tmp_fs_of(node)->root);
	return inode;
}

/* Saving nodes. */

static const struct saved_member node_members[] = {
	SAVED_NUMBER("modified", struct tmp_node, modified),
	SAVED_NUMBER("left-origin", struct tmp_node, left_origin),
	SAVED_NUMBER("seen", struct tmp_node, seen.stamp),
	SAVED_NUMBER("seen-at", struct tmp_node, seen.time),
	{ 0 },
};

static const struct saved_member entry_members[] = {
	SAVED_NUMBER("pinned", struct tmp_entry, pinned),
	SAVED_NUMBER("seen", struct tmp_entry, seen.stamp),
	SAVED_NUMBER("seen-at", struct tmp_entry, seen.time),
	{ 0 },
};

static bool reads_from_origin(const struct tmp_node *node)
{
	return S_ISREG(node->inode.mode) ? !node->pages : S_ISLNK(node->inode.mode) && !node->target;
}

/* The host may have changed the tree while the sandbox ran. An image that could never be restored is not made. */
static void save_origin(struct tmp_node *node)
{
	char buffer[PATH_MAX];
	struct statx status = { 0 };
	int err = node->origin->id.dev ? host_entry_stat(tmp_fs_of(node)->lower, node->origin, &status) : -ENOENT;
	struct host_id id = host_id_of(&status);
	bool is_lost = err < 0 || (status.stx_mode ^ node->inode.mode) & S_IFMT;
	bool is_replaced = node->inode.opens && !host_id_equal(&id, &node->origin->id);
	bool matters = node->inode.opens || list_linked(&node->kept_node);
	if (matters && reads_from_origin(node) && (is_lost || is_replaced))
		save_refuse("%s is open or was changed in the sandbox, and the host has %s it",
			    trail_path(&node->origin->trail, buffer, sizeof(buffer)), is_lost ? "removed" : "replaced");
	save_host_entry("origin", node->origin);
	if (is_lost)
		save_uint("origin-lost", true);
	else if (matters && !S_ISDIR(node->inode.mode))
		save_host_stamp(&status);
}

static void save_folder(const struct tmp_node *node)
{
	const struct tmp_folder *folder = &node->folder;
	save_uint("ever-added", folder->ever_added);
	save_uint("parent-inode", folder->parent_ino);
	/* Positions in an open folder are indexes into it, and the host may list in another order next time. */
	save_listing(node->inode.opens ? folder->listing : NULL);
	for (struct tree_node *at = tree_at_least(&folder->entries, 0); at; at = tree_next(at)) {
		const struct tmp_entry *entry = container_of(at, struct tmp_entry, by_position);
		save_begin("entry");
		save_string("name", entry->name);
		save_int("position", (int64_t)at->key - ORIGIN_POSITION);
		save_members(entry_members, entry);
		save_inode_link("node", entry->node ? &entry->node->inode : NULL);
		save_end();
	}
}

static void node_save(void *inode)
{
	struct tmp_node *node = tmp_node_of(inode);
	const struct tmp_fs *fs = tmp_fs_of(node);
	save_needed("fs", &saved_tmp_fs, fs);
	save_inode_common(inode);
	save_members(node_members, node);
	if (node == fs->root)
		save_uint("is-root", true);
	save_uint("kept", list_linked(&node->kept_node));
	if (node->origin)
		save_origin(node);
	if (S_ISREG(node->inode.mode)) {
		save_needed("pages", &saved_pageset, node->pages);
		save_uint("seals", node->seals);
	} else if (S_ISLNK(node->inode.mode)) {
		save_string("target", node->target);
	} else if (S_ISDIR(node->inode.mode)) {
		save_folder(node);
	}
	list_for_each(&node->xattrs, struct xattr, xattr, node) {
		save_begin("xattr");
		save_string("name", xattr->name);
		save_bytes("value", xattr->name + xattr->name_size, xattr->length);
		save_end();
	}
}

/* Loading nodes. */

static bool is_file_type(uint32_t type)
{
	return S_ISREG(type) || S_ISDIR(type) || S_ISLNK(type) || S_ISCHR(type) || S_ISBLK(type) || S_ISFIFO(type) ||
	       S_ISSOCK(type);
}

static struct tmp_node *load_bare_node(const struct record *record, struct tmp_fs *fs)
{
	struct inode_spec spec = { .mode = load_inode_type(record) };
	LOAD_CHECK(is_file_type(spec.mode));
	struct tmp_node *node = load_allocated(tmp_node_new_bare(fs, &spec));
	load_inode_attributes(record, &node->inode);
	return node;
}

/* An origin that was lost only tells where the node came from. Nothing may be read from it. */
static void load_origin(const struct record *record, struct tmp_node *node)
{
	const struct found_entry *found = load_host_entry(record, "origin", tmp_fs_of(node)->lower);
	uint32_t type = node->inode.mode & S_IFMT;
	if (!found)
		return;
	if (!load_uint(record, "origin-lost", true))
		load_check_unchanged(record, found, type);
	else if (found->error ? reads_from_origin(node) : (found->status.stx_mode & S_IFMT) != type)
		return;
	origin_attach(node, found->entry, &found->status);
}

static void load_data(const struct record *record, struct tmp_node *node)
{
	node->pages = pageset_ref(load_optional(record, "pages", "pageset"));
	load_origin(record, node);
	if (!node->pages && node->origin)
		return;
	node->pages = node->pages ?: load_allocated(pageset_new(NULL));
	LOAD_CHECK(!node->pages->quota);
	pageset_set_quota(node->pages, tmp_fs_of(node)->quota);
	node->inode.size = (int64_t)node->pages->size;
	node->seals = load_uint(record, "seals", UINT32_MAX);
}

static void load_target(const struct record *record, struct tmp_node *node)
{
	const char *target = load_string(record, "target", PATH_MAX - 1);
	node->target = target ? load_allocated(kstrdup(target)) : NULL;
	load_origin(record, node);
	if (!node->target && !node->origin)
		node->target = load_allocated(kstrdup(""));
}

static void load_folder(const struct record *record, struct tmp_node *node)
{
	node->folder.ever_added = load_uint(record, "ever-added", MOST_ENTRIES_ADDED);
	node->folder.parent_ino = load_uint(record, "parent-inode", UINT64_MAX);
	node->folder.listing = load_listing(record);
	load_origin(record, node);
}

static void load_xattr(const struct record *group, struct tmp_node *node)
{
	size_t length = 0;
	const char *name = load_string(group, "name", XATTR_NAME_MAX);
	const void *value = load_bytes(group, "value", XATTR_SIZE_MAX, &length);
	LOAD_CHECK(name && value);
	load_must(tmp_add_xattr(node, name, value, length, NULL));
}

static void *node_create(const struct record *record)
{
	struct tmp_fs *fs = load_object(record, "fs", "tmp-fs");
	struct tmp_node *node = load_bare_node(record, fs);
	load_members(record, node_members, node);
	if (S_ISREG(node->inode.mode))
		load_data(record, node);
	else if (S_ISLNK(node->inode.mode))
		load_target(record, node);
	else if (S_ISDIR(node->inode.mode))
		load_folder(record, node);
	else
		load_origin(record, node);
	load_each(record, "xattr", group)
		load_xattr(group, node);
	if (load_uint(record, "is-root", true)) {
		LOAD_CHECK(!fs->root && (fs->lower ? node->origin == fs->lower->root : S_ISDIR(node->inode.mode)));
		fs->root = node;
	}
	if (load_uint(record, "kept", true))
		tmp_node_keep(node);
	return &node->inode;
}

/* An entry holds no reference, so both of its ends must be held by the file system. */
static void hold(struct tmp_node *node)
{
	LOAD_CHECK(tmp_fs_of(node)->root);
	if (!list_linked(&node->kept_node))
		tmp_node_keep(node);
}

static void load_entry(const struct record *group, struct tmp_node *folder)
{
	const char *name = load_name(group, "name");
	int64_t added = (int64_t)folder->folder.ever_added, position = load_int(group, "position", -added, added);
	LOAD_CHECK(folder->inode.nlink && !tmp_entry_find(folder, name));
	struct tmp_entry *entry = load_allocated(tmp_entry_new(folder, name, ORIGIN_POSITION + position));
	load_members(group, entry_members, entry);
	hold(folder);
	if (!load_field(group, "node"))
		return;
	struct tmp_node *node = tmp_node_of(load_inode_of(group, "node", &saved_tmp_node));
	LOAD_CHECK(node->inode.sb == folder->inode.sb && node != tmp_fs_of(node)->root);
	LOAD_CHECK(!S_ISDIR(node->inode.mode) || !node->names);
	hold(node);
	tmp_entry_point(entry, node);
}

static void node_link(const struct record *record, void *inode)
{
	struct tmp_node *node = tmp_node_of(inode);
	if (S_ISDIR(node->inode.mode))
		load_each(record, "entry", group)
			load_entry(group, node);
}

SAVED_INODE_TYPE(saved_tmp_node, "tmp-node", .save = node_save, .create = node_create, .link = node_link);

struct inode *load_nameless_file(const struct record *record, struct pageset **pages)
{
	LOAD_CHECK(load_inode_type(record) == S_IFREG);
	struct tmp_fs *fs = load_allocated(tmp_fs_new(&tmpfs_ops));
	struct tmp_node *node = load_bare_node(record, fs);
	/* It took none of the disk limit before. */
	fs->quota = NULL;
	superblock_unref(&fs->sb);
	node->inode.nlink = 0;
	node->pages = *pages = load_allocated(pageset_new(NULL));
	pageset_resize(node->pages, (uint64_t)node->inode.size);
	return &node->inode;
}
