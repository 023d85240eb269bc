/* The nodes of shared file systems: finding them, and their attributes. */
#include "fs/host/shared.h"

#include <linux/magic.h>
#include <string.h>
#include <sys/statfs.h>

#include "fs/host/descriptors.h"
#include "fs/saved/types.h"
#include "platform/base/alloc.h"
#include "platform/base/host.h"

#define NO_ID UINT32_MAX

static const struct inode_ops shared_inode_ops;

bool inode_is_shared(const struct inode *inode)
{
	return inode->ops == &shared_inode_ops;
}

int shared_place(struct shared_fs *fs, struct host_entry *folder, const char *name, struct change_place *out)
{
	if (fs->read_only || (folder && folder->barren))
		return -EROFS;
	out->place = (struct host_place){ .tree = fs->view.tree.index, .dir_fd = -1, .dir_path = "", .name = name };
	if (!folder)
		return 0;
	out->place.dir_path = host_entry_path(folder, out->path, sizeof(out->path));
	if (!out->place.dir_path)
		return -ENAMETOOLONG;
	out->place.dir_fd = host_folder_fd(&fs->view, folder);
	return min(out->place.dir_fd, 0);
}

static bool is_node(const struct shared_node *node, const struct statx *status)
{
	struct host_id id = host_id_of(status);
	return host_id_equal(&id, &node->entry->id) && (status->stx_mode & S_IFMT) == (node->inode.mode & S_IFMT);
}

static int stat_by_name(struct shared_node *node, struct host_entry *entry, struct statx *status)
{
	int err = host_entry_stat(&shared_fs_of(node)->view, entry, status);
	return err == 0 && !is_node(node, status) ? -ENOENT : err;
}

int shared_locate(struct shared_node *node, struct statx *status)
{
	int err = stat_by_name(node, node->entry, status);
	if (err != -ENOENT || !node->other_entry)
		return err;
	err = stat_by_name(node, node->other_entry, status);
	if (err == 0) {
		host_entry_unref(node->entry);
		node->entry = TAKE(node->other_entry);
	}
	return err;
}

int shared_own_place(struct shared_node *node, struct change_place *out)
{
	struct shared_fs *fs = shared_fs_of(node);
	struct statx status;
	int err = shared_locate(node, &status);
	if (err < 0)
		return err;
	struct host_entry *entry = node->entry;
	if (entry->barren)
		return -EROFS;
	if (entry->parent)
		return shared_place(fs, entry->parent, entry->trail.name, out);
	return shared_place(fs, S_ISDIR(node->inode.mode) ? entry : NULL, ".", out);
}

static bool is_at(const struct host_entry *entry, const struct host_entry *folder, const char *name)
{
	return entry->parent == folder && strcmp(entry->trail.name, name) == 0;
}

void shared_seen_at(struct shared_node *node, struct host_entry *entry)
{
	if (is_at(node->entry, entry->parent, entry->trail.name)) {
		host_entry_unref(entry);
		return;
	}
	host_entry_unref(node->other_entry);
	node->other_entry = node->entry;
	node->entry = entry;
}

static void take_attributes(struct shared_node *node, const struct statx *status)
{
	struct inode *inode = &node->inode;
	if (node->detached) {
		inode->size = (int64_t)status->stx_size;
		inode->blocks = status->stx_blocks;
	} else {
		host_view_fill(&shared_fs_of(node)->view, status, inode);
	}
}

/* A folder that shows in another place is another node, since its entries name their parents. */
static struct shared_node *find_node(const struct shared_fs *fs, const struct host_entry *entry,
				     const struct statx *status)
{
	uint64_t hash = hash_pair(entry->id.dev, entry->id.ino);
	for (struct hash_node *found = NULL; (found = hash_find(&fs->nodes, hash, found));) {
		struct shared_node *node = container_of(found, struct shared_node, by_id);
		if (is_node(node, status) && node->inode.nlink &&
		    (!S_ISDIR(status->stx_mode) || is_at(node->entry, entry->parent, entry->trail.name)))
			return node;
	}
	return NULL;
}

int shared_node_new(struct shared_fs *fs, struct host_entry *entry, const struct statx *status, struct inode **out)
{
	struct shared_node *node = kalloc(sizeof(*node));
	if (!node)
		return -ENOMEM;
	inode_init(&node->inode, &fs->sb, &shared_inode_ops, 0, &(struct inode_spec){ .mode = status->stx_mode });
	node->entry = host_entry_ref(entry);
	take_attributes(node, status);
	hash_insert(&fs->nodes, &node->by_id, hash_pair(entry->id.dev, entry->id.ino));
	*out = &node->inode;
	return 0;
}

int shared_lookup(struct inode *dir, const char *name, struct inode **out)
{
	struct shared_node *folder = shared_node_of(dir);
	struct shared_fs *fs = shared_fs_of(folder);
	struct statx status;
	AUTO(host_entry) *entry = NULL;
	int err = host_lookup(&fs->view, folder->entry, name, &status, &entry);
	if (err < 0)
		return err;
	struct shared_node *node = find_node(fs, entry, &status);
	if (!node)
		return shared_node_new(fs, entry, &status, out);
	shared_seen_at(node, TAKE(entry));
	take_attributes(node, &status);
	*out = inode_ref(&node->inode);
	return 0;
}

/* Checking that a name is still absent would cost as much as the lookup that follows a "no". */
static bool shared_revalidate(struct inode *dir, const char *name, struct inode *found)
{
	AUTO(inode) *now = NULL;
	int err = found ? shared_lookup(dir, name, &now) : -ENOENT;
	return err == 0 && now == found;
}

