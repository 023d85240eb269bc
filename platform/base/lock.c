/* The kernel lock, and callers' sleep, which gives it up. */
#include "platform/base/lock.h"

#include <string.h>

#include "platform/base/caller.h"
#include "platform/base/mutex.h"

enum {
	AWAKE,
	ASLEEP
};

/* A thread woken under the lock would only wait for it, so wake-ups are put off until it is dropped.
 * The word may have been freed by then, which at worst wakes some other sleeper early. */
#define PUT_OFF_MAX 16

static struct mutex lock;
static const uint32_t *put_off[PUT_OFF_MAX];
static unsigned put_off_count;

__thread struct caller *current;
const struct caller_ops *caller_ops;
void (*sleep_observer)(bool asleep);

void kernel_lock(void)
{
	mutex_lock(&lock);
}

void kernel_unlock(void)
{
	if (likely(!put_off_count)) {
		mutex_unlock(&lock);
		return;
	}
	const uint32_t *words[PUT_OFF_MAX];
	unsigned count = put_off_count;
	memcpy(words, put_off, sizeof(words));
	put_off_count = 0;
	mutex_unlock(&lock);
	for (unsigned i = 0; i < count; i++)
		host_futex_wake(words[i], false);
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
