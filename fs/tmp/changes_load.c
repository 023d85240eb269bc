/* Fills a new file system from records: first the nodes, then the entries that join them. The host tree may have
 * changed since they were written, so each origin is looked up again and link counts are made anew. */
#include "fs/tmp/changes.h"
#include "platform/base/alloc.h"

struct loaded {
	struct hash_node by_serial;
	uint64_t serial;
	struct tmp_node *node; /* owns a reference */
	struct cursor entries;
	uint32_t nlink;
};

struct loader {
	struct tmp_fs *fs;
	struct loaded *nodes;
	size_t count;
	struct hash_table by_serial;
};

static size_t count_run(struct cursor records, uint32_t kind)
{
	size_t count = 0;
	for (struct cursor body; record_take_if(&records, kind, &body);)
		count++;
	return count;
}

static size_t count_nodes(struct cursor records)
{
	size_t count = 0;
	uint32_t kind;
	for (struct cursor body; record_take(&records, &kind, &body) && kind != RECORD_LAYER;)
		count += kind == RECORD_NODE;
	return count;
}

static bool host_has(struct tmp_node *folder, const char *name)
{
	struct statx status;
	AUTO(host_entry) *entry = NULL;
	return folder->origin && host_lookup(tmp_fs_of(folder)->lower, folder->origin, name, &status, &entry) == 0;
}

static struct tmp_entry *put_entry(struct tmp_node *folder, const char *name, struct tmp_node *node,
				   struct sighting seen)
{
	struct tmp_entry *entry = tmp_entry_put(folder, name, node, host_has(folder, name));
	if (!entry)
		return NULL;
	entry->seen = seen;
	entry->pinned = folder->origin && (seen.stamp || !node);
	tmp_node_keep(folder);
	if (node)
		tmp_node_keep(node);
	return entry;
}

/* Stands for a folder that the host no longer has, so that what was changed in it has a place. */
static int make_lost_folder(struct tmp_node *above, const char *name, struct inode **out)
{
	AUTO(host_entry) *origin = host_entry_new(tmp_fs_of(above)->lower, above->origin, name, &(struct host_id){ 0 });
	if (!origin)
		return -ENOMEM;
	origin->barren = true;
	struct tmp_entry *entry = tmp_entry_find(above, name);
	if (entry && entry->node && S_ISDIR(entry->node->inode.mode) && entry->node->origin) {
		*out = inode_ref(&entry->node->inode);
		return 0;
	}
	struct inode_spec spec = { .mode = above->inode.mode, .uid = above->inode.uid, .gid = above->inode.gid };
	AUTO(inode) *inode = NULL;
	int err = tmp_node_new(tmp_fs_of(above), &spec, &inode);
	if (err < 0)
		return err;
	origin_attach(tmp_node_of(inode), origin, &(struct statx){ 0 });
	if (!put_entry(above, name, tmp_node_of(inode), (struct sighting){ 0 }))
		return -ENOMEM;
	*out = TAKE(inode);
	return 0;
}

/* -ENOENT if the host has no file of that type there, unless it is a folder. */
static int find_origin(struct tmp_node *above, const char *name, uint32_t type, struct inode **out)
{
	AUTO(inode) *inode = NULL;
	int err = origin_lookup(above, name, &inode);
	if (err == -ENOMEM)
		return err;
	if (err == 0 && (inode->mode & S_IFMT) == type) {
		*out = TAKE(inode);
		return 0;
	}
	return S_ISDIR(type) ? make_lost_folder(above, name, out) : -ENOENT;
}

/* Follows the RECORD_ORIGINs, of which there is at least one, to the last name and its folder. */
static int find_origins_folder(struct tmp_fs *fs, struct cursor *records, struct inode **out, const char **last)
{
	size_t count = count_run(*records, RECORD_ORIGIN);
	AUTO_FREE const char **names = kalloc_array(count + 1, sizeof(*names));
	if (!names)
		return -ENOMEM;
	struct cursor body;
	for (size_t i = 0; i < count; i++)
		if (!record_take_if(records, RECORD_ORIGIN, &body) || !record_name(&body, &names[i]))
			return -EBADMSG;
	if (count == 0 || !fs->lower || !S_ISDIR(fs->root->inode.mode))
		return -EBADMSG;
	AUTO(inode) *folder = inode_ref(&fs->root->inode);
	while (--count > 0) {
		AUTO(inode) *above = TAKE(folder);
		int err = find_origin(tmp_node_of(above), names[count], S_IFDIR, &folder);
		if (err < 0)
			return err;
	}
	*out = TAKE(folder);
	*last = names[0];
	return 0;
}

