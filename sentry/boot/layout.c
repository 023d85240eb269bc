/* Builds the guest's tree of mounts from the nodes of the boot message. Paths are resolved as the
 * guest would resolve them, so a symlink in an image cannot lead out of it. */
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>

#include "fs/dev.h"
#include "fs/filesystems.h"
#include "fs/mount.h"
#include "platform/base/alloc.h"
#include "sentry/boot/boot.h"
#include "sentry/container.h"
#include "sentry/pseudofs.h"

#define FOLDER_MODE 0755
#define FILE_MODE 0644
#define MOST_DANGLING_LINKS 16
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
static int create_as(uint32_t uid, uint32_t gid)
{
	struct cred *cred = cred_copy(current->cred);
	if (!cred)
		return -ENOMEM;
	cred->fsuid = uid;
	cred->fsgid = gid;
	cred_unref(current->cred);
	current->cred = cred;
	return 0;
}

static uint32_t flags_of(const struct boot_node *node)
{
	return node->is.has_flags ? node->is.flags : mount_kinds[node->is.kind].flags;
}

/* The first `length` bytes of `name` are a symlink to nothing. Puts its target in their place. */
static int expand_link(const struct fs_context *fs, char name[PATH_MAX], size_t length)
{
	char text[PATH_MAX], expanded[PATH_MAX];
	snprintf(text, sizeof(text), "%.*s", (int)length, name);
	AUTO_PATH link = { 0 };
	int err = vfs_lookup(fs, NULL, text, 0, &link);
	struct inode *inode = err < 0 ? NULL : path_inode(&link);
	if (!inode || !S_ISLNK(inode->mode) || !inode->ops->readlink)
		return err ?: -EEXIST;
	int folder = (int)(strrchr(text, '/') + 1 - text), size = inode->ops->readlink(inode, text, sizeof(text));
	if (size <= 0)
		return size ?: -ENOENT;
	if (snprintf(expanded, sizeof(expanded), "%.*s%.*s%s", text[0] == '/' ? 0 : folder, name, size, text,
		     name + length) >= PATH_MAX)
		return -ENAMETOOLONG;
	memcpy(name, expanded, sizeof(expanded));
	return 0;
}

static int find_or_make(const struct fs_context *fs, const char *name, uint32_t mode, const char *target,
			struct path *out)
{
	int err = vfs_lookup(fs, NULL, name, S_ISLNK(mode) ? 0 : LOOKUP_FOLLOW, out);
	return err == -ENOENT ? vfs_make(fs, NULL, name, mode, 0, target, out) : err;
}

