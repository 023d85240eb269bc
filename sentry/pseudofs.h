/* /proc and /sys. Each constructor returns a reference to a root inode. */
#pragma once

#include "fs/inode.h"

MUST_USE int procfs_new(struct inode **out);
MUST_USE int sysfs_new(struct inode **out);
