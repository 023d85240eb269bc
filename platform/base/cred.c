/* Credentials. */
#include "platform/base/cred.h"

#include <stdlib.h>
#include <string.h>

#include "platform/base/alloc.h"

static int compare_ids(const void *a, const void *b)
{
	uint32_t left = *(const uint32_t *)a, right = *(const uint32_t *)b;
	return (left > right) - (left < right);
}

struct cred *cred_new(const struct cred *from, const uint32_t *groups, uint32_t group_count)
{
	struct cred *cred = kalloc(sizeof(*cred) + group_count * sizeof(*groups));
	if (!cred)
		return NULL;
	if (from)
		*cred = *from;
	ref_init(&cred->ref);
	namespace_ref(cred->users);
	cred->group_count = group_count;
	if (group_count) {
		memcpy(cred->groups, groups, group_count * sizeof(*groups));
		qsort(cred->groups, group_count, sizeof(*groups), compare_ids);
	}
	return cred;
}

struct cred *cred_copy(const struct cred *from)
{
	return cred_new(from, from->groups, from->group_count);
}

struct cred *cred_ref(struct cred *cred)
{
	if (cred)
		ref_get(&cred->ref);
	return cred;
}

void cred_unref(struct cred *cred)
{
	if (!cred || !ref_put(&cred->ref))
		return;
	namespace_unref(cred->users);
	kfree(cred);
}

bool cred_in_group(const struct cred *cred, uint32_t gid)
{
	return gid == cred->fsgid || bsearch(&gid, cred->groups, cred->group_count, sizeof(gid), compare_ids);
}

bool cred_capable_in(const struct cred *cred, const struct user_namespace *users, int capability)
{
	for (; users != cred->users; users = users->base.owner) {
		if (!users)
			return false;
		/* Who made a namespace has every capability in it, from outside. */
		if (users->base.owner == cred->users && users->creator == cred->euid)
			return true;
	}
	return cred_capable_here(cred, capability);
}
