/* The life of open files, and helpers for their ops. */
#include "fs/file.h"

#include <unistd.h>

#include "fs/mount_tree.h"
#include "fs/notify.h"
#include "fs/offers.h"
#include "fs/saved/types.h"
#include "fs/vfs.h"
#include "platform/base/alloc.h"

static const struct file_ops no_ops = { .saved = &saved_path_file };

static uint32_t access_of(uint32_t flags)
{
	/* The fourth mode allows only ioctl. */
	static const uint8_t modes[O_ACCMODE + 1] = {
		[O_RDONLY] = FILE_READABLE,
		[O_WRONLY] = FILE_WRITABLE,
		[O_RDWR] = FILE_READABLE | FILE_WRITABLE,
	};
	return flags & O_PATH ? 0 : modes[flags & O_ACCMODE];
}

struct file *file_new(const struct path *path, uint32_t flags)
{
	struct file *file = kalloc(sizeof(*file));
	if (!file)
		return NULL;
	ref_init(&file->ref);
	file->ops = &no_ops;
	file->path = path_copy(path);
	file->inode = path_inode(path);
	file->flags = flags & ~O_CLOEXEC;
	file->mode = access_of(flags);
	if (!(flags & O_PATH) && (S_ISREG(file->inode->mode) || S_ISDIR(file->inode->mode)))
		file->mode |= FILE_SEEKABLE;
	return file;
}

struct file *file_ref(struct file *file)
{
	if (file)
		ref_get(&file->ref);
	return file;
}

uint32_t file_status_flags(const struct file *file)
{
	return file->flags & ~(O_CLOEXEC | OPEN_EXEC);
}

static void run_hooks(struct file *file)
{
	for (struct file_hook *hook; (hook = list_first(&file->hooks, struct file_hook, node));) {
		list_remove(&hook->node);
		hook->closing(hook, file);
	}
}

static void release(struct file *file)
{
	if (file->opened) {
		COUNT_DOWN(file->inode->opens);
		notify_path(&file->path, file->mode & FILE_WRITABLE ? IN_CLOSE_WRITE : IN_CLOSE_NOWRITE);
	}
	if (file->ops->release)
		file->ops->release(file);
	if (file->counts_as_writer) {
		COUNT_DOWN(file->inode->writers);
		COUNT_DOWN(file->path.mount->writers);
	}
	path_put(&file->path);
	kfree(file);
}

/* A file can hold others, as a socket does with descriptors in flight, in a chain as long as the guest
 * likes. So a file that dies during a release waits for that release to end. Its hooks run at once, so
 * that nothing finds it meanwhile. */
void file_unref(struct file *file)
{
	static __thread struct file *waiting;
	static __thread bool releasing;
	if (!file || !ref_put(&file->ref))
		return;
	run_hooks(file);
	file->next_to_release = waiting;
	waiting = file;
	if (releasing)
		return;
	releasing = true;
	while (waiting) {
		struct file *next = waiting;
		waiting = next->next_to_release;
		release(next);
	}
	releasing = false;
}

int file_claim_writes(struct file *file)
{
	if (file->inode->writers < 0 || file->inode->writers == INT32_MAX)
		return -ETXTBSY;
	COUNT_UP(file->inode->writers);
	COUNT_UP(file->path.mount->writers);
	file->counts_as_writer = true;
	return 0;
}

int file_deny_writes(struct file *file)
{
	if (file->inode->writers > 0)
		files_settle_offers();
	if (file->inode->writers > 0)
		return -ETXTBSY;
	ASSERT(file->inode->writers > INT32_MIN);
	file->inode->writers--;
	return 0;
}

void file_allow_writes(struct file *file)
{
	COUNT_UP(file->inode->writers);
}

int64_t file_seek_by_size(struct file *file, int64_t offset, int whence)
{
	int err = whence == SEEK_SET || whence == SEEK_CUR ? 0 : inode_refresh(file->inode);
	if (err < 0)
		return err;
	int64_t size = file->inode->size, base = 0;
	switch (whence) {
	case SEEK_SET:
		break;
	case SEEK_CUR:
		base = file->offset;
		break;
	case SEEK_END:
		base = size;
		break;
	case SEEK_DATA:
	case SEEK_HOLE:
		if (offset < 0 || offset >= size)
			return -ENXIO;
		offset = whence == SEEK_HOLE ? size : offset;
		break;
	default:
		return -EINVAL;
	}
	if (__builtin_add_overflow(base, offset, &offset) || offset < 0)
		return -EINVAL;
	file->offset = offset;
	return offset;
}

int64_t file_seek_nowhere(struct file *file, int64_t offset UNUSED, int whence UNUSED)
{
	file->offset = 0;
	return 0;
}

int64_t file_read_at(struct file *file, void *to, size_t length, int64_t offset)
{
	if (!file->ops->read || offset < 0 || length > (uint64_t)(INT64_MAX - offset))
		return -EINVAL;
	struct iter iter = iter_of_buffer(to, length);
	int64_t done = 0;
	while ((size_t)done < length) {
		int64_t count = file->ops->read(file, &iter, &offset);
		if (count < 0)
			return count;
		if (count == 0)
			break;
		done += count;
	}
	return done;
}
