/* Opens the host trees of the boot message. */
#pragma once

#include <fcntl.h>
#include <linux/openat2.h>

#include "platform/base/change_request.h"
#include "platform/base/host.h"

/* The cli has resolved each source. A symlink in one now means that somebody has swapped it since. */
static inline int tree_open(const char *source, int flags)
{
	struct open_how how = { .flags = (uint64_t)flags | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS };
	return (int)host_call(openat2, AT_FDCWD, source, &how, sizeof(how));
}