static int make_node(struct tmp_fs *fs, const struct node_record *record, struct inode **out)
{
	uint32_t mode = record->mode;
	if (!S_ISREG(mode) && !S_ISDIR(mode) && !S_ISLNK(mode) && !S_ISFIFO(mode) && !S_ISSOCK(mode) &&
	    !S_ISCHR(mode) && !S_ISBLK(mode))
		return -EBADMSG;
	return tmp_node_new(fs, &(struct inode_spec){ .mode = mode, .rdev = record->rdev, .target = "." }, out);
}

/* Leaves `*out` alone for a node that was nothing but its origin, if that is gone. */
static int revive_node(struct tmp_fs *fs, const struct node_record *record, struct cursor *records, struct inode **out)
{
	AUTO(inode) *folder = NULL;
	AUTO(inode) *inode = NULL;
	const char *name = NULL;
	int err = find_origins_folder(fs, records, &folder, &name)
			  ?: find_origin(tmp_node_of(folder), name, record->mode & S_IFMT, &inode);
	/* The host may have linked two files that were apart. */
	if (err == 0 && !tmp_node_of(inode)->serial)
		*out = TAKE(inode);
	if (*out || (err < 0 && err != -ENOENT))
		return err;
	if (!(record->flags & NODE_OWNS_DATA))
		return 0;
	err = make_node(fs, record, out);
	if (err < 0 || record->flags & NODE_LEFT_ORIGIN)
		return err;
	return put_entry(tmp_node_of(folder), name, tmp_node_of(*out), record->seen) ? 0 : -ENOMEM;
}

static int load_target(struct tmp_node *link, struct cursor *records)
{
	struct cursor body;
	const char *target;
	if (!record_take_if(records, RECORD_TARGET, &body) || !cursor_string(&body, &target) || !target[0] ||
	    strlen(target) >= PATH_MAX)
		return -EBADMSG;
	kfree(link->target);
	link->target = kstrdup(target);
	link->inode.size = (int64_t)strlen(target);
	return link->target ? 0 : -ENOMEM;
}

static int load_data(struct tmp_node *file, uint64_t size, struct cursor *records)
{
	int err = size > INT64_MAX ? -EBADMSG : file->pages ? 0 : origin_copy_up(file, 0);
	for (struct cursor body; err == 0 && record_take_if(records, RECORD_DATA, &body);) {
		uint64_t offset;
		if (!cursor_read(&body, &offset, sizeof(offset)) || offset > (uint64_t)INT64_MAX - body.left)
			return -EBADMSG;
		struct iter from = iter_of_buffer((void *)body.pos, body.left);
		if (body.left && pageset_write(file->pages, offset, &from) != (int64_t)body.left)
			return -ENOSPC;
	}
	if (err < 0)
		return err;
	pageset_resize(file->pages, size);
	file->inode.size = (int64_t)size;
	return 0;
}

static int load_xattrs(struct inode *inode, struct cursor *records)
{
	int err = 0;
	for (struct cursor body; err == 0 && record_take_if(records, RECORD_XATTR, &body);) {
		const char *name;
		if (!cursor_string(&body, &name) || strlen(name) > XATTR_NAME_MAX || body.left > XATTR_SIZE_MAX)
			return -EBADMSG;
		err = tmp_set_xattr(inode, name, body.pos, body.left, 0);
	}
	return err;
}

static struct file_time time_of(int64_t sec, uint32_t nsec)
{
	return (struct file_time){ sec, nsec % SECOND };
}

/* A node that was only moved, or had entries changed, goes on with the mode and owner that the host gives it. */
static void load_attributes(struct tmp_node *node, const struct node_record *record)
{
	struct inode *inode = &node->inode;
	node->modified = record->flags & NODE_MODIFIED;
	node->left_origin = record->flags & NODE_LEFT_ORIGIN;
	node->seen = record->seen;
	if (node->modified || !node->origin || node->origin->barren) {
		inode->mode = record->mode & (S_IFMT | ALLPERMS);
		inode->uid = record->uid;
		inode->gid = record->gid;
	}
	inode->atime = time_of(record->atime, record->atime_nsec);
	inode->mtime = time_of(record->mtime, record->mtime_nsec);
	inode->ctime = time_of(record->ctime, record->ctime_nsec);
}

