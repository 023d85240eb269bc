/* Saves shared mounts. Their files stay on the host, where they may go on changing, and are opened again by name.
 * An open file that has no name any more is copied, and comes back in memory. */
#include <string.h>
#include <unistd.h>

#include "fs/host/shared.h"
#include "fs/saved/host.h"
#include "platform/base/alloc.h"
#include "platform/base/host.h"

#define PIECE_BYTES (256 * KIB)

static void fs_save(void *object)
{
	const struct shared_fs *fs = object;
	save_host_entry("root", fs->view.root);
}

static void *fs_create(const struct record *record)
{
	struct shared_fs *fs = load_allocated(kalloc(sizeof(*fs)));
	superblock_init(&fs->sb, &shared_fs_ops);
	fs->read_only = load_host_view(record, "root", true, &fs->view);
	return fs;
}

static void fs_release(void *object)
{
	superblock_unref(&((struct shared_fs *)object)->sb);
}

SAVED_TYPE(saved_shared_fs, .name = "shared-fs", .save = fs_save, .create = fs_create, .release = fs_release);

/* Leaves out holes. */
static int save_contents(int fd, int64_t size)
{
	AUTO_FREE void *buffer = kalloc_buffer(PIECE_BYTES);
	if (!buffer)
		return -ENOMEM;
	for (int64_t offset = 0, length; offset < size; offset += length) {
		offset = host_call(lseek, fd, offset, SEEK_DATA);
		if (offset < 0 || offset >= size)
			return offset == -ENXIO ? 0 : (int)min(offset, 0);
		struct iovec piece = { buffer, min((uint64_t)(size - offset), PIECE_BYTES) };
		length = host_readv(fd, &piece, 1, offset);
		if (length <= 0)
			return (int)length;
		save_begin("piece");
		save_uint("offset", offset);
		save_bytes("bytes", buffer, length);
		save_end();
	}
	return 0;
}

static void save_nameless(struct shared_node *node)
{
	char buffer[PATH_MAX];
	const char *path = trail_path(&node->entry->trail, buffer, sizeof(buffer));
	const struct hostfile *reader = shared_reader(node);
	/* What the guest wrote from then on would never reach the host's file. */
	if (node->inode.nlink && node->opens_for_writing) {
		save_refuse("%s is open for writing, and has been moved on the host", path);
		return;
	}
	save_uint("copied", true);
	int err = reader ? save_contents(reader->fd, node->inode.size) : -EACCES;
	if (err < 0)
		save_refuse("the deleted file %s is open, and cannot be read: %s", path, strerror(-err));
}

static void node_save(void *inode)
{
	struct shared_node *node = shared_node_of(inode);
	struct statx status;
	bool has_name = shared_locate(node, &status) == 0;
	if (!has_name && node->opens)
		shared_refresh(inode);
	save_inode_common(inode);
	if (!has_name && node->opens) {
		save_nameless(node);
		return;
	}
	save_needed("fs", &saved_shared_fs, shared_fs_of(node));
	if (!has_name)
		return;
	save_host_entry("entry", node->entry);
	save_uint("required", node->inode.opens || !node->entry->parent);
	/* Programs and libraries must be the very same. */
	if (node->mapped && !node->opens_for_writing)
		save_host_stamp(&status);
}

static struct inode *load_copy(const struct record *record)
{
	struct pageset *pages = NULL;
	struct inode *inode = load_nameless_file(record, &pages);
	load_each(record, "piece", piece) {
		size_t length = 0;
		uint64_t offset = load_uint(piece, "offset", inode->size);
		const void *bytes = load_bytes(piece, "bytes", inode->size - offset, &length);
		struct iter from = iter_of_buffer((void *)bytes, length);
		load_must(pageset_write(pages, offset, &from) == (int64_t)length ? 0 : -ENOMEM);
	}
	return inode;
}

/* As if the host had removed it. No file has the identity that it gets. */
static struct inode *load_removed(const struct record *record, struct shared_fs *fs)
{
	struct inode *inode = NULL;
	AUTO(host_entry) *entry =
		load_allocated(host_entry_new(&fs->view, fs->view.root, "(deleted)", &(struct host_id){ 0 }));
	load_must(shared_node_new(fs, entry, &(struct statx){ 0 }, &inode));
	load_inode_attributes(record, inode);
	inode->nlink = 0;
	shared_node_of(inode)->detached = true;
	return inode;
}

static void *node_create(const struct record *record)
{
	if (load_uint(record, "copied", true))
		return load_copy(record);
	struct shared_fs *fs = load_object(record, "fs", "shared-fs");
	const struct found_entry *found = load_host_entry(record, "entry", &fs->view);
	uint32_t type = load_inode_type(record);
	if (found && load_uint(record, "required", true))
		load_check_unchanged(record, found, type);
	if (!found || found->error || (found->status.stx_mode & S_IFMT) != type)
		return load_removed(record, fs);
	struct inode *inode = NULL;
	load_must(shared_node_new(fs, found->entry, &found->status, &inode));
	load_inode_attributes(record, inode);
	host_view_fill(&fs->view, &found->status, inode);
	return inode;
}

/* Mapping a copy for writing has counted as a change to it. */
static void node_finish(const struct record *record, void *object)
{
	struct inode *inode = object;
	if (inode_is_shared(inode))
		return;
	struct inode saved = { .sb = inode->sb };
	load_inode_attributes(record, &saved);
	inode->mtime = saved.mtime;
	inode->ctime = saved.ctime;
}

SAVED_INODE_TYPE(saved_shared_node, "shared-node", .save = node_save, .create = node_create, .finish = node_finish);

/* A listing that has begun goes on with the names that it found then. */
static void folder_save(void *object)
{
	const struct file *file = object;
	save_file_common(file);
	save_listing(file->offset ? file->data : NULL);
}

static void *folder_create(const struct record *record)
{
	struct file *file = load_reopened_file(record);
	LOAD_CHECK(file->ops->saved == &saved_shared_folder);
	file->data = load_listing(record);
	return file;
}

SAVED_FILE_TYPE(saved_shared_folder, "shared-folder", .save = folder_save, .create = folder_create);
