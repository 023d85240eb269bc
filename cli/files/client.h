/* Reads and changes a running sandbox's files, as one of its users would and with no program in it.
 *
 * Each call returns 0 or a count, or -errno, and none ends the program. Besides what the guest's own call would
 * give, there is -ENXIO for opening a FIFO, socket or device, and -EXDEV for a path in /proc or /sys. After
 * -EPIPE (the sandbox has ended), -ETIMEDOUT (it is paused, or hangs) or -EPROTO, the session only gives that again.
 * Replies are hostile, and checked: names are plain, but hold any bytes. A session is for one thread at a time,
 * and different sessions share nothing. */
#pragma once

#include <sys/inotify.h>
#include <sys/stat.h>

#include "platform/base/cursor.h"
#include "sentry/files/protocol.h"

struct files;

struct files_user {
	struct files_identity is;
	const uint32_t *groups; /* sorted */
	uint32_t group_count;
	const char *workdir; /* where relative paths start; NULL for / */
};

/* `via` leads to the sentry, as a state's `monitor` does, and is not kept. */
MUST_USE int files_connect(int via, const struct files_user *user, struct files **out);
void files_disconnect(struct files *files);
DEFINE_AUTO(files, files_disconnect)

/* Takes FILES_FOLLOW. `target` may be NULL; it receives a symlink's, or "". */
MUST_USE int files_stat(struct files *files, const char *path, uint32_t flags, struct files_info *info,
			char target[PATH_MAX]);

/* Opens a regular file in place of the one that was open. `info` may be NULL. */
MUST_USE int files_open(struct files *files, const char *path, struct files_info *info);
/* Gives up to `length` bytes, or FILES_DATA_MAX, and none at the end. They last until the next call. */
MUST_USE int files_read(struct files *files, uint64_t offset, uint64_t length, struct cursor *bytes);

/* Opens a file for writing, and empties it. Takes FILES_APPEND, FILES_EXCLUSIVE and FILES_PARENTS. */
MUST_USE int files_create(struct files *files, const char *path, uint32_t flags, uint32_t mode);
/* Adds any number of bytes. Long runs of zeroes become holes. */
MUST_USE int files_write(struct files *files, const void *bytes, size_t length);
/* Must follow the last write. */
MUST_USE int files_close(struct files *files);

struct files_entry {
	struct files_info info; /* of a symlink, its own */
	char *name;
};

struct files_listing {
	struct files_entry *entries; /* by name */
	size_t count;
};

/* Closes the open file. -E2BIG for more than a few million names. */
MUST_USE int files_list(struct files *files, const char *path, struct files_listing *listing);
void files_listing_free(struct files_listing *listing);

/* Takes FILES_PARENTS, with which the folder may exist already. */
MUST_USE int files_make_folder(struct files *files, const char *path, uint32_t flags, uint32_t mode);
/* Makes the folders that lead to a path. */
MUST_USE int files_make_parents(struct files *files, const char *path);
MUST_USE int files_symlink(struct files *files, const char *path, const char *target);
/* Takes FILES_EXCLUSIVE and FILES_PARENTS. -EXDEV between mounts. */
MUST_USE int files_move(struct files *files, const char *from, const char *to, uint32_t flags);
/* Takes FILES_RECURSIVE. */
MUST_USE int files_remove(struct files *files, const char *path, uint32_t flags);
MUST_USE int files_set_mode(struct files *files, const char *path, uint32_t mode);
MUST_USE int files_set_time(struct files *files, const char *path, int64_t mtime, uint32_t nsec);

struct files_event {
	/* One of IN_CREATE, IN_DELETE, IN_MODIFY, IN_ATTRIB, IN_MOVED_FROM, IN_MOVED_TO, IN_DELETE_SELF and
	 * IN_MOVE_SELF, perhaps with IN_ISDIR; or IN_Q_OVERFLOW, where some were lost. */
	uint32_t mask;
	const char *path; /* below the watched one, which is ""; lasts until the next call */
};

/* Takes FILES_RECURSIVE, with which a new folder's first files may be reported twice. No change after its return
 * is missed. Whether it fails or not, the session then serves only files_next_event(). */
MUST_USE int files_watch_start(struct files *files, const char *path, uint32_t flags);
/* -EAGAIN if none comes in time; -1 waits for ever. */
MUST_USE int files_next_event(struct files *files, int timeout_ms, struct files_event *event);
/* To poll for POLLIN once files_next_event() has given -EAGAIN. shutdown() on it ends a wait in another thread. */
int files_descriptor(const struct files *files);
