/* The calls that read and change capability sets and secure bits. */
#include "sentry/sys/capabilities.h"

#include <linux/prctl.h>
#include <linux/securebits.h>

#include "generated/calls/credentials.h"
#include "sentry/task/ids.h"
#include "sentry/task/life.h"

/* Each setting is followed by the bit that locks it. */
#define SECURE_SETTINGS (SECBIT_NOROOT | SECBIT_NO_SETUID_FIXUP | SECBIT_KEEP_CAPS | SECBIT_NO_CAP_AMBIENT_RAISE)
#define SECURE_LOCKS (SECURE_SETTINGS << 1)

/* Installs the sets and bits of `wanted`, which is the task's cred by value, and so has no groups. */
static int install(struct task *t, const struct cred *wanted)
{
	const struct cred *old = t->caller.cred;
	AUTO(cred) *cred = cred_new(wanted, old->groups, old->group_count);
	if (!cred)
		return -ENOMEM;
	cred->ambient &= cred->permitted & cred->inheritable;
	task_set_cred(t, cred);
	return 0;
}

/* Returns how many bytes of data go with this header. For an unknown version it tells the guest ours. */
static int read_header(struct task *t, gptr_cap_header from, struct abi_cap_header *header)
{
	int err = get_cap_header(t, from, header);
	if (err < 0)
		return err;
	if (header->version == _LINUX_CAPABILITY_VERSION_1)
		return sizeof(struct abi_cap_data);
	if (header->version == _LINUX_CAPABILITY_VERSION_2 || header->version == _LINUX_CAPABILITY_VERSION_3)
		return 2 * sizeof(struct abi_cap_data);
	header->version = _LINUX_CAPABILITY_VERSION_3;
	return put_cap_header(t, from, header) ?: -EINVAL;
}

int64_t sys_capget(struct task *t, gptr_cap_header header, uint64_t data)
{
	struct abi_cap_header request;
	int size = read_header(t, header, &request);
	if (!data)
		return size == -EFAULT ? size : 0;
	if (size < 0)
		return size;
	if (request.pid < 0)
		return -EINVAL;
	const struct task *target = task_find_or_self(t, request.pid);
	if (!target)
		return -ESRCH;
	const struct cred *cred = target->caller.cred;
	struct abi_cap_data halves[2] = {
		{ (uint32_t)cred->effective, (uint32_t)cred->permitted, (uint32_t)cred->inheritable },
		{ cred->effective >> 32, cred->permitted >> 32, cred->inheritable >> 32 },
	};
	return guest_write(t, data, halves, (size_t)size);
}

static uint64_t join_halves(uint32_t low, uint32_t high)
{
	return ((uint64_t)high << 32 | low) & CAPS_ALL;
}

int64_t sys_capset(struct task *t, gptr_cap_header header, uint64_t data)
{
	struct abi_cap_header request;
	int size = read_header(t, header, &request);
	if (size < 0)
		return size;
	if (request.pid != 0 && request.pid != task_own_tid(t))
		return -EPERM;
	struct abi_cap_data halves[2] = { 0 };
	int err = guest_read(t, data, halves, (size_t)size);
	if (err < 0)
		return err;

	const struct cred *old = t->caller.cred;
	struct cred wanted = *old;
	wanted.effective = join_halves(halves[0].effective, halves[1].effective);
	wanted.permitted = join_halves(halves[0].permitted, halves[1].permitted);
	wanted.inheritable = join_halves(halves[0].inheritable, halves[1].inheritable);
	uint64_t may_add = old->bounding & (cred_capable_here(old, CAP_SETPCAP) ? CAPS_ALL : old->permitted);
	if ((wanted.inheritable & ~(old->inheritable | may_add)) || (wanted.permitted & ~old->permitted) ||
	    (wanted.effective & ~wanted.permitted))
		return -EPERM;
	return install(t, &wanted);
}

/* 0 for a number that is no capability. */
static uint64_t bit_of(uint64_t capability)
{
	return capability < 64 ? (uint64_t)1 << capability & CAPS_ALL : 0;
}

static int drop_from_bounding_set(struct task *t, uint64_t bit)
{
	struct cred wanted = *t->caller.cred;
	if (!cred_capable_here(&wanted, CAP_SETPCAP))
		return -EPERM;
	wanted.bounding &= ~bit;
	return bit ? install(t, &wanted) : -EINVAL;
}

static int set_secure_bits(struct task *t, uint64_t bits)
{
	struct cred wanted = *t->caller.cred;
	uint32_t locks = wanted.securebits & SECURE_LOCKS, frozen = locks | locks >> 1;
	if (((bits ^ wanted.securebits) & frozen) || (bits & ~(uint64_t)(SECURE_SETTINGS | SECURE_LOCKS)) ||
	    !cred_capable_here(&wanted, CAP_SETPCAP))
		return -EPERM;
	wanted.securebits = (uint32_t)bits;
	return install(t, &wanted);
}

static int set_keep_caps(struct task *t, uint64_t keep)
{
	struct cred wanted = *t->caller.cred;
	if (keep > 1)
		return -EINVAL;
	if (wanted.securebits & SECBIT_KEEP_CAPS_LOCKED)
		return -EPERM;
	wanted.securebits = (wanted.securebits & ~(uint32_t)SECBIT_KEEP_CAPS) | (keep ? SECBIT_KEEP_CAPS : 0);
	return install(t, &wanted);
}

static int use_ambient_set(struct task *t, const uint64_t args[4])
{
	struct cred wanted = *t->caller.cred;
	uint64_t bit = bit_of(args[1]);
	if (!bit || args[2] || args[3])
		return -EINVAL;
	switch (args[0]) {
	case PR_CAP_AMBIENT_IS_SET:
		return (wanted.ambient & bit) != 0;
	case PR_CAP_AMBIENT_RAISE:
		if (!(wanted.permitted & wanted.inheritable & bit) || (wanted.securebits & SECBIT_NO_CAP_AMBIENT_RAISE))
			return -EPERM;
		wanted.ambient |= bit;
		return install(t, &wanted);
	case PR_CAP_AMBIENT_LOWER:
		wanted.ambient &= ~bit;
		return install(t, &wanted);
	case PR_CAP_AMBIENT_CLEAR_ALL:
		wanted.ambient = 0;
		return args[1] ? -EINVAL : install(t, &wanted);
	default:
		return -EINVAL;
	}
}

int64_t prctl_capabilities(struct task *t, int32_t option, const uint64_t args[4])
{
	const struct cred *cred = t->caller.cred;
	switch (option) {
	case PR_CAPBSET_READ:
		return bit_of(args[0]) ? (cred->bounding & bit_of(args[0])) != 0 : -EINVAL;
	case PR_CAPBSET_DROP:
		return drop_from_bounding_set(t, bit_of(args[0]));
	case PR_GET_SECUREBITS:
		return cred->securebits;
	case PR_SET_SECUREBITS:
		return set_secure_bits(t, args[0]);
	case PR_GET_KEEPCAPS:
		return (cred->securebits & SECBIT_KEEP_CAPS) != 0;
	case PR_SET_KEEPCAPS:
		return set_keep_caps(t, args[0]);
	case PR_CAP_AMBIENT:
		return use_ambient_set(t, args);
	default:
		return -EINVAL;
	}
}
