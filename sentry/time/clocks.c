/* Finds and reads the clocks that a guest can name. */
#include "sentry/time/clocks.h"

#include <time.h>

#include "sentry/system.h"
#include "sentry/task.h"

/* A negative id names a CPU clock: the complement of a process or thread id, above three bits. */
#define CPU_CLOCK_ID_SHIFT 3
#define CPU_CLOCK_OF_THREAD 4
#define CPU_CLOCK_TYPE 3
#define CPU_CLOCK_TYPE_DEVICE 3

static int cpu_clock(struct task *task, bool thread_only, struct guest_clock *clock)
{
	*clock = (struct guest_clock){ CLOCK_KIND_CPU, task->process, thread_only ? task : NULL };
	return 0;
}

static int find_cpu_clock(struct task *t, int32_t id, struct guest_clock *clock)
{
	int32_t tid = ~(id >> CPU_CLOCK_ID_SHIFT);
	bool thread_only = id & CPU_CLOCK_OF_THREAD;
	struct task *task = tid ? task_named(t, tid) : t;
	if (!task || (id & CPU_CLOCK_TYPE) == CPU_CLOCK_TYPE_DEVICE)
		return -EINVAL;
	if (thread_only ? task->process != t->process : task != t && task != task->process->leader)
		return -EINVAL;
	return cpu_clock(task, thread_only, clock);
}

int guest_clock_find(struct task *t, int32_t id, struct guest_clock *clock)
{
	switch (id) {
	case CLOCK_REALTIME:
	case CLOCK_REALTIME_COARSE:
	case CLOCK_REALTIME_ALARM:
	case CLOCK_TAI:
		*clock = (struct guest_clock){ .kind = CLOCK_KIND_REALTIME };
		return 0;
	case CLOCK_MONOTONIC:
	case CLOCK_MONOTONIC_COARSE:
	case CLOCK_MONOTONIC_RAW:
	case CLOCK_BOOTTIME:
	case CLOCK_BOOTTIME_ALARM:
		*clock = (struct guest_clock){ .kind = CLOCK_KIND_MONOTONIC };
		return 0;
	case CLOCK_PROCESS_CPUTIME_ID:
	case CLOCK_THREAD_CPUTIME_ID:
		return cpu_clock(t, id == CLOCK_THREAD_CPUTIME_ID, clock);
	default:
		return id < 0 ? find_cpu_clock(t, id, clock) : -EINVAL;
	}
}

int guest_clock_find_for_wait(struct task *t, int32_t id, struct guest_clock *clock)
{
	if (id == CLOCK_REALTIME_COARSE || id == CLOCK_MONOTONIC_COARSE || id == CLOCK_MONOTONIC_RAW)
		return -EOPNOTSUPP;
	/* As on a machine with no real-time clock to wake it. */
	if (id == CLOCK_REALTIME_ALARM || id == CLOCK_BOOTTIME_ALARM)
		return -EOPNOTSUPP;
	return guest_clock_find(t, id, clock);
}

void guest_clock_hold(const struct guest_clock *clock)
{
	if (clock->process)
		process_ref(clock->process);
	if (clock->task)
		task_ref(clock->task);
}

void guest_clock_release(const struct guest_clock *clock)
{
	if (clock->task)
		task_unref(clock->task);
	if (clock->process)
		process_unref(clock->process);
}

nanos guest_clock_read(const struct guest_clock *clock)
{
	if (clock->kind == CLOCK_KIND_MONOTONIC)
		return clock_monotonic() - this_system.boot_time;
	if (clock->kind == CLOCK_KIND_REALTIME)
		return clock_realtime();
	return clock->task ? task_cpu_time(clock->task) : process_usage(clock->process).cpu_time;
}

nanos guest_clock_deadline(const struct guest_clock *clock, nanos time)
{
	return time == FOREVER ? FOREVER : deadline_after(max(time - guest_clock_read(clock), (nanos)0));
}
