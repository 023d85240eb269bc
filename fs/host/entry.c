/* Host trees, their entries, and lookups in them. */
#include "fs/host/entry.h"

#include <linux/limits.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>

#include "fs/host/backward_path.h"
#include "fs/host/descriptors.h"
#include "fs/host/listing.h"
#include "fs/host/owners.h"
#include "fs/notes.h"
#include "platform/base/alloc.h"
#include "platform/base/host.h"

#define UNMAPPED_ID 65534

#define CONFIGFS_MAGIC 0x62656570
#define FUSECTL_MAGIC 0x65735543
#define MQUEUE_MAGIC 0x19800202

/* Their files are the host kernel's state and controls. */
static const uint32_t kernel_file_systems[] = {
	PROC_SUPER_MAGIC, SYSFS_MAGIC,	  CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC, DEBUGFS_MAGIC,  TRACEFS_MAGIC,
	SECURITYFS_MAGIC, SELINUX_MAGIC,  SMACK_MAGIC,	      BPF_FS_MAGIC,	   PSTOREFS_MAGIC, EFIVARFS_MAGIC,
	BINFMTFS_MAGIC,	  CONFIGFS_MAGIC, FUSECTL_MAGIC,      MQUEUE_MAGIC,	   NSFS_MAGIC,	   DEVPTS_SUPER_MAGIC,
};

static bool belongs_to_kernel(int fd)
{
	struct statfs status = { 0 };
	if (host_call(fstatfs, fd, &status) < 0)
		return true;
	for (size_t i = 0; i < ARRAY_SIZE(kernel_file_systems); i++)
		if ((uint32_t)status.f_type == kernel_file_systems[i])
			return true;
	return false;
}

int host_stat(int fd, const char *name, struct statx *status)
{
	int flags = AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_EMPTY_PATH;
	*status = (struct statx){ 0 };
	return (int)host_call(statx, fd, name, flags, STATX_BASIC_STATS | STATX_BTIME, status);
}

struct host_id host_id_of(const struct statx *status)
{
	uint64_t birth = (uint64_t)status->stx_btime.tv_sec * SECOND + status->stx_btime.tv_nsec;
	return (struct host_id){
		.dev = makedev(status->stx_dev_major, status->stx_dev_minor),
		.ino = status->stx_ino,
		.birth = status->stx_mask & STATX_BTIME ? (int64_t)birth : 0,
	};
}

static int follow_mount_path(struct host_view *view, const char *path)
{
	view->mount_path = kstrdup(path);
	view->mount_trail = kalloc_array(strlen(path) / 2 + 2, sizeof(struct trail));
	if (!view->mount_path || !view->mount_trail)
		return -ENOMEM;
	struct trail *trail = view->mount_trail;
	char *rest = NULL;
	for (char *name = strtok_r(view->mount_path, "/", &rest); name; name = strtok_r(NULL, "/", &rest), trail++)
		trail[1] = trail_step(trail, name);
	if (trail_visibility(trail) != VISIBLE)
		trail->rule = 0;
	view->root->trail = *trail;
	view->hides = true;
	return 0;
}

int host_view_init(struct host_view *view, const struct host_tree *tree, struct statx *status)
{
	struct host_entry *root = kalloc(sizeof(*root));
	if (!root) {
		host_close(tree->fd);
		return -ENOMEM;
	}
	ref_init(&root->ref);
	root->fd = tree->fd;
	root->view = view;
	view->root = root;
	view->tree = *tree;
	view->tree.fd = -1;
	view->tree.guest_path = NULL;

	int err = host_stat(root->fd, "", status);
	if (err < 0)
		return err;
	root->id = host_id_of(status);
	root->barren = belongs_to_kernel(root->fd);
	if (root->barren && !S_ISDIR(status->stx_mode))
		return -EPERM;
	if (!tree->guest_path)
		return 0;
	err = strcmp(tree->guest_path, "/") == 0 ? owners_load(root->fd, &view->owners) : 0;
	return err ?: follow_mount_path(view, tree->guest_path);
}

void host_view_destroy(struct host_view *view)
{
	host_entry_unref(view->root);
	kfree(view->mount_path);
	kfree(view->mount_trail);
	kfree(view->owners);
}