static int open_descriptor(const struct shared_node *node)
{
	for (int use = 0; use < DESCRIPTOR_USES; use++)
		if (node->descriptors[use])
			return node->descriptors[use]->fd;
	return node->entry->fd;
}

/* A file that is out of reach keeps the attributes that it was last seen with. */
int shared_refresh(struct inode *inode)
{
	struct shared_node *node = shared_node_of(inode);
	struct statx status;
	int fd = open_descriptor(node);
	if ((fd >= 0 ? host_stat(fd, "", &status) : shared_locate(node, &status)) == 0)
		take_attributes(node, &status);
	return 0;
}

static int shared_readlink(struct inode *inode, char *buffer, size_t capacity)
{
	struct shared_node *node = shared_node_of(inode);
	if (!node->entry->id.dev)
		return -ENOENT;
	return host_entry_readlink(&shared_fs_of(node)->view, node->entry, buffer, capacity);
}

int shared_chown(const struct shared_fs *fs, const struct host_place *place, uint32_t uid, uint32_t gid)
{
	const struct host_tree *tree = &fs->view.tree;
	if (uid == NO_ID && gid == NO_ID)
		return 0;
	return hostchange_chown(place, uid == tree->guest_uid ? tree->host_uid : uid,
				gid == tree->guest_gid ? tree->host_gid : gid);
}

static struct timespec time_to_set(bool wanted, struct file_time time)
{
	return wanted ? (struct timespec){ time.sec, time.nsec } : (struct timespec){ 0, UTIME_OMIT };
}

static int change_on_host(struct shared_node *node, const struct host_place *place, const struct attr_change *change)
{
	uint32_t uid = change->which & ATTR_UID && change->uid != node->inode.uid ? change->uid : NO_ID;
	uint32_t gid = change->which & ATTR_GID && change->gid != node->inode.gid ? change->gid : NO_ID;
	int err = shared_chown(shared_fs_of(node), place, uid, gid);
	/* On a folder, setgid only hands down the group. */
	uint32_t refused = S_ISDIR(node->inode.mode) ? S_ISUID : MODE_PRIVILEGE_BITS;
	if (err == 0 && change->which & ATTR_MODE)
		err = hostchange_chmod(place, change->mode & ALLPERMS & ~refused);
	if (err < 0 || !(change->which & (ATTR_ATIME | ATTR_MTIME)))
		return err;
	const struct timespec times[2] = { time_to_set(change->which & ATTR_ATIME, change->atime),
					   time_to_set(change->which & ATTR_MTIME, change->mtime) };
	return hostchange_utimes(place, times);
}

static int change_attributes(struct shared_node *node, const struct attr_change *change)
{
	struct change_place at;
	int err = shared_own_place(node, &at);
	if (err != -ENOENT)
		return err < 0 ? err : change_on_host(node, &at.place, change);
	shared_refresh(&node->inode);
	if (node->inode.nlink)
		return -ESTALE;
	node->detached = true;
	return inode_apply_attrs(&node->inode, change);
}

static int shared_setattr(struct inode *inode, const struct attr_change *change)
{
	struct shared_node *node = shared_node_of(inode);
	int err = change->which & ATTR_SIZE ? shared_truncate(node, change->size) : 0;
	if (err == 0 && change->which & ~ATTR_SIZE)
		err = change_attributes(node, change);
	shared_refresh(inode);
	return err;
}

static void shared_release(struct inode *inode)
{
	struct shared_node *node = shared_node_of(inode);
	shared_close_unused(node);
	hash_remove(&shared_fs_of(node)->nodes, &node->by_id);
	host_entry_unref(node->entry);
	host_entry_unref(node->other_entry);
	kfree(node);
}

static const struct inode_ops shared_inode_ops = {
	.lookup = shared_lookup,
	.revalidate = shared_revalidate,
	.create = shared_create,
	.link = shared_link,
	.remove = shared_remove,
	.rename = shared_rename,
	.readlink = shared_readlink,
	.open = shared_open,
	.refresh = shared_refresh,
	.setattr = shared_setattr,
	.release = shared_release,
	.saved = &saved_shared_node,
};

static void shared_fs_usage(struct superblock *sb, struct fs_usage *usage)
{
	struct statfs status = { 0 };
	if (host_call(fstatfs, container_of(sb, struct shared_fs, sb)->view.root->fd, &status) < 0)
		return;
	uint64_t block_bytes = (uint64_t)(status.f_frsize ?: status.f_bsize);
	*usage = (struct fs_usage){
		.blocks = status.f_blocks * block_bytes / PAGE_BYTES,
		.free_blocks = status.f_bavail * block_bytes / PAGE_BYTES,
		.files = status.f_files,
		.free_files = status.f_ffree,
	};
}

static void shared_fs_release(struct superblock *sb)
{
	struct shared_fs *fs = container_of(sb, struct shared_fs, sb);
	host_view_destroy(&fs->view);
	hash_destroy(&fs->nodes);
	kfree(fs);
}

const struct superblock_ops shared_fs_ops = {
	.type = "hostfs",
	.magic = HOSTFS_SUPER_MAGIC,
	.usage = shared_fs_usage,
	.release = shared_fs_release,
};

int hostfs_new(const struct host_tree *tree, bool read_only, struct inode **out)
{
	struct shared_fs *fs = kalloc(sizeof(*fs));
	if (!fs) {
		host_close(tree->fd);
		return -ENOMEM;
	}
	superblock_init(&fs->sb, &shared_fs_ops);
	fs->read_only = read_only;
	fs->view.changing = true;
	struct statx status;
	int err = host_view_init(&fs->view, tree, &status);
	if (err == 0)
		err = shared_node_new(fs, fs->view.root, &status, out);
	superblock_unref(&fs->sb);
	return err;
}
