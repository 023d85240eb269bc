/* Which platform runs a sandbox. The cli chooses one and opens what it needs, outside the walls. */
#pragma once

#include "platform/base/base.h"

/* The numbers go into the boot message. */
enum platform_kind {
	PLATFORM_TRAP,
	PLATFORM_KVM,
	PLATFORM_KINDS,
};

struct platform_info {
	const char *name;
	const char *device; /* to open for platform_init(), or NULL */
	const struct sock_fprog *calls; /* its part of the sentry's filter */
};

extern const struct platform_info platforms[PLATFORM_KINDS];
