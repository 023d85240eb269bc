/* The calls on user ids, group ids and supplementary groups. User and group ids follow the same rules,
 * so each rule is written once, over a view of one kind. */
#include "generated/calls/credentials.h"

#include <linux/securebits.h>

#include "sentry/task/life.h"

#define UNCHANGED UINT32_MAX
#define CAP_BIT(capability) ((uint64_t)1 << (capability))
/* The capabilities that come and go with a file system user id of 0. */
#define FILE_CAPS                                                                                             \
	(CAP_BIT(CAP_CHOWN) | CAP_BIT(CAP_MKNOD) | CAP_BIT(CAP_DAC_OVERRIDE) | CAP_BIT(CAP_DAC_READ_SEARCH) | \
	 CAP_BIT(CAP_FOWNER) | CAP_BIT(CAP_FSETID) | CAP_BIT(CAP_MAC_OVERRIDE) | CAP_BIT(CAP_LINUX_IMMUTABLE))

struct ids {
	enum id_kind kind;
	bool privileged; /* may take any id of this kind */
	uint32_t real, effective, saved, fs;
};

static struct ids ids_of(const struct task *t, enum id_kind kind)
{
	const struct cred *c = t->caller.cred;
	if (kind == ID_USER)
		return (struct ids){ kind, cred_capable_here(c, CAP_SETUID), c->uid, c->euid, c->suid, c->fsuid };
	return (struct ids){ kind, cred_capable_here(c, CAP_SETGID), c->gid, c->egid, c->sgid, c->fsgid };
}

static bool has_root_id(const struct cred *cred)
{
	return uid_is_root(cred, cred->uid) || uid_is_root(cred, cred->euid) || uid_is_root(cred, cred->suid);
}

/* Programs that know nothing of capabilities expect root's powers to follow its user id. */
static void follow_root(struct cred *cred, const struct cred *old)
{
	if (has_root_id(old) && !has_root_id(cred)) {
		if (!(cred->securebits & SECBIT_KEEP_CAPS))
			cred->permitted = cred->effective = 0;
		cred->ambient = 0;
	}
	if (uid_is_root(old, old->euid) != uid_is_root(cred, cred->euid))
		cred->effective = uid_is_root(cred, cred->euid) ? cred->permitted : 0;
}

static void follow_file_root(struct cred *cred, const struct cred *old)
{
	bool was_root = uid_is_root(old, old->fsuid), is_root = uid_is_root(cred, cred->fsuid);
	if (was_root && !is_root)
		cred->effective &= ~FILE_CAPS;
	else if (!was_root && is_root)
		cred->effective |= cred->permitted & FILE_CAPS;
}

static int install(struct task *t, const struct ids *ids, void (*adjust_caps)(struct cred *, const struct cred *))
{
	AUTO(cred) *cred = cred_copy(t->caller.cred);
	if (!cred)
		return -ENOMEM;
	if (ids->kind == ID_USER) {
		cred->uid = ids->real;
		cred->euid = ids->effective;
		cred->suid = ids->saved;
		cred->fsuid = ids->fs;
	} else {
		cred->gid = ids->real;
		cred->egid = ids->effective;
		cred->sgid = ids->saved;
		cred->fsgid = ids->fs;
	}
	if (!(cred->securebits & SECBIT_NO_SETUID_FIXUP))
		adjust_caps(cred, t->caller.cred);
	task_set_cred(t, cred);
	return 0;
}

static int change(struct task *t, struct ids ids, uint32_t real, uint32_t effective, uint32_t saved)
{
	ids.real = real == UNCHANGED ? ids.real : real;
	ids.effective = effective == UNCHANGED ? ids.effective : effective;
	ids.saved = saved == UNCHANGED ? ids.saved : saved;
	ids.fs = ids.effective;
	return install(t, &ids, follow_root);
}

static bool may_take(const struct ids *ids, uint32_t id)
{
	return ids->privileged || id == UNCHANGED || id == ids->real || id == ids->effective || id == ids->saved;
}

/* Turns an id that the guest gave into the stored one. False if its user namespace has no such id. */
static bool resolve(const struct task *t, enum id_kind kind, uint32_t *id)
{
	if (*id == UNCHANGED)
		return true;
	*id = id_to_stored(t->caller.cred->users, kind, *id);
	return *id != UNMAPPED_ID;
}

static uint32_t shown(const struct task *t, enum id_kind kind, uint32_t id)
{
	return id_shown(t->caller.cred->users, kind, id);
}

static int set_one(struct task *t, struct ids ids, uint32_t id)
{
	if (id == UNCHANGED || !resolve(t, ids.kind, &id))
		return -EINVAL;
	if (ids.privileged)
		return change(t, ids, id, id, id);
	return id == ids.real || id == ids.saved ? change(t, ids, UNCHANGED, id, UNCHANGED) : -EPERM;
}

static int set_two(struct task *t, struct ids ids, uint32_t real, uint32_t effective)
{
	if (!resolve(t, ids.kind, &real) || !resolve(t, ids.kind, &effective))
		return -EINVAL;
	bool real_allowed = ids.privileged || real == UNCHANGED || real == ids.real || real == ids.effective;
	if (!real_allowed || !may_take(&ids, effective))
		return -EPERM;
	bool saves = real != UNCHANGED || (effective != UNCHANGED && effective != ids.real);
	uint32_t new_effective = effective == UNCHANGED ? ids.effective : effective;
	return change(t, ids, real, effective, saves ? new_effective : UNCHANGED);
}

