/* Places in the tree of mounts, and their names. */
#include <stdio.h>
#include <string.h>

#include "fs/mount_tree.h"

struct path path_copy(const struct path *path)
{
	return (struct path){ mount_ref(path->mount), dentry_ref(path->dentry) };
}

void path_put(struct path *path)
{
	struct path old = *path;
	*path = (struct path){ 0 };
	dentry_unref(old.dentry);
	mount_unref(old.mount);
}

void path_set(struct path *path, const struct path *to)
{
	struct path old = *path;
	*path = path_copy(to);
	path_put(&old);
}

struct inode *path_inode(const struct path *path)
{
	return path->dentry->inode;
}

uint32_t path_mount_flags(const struct path *path)
{
	return path->mount->flags;
}

int path_check_writable(const struct path *path)
{
	return path->mount->flags & MOUNT_READ_ONLY ? -EROFS : 0;
}

int path_permission(const struct path *path, int may)
{
	const struct inode *inode = path_inode(path);
	if ((may & MAY_EXEC) && S_ISREG(inode->mode) && (path->mount->flags & MOUNT_NO_EXEC))
		return -EACCES;
	/* Writing to a device, a FIFO or a socket changes nothing on the mount. */
	bool stored = S_ISREG(inode->mode) || S_ISDIR(inode->mode) || S_ISLNK(inode->mode);
	if ((may & MAY_WRITE) && stored && (path->mount->flags & MOUNT_READ_ONLY))
		return -EROFS;
	return inode_permission(inode, may);
}

bool path_is_mount_root(const struct path *path)
{
	return path->dentry == path->mount->root;
}

bool path_is_dead(const struct path *path)
{
	return path->dentry->removed;
}

/* A name that is built from its end, since the way to the root meets the last component first. */
struct backward_name {
	char *buffer, *first, *end;
	bool overflowed;
};

static void prepend(struct backward_name *name, const char *text, size_t length)
{
	name->overflowed |= length > (size_t)(name->first - name->buffer);
	if (!name->overflowed)
		name->first = memcpy(name->first - length, text, length);
}

static struct backward_name name_ending_in(const char *suffix, char *buffer, size_t capacity)
{
	struct backward_name name = { buffer, buffer + capacity, buffer + capacity, false };
	prepend(&name, suffix, strlen(suffix) + 1);
	return name;
}

static int name_finish(const struct backward_name *name)
{
	if (name->overflowed)
		return -ENAMETOOLONG;
	memmove(name->buffer, name->first, name->end - name->first);
	return (int)(name->end - name->first) - 1;
}

/* Returns false if it came to the top without meeting `root`. */
static bool prepend_path(struct backward_name *name, const struct path *path, const struct path *root)
{
	const char *end = name->first;
	struct path at = mount_ascend(*path, root);
	while (!path_equal(&at, root) && !path_is_mount_root(&at) && at.dentry->parent && !name->overflowed) {
		prepend(name, at.dentry->name, at.dentry->length);
		prepend(name, "/", 1);
		at = mount_ascend((struct path){ at.mount, at.dentry->parent }, root);
	}
	if (name->first == end)
		prepend(name, "/", 1);
	return path_equal(&at, root);
}

static int describe_anonymous(const struct dentry *dentry, char *buffer, size_t capacity)
{
	const struct inode *inode = dentry->inode;
	int length;
	if (inode->ops->open)
		length = snprintf(buffer, capacity, "%s", dentry->name);
	else if (inode->mode & S_IFMT)
		length = snprintf(buffer, capacity, "%s:[%lu]", dentry->name, inode->ino);
	else
		length = snprintf(buffer, capacity, "anon_inode:%s", dentry->name);
	return (size_t)length < capacity ? length : -ENAMETOOLONG;
}

int path_describe(const struct path *path, const struct path *root, char *buffer, size_t capacity)
{
	if (path->mount == &anonymous_mount)
		return describe_anonymous(path->dentry, buffer, capacity);
	struct backward_name name =
		name_ending_in(dentry_is_deleted(path->dentry) ? " (deleted)" : "", buffer, capacity);
	prepend_path(&name, path, root);
	return name_finish(&name);
}

int path_describe_folder(const struct path *path, const struct path *root, char *buffer, size_t capacity)
{
	static const char unreachable[] = "(unreachable)";
	if (dentry_is_deleted(path->dentry))
		return -ENOENT;
	struct backward_name name = name_ending_in("", buffer, capacity);
	if (!prepend_path(&name, path, root))
		prepend(&name, unreachable, strlen(unreachable));
	return name_finish(&name);
}

int path_describe_from_root(const struct path *path, const struct path *root, char *buffer, size_t capacity)
{
	struct backward_name name = name_ending_in("", buffer, capacity);
	return prepend_path(&name, path, root) || name.overflowed ? name_finish(&name) : -EXDEV;
}
