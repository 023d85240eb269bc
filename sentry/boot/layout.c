/* Builds the guest's tree of mounts from the nodes of the boot message. Paths are resolved as the
 * guest would resolve them, so a symlink in an image cannot lead out of it. */
#include <limits.h>

#include "fs/dev.h"
#include "fs/filesystems.h"
#include "fs/mount.h"
#include "platform/base/alloc.h"
#include "sentry/boot/boot.h"
#include "sentry/pseudofs.h"

#define FOLDER_MODE 0755
#define FILE_MODE 0644
#define PSEUDO_FLAGS (MOUNT_NO_SUID | MOUNT_NO_DEV | MOUNT_NO_EXEC)

static const struct {
	const char *source;
	uint32_t flags;
} mount_kinds[] = {
	[NODE_COW] = { "overlay", 0 },
	[NODE_READ_ONLY] = { "host", MOUNT_READ_ONLY | MOUNT_NO_DEV },
	[NODE_SHARED] = { "host", MOUNT_NO_DEV },
	[NODE_TMP] = { "tmpfs", 0 },
	[NODE_PROC] = { "proc", PSEUDO_FLAGS },
	[NODE_SYS] = { "sysfs", PSEUDO_FLAGS | MOUNT_READ_ONLY },
};

/* What is created from now on belongs to this user. The boot caller keeps its capabilities. */
static void create_as(uint32_t uid, uint32_t gid)
{
	struct cred *cred = cred_copy(current->cred);
	boot_check(cred ? 0 : -ENOMEM, "build the guest's folders");
	cred->fsuid = uid;
	cred->fsgid = gid;
	cred_unref(current->cred);
	current->cred = cred;
}

static int find_or_make(const struct fs_context *fs, const char *name, uint32_t mode, const char *target,
			struct path *out)
{
	int err = vfs_lookup(fs, NULL, name, S_ISLNK(mode) ? 0 : LOOKUP_FOLLOW, out);
	return err == -ENOENT ? vfs_make(fs, NULL, name, mode, 0, target, out) : err;
}

