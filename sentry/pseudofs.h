/* /proc and /sys. Each constructor returns a reference to a root inode. */
#pragma once

#include "fs/inode.h"

struct fs_context;
struct pid_namespace;
struct task;

/* These show the first pid namespace, and `pids`. */
MUST_USE int procfs_new(struct inode **out);
MUST_USE int procfs_new_for(struct pid_namespace *pids, struct inode **out);
MUST_USE int sysfs_new(struct inode **out);
/* Shows the sandbox's limits at /sys/fs/cgroup, if that is sysfs's own empty folder. */
MUST_USE int sysfs_mount_cgroup(const struct fs_context *fs);

/* The task of a folder /proc/PID, borrowed: -EBADF for any other inode, -ESRCH if it is gone. */
MUST_USE int procfs_task_of(struct inode *folder, struct task **out);

#define LOAD_AVERAGES 3
#define LOAD_FRACTION_BITS 16
/* The load over 1, 5 and 15 minutes, scaled as sysinfo() gives it. */
void system_load(uint64_t loads[LOAD_AVERAGES]);

/* As /proc/filesystems lists them. */
extern const char *const filesystem_types[];
extern const uint32_t filesystem_type_count;

/* The flags of /proc/cpuinfo, each after a space. */
struct text;
void cpu_flags(struct text *out);
