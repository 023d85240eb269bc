/* Scheduling policies and processor affinity. They are checked, kept and reported as on Linux,
 * but the host schedules guest threads, so a guest cannot win itself a larger share this way. */
#include "generated/calls/scheduling.h"

#include <linux/sched.h>

#include "platform/base/host.h"
#include "platform/base/lock.h"
#include "sentry/sys/priority.h"
#include "sentry/task/ids.h"
#include "sentry/vdso.h"

#define REAL_TIME_PRIORITY_MAX 99
#define ROUND_ROBIN_SLICE (100 * MILLISECOND)
#define FAIR_SLICE (3 * MILLISECOND)
#define FIRST_ATTR_SIZE offsetof(struct abi_sched_attr, least_utilisation)

struct policy_change {
	uint32_t policy, priority;
	int nice;
	bool reset_on_fork;
};

static bool is_real_time(uint32_t policy)
{
	return policy == SCHED_FIFO || policy == SCHED_RR;
}

static bool is_fair(uint32_t policy)
{
	return policy == SCHED_NORMAL || policy == SCHED_BATCH;
}

static bool is_supported(uint32_t policy)
{
	return is_real_time(policy) || is_fair(policy) || policy == SCHED_IDLE;
}

static int find_target(struct task *t, int32_t tid, struct task **out)
{
	if (tid < 0)
		return -EINVAL;
	*out = task_find_or_self(t, tid);
	return *out ? 0 : -ESRCH;
}

static struct policy_change present_policy(const struct task *task)
{
	const struct scheduling *now = &task->scheduling;
	return (struct policy_change){ now->policy, now->priority, task->nice, now->reset_on_fork };
}

static bool needs_privilege(const struct task *target, const struct policy_change *change)
{
	const struct scheduling *now = &target->scheduling;
	uint64_t real_time_limit = target->process->limits[RLIMIT_RTPRIO].soft;
	if (is_fair(change->policy) && change->nice < target->nice && !nice_is_within_limit(target, change->nice))
		return true;
	if (is_real_time(change->policy) && change->policy != now->policy && real_time_limit == 0)
		return true;
	if (change->priority > now->priority && change->priority > real_time_limit)
		return true;
	if (now->policy == SCHED_IDLE && change->policy != SCHED_IDLE && !nice_is_within_limit(target, target->nice))
		return true;
	return now->reset_on_fork && !change->reset_on_fork;
}

static int change_policy(const struct task *t, struct task *target, const struct policy_change *change)
{
	if (!is_supported(change->policy) || change->priority > REAL_TIME_PRIORITY_MAX ||
	    is_real_time(change->policy) != (change->priority > 0))
		return -EINVAL;
	if (!may_reschedule(t, target) ||
	    (needs_privilege(target, change) && !cred_capable(t->caller.cred, CAP_SYS_NICE)))
		return -EPERM;
	target->scheduling.policy = change->policy;
	target->scheduling.priority = change->priority;
	target->scheduling.reset_on_fork = change->reset_on_fork;
	if (is_fair(change->policy))
		target->nice = change->nice;
	return 0;
}

/* A negative `policy` keeps the present one. */
static int set_parameters(struct task *t, int32_t tid, int32_t policy, gptr_i32 from)
{
	if (!from.addr || tid < 0)
		return -EINVAL;
	int32_t priority;
	struct task *target;
	int err = get_i32(t, from, &priority) ?: find_target(t, tid, &target);
	if (err != 0)
		return err;
	struct policy_change change = present_policy(target);
	change.priority = (uint32_t)priority;
	if (policy >= 0) {
		change.policy = (uint32_t)(policy & ~SCHED_RESET_ON_FORK);
		change.reset_on_fork = policy & SCHED_RESET_ON_FORK;
	}
	return change_policy(t, target, &change);
}

int64_t sys_sched_setscheduler(struct task *t, int32_t tid, int32_t policy, gptr_i32 priority)
{
	return policy < 0 ? -EINVAL : set_parameters(t, tid, policy, priority);
}

int64_t sys_sched_setparam(struct task *t, int32_t tid, gptr_i32 priority)
{
	return set_parameters(t, tid, -1, priority);
}

int64_t sys_sched_getscheduler(struct task *t, int32_t tid)
{
	struct task *target;
	int err = find_target(t, tid, &target);
	if (err < 0)
		return err;
	return target->scheduling.policy | (target->scheduling.reset_on_fork ? SCHED_RESET_ON_FORK : 0);
}

int64_t sys_sched_getparam(struct task *t, int32_t tid, gptr_i32 priority)
{
	struct task *target;
	int err = priority.addr ? find_target(t, tid, &target) : -EINVAL;
	return err < 0 ? err : put_u32(t, (gptr_u32){ priority.addr }, &target->scheduling.priority);
}

static int get_attr(struct task *t, uint64_t addr, struct abi_sched_attr *attr)
{
	uint32_t size;
	int err = get_u32(t, (gptr_u32){ addr }, &size);
	if (err < 0)
		return err;
	size = size ?: FIRST_ATTR_SIZE;
	err = size < FIRST_ATTR_SIZE ? -E2BIG : get_growing_struct(t, addr, size, attr, sizeof(*attr));
	if (err == -E2BIG)
		return put_u32(t, (gptr_u32){ addr }, &(uint32_t){ sizeof(*attr) }) ?: err;
	return err;
}

