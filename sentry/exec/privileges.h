/* The credentials that a program starts with. Files carry no capabilities of their own. */
#pragma once

#include "platform/base/cred.h"

/* What the file and the caller's situation allow. */
struct exec_grant {
	uint32_t mode, uid, gid; /* the file's; clear S_ISUID and S_ISGID where they do not count */
	bool confined; /* no privilege may be gained */
};

/* Turns a copy of the caller's credentials into the program's. Returns whether the program has
 * privileges that its user lacks, and so must distrust its environment. */
bool privileges_for_exec(struct cred *cred, const struct exec_grant *grant);
