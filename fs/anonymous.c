/* Files that are in no folder: pipes, sockets, memfds and the like. Their names are never cached,
 * and are put together only when someone asks. */
#include <linux/magic.h>

#include "fs/counters.h"
#include "fs/file.h"
#include "fs/mount_tree.h"
#include "fs/saved/types.h"
#include "platform/base/alloc.h"
#include "platform/base/caller.h"

/* Each kind has a file system of its own, as statfs() tells. */
struct kind {
	struct superblock_ops ops;
	uint32_t permissions;
	struct superblock sb;
};

static struct kind pipes = { .ops = { .type = "pipefs", .magic = PIPEFS_MAGIC }, .permissions = 0600 };
static struct kind sockets = { .ops = { .type = "sockfs", .magic = SOCKFS_MAGIC }, .permissions = 0777 };
static struct kind others = { .ops = { .type = "anon_inodefs", .magic = ANON_INODE_FS_MAGIC }, .permissions = 0600 };

static void anonymous_release(struct inode *inode)
{
	kfree(inode);
}

static const struct inode_ops anonymous_ops = {
	.setattr = inode_apply_attrs,
	.release = anonymous_release,
	.saved = &saved_anonymous_inode,
};

static struct kind *kind_of(uint32_t type)
{
	struct kind *kind = type == S_IFIFO ? &pipes : type == S_IFSOCK ? &sockets : &others;
	if (!kind->sb.ops)
		superblock_init(&kind->sb, &kind->ops);
	return kind;
}

static void anonymous_save(void *inode)
{
	save_inode_common(inode);
}

static void *anonymous_create(const struct record *record)
{
	uint32_t type = load_inode_type(record);
	LOAD_CHECK(type == S_IFIFO || type == S_IFSOCK || type == 0);
	struct inode *inode = load_allocated(kalloc(sizeof(*inode)));
	load_inode_common(record, inode, &kind_of(type)->sb, &anonymous_ops);
	return inode;
}

SAVED_INODE_TYPE(saved_anonymous_inode, "anonymous-inode", .save = anonymous_save, .create = anonymous_create);

static struct inode *anonymous_inode_new(uint32_t type)
{
	struct kind *kind = kind_of(type);
	struct inode *inode = kalloc(sizeof(*inode));
	if (!inode)
		return NULL;
	const struct cred *cred = current->cred;
	struct inode_spec spec = { .mode = type | kind->permissions, .uid = cred->fsuid, .gid = cred->fsgid };
	inode_init(inode, &kind->sb, &anonymous_ops, ++vfs_counters.anonymous_ino, &spec);
	return inode;
}

static struct file *file_of_inode(struct inode *inode, const char *name, uint32_t flags)
{
	AUTO(dentry) *dentry = dentry_new(NULL, name, inode);
	return dentry ? file_new(&(struct path){ &anonymous_mount, dentry }, flags) : NULL;
}

static struct file *with_ops(struct file *file, const struct file_ops *ops, void *data)
{
	if (file) {
		file->ops = ops;
		file->data = data;
	}
	return file;
}

struct file *file_new_anonymous(uint32_t type, const char *name, const struct file_ops *ops, void *data, uint32_t flags)
{
	AUTO(inode) *inode = anonymous_inode_new(type);
	return inode ? with_ops(file_of_inode(inode, name, flags), ops, data) : NULL;
}

struct file *file_new_sibling(const struct file *file, const struct file_ops *ops, void *data, uint32_t flags)
{
	return with_ops(file_new(&file->path, flags), ops, data);
}

int file_open_detached(struct inode *inode, const char *name, uint32_t flags, struct file **out)
{
	AUTO(file) *file = file_of_inode(inode, name, flags);
	int err = file ? file_open(file) : -ENOMEM;
	if (err < 0)
		return err;
	*out = TAKE(file);
	return 0;
}
