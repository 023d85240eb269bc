/* Turns a layer's entries into files, and its whiteouts into removals. Nothing on the host is made setuid, a device
 * or unreadable: what the guest is to see is in each file's stamp. */
#include "cli/image/helper/layer.h"

#include <search.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/image/folders.h"
#include "cli/image/helper/helper.h"
#include "cli/paths.h"
#include "platform/base/host.h"

#define WHITEOUT ".wh."
#define RESERVED ".wh..wh." /* aufs's own files */
#define OPAQUE ".wh..wh..opq"
#define HOST_PERMISSIONS 0755

struct layer {
	struct rootfs *rootfs;
	struct tar *tar;
	void *own_paths; /* what it has added, and the folders above that: its whiteouts spare them */
	struct place folder; /* of the last entry, since the next is mostly there too */
	char *folder_name; /* as that entry spelled it; NULL if it may lead elsewhere by now */
	uint64_t size;
};

static int compare_paths(const void *a, const void *b)
{
	return strcmp(a, b);
}

static bool is_own(const struct layer *layer, const char *path)
{
	return tfind(path, &layer->own_paths, compare_paths) != NULL;
}

/* Takes `path`. */
static void note_own(struct layer *layer, char *path)
{
	for (; !is_own(layer, path); path = path_parent(path))
		if (!tsearch(path, &layer->own_paths, compare_paths))
			die("out of memory");
	free(path);
}

static void remove_entry(struct layer *layer, int folder, const char *name)
{
	if (!remove_tree(folder, name))
		die_writing(name);
	free(TAKE(layer->folder_name));
}

static void queue_contents(struct strings *queue, int parent, const char *name, const char *path)
{
	AUTO_CLOSE int folder = open_folder(parent, name);
	struct strings names = folder < 0 ? (struct strings){ 0 } : list_folder(folder, ".");
	for (uint32_t i = 0; i < names.count; i++)
		strings_add(queue, path_from(path, names.items[i]));
}

/* Removes what lower layers have at and below each path. A whiteout may come after its own layer's entries. */
static void remove_lower(struct layer *layer, struct strings queue)
{
	for (uint32_t i = 0; i < queue.count; i++) {
		const char *path = queue.items[i], *name = strrchr(path, '/') + 1;
		AUTO_PLACE parent = rootfs_enter(layer->rootfs, path_parent(path), false);
		if (is_own(layer, path))
			queue_contents(&queue, parent.fd, name, path);
		else
			remove_entry(layer, parent.fd, name);
	}
}

static void apply_whiteout(struct layer *layer, const char *folder_name, const char *name)
{
	bool is_opaque = strcmp(name, OPAQUE) == 0;
	const char *victim = name + strlen(WHITEOUT);
	if (!victim[0] || is_listed(victim, ". .."))
		die("%s has the whiteout %s, which names no file; it is unsafe to unpack", layer->tar->what, name);
	AUTO_PLACE folder = rootfs_enter(layer->rootfs, folder_name, is_opaque);
	struct strings queue = { 0 };
	if (is_opaque)
		queue_contents(&queue, folder.fd, ".", folder.path);
	else if (folder.fd >= 0)
		strings_add(&queue, path_from(folder.path, victim));
	remove_lower(layer, queue);
}

/* An absolute name starts at the image's root like any other. */
static char *clean_name(const struct layer *layer, const char *name)
{
	char *framed = format_string("/%s/", name ?: "..");
	if (strstr(framed, "/../"))
		die("%s has the name '%.200s', which may lead outside the root; it is unsafe to unpack",
		    layer->tar->what, name ?: "");
	char *path = path_from("/", framed);
	free(framed);
	return path;
}

static struct timespec stamp_of(const struct layer *layer, struct archive_entry *entry)
{
	uint64_t uid = (uint64_t)archive_entry_uid(entry), gid = (uint64_t)archive_entry_gid(entry);
	if (uid >= UINT32_MAX || gid >= UINT32_MAX)
		die("%s gives %.200s an owner that Linux cannot have", layer->tar->what, archive_entry_pathname(entry));
	uint32_t permissions =
		archive_entry_filetype(entry) == AE_IFLNK ? ACCESSPERMS : archive_entry_perm(entry) & ALLPERMS;
	return rootfs_stamp(layer->rootfs, archive_entry_mtime(entry),
			    (struct owner_row){ (uint32_t)uid, (uint32_t)gid, permissions });
}