static int set_three(struct task *t, struct ids ids, uint32_t real, uint32_t effective, uint32_t saved)
{
	if (!resolve(t, ids.kind, &real) || !resolve(t, ids.kind, &effective) || !resolve(t, ids.kind, &saved))
		return -EINVAL;
	if (!may_take(&ids, real) || !may_take(&ids, effective) || !may_take(&ids, saved))
		return -EPERM;
	return change(t, ids, real, effective, saved);
}

/* Gives the former id whether or not it succeeds. */
static int64_t set_fs(struct task *t, struct ids ids, uint32_t id)
{
	uint32_t former = shown(t, ids.kind, ids.fs);
	if (id != UNCHANGED && resolve(t, ids.kind, &id) && may_take(&ids, id)) {
		ids.fs = id;
		install(t, &ids, follow_file_root);
	}
	return former;
}

static int get_three(struct task *t, struct ids ids, gptr_u32 real, gptr_u32 effective, gptr_u32 saved)
{
	int err = put_u32(t, real, &(uint32_t){ shown(t, ids.kind, ids.real) });
	if (err == 0)
		err = put_u32(t, effective, &(uint32_t){ shown(t, ids.kind, ids.effective) });
	return err < 0 ? err : put_u32(t, saved, &(uint32_t){ shown(t, ids.kind, ids.saved) });
}

int64_t sys_getuid(struct task *t)
{
	return shown(t, ID_USER, t->caller.cred->uid);
}

int64_t sys_geteuid(struct task *t)
{
	return shown(t, ID_USER, t->caller.cred->euid);
}

int64_t sys_getgid(struct task *t)
{
	return shown(t, ID_GROUP, t->caller.cred->gid);
}

int64_t sys_getegid(struct task *t)
{
	return shown(t, ID_GROUP, t->caller.cred->egid);
}

int64_t sys_getresuid(struct task *t, gptr_u32 real, gptr_u32 effective, gptr_u32 saved)
{
	return get_three(t, ids_of(t, ID_USER), real, effective, saved);
}

int64_t sys_getresgid(struct task *t, gptr_u32 real, gptr_u32 effective, gptr_u32 saved)
{
	return get_three(t, ids_of(t, ID_GROUP), real, effective, saved);
}

int64_t sys_setuid(struct task *t, uint32_t uid)
{
	return set_one(t, ids_of(t, ID_USER), uid);
}

int64_t sys_setgid(struct task *t, uint32_t gid)
{
	return set_one(t, ids_of(t, ID_GROUP), gid);
}

int64_t sys_setreuid(struct task *t, uint32_t real, uint32_t effective)
{
	return set_two(t, ids_of(t, ID_USER), real, effective);
}

int64_t sys_setregid(struct task *t, uint32_t real, uint32_t effective)
{
	return set_two(t, ids_of(t, ID_GROUP), real, effective);
}

int64_t sys_setresuid(struct task *t, uint32_t real, uint32_t effective, uint32_t saved)
{
	return set_three(t, ids_of(t, ID_USER), real, effective, saved);
}

int64_t sys_setresgid(struct task *t, uint32_t real, uint32_t effective, uint32_t saved)
{
	return set_three(t, ids_of(t, ID_GROUP), real, effective, saved);
}

int64_t sys_setfsuid(struct task *t, uint32_t uid)
{
	return set_fs(t, ids_of(t, ID_USER), uid);
}

int64_t sys_setfsgid(struct task *t, uint32_t gid)
{
	return set_fs(t, ids_of(t, ID_GROUP), gid);
}

int64_t sys_getgroups(struct task *t, int32_t capacity, gptr_u32 list)
{
	const struct cred *cred = t->caller.cred;
	if (capacity == 0)
		return cred->group_count;
	if (capacity < (int64_t)cred->group_count)
		return -EINVAL;
	for (uint32_t i = 0; i < cred->group_count; i++, list.addr += sizeof(uint32_t))
		if (put_u32(t, list, &(uint32_t){ gid_shown(cred, cred->groups[i]) }) < 0)
			return -EFAULT;
	return cred->group_count;
}

int64_t sys_setgroups(struct task *t, int32_t count, gptr_u32 list)
{
	const struct user_namespace *users = t->caller.cred->users;
	if (!cred_capable_here(t->caller.cred, CAP_SETGID) ||
	    (users && (users->setgroups_denied || !users->maps[ID_GROUP].count)))
		return -EPERM;
	if (count < 0 || count > NGROUPS_MAX)
		return -EINVAL;
	size_t size = (size_t)count * sizeof(uint32_t);
	AUTO_FREE uint32_t *groups = kalloc_buffer(max(size, sizeof(uint32_t)));
	if (!groups)
		return -ENOMEM;
	int err = guest_read(t, list.addr, groups, size);
	if (err < 0)
		return err;
	for (int32_t i = 0; i < count; i++)
		if (groups[i] == UNCHANGED || !resolve(t, ID_GROUP, &groups[i]))
			return -EINVAL;
	AUTO(cred) *cred = cred_new(t->caller.cred, groups, (uint32_t)count);
	if (!cred)
		return -ENOMEM;
	task_set_cred(t, cred);
	return 0;
}
