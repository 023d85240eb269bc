/* A folder that tars are unpacked into. Symlinks in it are followed here, as if it were the root, and never by the
 * host: so no name leads out of it. Owners and modes are kept as fs/host/owners.h says. */
#pragma once

#include <time.h>

#include "cli/util.h"
#include "fs/host/owners.h"

struct rootfs {
	int fd;
	struct owner_row *rows;
	uint32_t row_count;
	void *rows_by_value;
	struct folder_time *folder_times; /* set last, since each change in a folder moves its mtime */
	size_t folder_count;
};

/* A folder of the tree. */
struct place {
	int fd;
	char *path; /* from the root, with no symlink in it */
};

void place_close(struct place *place);
#define AUTO_PLACE __attribute__((cleanup(place_close))) struct place

/* Makes the folder `name`. */
struct rootfs rootfs_new(const char *name);
/* Opens the folder at `path`. With `create`, it makes what is missing; without, it may return one whose fd is -1. */
struct place rootfs_enter(struct rootfs *rootfs, const char *path, bool create);

/* The mtime that stands for this time, owner and mode. */
struct timespec rootfs_stamp(struct rootfs *rootfs, int64_t seconds, struct owner_row row);
void rootfs_stamp_file(int folder, const char *name, struct timespec stamp);
/* `path` has no symlink in it. */
void rootfs_stamp_folder(struct rootfs *rootfs, const char *path, struct timespec stamp);
/* Makes it a root that the sentry can read. */
void rootfs_finish(struct rootfs *rootfs);
