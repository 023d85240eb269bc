/* Walks, grows and prunes page tables. */
#include "platform/kvm/tables.h"

#include "platform/kvm/physical.h"

#define TOP_LEVEL 3
#define INDEX_BITS 9
/* The last level alone restricts access. */
#define LINK_FLAGS (ENTRY_PRESENT | ENTRY_WRITABLE | ENTRY_USER | ENTRY_ACCESSED)

static uint64_t entry_reach(int level)
{
	return PAGE_BYTES << (INDEX_BITS * level);
}

static uint64_t *entry_in(uint64_t *table, uint64_t addr, int level)
{
	return &table[(addr >> (PAGE_BITS + INDEX_BITS * level)) % TABLE_ENTRIES];
}

static uint64_t *table_of(uint64_t entry)
{
	return physical_bytes(entry & ENTRY_ADDRESS);
}

/* Fills in the entry of each level as far as there are tables, and returns the last such level. */
static int walk(uint64_t *top, uint64_t addr, uint64_t *path[TOP_LEVEL + 1])
{
	int level = TOP_LEVEL;
	for (path[level] = entry_in(top, addr, level); level > 0 && *path[level]; level--)
		path[level - 1] = entry_in(table_of(*path[level]), addr, level - 1);
	return level;
}

uint64_t *tables_reach(uint64_t *top, uint64_t addr)
{
	uint64_t *path[TOP_LEVEL + 1];
	for (int level = walk(top, addr, path); level > 0; level--) {
		uint64_t *table = physical_new(1);
		if (!table)
			return NULL;
		__atomic_store_n(path[level], physical_address(table) | LINK_FLAGS, __ATOMIC_RELEASE);
		path[level - 1] = entry_in(table, addr, level - 1);
	}
	return path[0];
}

bool tables_next(uint64_t *top, struct entry_span *span, uint64_t end)
{
	uint64_t *path[TOP_LEVEL + 1];
	for (uint64_t addr = span->start + span->count * PAGE_BYTES; addr < end;) {
		int level = walk(top, addr, path);
		if (level == 0) {
			uint64_t stop = min(end, align_up(addr + 1, LEAF_REACH));
			*span = (struct entry_span){ path[0], addr, (uint32_t)((stop - addr) >> PAGE_BITS) };
			return true;
		}
		addr = align_up(addr + 1, entry_reach(level));
	}
	return false;
}

static bool is_empty(const uint64_t *table)
{
	for (int i = 0; i < TABLE_ENTRIES; i++)
		if (table[i])
			return false;
	return true;
}

void tables_prune(uint64_t *top, uint64_t addr)
{
	uint64_t *path[TOP_LEVEL + 1];
	for (int level = walk(top, addr, path) + 1; level <= TOP_LEVEL && is_empty(table_of(*path[level])); level++) {
		frame_t frame = frame_of(table_of(*path[level]));
		WRITE_ONCE(*path[level], 0);
		frames_unref(frame, 1);
	}
}
