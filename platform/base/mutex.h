/* A host mutex and the futex calls under it. Only the kernel lock and the platform, which works
 * outside that lock, need one. Zeroed is free. */
#pragma once

#include "platform/base/clock.h"

struct mutex {
	uint32_t state;
};

void mutex_lock(struct mutex *mutex);
MUST_USE bool mutex_try_lock(struct mutex *mutex);
void mutex_unlock(struct mutex *mutex);

/* `shared` is for a word that another process maps. The wait may end early for any reason. */
void host_futex_wait(const uint32_t *word, uint32_t value, nanos timeout, bool shared);
void host_futex_wake(const uint32_t *word, bool shared);
