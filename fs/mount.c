/* The tree of mounts. */
#include <linux/limits.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "fs/mount_tree.h"
#include "platform/base/alloc.h"

/* Bounds the time that a walk spends among stacked mounts. */
#define MAX_MOUNTS 4096

struct mount anonymous_mount = { .ref = { 1 }, .id = 1 };

static struct list mounts;
static uint32_t mount_count;

static struct mount *mount_new(struct dentry *root, const char *source, uint32_t flags)
{
	static uint32_t last_id = 1;
	AUTO_FREE struct mount *mount = kalloc(sizeof(*mount));
	if (!mount)
		return NULL;
	mount->source = kstrdup(source);
	if (!mount->source)
		return NULL;
	ref_init(&mount->ref);
	mount->id = ++last_id;
	mount->flags = flags;
	mount->root = dentry_ref(root);
	list_append(&mounts, &mount->node);
	mount_count++;
	return TAKE(mount);
}

void mount_unref(struct mount *mount)
{
	if (!mount || !ref_put(&mount->ref))
		return;
	list_remove(&mount->node);
	mount_count--;
	dentry_prune(mount->root);
	dentry_unref(mount->root);
	kfree(mount->source);
	kfree(mount);
}

uint32_t mount_id(const struct mount *mount)
{
	return mount->id;
}

static struct mount *mount_on(const struct path *path)
{
	list_for_each(&path->dentry->mounts, struct mount, mount, point_node) {
		if (mount->point.mount == path->mount)
			return mount;
	}
	return NULL;
}

struct path mount_descend(struct path path)
{
	for (struct mount *mount; (mount = mount_on(&path));)
		path = (struct path){ mount, mount->root };
	return path;
}

struct path mount_ascend(struct path path, const struct path *root)
{
	while (path.dentry == path.mount->root && path.mount->point.mount && !path_equal(&path, root))
		path = path.mount->point;
	return path;
}

/* Mounts of one inode share their dentries, so that each sees the changes made through the others. */
static struct dentry *root_dentry_get(struct inode *root)
{
	list_for_each(&mounts, struct mount, mount, node) {
		if (mount->root->inode == root)
			return dentry_ref(mount->root);
	}
	return dentry_new(NULL, "", root);
}

int mount_root(struct inode *root, const char *source, uint32_t flags, struct path *out)
{
	AUTO(dentry) *dentry = root_dentry_get(root);
	struct mount *mount = dentry ? mount_new(dentry, source, flags) : NULL;
	if (!mount)
		return -ENOMEM;
	*out = (struct path){ mount, TAKE(dentry) };
	return 0;
}

static int attach(const struct path *at, struct dentry *root, const char *source, uint32_t flags)
{
	struct path top = mount_descend(*at);
	if (top.mount == &anonymous_mount || !list_linked(&top.mount->node))
		return -EINVAL;
	if (dentry_is_deleted(top.dentry))
		return -ENOENT;
	if (S_ISDIR(root->inode->mode) != S_ISDIR(top.dentry->inode->mode))
		return -ENOTDIR;
	if (mount_count >= MAX_MOUNTS)
		return -ENOSPC;
	struct mount *mount = mount_new(root, source, flags);
	if (!mount)
		return -ENOMEM;
	mount->point = path_copy(&top);
	list_append(&top.dentry->mounts, &mount->point_node);
	return 0;
}

int mount_attach(const struct path *at, struct inode *root, const char *source, uint32_t flags)
{
	AUTO(dentry) *dentry = root_dentry_get(root);
	return dentry ? attach(at, dentry, source, flags) : -ENOMEM;
}

int mount_bind(const struct path *at, const struct path *from, uint32_t flags)
{
	if (!list_linked(&from->mount->node))
		return -EINVAL;
	return attach(at, from->dentry, from->mount->source, flags);
}

/* Writes a field and the space after it. */
static void put_field(struct text *out, const char *field)
{
	for (; *field; field++) {
		if (strchr(" \t\n\\", *field))
			text_printf(out, "\\%03o", *field);
		else
			text_add(out, field, 1);
	}
	text_puts(out, " ");
}

static const char *access_option(const struct mount *mount)
{
	return mount->flags & MOUNT_READ_ONLY ? "ro" : "rw";
}

static void put_options(struct text *out, const struct mount *mount)
{
	text_printf(out, "%s%s%s%s,relatime ", access_option(mount), mount->flags & MOUNT_NO_SUID ? ",nosuid" : "",
		    mount->flags & MOUNT_NO_DEV ? ",nodev" : "", mount->flags & MOUNT_NO_EXEC ? ",noexec" : "");
}

static void put_mounts_line(struct text *out, const struct mount *mount, const char *point)
{
	put_field(out, mount->source);
	put_field(out, point);
	put_field(out, mount->root->inode->sb->ops->type);
	put_options(out, mount);
	text_puts(out, "0 0\n");
}

static void put_mountinfo_line(struct text *out, const struct mount *mount, const char *point)
{
	const struct superblock *sb = mount->root->inode->sb;
	/* Seen through no mount, the name runs up to the root of the file system. */
	struct mount none = { 0 };
	char root[PATH_MAX];
	if (path_describe(&(struct path){ &none, mount->root }, &none.point, root, sizeof(root)) < 0)
		return;
	text_printf(out, "%u %u %u:%u ", mount->id, (mount->point.mount ?: &anonymous_mount)->id, major(sb->dev),
		    minor(sb->dev));
	put_field(out, root);
	put_field(out, point);
	put_options(out, mount);
	text_puts(out, "- ");
	put_field(out, sb->ops->type);
	put_field(out, mount->source);
	text_printf(out, "%s\n", access_option(mount));
}

void mounts_describe(const struct path *root, bool info, struct text *out)
{
	list_for_each(&mounts, struct mount, mount, node) {
		char point[PATH_MAX];
		if (path_describe_from_root(&(struct path){ mount, mount->root }, root, point, sizeof(point)) < 0)
			continue;
		if (info)
			put_mountinfo_line(out, mount, point);
		else
			put_mounts_line(out, mount, point);
	}
}
