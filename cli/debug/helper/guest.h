/* The helper's view of the thread that the sentry holds for it. All that comes back is hostile. */
#pragma once

#include "sentry/inspect/protocol.h"

/* Moves on to the thread after `id`. Returns 0, -ESRCH at the end, or another error. */
MUST_USE int guest_next_thread(int32_t id, struct inspect_thread *thread);
/* Whether the thread has ended, executed another program or been let go since then. */
bool guest_has_moved_on(void);

/* NULL if there is none. It lasts until the next call. */
const struct inspect_mapping *guest_mapping_at(uint64_t addr);
/* Returns how many bytes it could read. */
size_t guest_read_memory(uint64_t addr, void *to, size_t length);
/* Reads from the mapping's file. */
MUST_USE bool guest_read_file(const struct inspect_mapping *mapping, uint64_t offset, void *to, uint64_t length);
