/* Open files and folders of a shared tree. Every transfer goes straight to the host. */
#include <dirent.h>
#include <unistd.h>

#include "fs/host/descriptors.h"
#include "fs/host/listing.h"
#include "fs/host/shared.h"
#include "fs/host/watch.h"
#include "fs/saved/types.h"
#include "platform/base/host.h"
#include "platform/base/lock.h"

#define DOT_ENTRIES 2

/* Takes `fd`, which may be an error. */
static int keep_descriptor(struct shared_node *node, enum descriptor_use use, int fd)
{
	struct statx status;
	int err = host_check_regular(fd, &status);
	if (err < 0)
		return err;
	struct host_id id = host_id_of(&status);
	err = host_id_equal(&id, &node->entry->id) ? host_descriptor_reserve() : -ESTALE;
	if (err < 0) {
		host_close(fd);
		return err;
	}
	node->descriptors[use] = hostfile_new(fd, status.stx_size, false);
	if (!node->descriptors[use])
		host_descriptor_release();
	return node->descriptors[use] ? 0 : -ENOMEM;
}

static void close_descriptor(struct shared_node *node, enum descriptor_use use)
{
	AUTO(hostfile) *host = TAKE(node->descriptors[use]);
	if (host && use != FOR_LOCKING)
		host_descriptor_release();
	/* A node may be freed while watches are being walked, which is no time to deliver events. */
	if (!host || use == FOR_READING || !node->inode.ref.count)
		return;
	shared_watch_flush();
	hostfile_unref(TAKE(host));
	shared_watch_flush_after_close(&node->inode);
}

/* An idle writer would keep the host from running the file. */
void shared_close_unused(struct shared_node *node)
{
	struct shared_fs *fs = shared_fs_of(node);
	if (fs->just_created == node)
		fs->just_created = NULL;
	if (!node->opens) {
		close_descriptor(node, FOR_LOCKING);
		close_descriptor(node, FOR_READING);
		node->mapped = false;
	}
	if (node->opens_for_writing)
		return;
	close_descriptor(node, FOR_APPENDING);
	/* Those who still read may have mapped or locked it, or have no other. */
	const struct hostfile *writer = node->descriptors[FOR_WRITING];
	if (!node->opens || (writer && writer->ref.count == 1 && node->descriptors[FOR_READING]))
		close_descriptor(node, FOR_WRITING);
}

void shared_adopt_new_file(struct shared_node *node, int fd)
{
	struct shared_fs *fs = shared_fs_of(node);
	if (fs->just_created) {
		/* Closing delivers events, which may end a watch that has the last reference. */
		AUTO(inode) *former = inode_ref(&fs->just_created->inode);
		shared_close_unused(shared_node_of(former));
	}
	if (node->descriptors[FOR_WRITING]) {
		host_close(fd);
	} else if (keep_descriptor(node, FOR_WRITING, fd) == 0) {
		node->writer_reads = true;
		fs->just_created = node;
	}
}

/* The host would leave setuid and setgid in place on a write by a privileged sentry. */
static int open_for_change(struct shared_node *node, enum descriptor_use use, int flags)
{
	struct change_place at;
	int err = shared_own_place(node, &at);
	if (err == 0)
		err = keep_descriptor(node, use, hostchange_open(&at.place, flags | HOST_OPEN_FLAGS, 0));
	if (err == 0 && node->inode.mode & MODE_PRIVILEGE_BITS &&
	    hostchange_chmod(&at.place, node->inode.mode & ALLPERMS & ~MODE_PRIVILEGE_BITS) < 0) {
		close_descriptor(node, use);
		return -EPERM;
	}
	return err;
}

static int need_writer(struct shared_node *node)
{
	if (node->descriptors[FOR_WRITING])
		return 0;
	int err = open_for_change(node, FOR_WRITING, O_RDWR);
	node->writer_reads = err == 0;
	return err == -EACCES ? open_for_change(node, FOR_WRITING, O_WRONLY) : err;
}

/* The writer comes first, so that read-only and writable mappings agree on their identity. */
struct hostfile *shared_reader(const struct shared_node *node)
{
	bool writer_serves = node->descriptors[FOR_WRITING] && node->writer_reads;
	return node->descriptors[writer_serves ? FOR_WRITING : FOR_READING];
}

