/* Opening files: the open flags, the checks that they call for, and the choice of who opens. */
#include "fs/attr.h"
#include "fs/dev.h"
#include "fs/leases.h"
#include "fs/notify.h"
#include "fs/pipe.h"
#include "fs/walk.h"

/* O_TMPFILE is this bit and O_DIRECTORY, so that it fails on kernels that lack it. */
#define UNLINKED_BIT (O_TMPFILE & ~O_DIRECTORY)
#define ONLY_WHILE_OPENING (O_CREAT | O_EXCL | O_NOCTTY | O_TRUNC | OPEN_EXEC)

static int call_open_op(struct inode *inode, struct file *file)
{
	/* A file in no folder may only look like a device or a FIFO, as a stream of the host does. */
	if (file->path.mount == &anonymous_mount && inode->ops->open)
		return inode->ops->open(inode, file);
	if (S_ISCHR(inode->mode) || S_ISBLK(inode->mode))
		return device_open(inode, file);
	if (S_ISFIFO(inode->mode))
		return fifo_open(inode, file);
	return S_ISSOCK(inode->mode) || !inode->ops->open ? -ENXIO : inode->ops->open(inode, file);
}

int file_open(struct file *file)
{
	const struct file_ops *unopened = file->ops;
	int err = call_open_op(file->inode, file);
	if (err < 0)
		file->ops = unopened;
	return err;
}

static int permission_for(uint32_t flags)
{
	if (flags & OPEN_EXEC)
		return MAY_EXEC;
	int may = flags & O_TRUNC ? MAY_WRITE : 0;
	if ((flags & O_ACCMODE) != O_WRONLY)
		may |= MAY_READ;
	if ((flags & O_ACCMODE) != O_RDONLY)
		may |= MAY_WRITE;
	return may;
}

static int may_open(const struct path *path, uint32_t flags)
{
	const struct inode *inode = path_inode(path);
	int may = permission_for(flags);
	if (S_ISLNK(inode->mode))
		return -ELOOP;
	if (S_ISDIR(inode->mode) && ((may & MAY_WRITE) || (flags & O_CREAT)))
		return -EISDIR;
	if ((flags & OPEN_EXEC) && !S_ISREG(inode->mode))
		return -EACCES;
	if ((S_ISCHR(inode->mode) || S_ISBLK(inode->mode)) && (path_mount_flags(path) & MOUNT_NO_DEV))
		return -EACCES;
	int err = path_permission(path, may);
	if (err < 0)
		return err;
	return (flags & O_NOATIME) && !inode_is_callers(inode) ? -EPERM : 0;
}

/* Opens without a check of permission, as a file that this call has made is. */
static int open_unchecked(const struct path *path, uint32_t flags, struct file **out)
{
	AUTO(file) *file = file_new(path, flags);
	if (!file)
		return -ENOMEM;
	bool regular = S_ISREG(file->inode->mode);
	int err = regular && (file->mode & FILE_WRITABLE) ? file_claim_writes(file) : 0;
	if (err == 0)
		err = leases_break(file->inode, permission_for(flags) & MAY_WRITE, flags & O_NONBLOCK)
			      ?: file_open(file);
	if (err < 0)
		return err;
	file->opened = true;
	COUNT_UP(file->inode->opens);
	notify_path(path, IN_OPEN);
	/* A file whose attributes are fixed, as in /proc, has nothing to cut. */
	if (regular && (flags & O_TRUNC) && file->inode->ops->setattr)
		err = vfs_set_size(path, file->mode & FILE_WRITABLE ? file : NULL, 0);
	if (err < 0)
		return err;
	file->flags &= ~ONLY_WHILE_OPENING;
	*out = TAKE(file);
	return 0;
}

int vfs_open_path(const struct path *path, uint32_t flags, struct file **out)
{
	if (!(flags & O_PATH))
		return may_open(path, flags) ?: open_unchecked(path, flags, out);
	struct file *file = file_new(path, flags);
	if (!file)
		return -ENOMEM;
	*out = file;
	return 0;
}

static int open_unlinked(const struct fs_context *fs, const struct path *dir, const struct open_request *request,
			 struct file **out)
{
	AUTO_PATH path = { 0 };
	int err = name_create_unlinked(fs, dir, S_IFREG | (request->mode & ALLPERMS), &path);
	if (err < 0)
		return err;
	path_inode(&path)->linkable = !(request->flags & O_EXCL);
	return open_unchecked(&path, request->flags & ~O_TRUNC, out);
}

static int open_missing(const struct fs_context *fs, const struct path *place, const struct open_request *request,
			struct file **out)
{
	int err = name_create(fs, place, (struct inode_spec){ .mode = S_IFREG | (request->mode & ALLPERMS) });
	if (err == 0)
		err = open_unchecked(place, request->flags & ~O_TRUNC, out);
	if (err == 0)
		(*out)->created = true;
	return err;
}

static bool is_exclusive(uint32_t flags)
{
	return (flags & O_CREAT) && (flags & O_EXCL);
}

static int check_request(const struct open_request *request)
{
	uint32_t flags = request->flags;
	if ((flags & O_CREAT) && (flags & O_DIRECTORY))
		return -EINVAL;
	if ((flags & UNLINKED_BIT) && (!(flags & O_DIRECTORY) || (flags & O_ACCMODE) == O_RDONLY))
		return -EINVAL;
	return (request->lookup & LOOKUP_CACHED) && (flags & (O_CREAT | O_TRUNC | UNLINKED_BIT)) ? -EAGAIN : 0;
}

static uint32_t lookup_flags_for(const struct open_request *request)
{
	uint32_t lookup = request->lookup;
	if (!(request->flags & O_NOFOLLOW) && !is_exclusive(request->flags))
		lookup |= LOOKUP_FOLLOW;
	if (request->flags & O_DIRECTORY)
		lookup |= LOOKUP_DIRECTORY;
	if (request->flags & O_CREAT)
		lookup |= LOOKUP_CREATE;
	return lookup;
}

static int open_once(const struct fs_context *fs, const struct path *start, const char *name,
		     const struct open_request *request, struct file **out)
{
	AUTO_PATH path = { 0 };
	int err = vfs_lookup(fs, start, name, lookup_flags_for(request), &path);
	if (err < 0)
		return err;
	if (request->flags & UNLINKED_BIT)
		return open_unlinked(fs, &path, request, out);
	if (!path_inode(&path))
		return open_missing(fs, &path, request, out);
	return is_exclusive(request->flags) ? -EEXIST : vfs_open_path(&path, request->flags, out);
}

int vfs_open_request(const struct fs_context *fs, const struct path *start, const char *name,
		     const struct open_request *request, struct file **out)
{
	int err = check_request(request) ?: open_once(fs, start, name, request, out);
	/* On a shared mount, the host may have made the file between the lookup and the creation. */
	if (err == -EEXIST && !is_exclusive(request->flags))
		err = open_once(fs, start, name, request, out);
	return err;
}

int vfs_open(const struct fs_context *fs, const struct path *start, const char *name, uint32_t flags, uint32_t mode,
	     struct file **out)
{
	return vfs_open_request(fs, start, name, &(struct open_request){ .flags = flags, .mode = mode }, out);
}
