/* /dev/pts: a folder with ptmx, and an entry for each pty whose master is open. */
#include <dirent.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "fs/pseudo.h"
#include "fs/saved/types.h"
#include "fs/tty/pty.h"
#include "platform/base/alloc.h"
#include "platform/base/caller.h"

#define TTY_GROUP 5
#define NAME_SIZE 12

enum {
	ROOT_INO = 1,
	PTMX_INO,
	FIRST_PTY_INO,
};

static const struct {
	const char *name;
	uint64_t ino;
	uint8_t type;
} fixed_entries[] = { { ".", ROOT_INO, DT_DIR }, { "..", ROOT_INO, DT_DIR }, { "ptmx", PTMX_INO, DT_CHR } };

struct devpts devpts;

static struct tty *tty_at(struct tree_node *node)
{
	return tree_entry(node, struct tty, index_node);
}

static struct inode *inode_named(const char *name)
{
	int32_t number = pseudo_number(name);
	if (number < 0)
		return strcmp(name, "ptmx") == 0 ? &devpts.ptmx : NULL;
	struct tty *tty = tty_at(tree_find(&devpts.ptys, (uint64_t)number));
	return tty ? tty->inode : NULL;
}

static int root_lookup(UNUSED struct inode *dir, const char *name, struct inode **out)
{
	struct inode *inode = inode_named(name);
	if (!inode)
		return -ENOENT;
	*out = inode_ref(inode);
	return 0;
}

static bool root_revalidate(UNUSED struct inode *dir, const char *name, struct inode *found)
{
	return inode_named(name) == found;
}

static int root_readdir(struct file *file, struct dir_sink *sink)
{
	const int64_t first_pty = ARRAY_SIZE(fixed_entries);
	for (int64_t i = file->offset; i < first_pty; file->offset = ++i)
		if (!sink->emit(sink, fixed_entries[i].name, fixed_entries[i].ino, fixed_entries[i].type, i + 1))
			return 0;
	struct tree_node *node = tree_at_least(&devpts.ptys, (uint64_t)(file->offset - first_pty));
	for (; node; node = tree_next(node)) {
		char name[NAME_SIZE];
		int64_t next = first_pty + (int64_t)node->key + 1;
		snprintf(name, sizeof(name), "%u", (unsigned)node->key);
		if (!sink->emit(sink, name, tty_at(node)->inode->ino, DT_CHR, next))
			break;
		file->offset = next;
	}
	return 0;
}

static int root_open(UNUSED struct inode *inode, struct file *file)
{
	static const struct file_ops ops = {
		.readdir = root_readdir,
		.seek = file_seek_by_size,
		.saved = &saved_reopened_file,
	};
	file->ops = &ops;
	return 0;
}

static void node_release(struct inode *inode)
{
	kfree(inode);
}

/* The superblock, the root and ptmx keep their first reference, and so are never released. */
static const struct superblock_ops superblock_ops = { .type = "devpts", .magic = DEVPTS_SUPER_MAGIC };
const struct inode_ops devpts_node_ops = {
	.setattr = inode_apply_attrs,
	.release = node_release,
	.saved = &saved_devpts_node,
};
static const struct inode_ops root_ops = {
	.lookup = root_lookup,
	.revalidate = root_revalidate,
	.open = root_open,
	.setattr = inode_apply_attrs,
	.saved = &saved_devpts_node,
};

int devpts_new(struct inode **out)
{
	if (!devpts.sb.ops) {
		struct inode_spec root = { .mode = S_IFDIR | 0755 };
		struct inode_spec ptmx = { .mode = S_IFCHR | 0666, .rdev = makedev(TTY_AUX_MAJOR, PTMX_MINOR) };
		superblock_init(&devpts.sb, &superblock_ops);
		inode_init(&devpts.root, &devpts.sb, &root_ops, ROOT_INO, &root);
		inode_init(&devpts.ptmx, &devpts.sb, &devpts_node_ops, PTMX_INO, &ptmx);
		devpts.root.nlink = 2;
	}
	*out = inode_ref(&devpts.root);
	return 0;
}

int devpts_mounted(const struct fs_context *fs, const char *place)
{
	/* The first mount outlasts those of a pod's members. */
	if (devpts.fs)
		return 0;
	AUTO_PATH root = { 0 };
	int err = vfs_lookup(fs, NULL, place, LOOKUP_FOLLOW, &root);
	if (err < 0)
		return err;
	devpts.fs = fs_context_new(&root);
	return devpts.fs ? 0 : -ENOMEM;
}

static uint32_t lowest_free_number(void)
{
	uint32_t number = 0;
	for (struct tree_node *node = tree_at_least(&devpts.ptys, 0); node && node->key == number;
	     node = tree_next(node))
		number++;
	return number;
}

bool devpts_enter(struct tty *tty)
{
	uint32_t number = minor(tty->inode->rdev);
	if (number >= PTY_MAX || tree_find(&devpts.ptys, number))
		return false;
	tree_insert(&devpts.ptys, &tty->index_node, number);
	devpts.count++;
	return true;
}

int devpts_add(struct tty *tty)
{
	if (!devpts.fs)
		return -ENODEV;
	if (devpts.count == PTY_MAX)
		return -ENOSPC;
	tty->inode = kalloc(sizeof(*tty->inode));
	if (!tty->inode)
		return -ENOMEM;
	uint32_t number = lowest_free_number();
	struct inode_spec spec = {
		.mode = S_IFCHR | 0620,
		.uid = current->cred->fsuid,
		.gid = TTY_GROUP,
		.rdev = makedev(PTS_MAJOR, number),
	};
	inode_init(tty->inode, &devpts.sb, &devpts_node_ops, FIRST_PTY_INO + number, &spec);
	return devpts_enter(tty) ? 0 : -ENOSPC;
}

void devpts_remove(struct tty *tty)
{
	tree_remove(&devpts.ptys, &tty->index_node);
	tty->inode->nlink = 0;
	devpts.count--;
}

struct tty *devpts_find(const struct inode *inode)
{
	struct tty *tty = tty_at(tree_find(&devpts.ptys, minor(inode->rdev)));
	return tty && tty->inode == inode ? tty : NULL;
}

int devpts_open(const struct tty *tty, uint32_t flags, struct file **out)
{
	char name[NAME_SIZE];
	snprintf(name, sizeof(name), "%u", minor(tty->inode->rdev));
	return vfs_open(devpts.fs, NULL, name, flags, 0, out);
}

uint32_t pty_count(void)
{
	return devpts.count;
}