static int need_reader(struct shared_node *node, bool writes_too)
{
	if (node->descriptors[FOR_READING] || (writes_too && shared_reader(node)))
		return 0;
	int err = keep_descriptor(node, FOR_READING, host_entry_open(&shared_fs_of(node)->view, node->entry));
	/* An unlinked file can still be opened, through /proc. */
	return shared_reader(node) ? 0 : err;
}

int shared_truncate(struct shared_node *node, int64_t size)
{
	int err = need_writer(node);
	if (err == 0)
		err = (int)host_call(ftruncate, node->descriptors[FOR_WRITING]->fd, size);
	shared_close_unused(node);
	return err;
}

/* A reference, since the calls that use it drop the lock. */
static struct hostfile *descriptor_of(struct file *file)
{
	const struct shared_node *node = shared_node_of(file->inode);
	return hostfile_ref(file->mode & FILE_WRITABLE ? node->descriptors[FOR_WRITING] : shared_reader(node));
}

static int64_t shared_read(struct file *file, struct iter *to, int64_t *offset)
{
	struct hostfile *reader = shared_reader(shared_node_of(file->inode));
	if (!reader)
		return -EBADF;
	AUTO(hostfile) *host = hostfile_ref(reader);
	int64_t done = host_read_iter(host->fd, *offset, to);
	if (done > 0)
		*offset += done;
	return done;
}

/* Only O_APPEND on the host keeps the host's own appends from being overwritten. */
static int64_t append_on_host(struct shared_node *node, struct iter *from, int64_t *offset)
{
	AUTO(hostfile) *host = hostfile_ref(node->descriptors[FOR_APPENDING]);
	int64_t done = host_write_iter(host->fd, -1, from);
	if (done > 0)
		*offset = max(host_call(lseek, host->fd, 0, SEEK_CUR), (int64_t)0);
	return done;
}

static int64_t shared_write(struct file *file, struct iter *from, int64_t *offset, bool append)
{
	struct shared_node *node = shared_node_of(file->inode);
	if (append &&
	    (node->descriptors[FOR_APPENDING] || open_for_change(node, FOR_APPENDING, O_WRONLY | O_APPEND) == 0))
		return append_on_host(node, from, offset);
	AUTO(hostfile) *host = descriptor_of(file);
	int64_t start = append ? (int64_t)hostfile_size(host) : *offset;
	int64_t done = host_write_iter(host->fd, start, from);
	if (done > 0) {
		*offset = start + done;
		node->inode.size = max(node->inode.size, *offset);
	}
	return done;
}

static int64_t shared_seek(struct file *file, int64_t offset, int whence)
{
	if (whence == SEEK_SET || whence == SEEK_CUR)
		return file_seek_by_size(file, offset, whence);
	AUTO(hostfile) *host = descriptor_of(file);
	int64_t found = host_call(lseek, host->fd, offset, whence);
	if (found >= 0)
		file->offset = found;
	return found;
}

static int shared_map(struct file *file, bool shared_write UNUSED, struct map_source *out)
{
	struct shared_node *node = shared_node_of(file->inode);
	struct hostfile *reader = shared_reader(node);
	if (!reader)
		return -EACCES;
	node->mapped = true;
	*out = (struct map_source){
		.host = hostfile_ref(reader),
		.never_writable = !(file->mode & FILE_WRITABLE) || reader != node->descriptors[FOR_WRITING],
	};
	return 0;
}

static int shared_sync(struct file *file, bool data_only UNUSED)
{
	AUTO(hostfile) *host = descriptor_of(file);
	return (int)UNLOCKED(host_call(fsync, host->fd));
}

static int shared_allocate(struct file *file, uint32_t mode, int64_t offset, int64_t length)
{
	AUTO(hostfile) *host = descriptor_of(file);
	return (int)UNLOCKED(host_call(fallocate, host->fd, mode, offset, length));
}

