/* The data of tmp files, and the seals that restrict changes to it. */
#include <linux/falloc.h>
#include <unistd.h>

#include "fs/offers.h"
#include "fs/saved.h"
#include "fs/tmp/node.h"

#define WRITE_SEALS (F_SEAL_WRITE | F_SEAL_FUTURE_WRITE)
#define ALL_SEALS (F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | WRITE_SEALS | F_SEAL_EXEC)

static int own_pages(struct tmp_node *node, int64_t length)
{
	return node->pages ? 0 : origin_copy_up(node, length);
}

static void finish_write(struct tmp_node *node)
{
	node->inode.size = (int64_t)node->pages->size;
	tmp_node_written(node);
}

static bool seals_allow_size(const struct tmp_node *node, int64_t size)
{
	return size == node->inode.size || !(node->seals & (size < node->inode.size ? F_SEAL_SHRINK : F_SEAL_GROW));
}

int tmp_resize(struct tmp_node *node, int64_t size)
{
	if (!seals_allow_size(node, size))
		return -EPERM;
	int err = own_pages(node, size);
	if (err < 0)
		return err;
	pageset_resize(node->pages, (uint64_t)size);
	finish_write(node);
	return 0;
}

static int64_t tmp_read(struct file *file, struct iter *to, int64_t *offset)
{
	struct tmp_node *node = tmp_node_of(file->inode);
	int64_t done = node->pages ? pageset_read(node->pages, (uint64_t)*offset, to) : origin_read(node, *offset, to);
	if (done > 0)
		*offset += done;
	tmp_file_accessed(file);
	return done;
}

static int64_t tmp_write(struct file *file, struct iter *from, int64_t *offset, bool append)
{
	struct tmp_node *node = tmp_node_of(file->inode);
	if (!from->left)
		return 0;
	int err = own_pages(node, INT64_MAX);
	if (err < 0)
		return err;
	int64_t start = append ? node->inode.size : *offset;
	if (start == INT64_MAX)
		return -EFBIG;
	from->left = min(from->left, (size_t)(INT64_MAX - start));
	if (node->seals & WRITE_SEALS || !seals_allow_size(node, max(start + (int64_t)from->left, node->inode.size)))
		return -EPERM;

	int64_t done = pageset_write(node->pages, (uint64_t)start, from);
	if (done > 0) {
		*offset = start + done;
		finish_write(node);
	}
	return done;
}

static int64_t tmp_seek(struct file *file, int64_t offset, int whence)
{
	struct tmp_node *node = tmp_node_of(file->inode);
	if (whence != SEEK_DATA && whence != SEEK_HOLE)
		return file_seek_by_size(file, offset, whence);
	if (offset < 0 || offset >= node->inode.size)
		return -ENXIO;
	int64_t found = node->pages ? pageset_seek(node->pages, (uint64_t)offset, whence == SEEK_DATA)
				    : origin_seek(node, offset, whence);
	if (found >= 0)
		file->offset = found;
	return found;
}

static int tmp_map(struct file *file, bool shared_write, struct map_source *out)
{
	struct tmp_node *node = tmp_node_of(file->inode);
	/* Through a file that is open for writing, a mapping can be made writable later. */
	bool may_write = file->mode & FILE_WRITABLE;
	if (!node->pages && !may_write) {
		*out = (struct map_source){ .never_writable = true };
		return origin_contents(node, true, &out->host);
	}
	bool sealed = node->seals & WRITE_SEALS;
	if (sealed && shared_write)
		return -EPERM;
	int err = own_pages(node, INT64_MAX);
	if (err < 0)
		return err;
	inode_cancel_offer(file->inode);
	/* Stores are not seen here, so the mapping stands for them. */
	if (shared_write)
		tmp_node_written(node);
	tmp_file_accessed(file);
	*out = (struct map_source){ .pages = pageset_ref(node->pages), .never_writable = sealed };
	return 0;
}

static int tmp_sync(struct file *file UNUSED, bool data_only UNUSED)
{
	return 0;
}

static int reserve_range(struct tmp_node *node, int64_t offset, int64_t length, bool keep_size)
{
	int64_t size = max(offset + length, node->inode.size);
	if (!seals_allow_size(node, size))
		return -EPERM;
	int err = pageset_allocate(node->pages, (uint64_t)offset, (uint64_t)length);
	if (err == 0 && !keep_size && size > node->inode.size)
		pageset_resize(node->pages, (uint64_t)size);
	return err;
}

static int punch_range(struct tmp_node *node, int64_t offset, int64_t length)
{
	if (node->seals & WRITE_SEALS)
		return -EPERM;
	pageset_punch(node->pages, (uint64_t)offset, (uint64_t)length);
	return 0;
}

static int tmp_allocate(struct file *file, uint32_t mode, int64_t offset, int64_t length)
{
	struct tmp_node *node = tmp_node_of(file->inode);
	if (mode & ~(FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE))
		return -EOPNOTSUPP;
	if (length > INT64_MAX - offset)
		return -EFBIG;
	int err = own_pages(node, INT64_MAX);
	if (err < 0)
		return err;
	err = mode & FALLOC_FL_PUNCH_HOLE ? punch_range(node, offset, length)
					  : reserve_range(node, offset, length, mode & FALLOC_FL_KEEP_SIZE);
	if (err == 0)
		finish_write(node);
	return err;
}

static int add_seals(struct file *file, uint32_t seals)
{
	struct tmp_node *node = tmp_node_of(file->inode);
	if (!(file->mode & FILE_WRITABLE))
		return -EPERM;
	if (seals & ~ALL_SEALS)
		return -EINVAL;
	if (node->seals & F_SEAL_SEAL)
		return -EPERM;
	if (seals & F_SEAL_WRITE && !(node->seals & F_SEAL_WRITE) && node->pages->writable_mappings)
		return -EBUSY;
	if (seals & F_SEAL_EXEC && node->inode.mode & MODE_EXEC_BITS)
		seals |= F_SEAL_SHRINK | F_SEAL_GROW | WRITE_SEALS;
	node->seals |= seals;
	return 0;
}

static int64_t tmp_fcntl(struct file *file, uint32_t command, uint64_t value)
{
	if (command == F_ADD_SEALS)
		return add_seals(file, (uint32_t)value);
	return command == F_GET_SEALS ? (int64_t)tmp_node_of(file->inode)->seals : -EINVAL;
}

const struct file_ops tmp_file_ops = {
	.store = STORED_HERE,
	.read = tmp_read,
	.write = tmp_write,
	.seek = tmp_seek,
	.fcntl = tmp_fcntl,
	.map = tmp_map,
	.sync = tmp_sync,
	.allocate = tmp_allocate,
	.saved = &saved_reopened_file,
};
