/* For tests of what a checkpoint keeps. Without $AWAIT_RESTORES they check only their own expectations. */
#pragma once

#include <stdlib.h>

#include "tests/guest/test.h"

/* Returns once the sandbox has been saved and restored, which whoever set that variable does again and again. */
static inline void await_restore(void)
{
	if (!getenv("AWAIT_RESTORES"))
		return;
	const char *before = read_file("/proc/kordon/instance");
	while (strcmp(read_file("/proc/kordon/instance"), before) == 0)
		sleep_ms(1);
}
