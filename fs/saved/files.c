/* Saves what all inodes and all open files have in common, and descriptor tables. */
#include <string.h>
#include <sys/sysmacros.h>

#include "fs/dev.h"
#include "fs/fdtable.h"
#include "fs/mount_tree.h"
#include "fs/saved/types.h"

#define HIGHEST_SIGNAL 64
#define MODE_BITS (S_IFMT | ALLPERMS)

const char *saved_path_text(const struct path *path, char buffer[PATH_MAX])
{
	return path_describe(path, &(struct path){ 0 }, buffer, PATH_MAX) < 0 ? path->dentry->name : buffer;
}

const char *load_name(const struct record *record, const char *name)
{
	const char *text = load_string(record, name, NAME_MAX);
	LOAD_CHECK(text && text[0] && !strchr(text, '/') && strcmp(text, ".") != 0 && strcmp(text, "..") != 0);
	return text;
}

/* Inodes. */

#define SAVED_TIME(name, member) \
	SAVED_NUMBER(name, struct inode, member.sec), SAVED_BOUNDED(name "-ns", struct inode, member.nsec, SECOND - 1)

static const struct saved_member inode_members[] = {
	SAVED_BOUNDED("inode-mode", struct inode, mode, MODE_BITS),
	SAVED_NUMBER("inode-number", struct inode, ino),
	SAVED_NUMBER("inode-uid", struct inode, uid),
	SAVED_NUMBER("inode-gid", struct inode, gid),
	SAVED_NUMBER("inode-links", struct inode, nlink),
	SAVED_NUMBER("inode-rdev", struct inode, rdev),
	SAVED_BOUNDED("inode-size", struct inode, size, INT64_MAX),
	SAVED_NUMBER("inode-blocks", struct inode, blocks),
	SAVED_TIME("inode-atime", atime),
	SAVED_TIME("inode-mtime", mtime),
	SAVED_TIME("inode-ctime", ctime),
	SAVED_TIME("inode-btime", btime),
	SAVED_NUMBER("inode-linkable", struct inode, linkable),
	{ 0 },
};

static bool can_save_inode(const struct inode *inode)
{
	if (inode && !inode->ops->saved)
		save_refuse("a file of the type %s is in use", inode->sb->ops->type);
	return inode && inode->ops->saved;
}

void save_inode(const char *name, const struct inode *inode)
{
	if (can_save_inode(inode))
		save_needed(name, inode->ops->saved, inode);
}

void save_inode_link(const char *name, const struct inode *inode)
{
	if (can_save_inode(inode))
		save_link(name, inode->ops->saved, inode);
}

void save_inode_common(const struct inode *inode)
{
	save_members(inode_members, inode);
	save_uint("inode-device", inode->sb->dev);
	save_link("inode-locks", &saved_lock_set, inode->locks);
}

uint32_t load_inode_type(const struct record *record)
{
	return load_uint(record, "inode-mode", MODE_BITS) & S_IFMT;
}

void load_inode_attributes(const struct record *record, struct inode *inode)
{
	load_members(record, inode_members, inode);
	inode->sb->dev = load_uint(record, "inode-device", UINT64_MAX);
}

void load_inode_common(const struct record *record, struct inode *inode, struct superblock *sb,
		       const struct inode_ops *ops)
{
	inode_init(inode, sb, ops, 0, &(struct inode_spec){ 0 });
	load_inode_attributes(record, inode);
}

struct inode *load_inode_of(const struct record *record, const char *name, const struct saved_type *type)
{
	struct inode *inode = load_object(record, name, "inode");
	LOAD_CHECK(inode->ops->saved == type);
	return inode;
}

void saved_inode_release(void *inode)
{
	inode_unref(inode);
}

/* Files. */

static const struct saved_member file_members[] = {
	SAVED_BOUNDED("file-offset", struct file, offset, INT64_MAX),
	SAVED_NUMBER("file-signal-owner", struct file, signal_owner),
	SAVED_BOUNDED("file-signal", struct file, signal_number, HIGHEST_SIGNAL),
	SAVED_NUMBER("file-created", struct file, created),
	SAVED_NUMBER("file-opened", struct file, opened),
	{ 0 },
};

static bool can_save_file(const struct file *file)
{
	char buffer[PATH_MAX];
	if (file && !file->ops->saved)
		save_refuse("%s is open, and its kind of file cannot be saved", saved_path_text(&file->path, buffer));
	return file && file->ops->saved;
}