/* The same, and makes the folders that lead to it. `*reached` is the length of the last name tried. */
static int make_way(const struct fs_context *fs, char *name, uint32_t mode, const char *target, struct path *out,
		    size_t *reached)
{
	for (char *slash = strchr(name + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
		AUTO_PATH folder = { 0 };
		*reached = (size_t)(slash - name);
		*slash = '\0';
		int err = find_or_make(fs, name, S_IFDIR | FOLDER_MODE, NULL, &folder);
		*slash = '/';
		if (err < 0)
			return err;
	}
	*reached = strlen(name);
	return find_or_make(fs, name, mode, target, out);
}

/* The same, and makes what a symlink on the way lacks: an image's /etc/resolv.conf often leads into /run. */
static int reach(const struct fs_context *fs, const char *given, uint32_t mode, const char *target, struct path *out)
{
	char name[PATH_MAX];
	if (snprintf(name, sizeof(name), "%s", given) >= PATH_MAX)
		return -ENAMETOOLONG;
	for (int links = 0; links < MOST_DANGLING_LINKS; links++) {
		size_t reached = 0;
		int err = make_way(fs, name, mode, target, out, &reached);
		if (err != -EEXIST || (err = expand_link(fs, name, reached)) < 0)
			return err;
	}
	return -ELOOP;
}

struct host_tree layout_take_tree(const struct boot_message *message, uint32_t index, int *tree_fds)
{
	const struct boot_node *node = &message->nodes[index];
	int fd = tree_fds[index];
	tree_fds[index] = -1;
	return (struct host_tree){
		.fd = fd,
		.index = message->settings.first_tree + index,
		.guest_path = node->path,
		.host_uid = message->settings.host_uid,
		.host_gid = message->settings.host_gid,
		.guest_uid = node->is.uid,
		.guest_gid = node->is.gid,
		.foreign_is_root = message->settings.in_user_namespace,
	};
}

static int make_file_system(const struct boot_message *message, uint32_t index, int *tree_fds, struct inode **out)
{
	const struct boot_node *node = &message->nodes[index];
	if (node_is_tree(node) && tree_fds[index] < 0)
		return tree_fds[index];
	struct host_tree tree = layout_take_tree(message, index, tree_fds);
	struct inode_spec folder = { .mode = S_IFDIR | node->is.mode, .uid = node->is.uid, .gid = node->is.gid };
	switch (node->is.kind) {
	case NODE_COW:
		return overlayfs_new(&tree, out);
	case NODE_TMP:
		return tmpfs_new(&folder, out) ?: tmpfs_set_size(*out, node->is.size);
	case NODE_SYS:
		return sysfs_new(out);
	default:
		return hostfs_new(&tree, node->is.kind == NODE_READ_ONLY, out);
	}
}

static int new_file_system(const struct boot_message *message, uint32_t index, int *tree_fds, struct inode **out)
{
	uint32_t kind = message->nodes[index].is.kind;
	int err = make_file_system(message, index, tree_fds, out);
	if (err == 0 && (kind == NODE_COW || kind == NODE_TMP))
		boot_track_changes(message, index, *out);
	return err;
}

static int append_to(const struct path *path, const char *contents)
{
	AUTO(file) *file = NULL;
	int err = vfs_open_path(path, O_WRONLY, &file);
	if (err < 0)
		return err;
	struct iter from = iter_of_buffer((char *)contents, strlen(contents));
	return (int)min(file->ops->write(file, &from, &file->offset, true), 0);
}

static int fill_if_empty(const struct path *path, const char *contents)
{
	return S_ISREG(path_inode(path)->mode) && path_inode(path)->size == 0 ? append_to(path, contents) : 0;
}

/* It is a convenience, which a read-only mount or a small --disk may rule out. */
static int add_to_file(const struct fs_context *fs, const struct boot_node *node)
{
	AUTO_PATH place = { 0 };
	if (vfs_lookup(fs, NULL, node->path, LOOKUP_FOLLOW, &place) < 0 || !S_ISREG(path_inode(&place)->mode))
		return 0;
	uint32_t magic = path_inode(&place)->sb->ops->magic;
	if (magic == OVERLAYFS_SUPER_MAGIC || magic == TMPFS_MAGIC)
		append_to(&place, node->source);
	return 0;
}

static uint32_t mode_of_place(const struct boot_node *node)
{
	if (node->is.kind == NODE_LINK)
		return S_IFLNK | ACCESSPERMS;
	if (node->is.kind == NODE_FILE || node->is.is_file)
		return S_IFREG | FILE_MODE;
	return S_IFDIR | (node->is.kind == NODE_FOLDER ? node->is.mode : FOLDER_MODE);
}

static int make_device(const struct fs_context *fs, const struct boot_node *node)
{
	AUTO_PATH place = { 0 };
	/* This makes the folders on the way. */
	return reach(fs, node->path, S_IFREG, NULL, &place)
		       ?: vfs_unlink(fs, NULL, node->path)
		       ?: vfs_make(fs, NULL, node->path, node->is.mode, node->is.device, NULL, NULL);
}

static int mask(const struct fs_context *fs, const struct path *place)
{
	AUTO_PATH null = { 0 };
	AUTO(inode) *empty = NULL;
	if (!S_ISDIR(path_inode(place)->mode))
		return vfs_lookup(fs, NULL, "/dev/null", LOOKUP_FOLLOW, &null) ?: mount_bind(place, &null, 0);
	return tmpfs_new(&(struct inode_spec){ .mode = S_IFDIR | FOLDER_MODE }, &empty)
		       ?: mount_attach(place, empty, "tmpfs", MOUNT_READ_ONLY);
}

static int cover(const struct fs_context *fs, const struct path *place, const char *contents)
{
	AUTO(inode) *folder = NULL;
	AUTO_PATH top = { 0 };
	AUTO_PATH file = { 0 };
	if (!S_ISREG(path_inode(place)->mode))
		return 0;
	return tmpfs_new(&(struct inode_spec){ .mode = S_IFDIR | FOLDER_MODE }, &folder)
		       ?: mount_root(folder, "tmpfs", 0, &top)
		       ?: vfs_make(fs, &top, "cover", S_IFREG | FILE_MODE, 0, NULL, &file)
		       ?: fill_if_empty(&file, contents) ?: mount_attach(place, path_inode(&file), "tmpfs", 0);
}

static int restrict_place(const struct fs_context *fs, const struct boot_node *node)
{
	AUTO_PATH place = { 0 };
	int err = vfs_lookup(fs, NULL, node->path, LOOKUP_FOLLOW, &place);
	if (err < 0)
		return err == -ENOENT || err == -ENOTDIR ? 0 : err;
	if (node->is.is_cover)
		return cover(fs, &place, node->source);
	return node->is.kind == NODE_MASK ? mask(fs, &place) : mount_freeze(&place);
}

static int add_node(struct container *container, const struct boot_message *message, uint32_t index, int *tree_fds,
		    struct inode **project)
{
	struct fs_context *fs = container->fs;
	const struct boot_node *node = &message->nodes[index];
	if (node->is.kind == NODE_DEVICE)
		return make_device(fs, node);
	if (node->is.is_addition)
		return add_to_file(fs, node);
	if (node->is.kind == NODE_MASK || node->is.kind == NODE_FREEZE || node->is.is_cover)
		return restrict_place(fs, node);
	uint32_t kind = node->is.kind, mode = mode_of_place(node);
	AUTO_PATH place = { 0 };
	int err = reach(fs, node->path, mode, kind == NODE_LINK ? node->source : NULL, &place);
	/* Folders, links and files are conveniences, which an unusual root may have no room for. */
	if (kind >= NODE_FOLDER)
		return err == 0 && kind == NODE_FILE ? fill_if_empty(&place, node->source) : 0;
	if (err < 0)
		return err;
	if (S_ISDIR(path_inode(&place)->mode) != S_ISDIR(mode))
		return S_ISDIR(mode) ? -ENOTDIR : -EISDIR;
	if (kind == NODE_DEV)
		return dev_mount(fs);

	AUTO(inode) *root = NULL;
	err = kind == NODE_PROC ? procfs_new_for(container->pids, &root)
				: new_file_system(message, index, tree_fds, &root);
	if (err < 0)
		return err;
	if (node->is.is_project)
		*project = inode_ref(root);
	return mount_attach(&place, root, mount_kinds[kind].source, flags_of(node));
}

int layout_root(const struct boot_message *message, int *tree_fds, struct fs_context **out)
{
	const struct boot_node *node = &message->nodes[0];
	AUTO(inode) *root = NULL;
	AUTO_PATH path = { 0 };
	int err = new_file_system(message, 0, tree_fds, &root)
			  ?: mount_root(root, mount_kinds[node->is.kind].source, flags_of(node), &path);
	if (err < 0)
		return err;
	*out = fs_context_new(&path);
	if (!*out)
		return -ENOMEM;
	(*out)->umask = 0;
	return 0;
}

static int advise(struct control_report *failure, int error, const char *advice)
{
	size_t length = strlen(failure->text);
	snprintf(failure->text + length, sizeof(failure->text) - length, "; %s", advice);
	return error;
}

int layout_build(struct container *container, const struct boot_message *message, int *tree_fds, struct inode **project,
		 struct control_report *failure)
{
	for (uint32_t i = 1; i < message->node_count; i++) {
		const struct boot_node *node = &message->nodes[i];
		int err = create_as(node->is.uid, node->is.gid) ?: add_node(container, message, i, tree_fds, project);
		if (err == 0)
			continue;
		report_failure(failure, err, "mount on %s", node->path);
		if (err != -EROFS || message->settings.is_container)
			return err;
		return advise(failure, err, "it is missing from a read-only mount; create it, or make that mount cow");
	}
	int err = sysfs_mount_cgroup(container->fs);
	return err < 0 ? report_failure(failure, err, "mount the cgroup") : 0;
}

void layout_renew(struct container *container, const struct boot_message *message)
{
	for (uint32_t i = 1; i < message->node_count; i++)
		if (message->nodes[i].is.is_renewed && message->nodes[i].is.kind == NODE_FILE)
			add_node(container, message, i, NULL, NULL);
}

int layout_enter_workdir(struct fs_context *fs, const struct boot_message *message, struct control_report *failure)
{
	const struct boot_settings *settings = &message->settings;
	const char *name = message->workdir;
	AUTO_PATH place = { 0 };
	int err = create_as(settings->uid, settings->gid);
	if (err == 0)
		err = settings->create_workdir ? reach(fs, name, S_IFDIR | FOLDER_MODE, NULL, &place)
					       : vfs_lookup(fs, NULL, name, LOOKUP_FOLLOW, &place);
	fs->umask = settings->umask;
	if (err == -ENOENT && !settings->create_workdir && !settings->needs_workdir && !settings->is_container)
		return 0;
	if (err == 0)
		err = S_ISDIR(path_inode(&place)->mode) ? vfs_chdir(fs, &place) : -ENOTDIR;
	if (err == 0)
		return 0;
	report_failure(failure, err, "work in %s", name);
	return settings->is_container ? err : advise(failure, err, "choose another folder with -w");
}
