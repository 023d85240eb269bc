/* Unpredictable bytes, from the host. Call with the kernel lock held. */
#pragma once

#include "platform/base/base.h"

void random_bytes(void *to, size_t length);
uint64_t random_u64(void);
