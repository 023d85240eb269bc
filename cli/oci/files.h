/* Whole files. On failure these leave the cause in errno. */
#pragma once

#include "cli/util.h"

/* Terminated and newly allocated, or NULL. `length` may be NULL. */
char *read_to_end(int fd, size_t *length);
char *read_file(int folder, const char *name, size_t *length);

/* One write to a file of /proc or of a cgroup. */
bool write_setting(const char *path, const char *text);
/* Readers see the old contents or the new, never a part. */
bool replace_file(int folder, const char *name, const void *bytes, size_t length, mode_t mode);
/* Makes the folders above it too. */
bool make_folders(const char *path, mode_t mode);

/* A name for what `fd` is open on, with `rest` after it. */
char *path_through(int fd, const char *rest);
/* Dies on failure. Does nothing if `file` is NULL. */
void write_pid_file(const char *file, int pid);
