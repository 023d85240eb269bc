/* The guest's structures for futexes. */
#pragma once

#include <linux/futex.h>

#include "sentry/guest.h"

/* Newer than the oldest headers that Kordon builds with. */
#define ABI_FUTEX_LOCK_PI2 13
#define ABI_FUTEX2_SIZE_U32 2
#define ABI_FUTEX_WAITV_MAX 128

struct abi_futex_waitv {
	uint64_t value, addr;
	uint32_t flags, reserved;
};
_Static_assert(sizeof(struct abi_futex_waitv) == 24, "futex_waitv");
DEFINE_GPTR(futex_waitv, struct abi_futex_waitv)

/* The lowest bit of a link marks the lock that it leads to as priority-inheriting. */
struct abi_robust_list {
	uint64_t first;
	int64_t word_offset;
	uint64_t in_progress;
};
_Static_assert(sizeof(struct abi_robust_list) == 24, "robust_list_head");