static int load_contents(struct tmp_node *node, const struct node_record *record, struct cursor *records)
{
	int err = load_xattrs(&node->inode, records);
	if (err < 0 || !(record->flags & NODE_OWNS_DATA))
		return err;
	if (S_ISLNK(record->mode))
		return load_target(node, records);
	return S_ISREG(record->mode) ? load_data(node, record->size, records) : 0;
}

static int load_node(struct loader *loader, struct cursor body, struct cursor records)
{
	struct node_record record;
	if (!cursor_read(&body, &record, sizeof(record)))
		return -EBADMSG;
	struct inode *inode = loader->count ? NULL : inode_ref(&loader->fs->root->inode);
	int err = inode				   ? 0
		  : record.flags & NODE_HAS_ORIGIN ? revive_node(loader->fs, &record, &records, &inode)
						   : make_node(loader->fs, &record, &inode);
	if (!inode)
		return err;
	struct tmp_node *node = tmp_node_of(inode);
	struct loaded *loaded = &loader->nodes[loader->count++];
	*loaded = (struct loaded){ .serial = record.serial, .node = node, .nlink = record.nlink };
	hash_insert(&loader->by_serial, &loaded->by_serial, hash_pair(record.serial, 0));
	node->serial = UINT64_MAX; /* only marks it as loaded */
	if (err == 0)
		err = (inode->mode ^ record.mode) & S_IFMT ? -ESTALE : load_contents(node, &record, &records);
	if (err == 0)
		load_attributes(node, &record);
	loaded->entries = records;
	return err;
}

static struct tmp_node *find_node(const struct loader *loader, uint64_t serial)
{
	for (struct hash_node *at = NULL; (at = hash_find(&loader->by_serial, hash_pair(serial, 0), at));)
		if (container_of(at, struct loaded, by_serial)->serial == serial)
			return container_of(at, struct loaded, by_serial)->node;
	return NULL;
}

/* A guest that ran during the writing may have left a folder in two places. */
static bool may_be_named(const struct tmp_node *node)
{
	if (!node || node == tmp_fs_of(node)->root)
		return false;
	return !S_ISDIR(node->inode.mode) || !node->folder.place || (node->origin && node->origin->barren);
}

static int load_entries(const struct loader *loader, struct tmp_node *folder, struct cursor records)
{
	for (struct cursor body; record_take_if(&records, RECORD_ENTRY, &body);) {
		struct entry_record record;
		const char *name;
		if (!cursor_read(&body, &record, sizeof(record)) || !record_name(&body, &name))
			return -EBADMSG;
		struct tmp_node *node = record.serial ? find_node(loader, record.serial) : NULL;
		if (record.serial ? !may_be_named(node) : !folder->origin)
			continue;
		struct tmp_entry *lost = node && S_ISDIR(node->inode.mode) ? node->folder.place : NULL;
		if (lost && !put_entry(lost->folder, lost->name, NULL, lost->seen))
			return -ENOMEM;
		if (!put_entry(folder, name, node, record.seen))
			return -ENOMEM;
	}
	return 0;
}

static void count_links(const struct loaded *loaded)
{
	struct tmp_node *node = loaded->node;
	node->inode.nlink = node->names + (node->origin && !node->left_origin);
	/* Not all the names of these are in sight. */
	if (S_ISDIR(node->inode.mode) || node->linked_on_host)
		node->inode.nlink = max(max(node->inode.nlink, loaded->nlink), 1U);
	if (node->inode.nlink)
		tmp_node_keep(node);
}

static int load(struct loader *loader, struct cursor records)
{
	int err = 0;
	uint32_t kind;
	for (struct cursor body; err == 0 && record_take(&records, &kind, &body) && kind != RECORD_LAYER;)
		if (kind == RECORD_NODE)
			err = load_node(loader, body, records);
	for (const struct loaded *at = loader->nodes; err == 0 && at < loader->nodes + loader->count; at++)
		if (S_ISDIR(at->node->inode.mode))
			err = load_entries(loader, at->node, at->entries);
	for (size_t i = 0; err == 0 && i < loader->count; i++)
		count_links(&loader->nodes[i]);
	return err;
}

int changes_load(struct inode *root, struct cursor records)
{
	struct loader loader = { tmp_fs_of(tmp_node_of(root)),
				 .nodes = kalloc_array(count_nodes(records) + 1, sizeof(struct loaded)) };
	int err = loader.nodes ? load(&loader, records) : -ENOMEM;
	for (size_t i = 0; i < loader.count; i++) {
		loader.nodes[i].node->serial = 0;
		inode_unref(&loader.nodes[i].node->inode);
	}
	hash_destroy(&loader.by_serial);
	kfree(loader.nodes);
	return err;
}