/* A later open may take a write lock, which needs a writer, so this takes one if it can. */
static int shared_lock_fd(struct file *file)
{
	struct shared_node *node = shared_node_of(file->inode);
	if (!node->descriptors[FOR_LOCKING]) {
		bool wants_writer = !(node->inode.mode & (MODE_PRIVILEGE_BITS | S_IXUSR)) && need_writer(node) == 0;
		struct hostfile *writer = node->descriptors[FOR_WRITING];
		bool use_writer = wants_writer || file->mode & FILE_WRITABLE;
		node->descriptors[FOR_LOCKING] = hostfile_ref(use_writer ? writer : shared_reader(node));
	}
	return node->descriptors[FOR_LOCKING]->fd;
}

static void shared_file_release(struct file *file)
{
	struct shared_node *node = shared_node_of(file->inode);
	COUNT_DOWN(node->opens);
	if (file->mode & FILE_WRITABLE)
		COUNT_DOWN(node->opens_for_writing);
	shared_close_unused(node);
}

static const struct file_ops shared_file_ops = {
	.store = STORED_ON_HOST,
	.read = shared_read,
	.write = shared_write,
	.seek = shared_seek,
	.map = shared_map,
	.sync = shared_sync,
	.allocate = shared_allocate,
	.lock_fd = shared_lock_fd,
	.release = shared_file_release,
	.saved = &saved_reopened_file,
};

static bool emit_at(struct file *file, struct dir_sink *sink, const struct host_listing *listing)
{
	struct shared_node *node = shared_node_of(file->inode);
	struct host_view *view = &shared_fs_of(node)->view;
	if (file->offset < DOT_ENTRIES) {
		const struct host_entry *entry =
			file->offset && node->entry->parent ? node->entry->parent : node->entry;
		uint64_t ino = host_view_ino(view, entry->id.dev, entry->id.ino);
		return sink->emit(sink, file->offset ? ".." : ".", ino, DT_DIR, file->offset + 1);
	}
	uint32_t index = (uint32_t)(file->offset - DOT_ENTRIES);
	uint64_t ino = host_view_ino(view, node->entry->id.dev, listing->entries[index].ino);
	return sink->emit(sink, host_listing_name(listing, index), ino, listing->entries[index].type, file->offset + 1);
}

/* Each pass from the start lists the folder as it is then. */
static int shared_readdir(struct file *file, struct dir_sink *sink)
{
	struct shared_node *node = shared_node_of(file->inode);
	struct host_listing *listing = file->data;
	if (!listing || file->offset == 0) {
		int err = host_list(&shared_fs_of(node)->view, node->entry, &listing);
		if (err < 0)
			return err;
		host_listing_free(file->data);
		file->data = listing;
	}
	while (file->offset < (int64_t)listing->count + DOT_ENTRIES && emit_at(file, sink, listing))
		file->offset++;
	return 0;
}

static int shared_folder_sync(struct file *file, bool data_only UNUSED)
{
	struct shared_node *node = shared_node_of(file->inode);
	int cached = host_folder_fd(&shared_fs_of(node)->view, node->entry);
	/* A folder that is gone has nothing left to flush. */
	if (cached == -ENOENT)
		return 0;
	AUTO_CLOSE int fd =
		cached < 0 ? cached : (int)host_call(openat, cached, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return fd < 0 ? fd : (int)UNLOCKED(host_call(fsync, fd));
}

static void shared_folder_release(struct file *file)
{
	host_listing_free(file->data);
}

static const struct file_ops shared_folder_ops = {
	.store = STORED_ON_HOST,
	.seek = file_seek_by_size,
	.readdir = shared_readdir,
	.sync = shared_folder_sync,
	.release = shared_folder_release,
	.saved = &saved_shared_folder,
};

int shared_open(struct inode *inode, struct file *file)
{
	if (S_ISDIR(inode->mode)) {
		file->ops = &shared_folder_ops;
		return 0;
	}
	struct shared_node *node = shared_node_of(inode);
	bool writes = file->mode & FILE_WRITABLE;
	int err = writes ? need_writer(node) : 0;
	if (err == 0 && (!writes || file->mode & FILE_READABLE))
		err = need_reader(node, writes);
	if (err == 0) {
		file->ops = &shared_file_ops;
		COUNT_UP(node->opens);
		node->opens_for_writing += writes;
	}
	shared_close_unused(node);
	return err;
}
