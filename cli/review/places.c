/* Names places and opens them. The host resolves each path, so no symlink gets in by a race. */
#include "cli/review/places.h"

#include <dirent.h>
#include <linux/openat2.h>
#include <stdlib.h>

#include "fs/host/entry.h"
#include "fs/tmp/changes_format.h"
#include "platform/base/host.h"
#include "sentry/boot/trees.h"

#define LABEL_NAMES_MAX 8

static uint64_t key_of(uint64_t key, const char *name)
{
	do
		key = digest_mix(key + 1, (uint8_t)*name);
	while (*name++);
	return key;
}

static struct trail trail_of(const char *guest_path)
{
	struct trail *trail = resize_array(NULL, strlen(guest_path) + 1, sizeof(*trail));
	char *rest = format_string("%s", guest_path);
	*trail = (struct trail){ .name = "" };
	for (const char *name; (name = strsep(&rest, "/"));) {
		if (*name) {
			trail[1] = trail_step(trail, name);
			trail++;
		}
	}
	/* As in the sentry, a rule that would hide a mount itself is passed over. */
	if (trail_visibility(trail) != VISIBLE)
		trail->rule = 0;
	return *trail;
}

void host_folder_init(struct host_folder *folder, const char *path, const char *guest_path)
{
	*folder = (struct host_folder){ path, { .trail = trail_of(guest_path) }, .root_fd = -1, .open_fd = -1 };
}

int host_folder_open(struct host_folder *folder)
{
	if (folder->root_fd < 0)
		folder->root_fd = tree_open(folder->path, O_PATH | O_DIRECTORY);
	return min(folder->root_fd, 0);
}

void host_folder_leave(struct host_folder *folder)
{
	host_close(folder->open_fd);
	folder->open_fd = -1;
	folder->open_place = NULL;
}

void host_folder_finish(struct host_folder *folder)
{
	host_folder_leave(folder);
	host_close(folder->root_fd);
	folder->root_fd = -1;
}

struct place *place_child(struct host_folder *folder, struct place *parent, const char *name)
{
	size_t length = strlen(name);
	uint64_t hash = hash_bytes(name, length, (uintptr_t)parent);
	for (struct hash_node *at = NULL; (at = hash_find(&folder->places, hash, at));) {
		struct place *found = container_of(at, struct place, by_name);
		if (found->parent == parent && strcmp(found->trail.name, name) == 0)
			return found;
	}
	struct place *place = resize_array(NULL, 1, sizeof(*place) + length + 1);
	*place = (struct place){
		.parent = parent,
		.next_sibling = parent->first_child,
		.trail = trail_step(&parent->trail, memcpy(place + 1, name, length + 1)),
		.length = parent->length + (parent->parent != NULL) + length,
		.key = key_of(parent->key, name),
	};
	parent->first_child = place;
	hash_insert(&folder->places, &place->by_name, hash);
	return place;
}

void place_let_stay(struct place *place)
{
	for (; place && !place->stays; place = place->parent)
		place->stays = true;
}

char *place_path(const struct place *place)
{
	if (!place->parent)
		return format_string(".");
	char *path = resize_array(NULL, place->length + 1, 1);
	for (const struct place *at = place; at->parent; at = at->parent) {
		size_t length = strlen(at->trail.name);
		memcpy(path + at->length - length, at->trail.name, length);
		path[at->length] = at == place ? '\0' : '/';
	}
	return path;
}

char *place_label(const struct place *place)
{
	if (place->length < PATH_MAX)
		return place_path(place);
	char *label = format_string("%s", place->trail.name);
	for (int i = 1; i <= LABEL_NAMES_MAX; i++) {
		place = place->parent;
		char *longer = format_string("%s/%s", i == LABEL_NAMES_MAX ? "..." : place->trail.name, label);
		free(label);
		label = longer;
	}
	return label;
}

static int open_beneath(int fd, const char *path)
{
	struct open_how how = { .flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
				.resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS };
	return (int)host_call(openat2, fd, path, &how, sizeof(how));
}

/* In pieces that the host takes. */
static int open_from_root(const struct host_folder *folder, const struct place *place)
{
	char *path = place_path(place), *end = path + place->length;
	int fd = folder->root_fd;
	for (char *piece = path; fd >= 0 && piece < end; piece += strlen(piece) + 1) {
		if (end - piece >= PATH_MAX)
			*(char *)memrchr(piece, '/', PATH_MAX) = '\0';
		int above = fd;
		fd = open_beneath(above, piece);
		if (piece != path)
			host_close(above);
	}
	free(path);
	return fd;
}

int place_enter(struct host_folder *folder, const struct place *place)
{
	if (!place->parent)
		return folder->root_fd;
	if (place == folder->open_place)
		return folder->open_fd;
	int fd = place->parent == folder->open_place ? open_beneath(folder->open_fd, place->trail.name)
						     : open_from_root(folder, place);
	if (fd < 0)
		return fd == -ELOOP || fd == -ENOTDIR ? -ENOENT : fd;
	host_close(folder->open_fd);
	folder->open_place = place;
	folder->open_fd = fd;
	return fd;
}

int place_stat(struct host_folder *folder, const struct place *place, struct statx *status)
{
	int fd = place_enter(folder, place->parent ?: place);
	return fd < 0 ? fd : host_stat(fd, place->parent ? place->trail.name : "", status);
}

int place_open_file(struct host_folder *folder, const struct place *place)
{
	struct statx status;
	int err = place_stat(folder, place, &status);
	if (err < 0 || !S_ISREG(status.stx_mode))
		return err ?: -ESTALE;
	int fd = (int)host_call(openat, place_enter(folder, place->parent), place->trail.name,
				O_RDONLY | HOST_OPEN_FLAGS);
	return host_check_regular(fd, &status) ?: fd;
}

int place_list(struct host_folder *folder, const struct place *place, struct strings *names)
{
	int fd = place_enter(folder, place);
	if (fd >= 0)
		fd = (int)host_call(openat, fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *listing = fd < 0 ? NULL : fdopendir(fd);
	if (!listing) {
		host_close(fd);
		return fd < 0 ? fd : -ENOMEM;
	}
	for (const struct dirent *entry; (errno = 0, entry = readdir(listing));)
		if (is_plain_name(entry->d_name))
			strings_add(names, format_string("%s", entry->d_name));
	int err = -errno;
	closedir(listing);
	return err;
}

void names_free(struct strings *names)
{
	for (uint32_t i = 0; i < names->count; i++)
		free((char *)names->items[i]);
	free(names->items);
	*names = (struct strings){ 0 };
}
