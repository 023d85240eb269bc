/* Character devices, all of them the sentry's own, and the /dev that holds them. */
#pragma once

#include "fs/vfs.h"

/* Of null, zero and the like, whose open files have no state. */
#define MEMORY_MAJOR 1
/* The entropy that the random devices report. */
#define RANDOM_POOL_BITS 256

/* The open op of every S_IFCHR and S_IFBLK inode; -ENXIO for a number that has no driver. */
MUST_USE int device_open(struct inode *inode, struct file *file);

/* Mounts and fills /dev, /dev/pts and /dev/shm. The folder /dev must exist. */
MUST_USE int dev_mount(const struct fs_context *fs);