/* The same, and makes the folders that lead to it. */
static int reach(const struct fs_context *fs, const char *name, uint32_t mode, const char *target, struct path *out)
{
	char prefix[PATH_MAX];
	if (strlen(name) >= sizeof(prefix))
		return -ENAMETOOLONG;
	for (const char *slash = strchr(name + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
		*(char *)mempcpy(prefix, name, (size_t)(slash - name)) = '\0';
		AUTO_PATH folder = { 0 };
		int err = find_or_make(fs, prefix, S_IFDIR | FOLDER_MODE, NULL, &folder);
		if (err < 0)
			return err;
	}
	return find_or_make(fs, name, mode, target, out);
}

static int new_file_system(const struct boot_message *message, uint32_t index, int fd, struct inode **out)
{
	const struct boot_node *node = &message->nodes[index];
	struct host_tree tree = {
		.fd = fd,
		.index = index,
		.guest_path = node->path,
		.host_uid = message->settings.host_uid,
		.host_gid = message->settings.host_gid,
		.guest_uid = node->is.uid,
		.guest_gid = node->is.gid,
		.foreign_is_root = message->settings.in_user_namespace,
	};
	struct inode_spec folder = { .mode = S_IFDIR | node->is.mode, .uid = node->is.uid, .gid = node->is.gid };
	switch (node->is.kind) {
	case NODE_COW:
		return overlayfs_new(&tree, out);
	case NODE_TMP:
		return tmpfs_new(&folder, out);
	case NODE_PROC:
		return procfs_new(out);
	case NODE_SYS:
		return sysfs_new(out);
	default:
		return hostfs_new(&tree, node->is.kind == NODE_READ_ONLY, out);
	}
}

static int fill_if_empty(const struct path *path, const char *contents)
{
	if (!S_ISREG(path_inode(path)->mode) || path_inode(path)->size > 0)
		return 0;
	AUTO(file) *file = NULL;
	int err = vfs_open_path(path, O_WRONLY, &file);
	if (err < 0)
		return err;
	struct iter from = iter_of_buffer((char *)contents, strlen(contents));
	return (int)min(file->ops->write(file, &from, &file->offset, false), 0);
}

static uint32_t mode_of_place(const struct boot_node *node)
{
	if (node->is.kind == NODE_LINK)
		return S_IFLNK | ACCESSPERMS;
	if (node->is.kind == NODE_FILE || node->is.is_file)
		return S_IFREG | FILE_MODE;
	return S_IFDIR | (node->is.kind == NODE_FOLDER ? node->is.mode : FOLDER_MODE);
}

static int add_node(struct layout *layout, const struct boot_message *message, uint32_t index, int fd)
{
	const struct boot_node *node = &message->nodes[index];
	uint32_t kind = node->is.kind, mode = mode_of_place(node);
	AUTO_PATH place = { 0 };
	int err = reach(layout->fs, node->path, mode, kind == NODE_LINK ? node->source : NULL, &place);
	/* Folders, links and files are conveniences, which an unusual root may have no room for. */
	if (kind >= NODE_FOLDER)
		return err == 0 && kind == NODE_FILE ? fill_if_empty(&place, node->source) : 0;
	if (err < 0)
		return err;
	if (S_ISDIR(path_inode(&place)->mode) != S_ISDIR(mode))
		return S_ISDIR(mode) ? -ENOTDIR : -EISDIR;
	if (kind == NODE_DEV)
		return dev_mount(layout->fs);

	AUTO(inode) *root = NULL;
	err = new_file_system(message, index, fd, &root);
	if (err < 0)
		return err;
	if (node->is.is_project)
		layout->project = inode_ref(root);
	return mount_attach(&place, root, mount_kinds[kind].source, mount_kinds[kind].flags);
}

static void check_node(int err, const struct boot_node *node)
{
	if (err == -EROFS)
		boot_fail("cannot mount on %s: it is missing from a read-only mount; create it, or make that mount cow",
			  node->path);
	if (err < 0)
		boot_fail("cannot mount on %s: %s", node->path, strerrordesc_np(-err));
}

static struct fs_context *new_root(const struct boot_message *message, int fd)
{
	const struct boot_node *node = &message->nodes[0];
	AUTO(inode) *root = NULL;
	AUTO_PATH path = { 0 };
	check_node(new_file_system(message, 0, fd, &root), node);
	check_node(mount_root(root, mount_kinds[node->is.kind].source, mount_kinds[node->is.kind].flags, &path), node);
	struct fs_context *fs = fs_context_new(&path);
	check_node(fs ? 0 : -ENOMEM, node);
	fs->umask = 0;
	return fs;
}

static void enter_workdir(struct fs_context *fs, const struct boot_message *message)
{
	const char *name = message->workdir;
	bool create = message->settings.create_workdir;
	AUTO_PATH place = { 0 };
	create_as(message->settings.uid, message->settings.gid);
	int err = create ? reach(fs, name, S_IFDIR | FOLDER_MODE, NULL, &place)
			 : vfs_lookup(fs, NULL, name, LOOKUP_FOLLOW, &place);
	if (err == -ENOENT && !create)
		return;
	if (err == 0)
		err = S_ISDIR(path_inode(&place)->mode) ? vfs_chdir(fs, &place) : -ENOTDIR;
	if (err < 0)
		boot_fail("cannot work in %s: %s; choose another folder with -w", name, strerrordesc_np(-err));
}

struct layout layout_build(const struct boot_message *message, const int *tree_fds)
{
	disk_quota.limit = page_up(message->settings.disk_limit) >> PAGE_BITS;
	for (uint32_t i = 0; i < message->rules.count; i++) {
		const char *rule = message->rules.items[i];
		boot_check(hidden_add(rule + 1, rule[0] == RULE_HIDE), "add to the hidden list");
	}

	struct layout layout = { .fs = new_root(message, tree_fds[0]) };
	for (uint32_t i = 1; i < message->node_count; i++) {
		const struct boot_node *node = &message->nodes[i];
		create_as(node->is.uid, node->is.gid);
		check_node(add_node(&layout, message, i, tree_fds[i]), node);
	}
	boot_check(sysfs_mount_cgroup(layout.fs), "mount the cgroup");
	enter_workdir(layout.fs, message);
	layout.fs->umask = message->settings.umask;
	return layout;
}
