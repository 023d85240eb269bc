/* Four-level page tables in frames. A space has only the lower half of the top table, which vCPUs copy. */
#pragma once

#include "platform/base/base.h"

#define TABLE_ENTRIES 512
#define TOP_ENTRIES (TABLE_ENTRIES / 2)
/* What one table of the last level covers. */
#define LEAF_REACH (TABLE_ENTRIES * PAGE_BYTES)

#define ENTRY_PRESENT ((uint64_t)1)
#define ENTRY_WRITABLE ((uint64_t)2)
#define ENTRY_USER ((uint64_t)4)
/* Set from the start, so that the processor never writes a table. */
#define ENTRY_ACCESSED ((uint64_t)0x20)
#define ENTRY_DIRTY ((uint64_t)0x40)
#define ENTRY_NO_EXECUTE ((uint64_t)1 << 63)
#define ENTRY_ADDRESS ((uint64_t)0xffffffffff000)

/* The entries of part of a range that lie in one table of the last level. */
struct entry_span {
	uint64_t *entries;
	uint64_t start;
	uint32_t count;
};

/* The entry of a page, in tables that are made if need be. NULL if there is no memory for them. */
MUST_USE uint64_t *tables_reach(uint64_t *top, uint64_t addr);
/* Moves on to the next part below `end` that has a table. The last one may have been pruned. */
bool tables_next(uint64_t *top, struct entry_span *span, uint64_t end);
#define for_each_entry_span(top, span, from, end) \
	for (struct entry_span span = { .start = (from) }; tables_next(top, &(span), end);)
/* Frees the empty tables on the way to an address. No vCPU may be running on them. */
void tables_prune(uint64_t *top, uint64_t addr);
