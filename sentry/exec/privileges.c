/* The rules of capabilities(7) for exec. */
#include "sentry/exec/privileges.h"

#include <linux/securebits.h>
#include <sys/stat.h>

bool privileges_for_exec(struct cred *cred, const struct exec_grant *grant)
{
	if (grant->mode & S_ISUID)
		cred->euid = grant->uid;
	if ((grant->mode & S_ISGID) && (grant->mode & S_IXGRP))
		cred->egid = grant->gid;
	bool changes_id = cred->euid != cred->uid || cred->egid != cred->gid;

	bool root_is_special = !(cred->securebits & SECBIT_NOROOT);
	bool acts_as_root = root_is_special && uid_is_root(cred, cred->euid);
	uint64_t permitted = root_is_special && (uid_is_root(cred, cred->uid) || acts_as_root)
				     ? cred->bounding | cred->inheritable
				     : 0;
	if (grant->confined && (changes_id || (permitted & ~cred->permitted))) {
		cred->euid = cred->uid;
		cred->egid = cred->gid;
		permitted &= cred->permitted;
	}

	cred->suid = cred->fsuid = cred->euid;
	cred->sgid = cred->fsgid = cred->egid;
	if (changes_id)
		cred->ambient = 0;
	cred->permitted = permitted | cred->ambient;
	cred->effective = acts_as_root ? cred->permitted : cred->ambient;
	cred->securebits &= ~(uint32_t)SECBIT_KEEP_CAPS;
	return changes_id;
}
