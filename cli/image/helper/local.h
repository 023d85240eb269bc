/* A folder that holds an image's parts: an OCI layout, what docker save wrote, or the store. */
#pragma once

#include "cli/image/helper/manifest.h"

/* Opens a regular file in it. No symlink leads out of the folder. */
int local_open(int folder, const char *name, uint64_t *size);
struct document local_read(int folder, const char *name);

/* `version` is NULL, or chooses among its images by tag, name or digest. */
struct manifest local_manifest(int folder, const char *version);
