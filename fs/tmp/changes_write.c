/* Writes the kept nodes of a file system as records. Each step sets the one that follows it. */
#include "fs/mount_tree.h"
#include "fs/tmp/changes.h"
#include "platform/base/random.h"

static struct list walks;
static uint64_t last_serial;

static int write_next_node(struct changes_walk *walk);

void changes_set_number(struct inode *root, uint32_t number)
{
	tmp_fs_of(tmp_node_of(root))->number = number;
}

struct inode *changes_find_root(uint32_t *number)
{
	const struct tmp_fs *found = NULL;
	list_for_each(&all_mounts, struct mount, mount, node) {
		const struct inode *inode = mount->root->inode;
		if (inode->sb->ops->release != tmp_fs_release)
			continue;
		const struct tmp_fs *fs = container_of(inode->sb, struct tmp_fs, sb);
		if (fs->root && fs->number >= *number && (!found || fs->number < found->number))
			found = fs;
	}
	if (!found)
		return NULL;
	*number = found->number;
	return &found->root->inode;
}

void changes_walks_pass(struct tmp_node *node)
{
	list_for_each(&walks, struct changes_walk, walk, all_node)
		if (walk->next == node)
			walk->next = list_next(&tmp_fs_of(node)->kept, node, kept_node);
}

bool changes_walk_advance(struct changes_walk *walk)
{
	struct tmp_node *root = tmp_node_of(walk->root), *former = walk->node;
	struct list *kept = &tmp_fs_of(root)->kept;
	/* The list may have grown at its end. */
	if (former == root)
		walk->next = list_first(kept, struct tmp_node, kept_node);
	else if (former && !walk->next && list_linked(&former->kept_node))
		walk->next = list_next(kept, former, kept_node);
	walk->node = former ? walk->next : root;
	walk->position = walk->digest = 0;
	if (walk->node) {
		inode_ref(&walk->node->inode);
		walk->next = former ? list_next(kept, walk->node, kept_node) : NULL;
	}
	if (former)
		inode_unref(&former->inode);
	return walk->node != NULL;
}

struct tmp_entry *changes_walk_entry(struct changes_walk *walk)
{
	struct tree_node *at = tree_at_least(&walk->node->folder.entries, walk->position);
	if (at)
		walk->position = at->key + 1;
	return tree_entry(at, struct tmp_entry, by_position);
}

uint8_t *record_put(uint8_t *out, uint32_t kind, const void *head, size_t head_length, const void *tail,
		    size_t tail_length)
{
	struct record_header header = { kind, (uint32_t)(head_length + tail_length) };
	out = mempcpy(mempcpy(out, &header, sizeof(header)), head, head_length);
	return tail ? mempcpy(out, tail, tail_length) : out + tail_length;
}

static void put_string(struct changes_walk *walk, uint32_t kind, const char *string)
{
	walk->out = record_put(walk->out, kind, string, strlen(string) + 1, NULL, 0);
}

static uint64_t serial_of(struct tmp_node *node)
{
	if (!node->serial)
		node->serial = ++last_serial;
	return node->serial;
}

static int write_entry(struct changes_walk *walk)
{
	const struct tmp_entry *entry = changes_walk_entry(walk);
	if (!entry)
		return write_next_node(walk);
	struct entry_record record = { entry->node ? serial_of(entry->node) : 0, entry->seen };
	walk->out = record_put(walk->out, RECORD_ENTRY, &record, sizeof(record), entry->name, strlen(entry->name) + 1);
	return 0;
}

/* Moves `position` to the next page that has data, and returns how many bytes of data are there. */
static size_t find_data(struct changes_walk *walk)
{
	const struct pageset *pages = walk->node->pages;
	int64_t start = pageset_seek(pages, walk->position, true);
	if (start < 0)
		return 0;
	walk->position = (uint64_t)start;
	size_t length = PAGE_BYTES;
	while (length < RECORD_DATA_MAX &&
	       pageset_seek(pages, walk->position + length, true) == start + (int64_t)length)
		length += PAGE_BYTES;
	return min(length, pages->size - walk->position);
}

static int read_data(struct changes_walk *walk, uint8_t *to, size_t length)
{
	struct iter iter = iter_of_buffer(to, length);
	int64_t done = pageset_read(walk->node->pages, walk->position, &iter);
	walk->position += page_up(length);
	return (int)min(done, 0);
}

static int write_data(struct changes_walk *walk)
{
	size_t length = find_data(walk);
	if (!length)
		return write_next_node(walk);
	walk->out = record_put(walk->out, RECORD_DATA, &walk->position, sizeof(walk->position), NULL, length);
	return read_data(walk, walk->out - length, length);
}

