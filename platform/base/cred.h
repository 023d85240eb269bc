/* Credentials. Once shared, a cred never changes: copy it, change the copy and swap it in. */
#pragma once

#include <linux/capability.h>

#include "platform/base/namespace.h"

#define CAPS_ALL (((uint64_t)1 << 41) - 1)

struct cred {
	struct ref ref;
	uint32_t uid, euid, suid, fsuid;
	uint32_t gid, egid, sgid, fsgid;
	uint64_t effective, permitted, inheritable, bounding, ambient;
	struct user_namespace *users; /* where its capabilities count; owns a reference */
	uint32_t securebits;
	uint32_t group_count;
	uint32_t groups[]; /* sorted */
};

/* A copy of `from`, or all zeroes if that is NULL, with these supplementary groups. */
MUST_USE struct cred *cred_new(const struct cred *from, const uint32_t *groups, uint32_t group_count);
MUST_USE struct cred *cred_copy(const struct cred *from);
struct cred *cred_ref(struct cred *cred);
void cred_unref(struct cred *cred);
DEFINE_AUTO(cred, cred_unref)

/* Whether `gid` is the file system group or a supplementary one. */
bool cred_in_group(const struct cred *cred, uint32_t gid);

/* Whether it has the capability in its own user namespace, and so over what that one owns. */
static inline bool cred_capable_here(const struct cred *cred, int capability)
{
	return cred->effective >> capability & 1;
}

/* Over the whole sandbox. */
static inline bool cred_capable(const struct cred *cred, int capability)
{
	return cred_capable_here(cred, capability) && !cred->users;
}

/* Over what `users` owns. */
bool cred_capable_in(const struct cred *cred, const struct user_namespace *users, int capability);

/* Over a file with this owner and group. */
static inline bool cred_capable_over(const struct cred *cred, uint32_t uid, uint32_t gid, int capability)
{
	return cred_capable_here(cred, capability) &&
	       (!cred->users || (id_to_inner(cred->users, ID_USER, uid) != UNMAPPED_ID &&
				 id_to_inner(cred->users, ID_GROUP, gid) != UNMAPPED_ID));
}

/* Stored ids as the holder of `cred` sees them. */
static inline uint32_t uid_shown(const struct cred *cred, uint32_t uid)
{
	return id_shown(cred->users, ID_USER, uid);
}

static inline uint32_t gid_shown(const struct cred *cred, uint32_t gid)
{
	return id_shown(cred->users, ID_GROUP, gid);
}

/* Whether `uid` is root in the user namespace of `cred`. */
static inline bool uid_is_root(const struct cred *cred, uint32_t uid)
{
	return id_to_inner(cred->users, ID_USER, uid) == 0;
}
