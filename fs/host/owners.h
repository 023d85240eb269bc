/* The owners and modes of an unpacked image's files, which an ordinary user cannot give them on the host.
 *
 * The image's root holds OWNERS_FILE: a row for each distinct owner, group and mode. The microseconds of a file's
 * mtime are the number of its row, counted from 1. So the statx() that finds a file also tells its owner, hard links
 * agree, and symlinks need no extended attributes. This is part of the image store's format. */
#pragma once

#include "fs/inode.h"

#define OWNERS_FILE ".kordon-owners"
#define OWNERS_MAX 65536
#define NANOSECONDS_PER_ROW 1000

struct owner_row {
	uint32_t uid, gid, permissions;
};
_Static_assert(sizeof(struct owner_row) == 12, "a stored format");

struct owners {
	uint32_t count;
	struct owner_row rows[];
};

/* Leaves `*out` alone if the folder has no such file. Free it with kfree(). */
MUST_USE int owners_load(int root, struct owners **out);
/* Corrects an inode that has the host's attributes. */
void owners_apply(const struct owners *owners, struct inode *inode);
