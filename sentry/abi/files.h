/* The guest's structures for names and metadata. */
#pragma once

#include "sentry/guest.h"

struct abi_stat {
	uint64_t dev, ino, nlink;
	uint32_t mode, uid, gid, padding;
	uint64_t rdev;
	int64_t size, block_size, blocks;
	struct abi_timespec atime, mtime, ctime;
	int64_t reserved[3];
};
_Static_assert(sizeof(struct abi_stat) == 144, "stat");

struct abi_statx_time {
	int64_t sec;
	uint32_t nsec, padding;
};

struct abi_statx {
	uint32_t mask, block_size;
	uint64_t attributes;
	uint32_t nlink, uid, gid;
	uint16_t mode, padding;
	uint64_t ino, size, blocks, attributes_mask;
	struct abi_statx_time atime, btime, ctime, mtime;
	uint32_t rdev_major, rdev_minor, dev_major, dev_minor;
	uint64_t mount_id;
	uint64_t reserved[13];
};
_Static_assert(sizeof(struct abi_statx) == 256, "statx");

struct abi_statfs {
	uint64_t type, block_size;
	uint64_t blocks, free_blocks, available_blocks;
	uint64_t files, free_files;
	uint64_t id, name_max, fragment_size, flags;
	uint64_t reserved[4];
};
_Static_assert(sizeof(struct abi_statfs) == 120, "statfs");

/* How both kinds of folder entry begin. For getdents64 the type and the name follow. For getdents the
 * name follows, and the type is the record's last byte. */
struct abi_dirent_head {
	uint64_t ino;
	int64_t next;
	uint16_t record_length;
} __attribute__((packed));
_Static_assert(sizeof(struct abi_dirent_head) == 18, "dirent");

struct abi_open_how {
	uint64_t flags, mode, resolve;
};
_Static_assert(sizeof(struct abi_open_how) == 24, "open_how");

struct abi_utimbuf {
	int64_t atime, mtime;
};
_Static_assert(sizeof(struct abi_utimbuf) == 16, "utimbuf");

DEFINE_GPTR(stat, struct abi_stat)
DEFINE_GPTR(statx, struct abi_statx)
DEFINE_GPTR(statfs, struct abi_statfs)
DEFINE_GPTR(open_how, struct abi_open_how)
DEFINE_GPTR(utimbuf, struct abi_utimbuf)
