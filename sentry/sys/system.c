/* The calls on the machine as a whole: its names, its totals and its random bytes. */
#include "generated/calls/system.h"

#include <string.h>
#include <sys/personality.h>
#include <sys/random.h>

#include "platform/base/lock.h"
#include "platform/base/random.h"
#include "sentry/ns/ns.h"
#include "sentry/pseudofs.h"

/* SYSTEM_RELEASE as Linux renumbers it for programs that know only 2.6. */
#define RELEASE_AS_2_6 "2.6.72-kordon"

int64_t sys_uname(struct task *t, gptr_utsname out)
{
	struct abi_utsname names = {
		.system = "Linux",
		.release = SYSTEM_RELEASE,
		.version = SYSTEM_VERSION,
		.machine = "x86_64",
	};
	memcpy(names.hostname, hostname_of(t), sizeof(names.hostname));
	memcpy(names.domainname, domainname_of(t), sizeof(names.domainname));
	if (t->personality & UNAME26)
		strncpy(names.release, RELEASE_AS_2_6, sizeof(names.release));
	if ((t->personality & PER_MASK) == PER_LINUX32)
		strncpy(names.machine, "i686", sizeof(names.machine));
	return put_utsname(t, out, &names);
}

static int set_system_name(struct task *t, char name[SYSTEM_NAME_SIZE], uint64_t addr, int32_t length)
{
	if (!task_capable_in_own(t, NAMESPACE_UTS, CAP_SYS_ADMIN))
		return -EPERM;
	if (length < 0 || length >= SYSTEM_NAME_SIZE)
		return -EINVAL;
	char wanted[SYSTEM_NAME_SIZE] = { 0 };
	int err = guest_read(t, addr, wanted, (size_t)length);
	if (err == 0)
		memcpy(name, wanted, sizeof(wanted));
	return err;
}

int64_t sys_sethostname(struct task *t, uint64_t name, int32_t length)
{
	return set_system_name(t, hostname_of(t), name, length);
}

int64_t sys_setdomainname(struct task *t, uint64_t name, int32_t length)
{
	return set_system_name(t, domainname_of(t), name, length);
}

int64_t sys_sysinfo(struct task *t, gptr_sysinfo out)
{
	struct abi_sysinfo info = {
		.uptime = (clock_monotonic() - this_system.boot_time + SECOND - 1) / SECOND,
		.total_ram = charge_limit(),
		.free_ram = charge_limit() - min(charge_used(), charge_limit()),
		.tasks = (uint16_t)min(task_totals().tasks, (uint32_t)UINT16_MAX),
		.unit = 1,
	};
	system_load(info.loads);
	return put_sysinfo(t, out, &info);
}

int64_t sys_getrandom(struct task *t, uint64_t buffer, uint64_t length, uint32_t flags)
{
	if ((flags & ~(uint32_t)(GRND_NONBLOCK | GRND_RANDOM | GRND_INSECURE)) ||
	    ((flags & GRND_RANDOM) && (flags & GRND_INSECURE)))
		return -EINVAL;
	struct iter to;
	int err = guest_iter(t, buffer, min(length, TRANSFER_MAX), &to);
	if (err < 0)
		return err;
	int64_t done = 0;
	while (to.left > 0) {
		NOT_ZEROED uint8_t piece[16 * KIB];
		size_t size = min(to.left, sizeof(piece));
		random_bytes(piece, size);
		int64_t count = iter_put(&to, piece, size);
		if (count < 0)
			return done ?: count;
		done += count;
		if (to.left == 0 || t->caller.interrupted)
			break;
		/* A large request must not keep other tasks waiting. */
		kernel_unlock();
		kernel_lock();
	}
	return done;
}

int64_t sys_vhangup(UNUSED struct task *t)
{
	return -EPERM;
}
