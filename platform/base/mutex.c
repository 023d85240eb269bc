/* A futex mutex that spins briefly first, since most holders are done sooner than a sleep. */
#include "platform/base/mutex.h"

#include <linux/futex.h>
#include <time.h>

#include "platform/base/host.h"

enum {
	FREE,
	HELD,
	CONTENDED
};

/* About what a sleep and a wake-up would cost in a virtual machine, where an idle core halts. */
#define SPIN_CYCLES 200000
/* When others already sleep on it, there are more threads than cores, or the holder is slow. */
#define CROWDED_SPIN_CYCLES 10000

void host_futex_wait(const uint32_t *word, uint32_t value, nanos timeout, bool shared)
{
	struct timespec time = { timeout / SECOND, timeout % SECOND };
	host_call(futex, word, shared ? FUTEX_WAIT : FUTEX_WAIT_PRIVATE, value, timeout == FOREVER ? NULL : &time);
}

void host_futex_wake(const uint32_t *word, bool shared)
{
	host_call(futex, word, shared ? FUTEX_WAKE : FUTEX_WAKE_PRIVATE, 1);
}

bool mutex_try_lock(struct mutex *mutex)
{
	uint32_t expected = FREE;
	return __atomic_compare_exchange_n(&mutex->state, &expected, HELD, false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED);
}

void mutex_lock(struct mutex *mutex)
{
	if (likely(mutex_try_lock(mutex)))
		return;
	for (uint64_t start = __builtin_ia32_rdtsc();;) {
		uint32_t state = READ_ONCE(mutex->state);
		if (state == FREE && mutex_try_lock(mutex))
			return;
		if (__builtin_ia32_rdtsc() - start > (state == CONTENDED ? CROWDED_SPIN_CYCLES : SPIN_CYCLES))
			break;
		__builtin_ia32_pause();
	}
	while (__atomic_exchange_n(&mutex->state, CONTENDED, __ATOMIC_ACQUIRE) != FREE)
		host_futex_wait(&mutex->state, CONTENDED, FOREVER, false);
}

void mutex_unlock(struct mutex *mutex)
{
	if (__atomic_exchange_n(&mutex->state, FREE, __ATOMIC_RELEASE) == CONTENDED)
		host_futex_wake(&mutex->state, false);
}
