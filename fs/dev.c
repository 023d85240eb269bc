/* The memory devices, the table of all drivers, and the contents of /dev. */
#include "fs/dev.h"

#include <linux/random.h>
#include <sys/sysmacros.h>

#include "fs/filesystems.h"
#include "fs/mount.h"
#include "fs/saved.h"
#include "fs/tty/pty.h"
#include "platform/base/caller.h"
#include "platform/base/lock.h"
#include "platform/base/random.h"

/* How much of an endless device is moved before other tasks get a turn. */
#define TURN_BYTES (256 * KIB)

/* Repeats `step` until the buffers end, an address is bad or a signal comes. Blocks. */
static int64_t transfer_endlessly(struct iter *iter, int64_t (*step)(struct iter *iter))
{
	uint64_t total = 0, turn_end = TURN_BYTES;
	while (iter->left) {
		if (total >= turn_end) {
			UNLOCKED(0);
			if (current->interrupted)
				break;
			turn_end = total + TURN_BYTES;
		}
		int64_t done = step(iter);
		if (done < 0)
			return total ? (int64_t)total : done;
		total += (uint64_t)done;
	}
	return (int64_t)total;
}

static int64_t put_zeroes(struct iter *to)
{
	return iter_put_zeroes(to, TURN_BYTES);
}

static int64_t put_random(struct iter *to)
{
	NOT_ZEROED uint8_t bytes[4 * PAGE_BYTES];
	size_t length = min(to->left, sizeof(bytes));
	random_bytes(bytes, length);
	return iter_put(to, bytes, length);
}

static int64_t get_and_drop(struct iter *from)
{
	NOT_ZEROED uint8_t bytes[PAGE_BYTES];
	return iter_get(from, bytes, sizeof(bytes));
}

static int64_t null_read(UNUSED struct file *file, UNUSED struct iter *to, UNUSED int64_t *offset)
{
	return 0;
}

static int64_t null_write(UNUSED struct file *file, struct iter *from, UNUSED int64_t *offset, UNUSED bool append)
{
	size_t length = from->left;
	iter_skip(from, length);
	return (int64_t)length;
}

static int64_t zero_read(UNUSED struct file *file, struct iter *to, UNUSED int64_t *offset)
{
	return transfer_endlessly(to, put_zeroes);
}

static int zero_map(UNUSED struct file *file, UNUSED bool shared_write, struct map_source *out)
{
	*out = (struct map_source){ 0 };
	return 0;
}

static int64_t full_write(UNUSED struct file *file, UNUSED struct iter *from, UNUSED int64_t *offset,
			  UNUSED bool append)
{
	return -ENOSPC;
}

static int64_t random_read(UNUSED struct file *file, struct iter *to, UNUSED int64_t *offset)
{
	return transfer_endlessly(to, put_random);
}

/* The generator is seeded by the host, and what a guest writes is not mixed in. */
static int64_t random_write(UNUSED struct file *file, struct iter *from, UNUSED int64_t *offset, UNUSED bool append)
{
	return transfer_endlessly(from, get_and_drop);
}

static int64_t random_ioctl(UNUSED struct file *file, uint32_t command, const struct ioctl_arg *arg)
{
	int32_t bits = RANDOM_POOL_BITS;
	return command == RNDGETENTCNT ? ioctl_put(arg, &bits, sizeof(bits)) : -EINVAL;
}

static uint32_t random_poll(UNUSED struct file *file)
{
	return POLLIN | POLLRDNORM;
}

#define MEMORY_OPS .seek = file_seek_nowhere, .saved = &saved_reopened_file
static const struct file_ops null_ops = { MEMORY_OPS, .read = null_read, .write = null_write };
static const struct file_ops full_ops = { MEMORY_OPS, .read = zero_read, .write = full_write };
static const struct file_ops zero_ops = { MEMORY_OPS, .read = zero_read, .write = null_write, .map = zero_map };
#define RANDOM_OPS MEMORY_OPS, .read = random_read, .write = random_write, .ioctl = random_ioctl
static const struct file_ops urandom_ops = { RANDOM_OPS };
static const struct file_ops random_ops = { RANDOM_OPS, .poll = random_poll };

static int random_open(struct file *file)
{
	static struct waitq never_woken;
	file->ops = &random_ops;
	file->queue = &never_woken;
	file->mode |= FILE_SEEKABLE;
	return 0;
}

