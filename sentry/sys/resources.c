/* The calls on resource limits and usage. */
#include "generated/calls/resources.h"

#include "sentry/task/ids.h"
#include "sentry/task/life.h"

static bool may_use_limits_of(const struct task *t, const struct task *target)
{
	const struct cred *own = t->caller.cred, *other = target->caller.cred;
	return target == t || cred_capable(own, CAP_SYS_RESOURCE) || cred_is_only(other, own->uid, own->gid);
}

static int set_limit(const struct task *t, struct process *process, uint32_t resource, struct limit wanted)
{
	if (wanted.soft > wanted.hard)
		return -EINVAL;
	if (resource == RLIMIT_NOFILE && wanted.hard > NR_OPEN_MAX)
		return -EPERM;
	if (wanted.hard > process->limits[resource].hard && !cred_capable(t->caller.cred, CAP_SYS_RESOURCE))
		return -EPERM;
	process->limits[resource] = wanted;
	if (resource == RLIMIT_CPU && !process->exiting && !process->inert)
		timers_cpu_limit_changed(process);
	return 0;
}

int64_t sys_prlimit64(struct task *t, int32_t pid, uint32_t resource, gptr_rlimit wanted, gptr_rlimit former)
{
	struct limit limit = { 0 };
	int err = wanted.addr ? get_rlimit(t, wanted, &limit) : 0;
	if (err < 0)
		return err;
	struct task *target = task_find_or_self(t, pid);
	if (!target)
		return -ESRCH;
	if (!may_use_limits_of(t, target))
		return -EPERM;
	if (resource >= RLIM_NLIMITS)
		return -EINVAL;
	struct limit old = target->process->limits[resource];
	if (wanted.addr)
		err = set_limit(t, target->process, resource, limit);
	return err == 0 && former.addr ? put_rlimit(t, former, &old) : err;
}

int64_t sys_getrlimit(struct task *t, uint32_t resource, gptr_rlimit out)
{
	return resource < RLIM_NLIMITS ? put_rlimit(t, out, &t->process->limits[resource]) : -EINVAL;
}

int64_t sys_setrlimit(struct task *t, uint32_t resource, gptr_rlimit wanted)
{
	return wanted.addr ? sys_prlimit64(t, 0, resource, wanted, (gptr_rlimit){ 0 }) : -EFAULT;
}

int64_t sys_getrusage(struct task *t, int32_t who, gptr_rusage out)
{
	struct usage usage;
	if (who == RUSAGE_SELF)
		usage = process_usage(t->process);
	else if (who == RUSAGE_CHILDREN)
		usage = t->process->children_usage;
	else if (who == RUSAGE_THREAD)
		usage = task_usage(t);
	else
		return -EINVAL;
	struct abi_rusage result = rusage_of(&usage);
	return put_rusage(t, out, &result);
}

int64_t sys_times(struct task *t, gptr_tms out)
{
	if (out.addr) {
		struct abi_tms times = {
			.user = ticks_of(process_usage(t->process).cpu_time),
			.children_user = ticks_of(t->process->children_usage.cpu_time),
		};
		int err = put_tms(t, out, &times);
		if (err < 0)
			return err;
	}
	return ticks_of(clock_monotonic());
}
