/* Extended attributes, checked against the current caller. The file systems store them. */
#pragma once

#include "fs/path.h"

/* As the system calls: a `capacity` of 0 asks for the length alone. */
MUST_USE int vfs_get_xattr(const struct path *path, const char *name, void *value, size_t capacity);
MUST_USE int vfs_list_xattrs(const struct path *path, char *names, size_t capacity);
/* A NULL `value` removes. */
MUST_USE int vfs_set_xattr(const struct path *path, const char *name, const void *value, size_t length, int flags);
