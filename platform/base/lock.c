/* The kernel lock, and callers' sleep, which gives it up. */
#include "platform/base/lock.h"

#include "platform/base/caller.h"
#include "platform/base/host.h"
#include "platform/base/mutex.h"

enum {
	AWAKE,
	ASLEEP
};

/* A thread woken under the lock would only wait for it, so wake-ups are put off until it is dropped.
 * The word may have been freed by then, which at worst wakes some other sleeper early. */
#define PUT_OFF_MAX 16

/* In one cache line, so that counting moves no further line between cores. */
static struct {
	struct mutex mutex;
	uint64_t taken_at;
	struct lock_usage usage;
} lock __attribute__((aligned(64)));
static __thread const uint32_t *put_off[PUT_OFF_MAX];
static __thread unsigned put_off_count;

__thread struct caller *current;
const struct caller_ops *caller_ops;
void (*sleep_observer)(bool asleep);
void (*sleep_method)(const uint32_t *word, uint32_t value, nanos timeout);
void (*before_unlock)(void);

/* The counters of two cores may differ a little. */
static uint64_t ticks_since(uint64_t start)
{
	return (uint64_t)max((int64_t)(__builtin_ia32_rdtsc() - start), 0);
}

void kernel_lock(void)
{
	if (unlikely(!mutex_try_lock(&lock.mutex))) {
		uint64_t start = __builtin_ia32_rdtsc();
		mutex_lock(&lock.mutex);
		lock.usage.waits++;
		lock.usage.waited_ticks += ticks_since(start);
	}
	lock.taken_at = __builtin_ia32_rdtsc();
	lock.usage.holds++;
	lock.usage.host_calls += host_calls_made;
	host_calls_made = 0;
}

const struct lock_usage *kernel_lock_usage(void)
{
	return &lock.usage;
}

void kernel_unlock_owing_wakes(void)
{
	if (unlikely(before_unlock))
		TAKE(before_unlock)();
	uint64_t held = ticks_since(lock.taken_at);
	lock.usage.held_ticks += held;
	lock.usage.longest_ticks = max(lock.usage.longest_ticks, held);
	mutex_unlock(&lock.mutex);
}

bool wakes_are_owed(void)
{
	return put_off_count > 0;
}

void wakes_pay(void)
{
	for (unsigned i = 0; i < put_off_count; i++)
		host_futex_wake(put_off[i], false);
	put_off_count = 0;
}

void kernel_unlock(void)
{
	kernel_unlock_owing_wakes();
	wakes_pay();
}

void caller_wake(struct caller *caller)
{
	if (caller->state == AWAKE)
		return;
	WRITE_ONCE(caller->state, AWAKE);
	if (put_off_count < PUT_OFF_MAX)
		put_off[put_off_count++] = &caller->state;
	else
		host_futex_wake(&caller->state, false);
}

bool caller_is_asleep(const struct caller *caller)
{
	return caller->state == ASLEEP;
}

nanos call_deadline(nanos duration)
{
	nanos resumed = current->resumed_deadline;
	if (likely(!resumed))
		return deadline_after(duration);
	current->resumed_deadline = 0;
	return min(resumed, deadline_after(duration));
}

static int sleep_until(nanos deadline, bool interruptible)
{
	static uint64_t sleeps_ever;
	struct caller *caller = current;
	if (unlikely(caller->must_settle)) {
		caller_ops->settle();
		return 0;
	}
	caller->sleep_is_interruptible = interruptible;
	caller->sleep_deadline = deadline;
	caller->sleep_number = ++sleeps_ever;
	for (;;) {
		nanos timeout = deadline == FOREVER ? FOREVER : deadline - min(deadline, clock_monotonic());
		if (timeout == 0)
			return -ETIMEDOUT;
		caller->state = ASLEEP;
		caller->sleeps++;
		if (sleep_observer)
			sleep_observer(true);
		kernel_unlock();
		if (sleep_method)
			sleep_method(&caller->state, ASLEEP, timeout);
		else
			host_futex_wait(&caller->state, ASLEEP, timeout, false);
		kernel_lock();
		if (sleep_observer)
			sleep_observer(false);
		if (caller->state == AWAKE)
			return 0;
		caller->state = AWAKE;
	}
}

int caller_sleep(nanos deadline)
{
	return current->interrupted ? -ERESTARTSYS : sleep_until(deadline, true);
}

int caller_sleep_killable(nanos deadline)
{
	return current->killed ? -ERESTARTSYS : sleep_until(deadline, false);
}
