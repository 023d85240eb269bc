/* Extended attributes of tmp nodes. Those of an origin are not shown. */
#include <linux/limits.h>
#include <string.h>
#include <sys/xattr.h>

#include "fs/tmp/node.h"
#include "platform/base/alloc.h"
#include "platform/base/caller.h"

#define TRUSTED_PREFIX "trusted."

static bool has_prefix(const char *name, const char *prefix)
{
	return strncmp(name, prefix, strlen(prefix)) == 0;
}

/* Access lists live in "system.", and nothing would enforce them. */
static int check_name(const char *name)
{
	if (!has_prefix(name, "user.") && !has_prefix(name, TRUSTED_PREFIX) && !has_prefix(name, "security."))
		return -EOPNOTSUPP;
	return strchr(name, '.')[1] ? 0 : -EINVAL;
}

static struct xattr *find(struct tmp_node *node, const char *name)
{
	list_for_each(&node->xattrs, struct xattr, xattr, node)
		if (strcmp(xattr->name, name) == 0)
			return xattr;
	return NULL;
}

static void discard(struct xattr *xattr)
{
	list_remove(&xattr->node);
	kfree(xattr);
}

int tmp_get_xattr(struct inode *inode, const char *name, void *value, size_t capacity)
{
	int err = check_name(name);
	if (err < 0)
		return err;
	const struct xattr *xattr = find(tmp_node_of(inode), name);
	if (!xattr)
		return -ENODATA;
	if (capacity && capacity < xattr->length)
		return -ERANGE;
	if (capacity)
		memcpy(value, xattr->name + xattr->name_size, xattr->length);
	return (int)xattr->length;
}

/* The names must fit in one list, which also bounds every search. */
int tmp_add_xattr(struct tmp_node *node, const char *name, const void *value, size_t length,
		  const struct xattr *replaced)
{
	size_t name_size = strlen(name) + 1, list_size = name_size;
	list_for_each(&node->xattrs, struct xattr, other, node)
		list_size += other == replaced ? 0 : other->name_size;
	bool fits = list_size <= XATTR_LIST_MAX && length < charge_headroom_for_files();
	struct xattr *xattr = fits ? kalloc(sizeof(*xattr) + name_size + length) : NULL;
	if (!xattr)
		return -ENOSPC;
	xattr->name_size = name_size;
	xattr->length = length;
	memcpy(xattr->name, name, name_size);
	memcpy(xattr->name + name_size, value, length);
	list_append(&node->xattrs, &xattr->node);
	return 0;
}

int tmp_set_xattr(struct inode *inode, const char *name, const void *value, size_t length, int flags)
{
	struct tmp_node *node = tmp_node_of(inode);
	int err = check_name(name);
	if (err < 0)
		return err;
	struct xattr *former = find(node, name);
	if (former && flags & XATTR_CREATE)
		return -EEXIST;
	if (!former && (!value || flags & XATTR_REPLACE))
		return -ENODATA;
	err = value ? tmp_add_xattr(node, name, value, length, former) : 0;
	if (err < 0)
		return err;
	if (former)
		discard(former);
	node->modified = true;
	tmp_node_changed(node);
	return 0;
}

int tmp_list_xattrs(struct inode *inode, char *names, size_t capacity)
{
	bool sees_trusted = cred_capable(current->cred, CAP_SYS_ADMIN);
	size_t length = 0;
	list_for_each(&tmp_node_of(inode)->xattrs, struct xattr, xattr, node) {
		if (!sees_trusted && has_prefix(xattr->name, TRUSTED_PREFIX))
			continue;
		if (capacity && capacity - length < xattr->name_size)
			return -ERANGE;
		if (capacity)
			memcpy(names + length, xattr->name, xattr->name_size);
		length += xattr->name_size;
	}
	return (int)length;
}

const char *tmp_xattr_at(const struct tmp_node *node, uint64_t index, size_t *length)
{
	list_for_each(&node->xattrs, struct xattr, xattr, node) {
		*length = xattr->name_size + xattr->length;
		if (index-- == 0)
			return xattr->name;
	}
	return NULL;
}

void tmp_free_xattrs(struct tmp_node *node)
{
	list_for_each(&node->xattrs, struct xattr, xattr, node)
		discard(xattr);
}
