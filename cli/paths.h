/* Absolute path names, as text. All results are newly allocated, and have no "." or ".." in them
 * and no slash to spare. */
#pragma once

#include "platform/base/base.h"

/* `name` as seen from the folder `base`; an absolute name stands for itself. */
char *path_from(const char *base, const char *name);
char *path_parent(const char *path);

/* What follows `folder` in `path`: "" if they are equal, NULL if `path` lies elsewhere. Borrowed. */
const char *path_below(const char *path, const char *folder);

unsigned path_depth(const char *path);
