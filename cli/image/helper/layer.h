/* Applies a layer to the tree that those below it have made. */
#pragma once

#include "cli/image/helper/rootfs.h"
#include "cli/image/helper/tar.h"

/* Returns the bytes in the files that it adds. */
uint64_t layer_apply(struct rootfs *rootfs, struct tar *tar);
