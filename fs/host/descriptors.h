/* The host descriptors of all host trees. They get half of the sentry's limit, so that no guest
 * can starve the platform. Those of folders and of files that never change are a cache. */
#pragma once

#include "fs/host/entry.h"

/* A folder's descriptor, borrowed. It outlasts the next such call, but not a drop of the lock. */
MUST_USE int host_folder_fd(const struct host_view *view, struct host_entry *folder);
void host_folder_close(struct host_entry *folder);

/* The contents of a regular file that is assumed not to change. Those `for_mapping`, which are
 * mostly programs and libraries, are cached apart, where a search through many files does not evict them. */
MUST_USE int host_stable_file(const struct host_view *view, struct host_entry *entry, bool for_mapping,
			      struct hostfile **out);

/* Accounts for a descriptor that cannot be closed behind the guest's back. -ENFILE if there is no room. */
MUST_USE int host_descriptor_reserve(void);
void host_descriptor_release(void);

/* Sizes the caches for this RLIMIT_NOFILE. The host's own is used if this is never called. */
void host_descriptors_set_limit(uint64_t limit);
