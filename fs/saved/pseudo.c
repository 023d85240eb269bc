/* Saves the inodes and open files of /proc and /sys by their names. What they are about may be gone. */
#include <stdio.h>

#include "fs/pseudo_node.h"
#include "fs/saved/types.h"
#include "platform/base/alloc.h"

void pseudo_save_nothing(UNUSED void *root)
{
}

static void node_save(void *inode)
{
	const struct node *node = node_of(inode);
	char name[NAME_MAX + 1];
	save_inode_common(inode);
	if (!node->parent) {
		save_needed("fs", node->inode.sb->ops->saved, inode);
		return;
	}
	if (node->number >= 0)
		snprintf(name, sizeof(name), "%s%d", node->parent->entry->series->prefix ?: "", node->number);
	save_inode("parent", &node->parent->inode);
	save_string("name", node->number >= 0 ? name : node->entry->name);
	save_int("birth", node->birth);
}

static struct inode *load_child(const struct record *record)
{
	struct node *dir = node_of(load_inode_of(record, "parent", &saved_pseudo_node));
	const char *name = load_name(record, "name");
	int32_t number;
	const struct pseudo_entry *entry = pseudo_entry_named(dir, name, &number);
	if (!entry)
		load_fail("%s of %s was in use, and this sandbox has no such file", name, dir->inode.sb->ops->type);
	int64_t birth = load_int(record, "birth", INT64_MIN, INT64_MAX);
	struct node *node = load_allocated(pseudo_child_new(dir, name, entry, number, birth));
	return &node->inode;
}

static void *node_create(const struct record *record)
{
	struct inode *inode = inode_ref(load_optional(record, "fs", "pseudo-fs")) ?: load_child(record);
	LOAD_CHECK(load_inode_type(record) == (inode->mode & S_IFMT));
	load_inode_attributes(record, inode);
	return inode;
}

SAVED_INODE_TYPE(saved_pseudo_node, "pseudo-node", .save = node_save, .create = node_create);

/* A reader goes on in the text that it began. */
static void file_save(void *object)
{
	const struct file *file = object;
	const struct text *text = file->data;
	save_file_common(file);
	if (text && text->bytes)
		save_bytes("text", text->bytes, text->length);
}

static void *file_create(const struct record *record)
{
	struct file *file = load_file_common(record, &pseudo_folder_ops, NULL);
	LOAD_CHECK(file->inode->ops->saved == &saved_pseudo_node);
	const struct pseudo_entry *entry = node_of(file->inode)->entry;
	if (S_ISDIR(entry->mode))
		return file;
	LOAD_CHECK(S_ISREG(entry->mode) && !entry->open && (entry->store || !(file->mode & FILE_WRITABLE)));
	struct text *text = load_allocated(kalloc(sizeof(*text)));
	size_t length = 0;
	const void *bytes = load_bytes(record, "text", SIZE_MAX, &length);
	if (bytes)
		text_add(text, bytes, length);
	load_must(text->failed ? -ENOMEM : 0);
	file->ops = &pseudo_text_ops;
	file->data = text;
	return file;
}

SAVED_FILE_TYPE(saved_pseudo_file, "pseudo-file", .save = file_save, .create = file_create);
