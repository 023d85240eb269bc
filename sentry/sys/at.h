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
