/* Charging, on top of the C library's allocator. */
#include "platform/base/alloc.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>

/* What the allocator keeps beside each block. */
#define BLOCK_OVERHEAD 16
#define HEAP_STEP (1 << 20)
#define HEAP_SLACK (8 << 20)
/* Freed blocks stay in the host's memory, uncharged, until they are this part of the limit. */
#define FREED_HEAP_SHARE 64
/* Killing a process frees no file, so files leave some of the limit for programs to run in. */
#define FILE_RESERVE_MAX (16 * MIB)
#define FILE_RESERVE_SHARE 8

static uint64_t limit = UINT64_MAX, used, peak;
static uint64_t heap, heap_held; /* in use, and the most since the last trim */
static struct {
	uint64_t bytes;
	void (*shed)(void);
} idle;
static bool refused;
static struct list reclaimers;

static bool fits(uint64_t bytes)
{
	bool room = used <= limit && bytes <= limit - used;
	refused |= !room;
	return room;
}

static void add(uint64_t bytes)
{
	used += bytes;
	peak = max(peak, used);
}

bool charge(uint64_t bytes)
{
	if (!fits(bytes))
		return false;
	add(bytes);
	return true;
}

void uncharge(uint64_t bytes)
{
	ASSERT(bytes <= used);
	used -= bytes;
}

void charge_set_limit(uint64_t bytes)
{
	limit = bytes;
	/* The kernel lock serialises allocation, so more arenas would only hold memory. */
	mallopt(M_ARENA_MAX, 1);
	mallopt(M_TOP_PAD, HEAP_STEP);
	mallopt(M_MMAP_THRESHOLD, HEAP_STEP);
	mallopt(M_TRIM_THRESHOLD, HEAP_SLACK);
}

uint64_t charge_limit(void)
{
	return limit;
}

uint64_t charge_used(void)
{
	return used;
}

uint64_t charge_peak(void)
{
	return peak;
}

uint64_t charge_headroom(void)
{
	return limit - min(used, limit);
}

uint64_t charge_headroom_for_files(void)
{
	uint64_t room = charge_headroom() - min(charge_headroom(), min(FILE_RESERVE_MAX, limit / FILE_RESERVE_SHARE));
	refused |= room < PAGE_BYTES;
	return room;
}

void charge_note_idle(uint64_t bytes, void (*shed)(void))
{
	idle.bytes = bytes;
	idle.shed = shed;
}

bool charge_was_refused(void)
{
	if (likely(!refused))
		return false;
	refused = false;
	return true;
}

static uint64_t cost(void *memory)
{
	return memory ? malloc_usable_size(memory) + BLOCK_OVERHEAD : 0;
}

static void add_to_heap(uint64_t bytes)
{
	add(bytes);
	heap += bytes;
	heap_held = max(heap_held, heap);
	if (unlikely(idle.bytes > charge_headroom()))
		idle.shed();
}

static void take_from_heap(uint64_t bytes)
{
	uncharge(bytes);
	heap -= bytes;
}

void *kalloc_buffer(size_t size)
{
	void *memory = size <= PTRDIFF_MAX && fits(size) ? malloc(size ?: 1) : NULL;
	add_to_heap(cost(memory));
	return memory;
}

void *kalloc(size_t size)
{
	void *memory = kalloc_buffer(size);
	return memory ? memset(memory, 0, size) : NULL;
}

void *kalloc_array(size_t count, size_t size)
{
	size_t total;
	return __builtin_mul_overflow(count, size, &total) ? NULL : kalloc(total);
}

void *krealloc(void *memory, size_t old_size, size_t size)
{
	if (size > PTRDIFF_MAX || (size > old_size && !fits(size - old_size)))
		return NULL;
	uint64_t old_cost = cost(memory);
	char *resized = realloc(memory, size ?: 1);
	if (!resized)
		return NULL;
	take_from_heap(old_cost);
	add_to_heap(cost(resized));
	if (size > old_size)
		memset(resized + old_size, 0, size - old_size);
	return resized;
}

char *kstrndup(const char *string, size_t length)
{
	length = strnlen(string, length);
	char *copy = kalloc(length + 1);
	return copy ? memcpy(copy, string, length) : NULL;
}

char *kstrdup(const char *string)
{
	return kstrndup(string, strlen(string));
}

void kfree(void *memory)
{
	take_from_heap(cost(memory));
	free(memory);
	if (unlikely(heap_held - heap > HEAP_SLACK + limit / FREED_HEAP_SHARE)) {
		malloc_trim(0);
		heap_held = heap;
	}
}

void reclaimer_register(struct reclaimer *reclaimer)
{
	if (!list_linked(&reclaimer->node))
		list_append(&reclaimers, &reclaimer->node);
}

void reclaim(void)
{
	list_for_each(&reclaimers, struct reclaimer, reclaimer, node)
		reclaimer->shrink();
}
