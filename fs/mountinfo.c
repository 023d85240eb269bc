/* The text of /proc/PID/mounts and /proc/PID/mountinfo. */
#include <linux/limits.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "fs/mount_tree.h"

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
	text_puts(out, mount->unbindable ? "unbindable - " : "- ");
	put_field(out, sb->ops->type);
	put_field(out, mount->source);
	text_printf(out, "%s\n", access_option(mount));
}

void mounts_describe(const struct path *root, bool info, struct text *out)
{
	list_for_each(&all_mounts, struct mount, mount, node) {
		char point[PATH_MAX];
		if (mount->space != root->mount->space ||
		    path_describe_from_root(&(struct path){ mount, mount->root }, root, point, sizeof(point)) < 0)
			continue;
		if (info)
			put_mountinfo_line(out, mount, point);
		else
			put_mounts_line(out, mount, point);
	}
}
