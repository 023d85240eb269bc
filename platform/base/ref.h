/* Reference counts, guarded by the kernel lock. They trap rather than wrap. */
#pragma once

#include "platform/base/base.h"

struct ref {
	uint64_t count;
};

static inline void ref_init(struct ref *ref)
{
	ref->count = 1;
}

static inline void ref_get(struct ref *ref)
{
	ASSERT(ref->count > 0 && ref->count < UINT64_MAX);
	ref->count++;
}

/* For a plain count of holders, of any width, that may rest at 0. Yields the count before. */
#define COUNT_UP(count)                                                \
	({                                                             \
		__typeof__(count) before_ = (count);                   \
		ASSERT(!__builtin_add_overflow(before_, 1, &(count))); \
		before_;                                               \
	})

/* Yields the count after. */
#define COUNT_DOWN(count) (ASSERT((count) > 0), --(count))

/* True when that was the last reference. */
MUST_USE static inline bool ref_put(struct ref *ref)
{
	ASSERT(ref->count > 0);
	return --ref->count == 0;
}
