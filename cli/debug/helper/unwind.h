/* Walks the held thread's stack with libunwind's remote interface. */
#pragma once

#include "cli/debug/findings.h"

/* Call before the filter is in place: libunwind sets itself up with calls that it never needs again. */
MUST_USE bool unwind_prepare(void);
/* Gives each frame to `found`, the innermost first. Returns NULL, or why they end early. */
const char *unwind_thread(const struct inspect_thread *thread, void (*found)(const struct finding *frame));
