/* One change to a shared tree, as the sentry makes it or sends it to the broker.
 * A request is a struct change and four strings: the folder and name of its place, then those of the
 * second place (a symlink's target is the second name). The answer is an int32_t, and a descriptor
 * after an open. */
#pragma once

#include <stdio.h>
#include <sys/socket.h>
#include <time.h>

#include "platform/base/base.h"

/* A whiteout would be a device node. */
#define RENAME_FLAGS_ALLOWED (RENAME_NOREPLACE | RENAME_EXCHANGE)

enum change_kind {
	CHANGE_OPEN = 1,
	CHANGE_MKDIR,
	CHANGE_MKNOD,
	CHANGE_SYMLINK,
	CHANGE_LINK,
	CHANGE_UNLINK,
	CHANGE_RENAME,
	CHANGE_CHMOD,
	CHANGE_CHOWN,
	CHANGE_UTIMES,
};

struct change {
	uint32_t kind, tree;
	uint32_t flags, mode;
	uint32_t uid, gid;
	struct timespec times[2];
};

union descriptor_space {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(int))];
};

/* Makes the host call. Each name is one component. */
MUST_USE int change_apply(const struct change *change, int dir, const char *name, int other_dir,
			  const char *other_name);

/* From now on the functions of hostchange.h send their changes on this socket. */
void hostchange_use_broker(int socket);

/* In a mount namespace each tree is mounted in the empty root, the working folder, under its index. */
struct tree_name {
	char text[sizeof("4294967295")];
};

static inline struct tree_name tree_name(uint32_t index)
{
	struct tree_name name;
	snprintf(name.text, sizeof(name.text), "%u", index);
	return name;
}