uint64_t host_view_ino(struct host_view *view, uint64_t dev, uint64_t ino)
{
	uint32_t index = 0;
	while (index < view->device_count && view->devices[index] != dev)
		index++;
	if (index == view->device_count && index < HOST_DEVICES_MAX)
		view->devices[view->device_count++] = dev;
	/* The result stays below 2^53, where JavaScript's numbers are exact. */
	return ino ^ index * 2 * HOST_INO_SPARE;
}

static struct file_time time_of(struct statx_timestamp time)
{
	return (struct file_time){ time.tv_sec, time.tv_nsec };
}

static uint32_t foreign_id(const struct host_tree *tree, uint32_t id)
{
	return tree->foreign_is_root && id == UNMAPPED_ID ? 0 : id;
}

void host_view_fill(struct host_view *view, const struct statx *status, struct inode *inode)
{
	const struct host_tree *tree = &view->tree;
	inode->ino = host_view_ino(view, host_id_of(status).dev, status->stx_ino);
	inode->mode = status->stx_mode;
	inode->uid = status->stx_uid == tree->host_uid ? tree->guest_uid : foreign_id(tree, status->stx_uid);
	inode->gid = status->stx_gid == tree->host_gid ? tree->guest_gid : foreign_id(tree, status->stx_gid);
	inode->nlink = status->stx_nlink;
	inode->rdev = makedev(status->stx_rdev_major, status->stx_rdev_minor);
	inode->size = (int64_t)status->stx_size;
	inode->blocks = status->stx_blocks;
	inode->atime = time_of(status->stx_atime);
	inode->mtime = time_of(status->stx_mtime);
	inode->ctime = time_of(status->stx_ctime);
	inode->btime = time_of(status->stx_mask & STATX_BTIME ? status->stx_btime : status->stx_mtime);
	if (view->owners)
		owners_apply(view->owners, inode);
}

struct trail host_trail(const struct host_view *view, const struct host_entry *folder, const char *name)
{
	return view->hides ? trail_step(&folder->trail, name) : (struct trail){ &folder->trail, name, 0 };
}

static bool is_hidden(const struct trail *trail, bool is_folder)
{
	enum visibility visibility = trail_visibility(trail);
	return visibility == HIDDEN || (visibility == VISIBLE_IF_FOLDER && !is_folder);
}

static bool is_owners_file(const struct host_view *view, const struct host_entry *folder, const char *name)
{
	return view->owners && !folder->parent && strcmp(name, OWNERS_FILE) == 0;
}

bool host_hides(const struct host_view *view, const struct host_entry *folder, const char *name, bool is_folder)
{
	struct trail trail = host_trail(view, folder, name);
	return folder->barren || is_owners_file(view, folder, name) || is_hidden(&trail, is_folder);
}

struct host_entry *host_entry_new(const struct host_view *view, struct host_entry *folder, const char *name,
				  const struct host_id *id)
{
	size_t size = strlen(name) + 1;
	struct host_entry *entry = kalloc(sizeof(*entry) + size);
	if (!entry)
		return NULL;
	ref_init(&entry->ref);
	memcpy(entry->first_name, name, size);
	entry->parent = host_entry_ref(folder);
	entry->trail = host_trail(view, folder, entry->first_name);
	entry->id = *id;
	entry->fd = -1;
	return entry;
}

struct host_entry *host_entry_ref(struct host_entry *entry)
{
	ref_get(&entry->ref);
	return entry;
}

static void free_name(struct host_entry *entry)
{
	if (entry->parent && entry->trail.name != entry->first_name)
		kfree((char *)entry->trail.name);
}

void host_entry_unref(struct host_entry *entry)
{
	while (entry && ref_put(&entry->ref)) {
		struct host_entry *parent = entry->parent;
		host_folder_close(entry);
		free_name(entry);
		kfree(entry);
		entry = parent;
	}
}

void host_entry_move(const struct host_view *view, struct host_entry *entry, struct host_entry *folder, char *name)
{
	struct host_entry *former = entry->parent;
	free_name(entry);
	entry->parent = host_entry_ref(folder);
	entry->trail = host_trail(view, folder, name);
	host_entry_unref(former);
}

