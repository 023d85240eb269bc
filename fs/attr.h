/* Changes to a file's attributes, checked against the current caller. */
#pragma once

#include "fs/file.h"

/* For vfs_chown(): leave this id as it is. */
#define ID_UNCHANGED UINT32_MAX

MUST_USE int vfs_chmod(const struct path *path, uint32_t mode);
MUST_USE int vfs_chown(const struct path *path, uint32_t uid, uint32_t gid);
/* The access and the modification time. `nsec` may be UTIME_NOW or UTIME_OMIT. */
MUST_USE int vfs_utimes(const struct path *path, const struct file_time times[2]);
MUST_USE int vfs_truncate(const struct path *path, int64_t size);
/* For a regular file that the caller may write, as it has shown by opening `file`, which may be NULL. */
MUST_USE int vfs_set_size(const struct path *path, struct file *file, int64_t size);