/* Each has either `ops` or `open`. */
static const struct device {
	const char *name; /* in /dev, if it is there */
	uint32_t major, minor;
	const struct file_ops *ops;
	int (*open)(struct file *file);
} devices[] = {
	{ "null", MEMORY_MAJOR, 3, .ops = &null_ops },
	{ "zero", MEMORY_MAJOR, 5, .ops = &zero_ops },
	{ "full", MEMORY_MAJOR, 7, .ops = &full_ops },
	{ "random", MEMORY_MAJOR, 8, .open = random_open },
	{ "urandom", MEMORY_MAJOR, 9, .ops = &urandom_ops },
	{ "tty", TTY_AUX_MAJOR, 0, .open = pty_open_controlling },
	{ NULL, TTY_AUX_MAJOR, PTMX_MINOR, .open = pty_open_master },
};

static const struct {
	const char *name, *target;
} links[] = {
	{ "fd", "/proc/self/fd" },	 { "ptmx", "pts/ptmx" },	  { "stdin", "/proc/self/fd/0" },
	{ "stdout", "/proc/self/fd/1" }, { "stderr", "/proc/self/fd/2" },
};

int device_open(struct inode *inode, struct file *file)
{
	if (!S_ISCHR(inode->mode))
		return -ENXIO;
	if (major(inode->rdev) == PTS_MAJOR)
		return pty_open_slave(file);
	for (const struct device *device = devices; device < devices + ARRAY_SIZE(devices); device++) {
		if (inode->rdev != makedev(device->major, device->minor))
			continue;
		if (device->open)
			return device->open(file);
		file->ops = device->ops;
		file->mode |= FILE_SEEKABLE;
		return 0;
	}
	return -ENXIO;
}

/* Nothing is mounted or cached yet, so this can go round the VFS. */
static int add_entry(struct inode *dir, const char *name, struct inode_spec spec)
{
	AUTO(inode) *inode = NULL;
	return dir->ops->create(dir, name, &spec, &inode);
}

static int fill(struct inode *dev)
{
	const struct inode_spec folder = { .mode = S_IFDIR | 0755 };
	int err = add_entry(dev, "pts", folder) ?: add_entry(dev, "shm", folder);
	for (size_t i = 0; err == 0 && i < ARRAY_SIZE(devices); i++) {
		struct inode_spec spec = { .mode = S_IFCHR | 0666,
					   .rdev = makedev(devices[i].major, devices[i].minor) };
		if (devices[i].name)
			err = add_entry(dev, devices[i].name, spec);
	}
	for (size_t i = 0; err == 0 && i < ARRAY_SIZE(links); i++) {
		struct inode_spec spec = { .mode = S_IFLNK | 0777, .target = links[i].target };
		err = add_entry(dev, links[i].name, spec);
	}
	return err;
}

static int attach(const struct fs_context *fs, const char *place, struct inode *root, const char *source,
		  uint32_t flags)
{
	AUTO_PATH at = { 0 };
	int err = vfs_lookup(fs, NULL, place, LOOKUP_FOLLOW | LOOKUP_DIRECTORY, &at);
	return err < 0 ? err : mount_attach(&at, root, source, flags);
}

static int mount_dev(const struct fs_context *fs)
{
	AUTO(inode) *root = NULL;
	int err = tmpfs_new(&(struct inode_spec){ .mode = S_IFDIR | 0755 }, &root) ?: fill(root);
	return err < 0 ? err : attach(fs, "/dev", root, "tmpfs", MOUNT_NO_SUID);
}

static int mount_shm(const struct fs_context *fs)
{
	AUTO(inode) *root = NULL;
	int err = tmpfs_new(&(struct inode_spec){ .mode = S_IFDIR | S_ISVTX | 0777 }, &root);
	return err < 0 ? err : attach(fs, "/dev/shm", root, "shm", MOUNT_NO_SUID | MOUNT_NO_DEV);
}

static int mount_pts(const struct fs_context *fs)
{
	AUTO(inode) *root = NULL;
	int err = devpts_new(&root) ?: attach(fs, "/dev/pts", root, "devpts", MOUNT_NO_SUID | MOUNT_NO_EXEC);
	return err < 0 ? err : devpts_mounted(fs, "/dev/pts");
}

int dev_mount(const struct fs_context *fs)
{
	return mount_dev(fs) ?: mount_pts(fs) ?: mount_shm(fs);
}
