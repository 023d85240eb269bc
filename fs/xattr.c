/* Who may read and change the extended attributes of each namespace. There are no ACLs, and so no
 * "system." attributes. */
#include "fs/xattr.h"

#include <string.h>

#include "fs/notify.h"
#include "platform/base/caller.h"

#define USER_PREFIX "user."
#define TRUSTED_PREFIX "trusted."
#define SECURITY_PREFIX "security."

static bool has_prefix(const char *name, const char *prefix)
{
	return strncmp(name, prefix, strlen(prefix)) == 0;
}

static bool is_admin(void)
{
	return cred_capable(current->cred, CAP_SYS_ADMIN);
}

static int may_access(const struct inode *inode, const char *name, int may)
{
	bool write = may == MAY_WRITE;
	int refusal = write ? -EPERM : -ENODATA;
	if (has_prefix(name, TRUSTED_PREFIX))
		return is_admin() ? 0 : refusal;
	if (has_prefix(name, SECURITY_PREFIX)) {
		int needed = strcmp(name, SECURITY_PREFIX "capability") == 0 ? CAP_SETFCAP : CAP_SYS_ADMIN;
		return !write || cred_capable(current->cred, needed) ? 0 : refusal;
	}
	if (!has_prefix(name, USER_PREFIX))
		return -EOPNOTSUPP;
	/* The mode of any other type says nothing about who may use up space. */
	if (!S_ISREG(inode->mode) && !S_ISDIR(inode->mode))
		return refusal;
	if (write && S_ISDIR(inode->mode) && (inode->mode & S_ISVTX) && !inode_is_callers(inode))
		return refusal;
	return inode_permission(inode, may);
}

static int check_name(const struct inode *inode, const char *name, int may)
{
	int err = may_access(inode, name, may);
	if (err < 0)
		return err;
	bool only_a_prefix = strchr(name, '.')[1] == '\0';
	return only_a_prefix ? -EINVAL : 0;
}

int vfs_get_xattr(const struct path *path, const char *name, void *value, size_t capacity)
{
	struct inode *inode = path_inode(path);
	int err = check_name(inode, name, MAY_READ);
	if (err < 0)
		return err;
	return inode->ops->get_xattr ? inode->ops->get_xattr(inode, name, value, capacity) : -EOPNOTSUPP;
}

int vfs_set_xattr(const struct path *path, const char *name, const void *value, size_t length, int flags)
{
	struct inode *inode = path_inode(path);
	int err = path_check_writable(path) ?: check_name(inode, name, MAY_WRITE);
	if (err < 0)
		return err;
	err = inode->ops->set_xattr ? inode->ops->set_xattr(inode, name, value, length, flags) : -EOPNOTSUPP;
	if (err < 0)
		return err;
	notify_path(path, IN_ATTRIB);
	return 0;
}

/* Returns the length that is left. */
static int drop_trusted(char *names, size_t length)
{
	size_t kept = 0;
	for (size_t at = 0, size; at < length; at += size) {
		size = strlen(names + at) + 1;
		if (!has_prefix(names + at, TRUSTED_PREFIX)) {
			memmove(names + kept, names + at, size);
			kept += size;
		}
	}
	return (int)kept;
}

int vfs_list_xattrs(const struct path *path, char *names, size_t capacity)
{
	struct inode *inode = path_inode(path);
	int length = inode->ops->list_xattrs ? inode->ops->list_xattrs(inode, names, capacity) : 0;
	return length <= 0 || capacity == 0 || is_admin() ? length : drop_trusted(names, length);
}
