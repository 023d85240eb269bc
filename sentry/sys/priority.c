/* Nice values and I/O priorities, which are both set for a task, a process group or a user. */
#include "sentry/sys/priority.h"

#include "generated/calls/scheduling.h"
#include "sentry/task/ids.h"

/* ioprio numbers its three kinds of target from 1, where PRIO_* start at 0. */
#define IO_WHICH_OFFSET 1
#define IO_CLASS_SHIFT 13
#define IO_LEVEL_MASK 7
#define IO_DEFAULT_LEVELS_PER_NICE 5
enum {
	IO_CLASS_NONE,
	IO_CLASS_REAL_TIME,
	IO_CLASS_BEST_EFFORT,
	IO_CLASS_IDLE
};

/* As getpriority() and RLIMIT_NICE count it: from 1 to 40, higher for more favour. */
static int favour_of(int nice)
{
	return NICE_MAX + 1 - nice;
}

bool may_reschedule(const struct task *t, const struct task *target)
{
	const struct cred *own = t->caller.cred, *other = target->caller.cred;
	return cred_capable_in(own, other->users, CAP_SYS_NICE) ||
	       ((own->euid == other->uid || own->euid == other->euid) && !(other->permitted & ~own->permitted));
}

bool nice_is_within_limit(const struct task *target, int nice)
{
	return (uint64_t)favour_of(nice) <= target->process->limits[RLIMIT_NICE].soft;
}

static bool is_target(const struct task *t, int32_t which, int32_t who, const struct task *task)
{
	const struct cred *own = t->caller.cred;
	if (which == PRIO_PGRP)
		return task->process->group->pgid == (who ? pid_meant(t, who) : t->process->group->pgid);
	return pid_shown(t, task->tid) &&
	       task->caller.cred->uid == (who ? id_to_stored(own->users, ID_USER, (uint32_t)who) : own->uid);
}

/* The target after `last`, or the first if that is NULL. `which` is PRIO_*. */
static struct task *next_target(struct task *t, int32_t which, int32_t who, const struct task *last)
{
	if (which == PRIO_PROCESS)
		return last ? NULL : task_find_or_self(t, who);
	struct task *task = task_after(last ? last->tid : 0);
	while (task && !is_target(t, which, who, task))
		task = task_after(task->tid);
	return task;
}

int64_t sys_getpriority(struct task *t, int32_t which, int32_t who)
{
	if (which < PRIO_PROCESS || which > PRIO_USER)
		return -EINVAL;
	int best = -ESRCH;
	for (struct task *task = NULL; (task = next_target(t, which, who, task));)
		best = max(best, favour_of(task->nice));
	return best;
}

static int set_nice(const struct task *t, struct task *target, int nice)
{
	if (!may_reschedule(t, target))
		return -EPERM;
	if (nice < target->nice && !nice_is_within_limit(target, nice) && !cred_capable(t->caller.cred, CAP_SYS_NICE))
		return -EACCES;
	target->nice = nice;
	return 0;
}

int64_t sys_setpriority(struct task *t, int32_t which, int32_t who, int32_t nice)
{
	if (which < PRIO_PROCESS || which > PRIO_USER)
		return -EINVAL;
	int result = -ESRCH;
	for (struct task *task = NULL; (task = next_target(t, which, who, task));) {
		int err = set_nice(t, task, min(max(nice, NICE_MIN), NICE_MAX));
		if (err < 0 || result == -ESRCH)
			result = err;
	}
	return result;
}

static bool io_which_is_valid(int32_t which)
{
	return which >= PRIO_PROCESS + IO_WHICH_OFFSET && which <= PRIO_USER + IO_WHICH_OFFSET;
}

/* A task that has set none gets one that follows its nice value. */
static int effective_io_priority(const struct task *task)
{
	if (task->scheduling.io_priority >> IO_CLASS_SHIFT != IO_CLASS_NONE)
		return task->scheduling.io_priority;
	return IO_CLASS_BEST_EFFORT << IO_CLASS_SHIFT | (task->nice - NICE_MIN) / IO_DEFAULT_LEVELS_PER_NICE;
}

int64_t sys_ioprio_get(struct task *t, int32_t which, int32_t who)
{
	if (!io_which_is_valid(which))
		return -EINVAL;
	which -= IO_WHICH_OFFSET;
	int best = -ESRCH;
	for (struct task *task = NULL; (task = next_target(t, which, who, task));) {
		int priority = which == PRIO_PROCESS ? task->scheduling.io_priority : effective_io_priority(task);
		best = best < 0 ? priority : min(best, priority);
	}
	return best;
}

static int check_io_priority(const struct cred *cred, uint16_t priority)
{
	switch (priority >> IO_CLASS_SHIFT) {
	case IO_CLASS_NONE:
		return priority & IO_LEVEL_MASK ? -EINVAL : 0;
	case IO_CLASS_REAL_TIME:
		return cred_capable(cred, CAP_SYS_ADMIN) || cred_capable(cred, CAP_SYS_NICE) ? 0 : -EPERM;
	case IO_CLASS_BEST_EFFORT:
	case IO_CLASS_IDLE:
		return 0;
	default:
		return -EINVAL;
	}
}

int64_t sys_ioprio_set(struct task *t, int32_t which, int32_t who, int32_t priority)
{
	int result = check_io_priority(t->caller.cred, (uint16_t)priority);
	if (result < 0)
		return result;
	if (!io_which_is_valid(which))
		return -EINVAL;
	result = -ESRCH;
	for (struct task *task = NULL; (task = next_target(t, which - IO_WHICH_OFFSET, who, task));) {
		if (!may_reschedule(t, task))
			return -EPERM;
		task->scheduling.io_priority = (uint16_t)priority;
		result = 0;
	}
	return result;
}
