/* The "folder descriptor and name" arguments that the *at calls share. */
#pragma once

#include "sentry/guest.h"

/* Where `name` starts: left zeroed for AT_FDCWD or an absolute name. Pass it on with at_start(). */
MUST_USE int at_resolve(struct task *t, int32_t dirfd, const char *name, struct path *start);

static inline const struct path *at_start(const struct path *start)
{
	return start->dentry ? start : NULL;
}

/* Copies the name in and looks it up. `flags` are LOOKUP_*. */
MUST_USE int at_lookup(struct task *t, int32_t dirfd, gptr_str name, uint32_t flags, struct path *out);

/* The same for a call that takes AT_SYMLINK_NOFOLLOW and AT_EMPTY_PATH, and gives -EINVAL for other flags.
 * Those calls read or judge by the file's attributes, so they are fresh. */
MUST_USE int at_lookup_by_flags(struct task *t, int32_t dirfd, gptr_str name, uint32_t at_flags, struct path *out);

/* The place of an open file, or -EBADF, as for one that was opened with O_PATH. */
MUST_USE int at_open_file(struct task *t, uint32_t fd, struct path *out);

/* A name that was copied in, and where it starts. */
struct at_name {
	const struct path *start; /* as the VFS takes it; borrowed from the descriptor until the call sleeps */
	char text[PATH_MAX];
};

MUST_USE int at_name_get(struct task *t, int32_t dirfd, gptr_str name, struct at_name *out);
