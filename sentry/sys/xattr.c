/* The calls on extended attributes. Each comes three times: by name, by name without following a
 * symlink, and by descriptor. */
#include "generated/calls/xattr.h"

#include <sys/xattr.h>

#include "fs/xattr.h"
#include "sentry/sys/at.h"

/* The file that a call is about. */
struct subject {
	enum {
		FOLLOWED,
		NOT_FOLLOWED,
		OPEN
	} how;
	gptr_str name;
	uint32_t fd;
};

static struct subject followed(gptr_str name)
{
	return (struct subject){ .how = FOLLOWED, .name = name };
}

static struct subject not_followed(gptr_str name)
{
	return (struct subject){ .how = NOT_FOLLOWED, .name = name };
}

static struct subject open_file(uint32_t fd)
{
	return (struct subject){ .how = OPEN, .fd = fd };
}

static int find(struct task *t, struct subject subject, struct path *out)
{
	if (subject.how == OPEN)
		return at_open_file(t, subject.fd, out);
	return at_lookup(t, AT_FDCWD, subject.name, subject.how == FOLLOWED ? LOOKUP_FOLLOW : 0, out);
}

static int get_key(struct task *t, gptr_str name, char key[static XATTR_NAME_MAX + 1])
{
	int64_t length = get_string(t, name, key, XATTR_NAME_MAX + 1);
	if (length == 0 || length == -ENAMETOOLONG)
		return -ERANGE;
	return length < 0 ? (int)length : 0;
}

static int set(struct task *t, struct subject subject, gptr_str name, gptr_bytes value, uint64_t size, uint32_t flags)
{
	if (flags & ~(XATTR_CREATE | XATTR_REPLACE))
		return -EINVAL;
	char key[XATTR_NAME_MAX + 1];
	int err = get_key(t, name, key);
	if (err < 0)
		return err;
	if (size > XATTR_SIZE_MAX)
		return -E2BIG;
	/* An empty value needs a buffer too, since NULL would remove. */
	AUTO_FREE void *bytes = kalloc_buffer(size + 1);
	if (!bytes)
		return -ENOMEM;
	AUTO_PATH path = { 0 };
	err = guest_read(t, value.addr, bytes, size) ?: find(t, subject, &path);
	return err ?: vfs_set_xattr(&path, key, bytes, size, (int)flags);
}

static int remove_key(struct task *t, struct subject subject, gptr_str name)
{
	char key[XATTR_NAME_MAX + 1];
	AUTO_PATH path = { 0 };
	return get_key(t, name, key) ?: find(t, subject, &path) ?: vfs_set_xattr(&path, key, NULL, 0, XATTR_REPLACE);
}

/* Gives the value of `key`, or without one the list of names. */
static int report(struct task *t, struct subject subject, const char *key, gptr_bytes out, uint64_t size)
{
	AUTO_PATH path = { 0 };
	int err = find(t, subject, &path);
	if (err < 0)
		return err;
	size = min(size, (uint64_t)XATTR_SIZE_MAX);
	AUTO_FREE void *bytes = kalloc_buffer(size + 1);
	if (!bytes)
		return -ENOMEM;
	int length = key ? vfs_get_xattr(&path, key, bytes, size) : vfs_list_xattrs(&path, bytes, size);
	if (length == -ERANGE && size == XATTR_SIZE_MAX)
		return -E2BIG;
	if (length <= 0 || size == 0)
		return length;
	return guest_write(t, out.addr, bytes, length) ?: length;
}

static int get(struct task *t, struct subject subject, gptr_str name, gptr_bytes out, uint64_t size)
{
	char key[XATTR_NAME_MAX + 1];
	return get_key(t, name, key) ?: report(t, subject, key, out, size);
}

int64_t sys_setxattr(struct task *t, gptr_str file, gptr_str name, gptr_bytes value, uint64_t size, uint32_t flags)
{
	return set(t, followed(file), name, value, size, flags);
}

int64_t sys_lsetxattr(struct task *t, gptr_str file, gptr_str name, gptr_bytes value, uint64_t size, uint32_t flags)
{
	return set(t, not_followed(file), name, value, size, flags);
}

int64_t sys_fsetxattr(struct task *t, uint32_t fd, gptr_str name, gptr_bytes value, uint64_t size, uint32_t flags)
{
	return set(t, open_file(fd), name, value, size, flags);
}

int64_t sys_getxattr(struct task *t, gptr_str file, gptr_str name, gptr_bytes out, uint64_t size)
{
	return get(t, followed(file), name, out, size);
}

int64_t sys_lgetxattr(struct task *t, gptr_str file, gptr_str name, gptr_bytes out, uint64_t size)
{
	return get(t, not_followed(file), name, out, size);
}

int64_t sys_fgetxattr(struct task *t, uint32_t fd, gptr_str name, gptr_bytes out, uint64_t size)
{
	return get(t, open_file(fd), name, out, size);
}

int64_t sys_listxattr(struct task *t, gptr_str file, gptr_bytes out, uint64_t size)
{
	return report(t, followed(file), NULL, out, size);
}

int64_t sys_llistxattr(struct task *t, gptr_str file, gptr_bytes out, uint64_t size)
{
	return report(t, not_followed(file), NULL, out, size);
}

int64_t sys_flistxattr(struct task *t, uint32_t fd, gptr_bytes out, uint64_t size)
{
	return report(t, open_file(fd), NULL, out, size);
}

int64_t sys_removexattr(struct task *t, gptr_str file, gptr_str name)
{
	return remove_key(t, followed(file), name);
}

int64_t sys_lremovexattr(struct task *t, gptr_str file, gptr_str name)
{
	return remove_key(t, not_followed(file), name);
}

int64_t sys_fremovexattr(struct task *t, uint32_t fd, gptr_str name)
{
	return remove_key(t, open_file(fd), name);
}