/* The room for a record serves as the buffer. */
static int write_digest(struct changes_walk *walk)
{
	size_t length = find_data(walk);
	uint64_t start = walk->position;
	if (!length) {
		walk->out = record_put(walk->out, RECORD_DIGEST, &walk->digest, sizeof(walk->digest), NULL, 0);
		walk->step = write_next_node;
		return 0;
	}
	memset(walk->out + length, 0, page_up(length) - length);
	int err = read_data(walk, walk->out, length);
	for (size_t done = 0; done < length; done += PAGE_BYTES)
		walk->digest = digest_add(walk->digest, walk->digest_key, start + done, walk->out + done);
	return err;
}

static int write_contents(struct changes_walk *walk)
{
	uint32_t mode = walk->node->inode.mode;
	bool owns_data = walk->flags & NODE_OWNS_DATA;
	walk->position = 0;
	walk->step = write_next_node;
	if (S_ISDIR(mode))
		walk->step = write_entry;
	else if (S_ISREG(mode) && owns_data)
		walk->step = walk->options.digests_only ? write_digest : write_data;
	else if (S_ISLNK(mode) && owns_data)
		put_string(walk, RECORD_TARGET, walk->node->target);
	return 0;
}

static int write_xattr(struct changes_walk *walk)
{
	size_t length;
	const char *name = tmp_xattr_at(walk->node, walk->position++, &length);
	if (!name)
		return write_contents(walk);
	walk->out = record_put(walk->out, RECORD_XATTR, name, length, NULL, 0);
	return 0;
}

static int write_origin(struct changes_walk *walk)
{
	AUTO(host_entry) *origin = TAKE(walk->origin);
	if (!origin || !origin->parent) {
		walk->step = write_xattr;
		return write_xattr(walk);
	}
	put_string(walk, RECORD_ORIGIN, origin->trail.name);
	walk->origin = host_entry_ref(origin->parent);
	return 0;
}

static uint32_t flags_of(const struct tmp_node *node)
{
	uint32_t mode = node->inode.mode;
	bool owns_data = S_ISREG(mode) ? node->pages != NULL : S_ISLNK(mode) ? node->target != NULL : !node->origin;
	uint32_t flags = (owns_data ? NODE_OWNS_DATA : 0) | (node->modified ? NODE_MODIFIED : 0);
	if (!node->origin || (owns_data && node->left_origin && !node->linked_on_host))
		return flags;
	return flags | NODE_HAS_ORIGIN | (node->left_origin ? NODE_LEFT_ORIGIN : 0) |
	       (node->linked_on_host ? NODE_LINKED_ON_HOST : 0);
}

static int write_next_node(struct changes_walk *walk)
{
	if (!changes_walk_advance(walk))
		return WALK_DONE;
	struct tmp_node *node = walk->node;
	const struct inode *inode = &node->inode;
	walk->flags = flags_of(node);
	struct node_record record = {
		.serial = serial_of(node),
		.flags = walk->flags,
		.mode = inode->mode,
		.uid = inode->uid,
		.gid = inode->gid,
		.nlink = inode->nlink,
		.atime = inode->atime.sec,
		.atime_nsec = inode->atime.nsec,
		.mtime = inode->mtime.sec,
		.mtime_nsec = inode->mtime.nsec,
		.ctime = inode->ctime.sec,
		.ctime_nsec = inode->ctime.nsec,
		.size = (uint64_t)inode->size,
		.rdev = inode->rdev,
	};
	if (walk->flags & NODE_HAS_ORIGIN) {
		record.host_ino = node->origin->id.ino;
		record.seen = node->seen;
		walk->origin = host_entry_ref(node->origin);
	}
	walk->out = record_put(walk->out, RECORD_NODE, &record, sizeof(record), NULL, 0);
	walk->step = write_origin;
	return 0;
}

static int write_layer(struct changes_walk *walk)
{
	struct layer_record record = { .number = tmp_fs_of(tmp_node_of(walk->root))->number,
				       .digest_key = walk->digest_key };
	walk->out = record_put(walk->out, RECORD_LAYER, &record, sizeof(record), NULL, 0);
	walk->step = write_next_node;
	return 0;
}

void changes_walk_start(struct changes_walk *walk, struct inode *root, struct changes_options options)
{
	options.settles &= tmp_fs_of(tmp_node_of(root))->lower != NULL;
	*walk = (struct changes_walk){
		.options = options,
		.root = inode_ref(root),
		.digest_key = options.digests_only ? random_u64() : 0,
		.step = options.settles ? settle_next_node : write_layer,
	};
	list_append(&walks, &walk->all_node);
}

int changes_walk_step(struct changes_walk *walk)
{
	int result = walk->step(walk);
	if (result != WALK_DONE || !walk->options.settles)
		return result;
	walk->options.settles = false;
	return write_layer(walk);
}

void changes_walk_stop(struct changes_walk *walk)
{
	list_remove(&walk->all_node);
	host_entry_unref(TAKE(walk->origin));
	if (walk->node)
		inode_unref(&TAKE(walk->node)->inode);
	inode_unref(TAKE(walk->root));
}
