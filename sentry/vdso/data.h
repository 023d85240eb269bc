/* What the sentry and the vDSO agree on. The data page lies just below the image, and guests can
 * only read it. */
#pragma once

#include <time.h>

#include "platform/base/tsc.h"

struct vdso_data {
	uint32_t sequence; /* odd while the sentry writes */
	uint32_t cpus; /* 0 if only the sentry can tell a task's processor */
	struct tsc_window window;
	nanos boot_time;
};
/* Snapshots hold code that reads it. Members can only be added. */
_Static_assert(offsetof(struct vdso_data, boot_time) == 48, "vdso_data");

/* The coarse clocks are as fine as the others, but programs take their resolution for the kernel's tick. */
static inline nanos clock_resolution(int32_t id)
{
	return id == CLOCK_REALTIME_COARSE || id == CLOCK_MONOTONIC_COARSE ? MILLISECOND : 1;
}
