/* Pooled host threads. Each task's kernel side runs on one, on a 256 KiB stack. */
#pragma once

#include "platform/base/base.h"

/* Runs `function` on a thread of its own, with the kernel lock held on entry and on return.
 * It starts once the lock is next dropped. -EAGAIN or -ENOMEM if no thread can be had. */
MUST_USE int worker_start(void (*function)(void *argument), void *argument);
