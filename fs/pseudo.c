/* The inodes and open files of table-driven file systems. */
#include "fs/pseudo.h"

#include <dirent.h>
#include <stdio.h>
#include <string.h>

#include "fs/pseudo_node.h"
#include "fs/saved/types.h"
#include "platform/base/alloc.h"

#define ROOT_INO 1
#define PUBLIC_FOLDER (S_IFDIR | 0555)
#define GOLDEN_RATIO 0x9e3779b97f4a7c15
#define NAME_SIZE 32
#define VALUE_SIZE 256
/* In a folder, "." and ".." are followed by the tables, and from here on by the series. */
#define FIRST_CHILD 2
#define FIRST_MEMBER 256

int32_t pseudo_number(const char *name)
{
	int64_t number = 0;
	if (!name[0] || (name[0] == '0' && name[1]))
		return -1;
	for (; *name; name++) {
		number = number * 10 + (*name - '0');
		if (*name < '0' || *name > '9' || number >= INT32_MAX)
			return -1;
	}
	return (int32_t)number;
}

static bool select_member(const struct pseudo_series *series, int32_t number, struct pseudo_subject *subject)
{
	if (!series->select && series->next(subject, number) != number)
		return false;
	subject->number = number;
	return !series->select || series->select(subject);
}

/* False if it is gone. The recursion is as deep as the tables. */
static bool find_subject(const struct node *node, struct pseudo_subject *subject) // NOLINT(misc-no-recursion)
{
	if (!node->parent) {
		*subject = (struct pseudo_subject){ .scope = superblock_of(node->inode.sb)->scope };
		return true;
	}
	if (!find_subject(node->parent, subject))
		return false;
	subject->object = node->entry->object ?: subject->object;
	return node->number < 0 ||
	       (select_member(node->parent->entry->series, node->number, subject) && subject->birth == node->birth);
}

/* The same for a use of the entry's contents. */
static int reach_subject(const struct node *node, struct pseudo_subject *subject)
{
	if (!find_subject(node, subject))
		return S_ISREG(node->entry->mode) ? -ESRCH : -ENOENT;
	subject->variant = node->entry->variant;
	return node->entry->guarded && subject->off_limits ? -EACCES : 0;
}

static void take_attributes(struct node *node, const struct pseudo_subject *subject)
{
	bool root = subject->root_owns_files && node->entry->mode != PUBLIC_FOLDER;
	node->inode.uid = root ? 0 : subject->uid;
	node->inode.gid = root ? 0 : subject->gid;
	node->inode.mode = node->entry->mode | subject->permissions;
	if (node->entry->count_subfolders)
		node->inode.nlink = 2 + node->entry->count_subfolders(subject);
}

/* The same for a name at every lookup, and after a restore, with nothing stored. */
static uint64_t child_ino(const struct node *dir, const char *name)
{
	uint64_t hash = dir->inode.ino;
	for (; *name; name++) {
		hash = (hash ^ hash >> 32) * GOLDEN_RATIO;
		hash = (hash ^ (uint8_t)*name) * GOLDEN_RATIO;
	}
	return (hash >> 16) + ROOT_INO + 1;
}

static const struct pseudo_entry *child_at(const struct pseudo_entry *dir, int64_t index)
{
	const struct pseudo_entry *tables[] = { dir->children, dir->more_children };
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
		for (const struct pseudo_entry *entry = tables[i]; entry && entry->name; entry++)
			if (index-- == 0)
				return entry;
	return NULL;
}

static const struct pseudo_entry *child_named(const struct pseudo_entry *table, const char *name)
{
	for (; table && table->name; table++)
		if (strcmp(table->name, name) == 0)
			return table;
	return NULL;
}

static int32_t member_named(const struct pseudo_series *series, const char *name)
{
	if (!series)
		return -1;
	const char *prefix = series->prefix ?: "";
	return strncmp(name, prefix, strlen(prefix)) == 0 ? pseudo_number(name + strlen(prefix)) : -1;
}

static int generate(const struct node *node, struct text *out)
{
	struct pseudo_subject subject;
	int err = reach_subject(node, &subject);
	if (err < 0)
		return err;
	if (node->entry->show)
		err = node->entry->show(&subject, out);
	else
		text_puts(out, node->entry->fixed);
	return out->failed ? -ENOMEM : err;
}

/* An open file holds the text that was made at its last read from the start. */
static int64_t file_read(struct file *file, struct iter *to, int64_t *offset)
{
	struct text *text = file->data;
	if (*offset == 0 || !text->bytes) {
		text_free(text);
		int err = generate(node_of(file->inode), text);
		if (err < 0) {
			text_free(text);
			return err;
		}
	}
	if ((uint64_t)*offset >= text->length)
		return 0;
	int64_t done = iter_put(to, text->bytes + *offset, text->length - (size_t)*offset);
	*offset += max(done, 0);
	return done;
}