static void make_hard_link(struct layer *layer, const char *name, const char *given)
{
	char *target = clean_name(layer, given), *folder_name = path_parent(target);
	AUTO_PLACE folder = rootfs_enter(layer->rootfs, folder_name, false);
	if (folder.fd < 0 || linkat(folder.fd, strrchr(target, '/') + 1, layer->folder.fd, name, 0) < 0) {
		if (folder.fd < 0 || errno == ENOENT || errno == EPERM)
			die("%s has a hard link to %.200s, which is no file of the image; it is unsafe to unpack",
			    layer->tar->what, given);
		die_writing(name);
	}
	free(folder_name);
	free(target);
}

static int make_file(struct layer *layer, const char *name, struct archive_entry *entry)
{
	mode_t mode = (archive_entry_perm(entry) & HOST_PERMISSIONS) | S_IRUSR | S_IWUSR;
	int fd = openat(layer->folder.fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
	if (fd < 0)
		return -1;
	tar_extract(layer->tar, entry, fd);
	layer->size += (uint64_t)archive_entry_size(entry);
	return close(fd);
}

/* An entry replaces what has its name, except that two folders merge. True if a folder stays. */
static bool make_way(struct layer *layer, const char *name, bool is_folder)
{
	struct stat status;
	if (fstatat(layer->folder.fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
		return false;
	if (is_folder && S_ISDIR(status.st_mode))
		return true;
	remove_entry(layer, layer->folder.fd, name);
	return false;
}

static void add_entry(struct layer *layer, const char *name, struct archive_entry *entry)
{
	const char *linked = archive_entry_hardlink(entry);
	mode_t type = linked ? 0 : archive_entry_filetype(entry);
	int folder = layer->folder.fd, result = 0;
	char *path = path_from(layer->folder.path, name);
	bool merges = make_way(layer, name, type == AE_IFDIR);
	if (linked)
		make_hard_link(layer, name, linked);
	else if (type == AE_IFDIR)
		result = merges ? 0 : mkdirat(folder, name, HOST_PERMISSIONS);
	else if (type == AE_IFLNK)
		result = symlinkat(archive_entry_symlink(entry) ?: "", folder, name);
	else if (type == AE_IFIFO)
		result = mkfifoat(folder, name, STORE_FILE_MODE);
	else if (type == AE_IFREG)
		result = make_file(layer, name, entry);
	if (result < 0)
		die_writing(path);

	if (type == AE_IFDIR)
		rootfs_stamp_folder(layer->rootfs, path, stamp_of(layer, entry));
	else if (type == AE_IFREG || type == AE_IFLNK || type == AE_IFIFO)
		rootfs_stamp_file(folder, name, stamp_of(layer, entry));
	note_own(layer, path);
}

static void enter_folder(struct layer *layer, const char *folder_name)
{
	if (layer->folder_name && strcmp(layer->folder_name, folder_name) == 0)
		return;
	place_close(&layer->folder);
	free(layer->folder_name);
	layer->folder = rootfs_enter(layer->rootfs, folder_name, true);
	layer->folder_name = format_string("%s", folder_name);
}

static void apply_entry(struct layer *layer, struct archive_entry *entry)
{
	char *path = clean_name(layer, archive_entry_pathname(entry)), *folder_name = path_parent(path);
	const char *name = strrchr(path, '/') + 1;
	tar_charge(PAGE_BYTES);
	if (!name[0]) {
		if (archive_entry_filetype(entry) == AE_IFDIR)
			rootfs_stamp_folder(layer->rootfs, path, stamp_of(layer, entry));
	} else if (starts_with(name, WHITEOUT)) {
		apply_whiteout(layer, folder_name, name);
	} else if (!strstr(folder_name, "/" RESERVED)) {
		enter_folder(layer, folder_name);
		add_entry(layer, name, entry);
	}
	free(folder_name);
	free(path);
}

uint64_t layer_apply(struct rootfs *rootfs, struct tar *tar)
{
	struct layer layer = { rootfs, tar, .folder.fd = -1 };
	for (struct archive_entry *entry; (entry = tar_next(tar));)
		apply_entry(&layer, entry);
	place_close(&layer.folder);
	free(layer.folder_name);
	tdestroy(layer.own_paths, free);
	return layer.size;
}