void save_file(const char *name, const struct file *file)
{
	if (can_save_file(file))
		save_needed(name, file->ops->saved, file);
}

void save_file_link(const char *name, const struct file *file)
{
	if (can_save_file(file))
		save_link(name, file->ops->saved, file);
}

void save_file_common(const struct file *file)
{
	save_path("file-path", &file->path);
	save_uint("file-flags", file->flags);
	save_members(file_members, file);
	save_uint("file-seekable", (file->mode & FILE_SEEKABLE) != 0);
	save_uint("file-writer", file->counts_as_writer);
	list_for_each(&file->hooks, struct file_hook, hook, node)
		if (hook->saved)
			save_link("file-hook", hook->saved, hook);
}

static struct file *load_unopened_file(const struct record *record, bool only_a_path)
{
	AUTO_PATH path = load_path(record, "file-path");
	uint32_t flags = load_uint(record, "file-flags", UINT32_MAX);
	LOAD_CHECK(!(flags & O_PATH) == !only_a_path);
	struct file *file = load_allocated(file_new(&path, flags));
	load_members(record, file_members, file);
	LOAD_CHECK(file->signal_owner != INT32_MIN);
	file->mode = (file->mode & ~FILE_SEEKABLE) | (load_uint(record, "file-seekable", true) ? FILE_SEEKABLE : 0);
	if (file->opened)
		COUNT_UP(file->inode->opens);
	if (load_uint(record, "file-writer", true))
		LOAD_CHECK(file_claim_writes(file) == 0);
	return file;
}

struct file *load_file_common(const struct record *record, const struct file_ops *ops, void *data)
{
	struct file *file = load_unopened_file(record, false);
	file->ops = ops;
	file->data = data;
	return file;
}

struct file *load_anonymous_file(const struct record *record, uint32_t type, const struct file_ops *ops, void *data)
{
	struct file *file = load_file_common(record, ops, data);
	LOAD_CHECK(file->inode->ops->saved == &saved_anonymous_inode && (file->inode->mode & S_IFMT) == type);
	return file;
}

/* Opening the others could sleep, make a terminal or ask who the current task is. */
static bool may_reopen(const struct inode *inode)
{
	if (S_ISCHR(inode->mode))
		return major(inode->rdev) == MEMORY_MAJOR;
	return (S_ISREG(inode->mode) || S_ISDIR(inode->mode)) && inode->ops->saved != &saved_pseudo_node;
}

struct file *load_reopened_file(const struct record *record)
{
	char buffer[PATH_MAX];
	struct file *file = load_unopened_file(record, false);
	LOAD_CHECK(may_reopen(file->inode));
	int err = file_open(file);
	if (err < 0)
		load_fail("%s was open%s, and cannot be opened again: %s", saved_path_text(&file->path, buffer),
			  file->mode & FILE_WRITABLE ? " for writing" : "", strerror(-err));
	return file;
}

void saved_file_release(void *file)
{
	file_unref(file);
}

static void plain_file_save(void *file)
{
	save_file_common(file);
}

static void *reopened_file_create(const struct record *record)
{
	return load_reopened_file(record);
}

static void *path_file_create(const struct record *record)
{
	return load_unopened_file(record, true);
}

SAVED_FILE_TYPE(saved_reopened_file, "open-file", .save = plain_file_save, .create = reopened_file_create);
SAVED_FILE_TYPE(saved_path_file, "path-file", .save = plain_file_save, .create = path_file_create);

/* Descriptor tables. */

static void table_save(void *object)
{
	const struct fdtable *table = object;
	for (int fd = fdtable_next(table, 0); fd >= 0; fd = fdtable_next(table, fd + 1)) {
		AUTO(file) *file = fdtable_get_any(table, fd);
		save_begin("slot");
		save_uint("fd", fd);
		save_file_link("file", file);
		save_uint("close-on-exec", fdtable_is_close_on_exec(table, fd));
		save_end();
	}
}

static void *table_create(UNUSED const struct record *record)
{
	return load_allocated(fdtable_new());
}

static void table_link(const struct record *record, void *table)
{
	load_each(record, "slot", slot)
		load_must(fdtable_set(table, load_uint(slot, "fd", NR_OPEN_MAX - 1), load_object(slot, "file", "file"),
				      load_uint(slot, "close-on-exec", true)));
}

static void table_release(void *table)
{
	fdtable_unref(table);
}

SAVED_TYPE(saved_fdtable, .name = "fdtable", .save = table_save, .create = table_create, .link = table_link,
	   .release = table_release);
