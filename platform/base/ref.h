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

/* True when that was the last reference. */
MUST_USE static inline bool ref_put(struct ref *ref)
{
	ASSERT(ref->count > 0);
	return --ref->count == 0;
}