int64_t sys_sched_setattr(struct task *t, int32_t tid, uint64_t attr, uint32_t flags)
{
	if (!attr || tid < 0 || flags)
		return -EINVAL;
	struct abi_sched_attr wanted;
	struct task *target;
	int err = get_attr(t, attr, &wanted) ?: find_target(t, tid, &target);
	if (err != 0)
		return err;
	if (wanted.flags & ~(uint64_t)SCHED_FLAG_ALL)
		return -EINVAL;
	if (wanted.flags & SCHED_FLAG_UTIL_CLAMP)
		return -EOPNOTSUPP;
	struct policy_change change = present_policy(target);
	if (!(wanted.flags & SCHED_FLAG_KEEP_POLICY)) {
		change.policy = wanted.policy;
		change.reset_on_fork = wanted.flags & SCHED_FLAG_RESET_ON_FORK;
	}
	if (!(wanted.flags & SCHED_FLAG_KEEP_PARAMS)) {
		change.priority = wanted.priority;
		change.nice = min(max(wanted.nice, NICE_MIN), NICE_MAX);
	}
	return change_policy(t, target, &change);
}

int64_t sys_sched_getattr(struct task *t, int32_t tid, uint64_t attr, uint32_t size, uint32_t flags)
{
	if (!attr || size < FIRST_ATTR_SIZE || size > PAGE_BYTES || flags)
		return -EINVAL;
	struct task *target;
	int err = find_target(t, tid, &target);
	if (err < 0)
		return err;
	const struct scheduling *now = &target->scheduling;
	struct abi_sched_attr result = {
		.size = min(size, (uint32_t)sizeof(result)),
		.policy = now->policy,
		.flags = now->reset_on_fork ? SCHED_FLAG_RESET_ON_FORK : 0,
		.nice = is_real_time(now->policy) ? 0 : target->nice,
		.priority = now->priority,
	};
	return guest_write(t, attr, &result, result.size);
}

static int priority_bound(uint32_t policy, int real_time_bound)
{
	if (is_real_time(policy))
		return real_time_bound;
	return is_supported(policy) || policy == SCHED_DEADLINE ? 0 : -EINVAL;
}

int64_t sys_sched_get_priority_max(UNUSED struct task *t, int32_t policy)
{
	return priority_bound((uint32_t)policy, REAL_TIME_PRIORITY_MAX);
}

int64_t sys_sched_get_priority_min(UNUSED struct task *t, int32_t policy)
{
	return priority_bound((uint32_t)policy, 1);
}

int64_t sys_sched_rr_get_interval(struct task *t, int32_t tid, gptr_timespec out)
{
	struct task *target;
	int err = find_target(t, tid, &target);
	if (err < 0)
		return err;
	uint32_t policy = target->scheduling.policy;
	nanos slice = policy == SCHED_RR ? ROUND_ROBIN_SLICE : FAIR_SLICE;
	struct abi_timespec result = timespec_of(policy == SCHED_FIFO ? 0 : slice);
	return put_timespec(t, out, &result);
}

int64_t sys_sched_yield(UNUSED struct task *t)
{
	UNLOCKED(host_call(sched_yield));
	return 0;
}

/* Whole words, as the calls copy them. */
static uint32_t mask_bytes(void)
{
	return (uint32_t)align_up(this_system.cpus, 64) / 8;
}

static bool mask_has(const struct cpu_mask *mask, unsigned cpu)
{
	return mask->words[cpu / 64] >> cpu % 64 & 1;
}

int64_t sys_sched_setaffinity(struct task *t, int32_t tid, uint32_t size, uint64_t mask)
{
	struct cpu_mask wanted = { 0 };
	int err = guest_read(t, mask, &wanted, min(size, mask_bytes()));
	if (err < 0)
		return err;
	struct task *target = task_find_or_self(t, tid);
	if (!target)
		return -ESRCH;
	if (!may_reschedule(t, target))
		return -EPERM;
	if (this_system.cpus % 64)
		wanted.words[this_system.cpus / 64] &= ((uint64_t)1 << this_system.cpus % 64) - 1;
	unsigned count = 0;
	for (size_t i = 0; i < ARRAY_SIZE(wanted.words); i++)
		count += (unsigned)__builtin_popcountll(wanted.words[i]);
	if (count == 0)
		return -EINVAL;
	if (count < this_system.cpus)
		vdso_stop_answering_getcpu();
	target->scheduling.affinity = wanted;
	return 0;
}

int64_t sys_sched_getaffinity(struct task *t, int32_t tid, uint32_t size, uint64_t mask)
{
	if (size < mask_bytes() || size % sizeof(uint64_t) != 0)
		return -EINVAL;
	const struct task *target = task_find_or_self(t, tid);
	if (!target)
		return -ESRCH;
	int err = guest_write(t, mask, &target->scheduling.affinity, mask_bytes());
	return err < 0 ? err : (int64_t)mask_bytes();
}

int64_t sys_getcpu(struct task *t, gptr_u32 cpu, gptr_u32 node)
{
	/* Allocators shard by this number, so spread the tasks out. The mask is never empty. */
	uint32_t number = (uint32_t)t->tid % this_system.cpus;
	while (!mask_has(&t->scheduling.affinity, number))
		number = (number + 1) % this_system.cpus;
	int err = cpu.addr ? put_u32(t, cpu, &number) : 0;
	return err == 0 && node.addr ? put_u32(t, node, &(uint32_t){ 0 }) : err;
}
