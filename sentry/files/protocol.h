/* The file service: how the cli reads and changes the guest's files with no program in the guest.
 *
 * It runs on a SOCK_SEQPACKET socket that COMMAND_FILES hands in. Each packet from the cli is a request, then a
 * terminated path, then data; each gets one packet back, a reply and then data. A session has at most one open
 * file. It reaches what the guest stores, and so nothing in /proc or /sys. */
#pragma once

#include <linux/limits.h>

#include "platform/base/base.h"

#define FILES_DATA_MAX (64 * KIB)

enum files_operation {
	FILES_HELLO = 1, /* first: the working folder, and a files_identity with its groups */
	FILES_STAT, /* gives a symlink's target as data */
	FILES_OPEN, /* a regular file or a folder, for reading */
	FILES_CREATE, /* opens a regular file for writing */
	FILES_READ, /* `length` bytes at `offset` */
	FILES_WRITE, /* at `offset` */
	FILES_LIST, /* gives the next entries, each a files_info and a terminated name; none at the end */
	FILES_CLOSE, /* makes a file that was created at least `length` bytes long */
	FILES_MAKE_FOLDER,
	FILES_SYMLINK, /* the data is the terminated target */
	FILES_MOVE, /* the data is the terminated new path */
	FILES_REMOVE, /* a file or an empty folder */
	FILES_SET_MODE,
	FILES_SET_TIME,
	FILES_WATCH, /* last: more replies follow unasked, with events, each a 32-bit mask and a terminated path */
	FILES_OPERATIONS,
};

enum {
	FILES_FOLLOW = 1, /* a symlink in the last place, for FILES_STAT; opening always does */
	FILES_APPEND = 2,
	FILES_EXCLUSIVE = 4, /* for creating and moving: fails if the name is taken */
	FILES_RECURSIVE = 8,
	FILES_PARENTS = 16, /* the client makes the folders on the way */
};

struct files_request {
	uint32_t operation, flags;
	uint32_t mode, mtime_nsec; /* the umask applies to what is created */
	int64_t mtime;
	uint64_t offset, length;
};

struct files_identity {
	uint32_t uid, gid, umask;
	uint32_t is_privileged; /* permissions do not hold it back */
};

struct files_info {
	uint32_t mode; /* with the type */
	uint32_t uid, gid, mtime_nsec;
	int64_t mtime;
	uint64_t size;
};

struct files_reply {
	uint32_t error, padding; /* an errno, or 0 */
	struct files_info info; /* for FILES_STAT and for what opens */
};

#define FILES_PACKET_MAX (sizeof(struct files_reply) + PATH_MAX + FILES_DATA_MAX)