static int64_t file_write(struct file *file, struct iter *from, UNUSED int64_t *offset, UNUSED bool append)
{
	const struct node *node = node_of(file->inode);
	struct pseudo_subject subject;
	char value[VALUE_SIZE] = "";
	size_t length = from->left, kept = min(length, sizeof(value) - 1);
	int err = iter_get_all(from, value, kept);
	if (err == 0)
		err = reach_subject(node, &subject);
	if (err == 0)
		err = node->entry->store(&subject, value);
	if (err < 0)
		return err;
	iter_skip(from, length - kept);
	return (int64_t)length;
}

static void file_release(struct file *file)
{
	text_free(file->data);
	kfree(file->data);
}

const struct file_ops pseudo_text_ops = {
	.read = file_read,
	.write = file_write,
	.seek = file_seek_by_size,
	.release = file_release,
	.saved = &saved_pseudo_file,
};

static bool emit(struct file *file, struct dir_sink *sink, const char *name, uint64_t ino, uint32_t mode, int64_t next)
{
	if (!sink->emit(sink, name, ino, IFTODT(mode), next))
		return false;
	file->offset = next;
	return true;
}

static void list_members(struct file *file, const struct pseudo_subject *subject, struct dir_sink *sink)
{
	const struct node *dir = node_of(file->inode);
	const struct pseudo_series *series = dir->entry->series;
	int64_t from = max(file->offset - FIRST_MEMBER, 0);
	for (int32_t number; from < INT32_MAX && (number = series->next(subject, (int32_t)from)) >= 0;) {
		char name[NAME_SIZE];
		snprintf(name, sizeof(name), "%s%d", series->prefix ?: "", number);
		from = (int64_t)number + 1;
		if (!emit(file, sink, name, child_ino(dir, name), series->entry->mode, FIRST_MEMBER + from))
			return;
	}
}

static int folder_readdir(struct file *file, struct dir_sink *sink)
{
	const struct node *dir = node_of(file->inode);
	struct pseudo_subject subject;
	int err = reach_subject(dir, &subject);
	if (err < 0)
		return err;
	if (file->offset == 0 && !emit(file, sink, ".", dir->inode.ino, S_IFDIR, 1))
		return 0;
	if (file->offset == 1 && !emit(file, sink, "..", (dir->parent ?: dir)->inode.ino, S_IFDIR, FIRST_CHILD))
		return 0;
	for (const struct pseudo_entry *child; (child = child_at(dir->entry, file->offset - FIRST_CHILD));)
		if (!emit(file, sink, child->name, child_ino(dir, child->name), child->mode, file->offset + 1))
			return 0;
	if (dir->entry->series)
		list_members(file, &subject, sink);
	return 0;
}

const struct file_ops pseudo_folder_ops = {
	.readdir = folder_readdir,
	.seek = file_seek_by_size,
	.saved = &saved_pseudo_file,
};

static int node_open(struct inode *inode, struct file *file)
{
	const struct node *node = node_of(inode);
	struct pseudo_subject subject;
	int err = reach_subject(node, &subject);
	if (err < 0)
		return err;
	if (S_ISDIR(inode->mode)) {
		file->ops = &pseudo_folder_ops;
		return 0;
	}
	if (node->entry->open)
		return node->entry->open(&subject, file);
	if ((file->mode & FILE_WRITABLE) && !node->entry->store)
		return -EACCES;
	file->data = kalloc(sizeof(struct text));
	if (!file->data)
		return -ENOMEM;
	file->ops = &pseudo_text_ops;
	return 0;
}

static int node_readlink(struct inode *inode, char *buffer, size_t capacity)
{
	AUTO_TEXT target = { 0 };
	int err = generate(node_of(inode), &target);
	if (err < 0)
		return err;
	size_t length = min(target.length, capacity);
	if (length)
		memcpy(buffer, target.bytes, length);
	return (int)length;
}

static int node_jump(struct inode *inode, struct path *out)
{
	const struct node *node = node_of(inode);
	struct pseudo_subject subject;
	int err = reach_subject(node, &subject);
	return err < 0 ? err : node->entry->jump(&subject, out);
}

static int node_refresh(struct inode *inode)
{
	struct pseudo_subject subject;
	if (find_subject(node_of(inode), &subject))
		take_attributes(node_of(inode), &subject);
	return 0;
}

