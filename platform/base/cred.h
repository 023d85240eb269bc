/* Credentials. Once shared, a cred never changes: copy it, change the copy and swap it in. */
#pragma once

#include <linux/capability.h>

#include "platform/base/ref.h"

#define CAPS_ALL (((uint64_t)1 << 41) - 1)

struct cred {
	struct ref ref;
	uint32_t uid, euid, suid, fsuid;
	uint32_t gid, egid, sgid, fsgid;
	uint64_t effective, permitted, inheritable, bounding, ambient;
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

static inline bool cred_capable(const struct cred *cred, int capability)
{
	return cred->effective >> capability & 1;
}