char *host_entry_path(const struct host_entry *entry, char *buffer, size_t capacity)
{
	struct backward_path path = backward_path_in(buffer, capacity);
	for (; entry->parent; entry = entry->parent)
		if (!backward_path_prepend(&path, entry->trail.name))
			return NULL;
	return path.start;
}

/* Whether a name still finds something with the case of its letters swapped, or has no letters to try. */
static bool may_fold_case(int folder_fd, const char *name)
{
	char swapped[NAME_MAX + 1] = { 0 };
	for (size_t i = 0; i < NAME_MAX && name[i]; i++) {
		bool letter = (name[i] >= 'a' && name[i] <= 'z') || (name[i] >= 'A' && name[i] <= 'Z');
		swapped[i] = (char)(letter ? name[i] ^ ('a' - 'A') : name[i]);
	}
	struct statx status;
	return host_stat(folder_fd, swapped, &status) != -ENOENT;
}

/* Where the host takes ".ENV" for ".env", only the spelling that it lists may be used. */
static bool is_alias(const struct host_view *view, struct host_entry *folder, const char *name)
{
	if (!view->hides || !hidden_may_alias(name) || !may_fold_case(folder->fd, name))
		return false;
	AUTO(host_listing) *listing = NULL;
	return host_list(view, folder, &listing) < 0 || !host_listing_has(listing, name);
}

static int check_mount_point(struct host_entry *entry, bool is_folder)
{
	AUTO_CLOSE int fd =
		(int)host_call(openat, entry->parent->fd, entry->trail.name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	if (fd < 0)
		return fd;
	entry->barren = belongs_to_kernel(fd);
	return entry->barren && !is_folder ? -ENOENT : 0;
}

int host_lookup(const struct host_view *view, struct host_entry *folder, const char *name, struct statx *status,
		struct host_entry **out)
{
	ASSERT(name[0] && !strchr(name, '/') && strcmp(name, "..") != 0);
	if (folder->barren || is_owners_file(view, folder, name))
		return -ENOENT;
	int fd = host_folder_fd(view, folder);
	int err = fd < 0 ? fd : host_stat(fd, name, status);
	if (err < 0)
		return err;

	struct host_id id = host_id_of(status);
	bool is_folder = S_ISDIR(status->stx_mode);
	AUTO(host_entry) *entry = host_entry_new(view, folder, name, &id);
	if (!entry)
		return -ENOMEM;
	if (is_hidden(&entry->trail, is_folder)) {
		trail_note_refusal(&entry->trail);
		note_hidden(&entry->trail);
		return -ENOENT;
	}
	if (is_alias(view, folder, name))
		return -ENOENT;
	err = id.dev == folder->id.dev ? 0 : check_mount_point(entry, is_folder);
	if (err < 0)
		return err;
	*out = TAKE(entry);
	return 0;
}

int host_entry_stat(const struct host_view *view, struct host_entry *entry, struct statx *status)
{
	if (!entry->parent)
		return host_stat(entry->fd, "", status);
	int fd = host_folder_fd(view, entry->parent);
	return fd < 0 ? fd : host_stat(fd, entry->trail.name, status);
}

int host_entry_readlink(const struct host_view *view, struct host_entry *entry, char *buffer, size_t capacity)
{
	int fd = entry->parent ? host_folder_fd(view, entry->parent) : -EINVAL;
	return fd < 0 ? fd : (int)host_call(readlinkat, fd, entry->trail.name, buffer, capacity);
}

int host_entry_open(const struct host_view *view, struct host_entry *entry)
{
	if (!entry->parent)
		return (int)host_call(fcntl, entry->fd, F_DUPFD_CLOEXEC, 0);
	int fd = host_folder_fd(view, entry->parent);
	return fd < 0 ? fd : (int)host_call(openat, fd, entry->trail.name, O_RDONLY | HOST_OPEN_FLAGS);
}

int host_check_regular(int fd, struct statx *status)
{
	int err = fd < 0 ? fd : host_stat(fd, "", status);
	if (err == 0 && !S_ISREG(status->stx_mode))
		err = -ESTALE;
	if (err < 0)
		host_close(fd);
	return err;
}