static bool node_revalidate(struct inode *dir, const char *name, struct inode *found)
{
	struct pseudo_subject subject;
	if (!found)
		return member_named(node_of(dir)->entry->series, name) < 0;
	if (!find_subject(node_of(found), &subject))
		return false;
	take_attributes(node_of(found), &subject);
	return true;
}

/* A change of size is ignored, so that a shell can redirect into a file. */
static int node_setattr(UNUSED struct inode *inode, const struct attr_change *change)
{
	return change->which & (ATTR_MODE | ATTR_UID | ATTR_GID) ? -EPERM : 0;
}

static int node_create(UNUSED struct inode *dir, UNUSED const char *name, UNUSED const struct inode_spec *spec,
		       UNUSED struct inode **out)
{
	return -ENOENT;
}

static void node_release(struct inode *inode)
{
	struct node *parent = node_of(inode)->parent;
	kfree(node_of(inode));
	if (parent)
		inode_unref(&parent->inode);
}

static int node_lookup(struct inode *inode, const char *name, struct inode **out);

#define COMMON_OPS                                                                                              \
	.lookup = node_lookup, .revalidate = node_revalidate, .create = node_create, .readlink = node_readlink, \
	.open = node_open, .refresh = node_refresh, .setattr = node_setattr, .release = node_release,           \
	.saved = &saved_pseudo_node

static const struct inode_ops node_ops = { COMMON_OPS };
static const struct inode_ops jump_ops = { COMMON_OPS, .jump = node_jump };

static struct node *node_new(struct superblock *sb, const struct pseudo_entry *entry, uint64_t ino)
{
	struct node *node = kalloc(sizeof(*node));
	if (!node)
		return NULL;
	inode_init(&node->inode, sb, entry->jump ? &jump_ops : &node_ops, ino,
		   &(struct inode_spec){ .mode = entry->mode });
	/* One link tells find(1) that subfolders are not counted. */
	node->inode.nlink = 1;
	node->entry = entry;
	node->number = -1;
	return node;
}

const struct pseudo_entry *pseudo_entry_named(const struct node *dir, const char *name, int32_t *number)
{
	*number = member_named(dir->entry->series, name);
	if (*number >= 0)
		return dir->entry->series->entry;
	return child_named(dir->entry->children, name) ?: child_named(dir->entry->more_children, name);
}

struct node *pseudo_child_new(struct node *dir, const char *name, const struct pseudo_entry *entry, int32_t number,
			      int64_t birth)
{
	struct node *node = node_new(dir->inode.sb, entry, child_ino(dir, name));
	if (!node)
		return NULL;
	node->parent = node_of(inode_ref(&dir->inode));
	node->number = number;
	node->birth = birth;
	return node;
}

static int node_lookup(struct inode *inode, const char *name, struct inode **out)
{
	struct node *dir = node_of(inode);
	struct pseudo_subject subject;
	int err = reach_subject(dir, &subject);
	if (err < 0)
		return err;

	int32_t number;
	const struct pseudo_entry *entry = pseudo_entry_named(dir, name, &number);
	if (!entry || (number >= 0 && !select_member(dir->entry->series, number, &subject)))
		return -ENOENT;
	struct node *node = pseudo_child_new(dir, name, entry, number, subject.birth);
	if (!node)
		return -ENOMEM;
	take_attributes(node, &subject);
	*out = &node->inode;
	return 0;
}

int pseudo_subject_of(struct inode *inode, const struct pseudo_entry *entry, struct pseudo_subject *out)
{
	if (inode->ops->lookup != node_lookup || node_of(inode)->entry != entry)
		return -EBADF;
	return find_subject(node_of(inode), out) ? 0 : -ESRCH;
}

void pseudo_set_scope(struct inode *root, struct namespace_base *scope)
{
	superblock_of(root->sb)->scope = namespace_ref(scope);
}

struct namespace_base *pseudo_scope(struct inode *root)
{
	return superblock_of(root->sb)->scope;
}

void pseudo_release(struct superblock *sb)
{
	namespace_unref(superblock_of(sb)->scope);
	kfree(superblock_of(sb));
}

int pseudo_new(const struct superblock_ops *ops, const struct pseudo_entry *root, struct inode **out)
{
	struct pseudo_superblock *own = kalloc(sizeof(*own));
	if (!own)
		return -ENOMEM;
	struct superblock *sb = &own->sb;
	superblock_init(sb, ops);
	struct node *node = node_new(sb, root, ROOT_INO);
	superblock_unref(sb);
	if (!node)
		return -ENOMEM;
	*out = &node->inode;
	return 0;
}
