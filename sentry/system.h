/* What the sandbox says about the machine that it is. */
#pragma once

#include "platform/base/clock.h"

#define SYSTEM_RELEASE "6.12.0-kordon"
#define SYSTEM_VERSION "#1 SMP"
#define SYSTEM_NAME_SIZE 65

struct system {
	char hostname[SYSTEM_NAME_SIZE], domainname[SYSTEM_NAME_SIZE];
	unsigned cpus;
	nanos boot_time; /* monotonic */
};

extern struct system this_system;
