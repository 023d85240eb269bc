/* What the sandbox says about the machine that it is. */
#pragma once

#include "platform/base/clock.h"

#define SYSTEM_RELEASE "6.12.0-kordon"
#define SYSTEM_VERSION "#1 SMP"
#define SYSTEM_NAME_SIZE 65
/* The unit of times() and of the times in /proc. */
#define TICKS_PER_SECOND 100

struct system {
	char hostname[SYSTEM_NAME_SIZE], domainname[SYSTEM_NAME_SIZE];
	unsigned cpus;
	nanos boot_time; /* monotonic */
	uint64_t restores, forks; /* that have led to this sandbox; each fork is a restore too */
};

extern struct system this_system;

static inline int64_t ticks_of(nanos time)
{
	return time / (SECOND / TICKS_PER_SECOND);
}
