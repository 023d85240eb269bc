/* The numbers that the VFS has last handed out. */
#pragma once

#include "platform/base/base.h"

/* The device of host streams, which a restore makes anew, whatever else it holds. */
#define HOST_STREAM_MINOR 1

struct vfs_counters {
	uint32_t device_minor, mount_id, rename_cookie;
	uint64_t anonymous_ino;
};

extern struct vfs_counters vfs_counters;
