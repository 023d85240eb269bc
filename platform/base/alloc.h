/* Charged allocation. All that a guest can make the sentry hold counts against one limit.
 * The kernel lock guards it. Nothing here sleeps or calls a reclaimer behind the caller's back. */
#pragma once

#include "platform/base/list.h"

/* Zeroed memory, or NULL at the limit. */
MUST_USE void *kalloc(size_t size);
MUST_USE void *kalloc_array(size_t count, size_t size);
/* Not zeroed: for buffers that are filled before they are read. */
MUST_USE void *kalloc_buffer(size_t size);
/* Bytes past `old_size` are zeroed. On failure `memory` is untouched. */
MUST_USE void *krealloc(void *memory, size_t old_size, size_t size);
MUST_USE char *kstrdup(const char *string);
MUST_USE char *kstrndup(const char *string, size_t length);
void kfree(void *memory);

static inline void kfree_cleanup(void *variable)
{
	kfree(*(void **)variable);
}
#define AUTO_FREE __attribute__((cleanup(kfree_cleanup)))

/* For what the host holds on the sandbox's behalf: frames, threads, page tables. */
MUST_USE bool charge(uint64_t bytes);
void uncharge(uint64_t bytes);

void charge_set_limit(uint64_t bytes);
uint64_t charge_limit(void);
uint64_t charge_used(void);
uint64_t charge_peak(void);
/* What the limit has left. */
uint64_t charge_headroom(void);
/* The same, less a reserve, for what would outlast a kill. */
uint64_t charge_headroom_for_files(void);
/* Memory that the host holds and nobody is charged for. `shed` runs when the heap grows into its room. */
void charge_note_idle(uint64_t bytes, void (*shed)(void));

/* A cache that can give memory back. `shrink` runs only between system calls or in a page fault,
 * when memory is short, and must not sleep. */
struct reclaimer {
	struct list node;
	void (*shrink)(void);
};
void reclaimer_register(struct reclaimer *reclaimer);
void reclaim(void);

/* True once after a charge was refused. */
bool charge_was_refused(void);
