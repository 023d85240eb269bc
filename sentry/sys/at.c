/* Turns "folder descriptor and name" arguments into what the VFS takes. */
#include "sentry/sys/at.h"

static int borrow_start(struct task *t, int32_t dirfd, const char *name, const struct path **start)
{
	*start = NULL;
	if (dirfd == AT_FDCWD || *name == '/')
		return 0;
	AUTO(file) *file = fdtable_get_any(t->fds, dirfd);
	if (!file)
		return -EBADF;
	*start = &file->path;
	return 0;
}

int at_resolve(struct task *t, int32_t dirfd, const char *name, struct path *start)
{
	const struct path *borrowed;
	int err = borrow_start(t, dirfd, name, &borrowed);
	if (err < 0)
		return err;
	*start = borrowed ? path_copy(borrowed) : (struct path){ 0 };
	return 0;
}

static int get_name(struct task *t, int32_t dirfd, gptr_str name, bool may_be_empty, struct at_name *out)
{
	int64_t length = get_string(t, name, out->text, sizeof(out->text));
	if (length < 0)
		return (int)length;
	return length == 0 && !may_be_empty ? -ENOENT : borrow_start(t, dirfd, out->text, &out->start);
}

int at_name_get(struct task *t, int32_t dirfd, gptr_str name, struct at_name *out)
{
	return get_name(t, dirfd, name, false, out);
}

int at_lookup(struct task *t, int32_t dirfd, gptr_str name, uint32_t flags, struct path *out)
{
	NOT_ZEROED struct at_name at;
	return get_name(t, dirfd, name, flags & LOOKUP_EMPTY, &at) ?: vfs_lookup(t->fs, at.start, at.text, flags, out);
}

int at_lookup_by_flags(struct task *t, int32_t dirfd, gptr_str name, uint32_t at_flags, struct path *out)
{
	if (at_flags & ~(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH))
		return -EINVAL;
	uint32_t flags =
		(at_flags & AT_SYMLINK_NOFOLLOW ? 0 : LOOKUP_FOLLOW) | (at_flags & AT_EMPTY_PATH ? LOOKUP_EMPTY : 0);
	return at_lookup(t, dirfd, name, flags | LOOKUP_FRESH, out);
}

int at_open_file(struct task *t, uint32_t fd, struct path *out)
{
	AUTO(file) *file = fdtable_get(t->fds, fd);
	if (!file)
		return -EBADF;
	*out = path_copy(&file->path);
	return 0;
}
