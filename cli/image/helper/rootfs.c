/* Walks paths inside a tree, and keeps its table of owners. */
#include "cli/image/helper/rootfs.h"

#include <limits.h>
#include <search.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/image/folders.h"
#include "cli/image/helper/helper.h"
#include "cli/image/helper/tar.h"
#include "cli/paths.h"
#include "platform/base/host.h"

#define FOLDER_MODE 0755
#define MOST_LINKS 40
/* A file system drops the fraction of a time at the edge of its range. */
#define LATEST_TIME (INT32_MAX - 1)

struct folder_time {
	const char *path;
	struct timespec stamp;
};

struct numbered_row {
	struct owner_row row;
	uint32_t number;
};

static int compare_rows(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct owner_row));
}

struct timespec rootfs_stamp(struct rootfs *rootfs, int64_t seconds, struct owner_row row)
{
	struct numbered_row **found = tfind(&row, &rootfs->rows_by_value, compare_rows);
	if (!found) {
		if (rootfs->row_count == OWNERS_MAX)
			die("its files have more than %d different owners and modes", OWNERS_MAX);
		APPEND(rootfs->rows, rootfs->row_count) = row;
		struct numbered_row *added = resize_array(NULL, 1, sizeof(*added));
		*added = (struct numbered_row){ row, rootfs->row_count };
		if (!(found = tsearch(added, &rootfs->rows_by_value, compare_rows)))
			die("out of memory");
	}
	return (struct timespec){ min(max(seconds, 0), LATEST_TIME), (long)(*found)->number * NANOSECONDS_PER_ROW };
}

void rootfs_stamp_file(int folder, const char *name, struct timespec stamp)
{
	if (utimensat(folder, name, (struct timespec[]){ stamp, stamp }, AT_SYMLINK_NOFOLLOW) < 0)
		die_writing(name);
}

void rootfs_stamp_folder(struct rootfs *rootfs, const char *path, struct timespec stamp)
{
	if (path_depth(path) > DEEPEST_FOLDER)
		die("a layer has folders more than %d deep", DEEPEST_FOLDER);
	APPEND(rootfs->folder_times, rootfs->folder_count) = (struct folder_time){ format_string("%s", path), stamp };
}

/* For one that no entry describes. */
static void stamp_implied_folder(struct rootfs *rootfs, const char *path)
{
	tar_charge(PAGE_BYTES);
	rootfs_stamp_folder(rootfs, path,
			    rootfs_stamp(rootfs, time(NULL), (struct owner_row){ .permissions = FOLDER_MODE }));
}

struct rootfs rootfs_new(const char *name)
{
	struct rootfs rootfs = { 0 };
	if (mkdir(name, FOLDER_MODE) < 0 || (rootfs.fd = open_folder(AT_FDCWD, name)) < 0)
		die_writing(name);
	stamp_implied_folder(&rootfs, "/");
	return rootfs;
}

void place_close(struct place *place)
{
	host_close(place->fd);
	free(place->path);
	*place = (struct place){ .fd = -1 };
}

/* Takes `fd`, which is the folder that `name` leads to. */
static void move(struct place *place, const char *name, int fd)
{
	char *path = path_from(place->path ?: "/", name);
	if (fd < 0 || strlen(path) >= PATH_MAX)
		die("cannot unpack into %.200s: %s", path, strerror(fd < 0 ? errno : ENAMETOOLONG));
	place_close(place);
	*place = (struct place){ fd, path };
}

/* Moves into the folder `name`. False if it is missing, or something else. */
static bool descend(struct rootfs *rootfs, struct place *place, const char *name, bool create)
{
	if (strcmp(name, "..") == 0 && strcmp(place->path, "/") == 0)
		return true;
	int fd = open_folder(place->fd, name);
	if (fd < 0 && errno == ENOENT && create) {
		if (mkdirat(place->fd, name, FOLDER_MODE) < 0)
			die_writing(name);
		move(place, name, open_folder(place->fd, name));
		stamp_implied_folder(rootfs, place->path);
		return true;
	}
	if (fd < 0 && (errno == ENOENT || errno == ENOTDIR || errno == ELOOP))
		return false;
	move(place, name, fd);
	return true;
}

struct place rootfs_enter(struct rootfs *rootfs, const char *path, bool create)
{
	struct place place = { .fd = -1 };
	move(&place, "/", open_folder(rootfs->fd, "."));
	char *text = format_string("%s", path), *rest = text, target[PATH_MAX];
	int links = 0;
	for (const char *name; (name = strsep(&rest, "/"));) {
		if (!name[0] || descend(rootfs, &place, name, create))
			continue;
		ssize_t length = readlinkat(place.fd, name, target, sizeof(target));
		if (length <= 0 || ++links > MOST_LINKS) {
			if (create)
				die("a layer has entries in %.200s, which is %s", path,
				    length > 0 ? "a loop of symlinks" : "not a folder");
			place_close(&place);
			break;
		}
		if (target[0] == '/')
			move(&place, "/", open_folder(rootfs->fd, "."));
		rest = format_string("%.*s/%s", (int)length, target, rest ?: "");
		free(text);
		text = rest;
	}
	free(text);
	return place;
}

static void write_owners(const struct rootfs *rootfs)
{
	if (!remove_tree(rootfs->fd, OWNERS_FILE))
		die_writing(OWNERS_FILE);
	AUTO_CLOSE int fd = openat(rootfs->fd, OWNERS_FILE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, STORE_FILE_MODE);
	if (fd < 0 || !write_all(fd, rootfs->rows, rootfs->row_count * sizeof(*rootfs->rows)))
		die_writing(OWNERS_FILE);
}

void rootfs_finish(struct rootfs *rootfs)
{
	write_owners(rootfs);
	for (const struct folder_time *folder = rootfs->folder_times;
	     folder < rootfs->folder_times + rootfs->folder_count; folder++) {
		/* A later layer may have removed it, or put a symlink in its way. */
		AUTO_PLACE place = rootfs_enter(rootfs, folder->path, false);
		if (place.fd >= 0 && strcmp(place.path, folder->path) == 0)
			rootfs_stamp_file(place.fd, ".", folder->stamp);
	}
	struct stat status;
	if (must(fstat(rootfs->fd, &status), "examine the root") == 0 && status.st_mtim.tv_nsec == 0)
		die("the file system of the image store keeps no microseconds, which hold the files' owners; set "
		    "XDG_DATA_HOME to a folder on another");
}
