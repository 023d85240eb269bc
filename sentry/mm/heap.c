/* brk. malloc may give back the same few pages and ask for them again thousands of times, and each change of a host
 * mapping costs as much as a hundred calls. So a heap that does that keeps its top mapped. */
#include <string.h>

#include "sentry/mm/internal.h"

/* A heap that grows by no more than this is about to be used. */
#define EAGER_HEAP_MAX PAGES(64)
#define SHRINKS_BEFORE_SLACK 16
#define SLACK_MAX MIB

const char heap_label[] = "[heap]";

/* The end of what the heap has kept above `end`. */
static uint64_t slack_end(const struct mm *mm, uint64_t end)
{
	for (const struct vma *vma; (vma = vma_at(mm, end)) && vma->label == heap_label;)
		end = vma->end;
	return end;
}

/* Whether the range is as a new piece of the heap would be, but for its contents. */
static bool is_plain(const struct mm *mm, uint64_t start, uint64_t end)
{
	const struct vma *vma = vma_at(mm, start);
	return vma && vma->label == heap_label && vma->end == end && vma->prot == (PROT_READ | PROT_WRITE) &&
	       !vma->flags && !mm->lock_future;
}

static void wipe(struct mm *mm, uint64_t start, uint64_t end)
{
	for_each_pte_span(mm, span, start, end) {
		for (uint32_t i = 0, count; i < span.count; i += count) {
			uint64_t addr = span.start + PAGES(i);
			count = pte_run(&span.ptes[i], span.count - i);
			if (span.ptes[i] & PTE_COW)
				shadow_discard(mm, addr, addr + PAGES(count));
			else if (span.ptes[i])
				memset(frame_bytes(span.ptes[i] & PTE_FRAME), 0, PAGES(count));
		}
	}
}

static bool map_more(struct mm *mm, uint64_t start, uint64_t end)
{
	struct map_request request = { .addr = start,
				       .length = end - start,
				       .prot = PROT_READ | PROT_WRITE,
				       .flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
				       .label = heap_label };
	if (request.length <= EAGER_HEAP_MAX)
		request.flags |= MAP_POPULATE;
	return range_is_free(mm, start, end + PAGE_BYTES) && mm_map(mm, &request) >= 0;
}

static bool grow(struct mm *mm, uint64_t start, uint64_t end)
{
	uint64_t top = slack_end(mm, start);
	if (!is_plain(mm, start, top))
		return (top == start || mm_unmap(mm, start, top - start) == 0) && map_more(mm, start, end);
	wipe(mm, start, min(top, end));
	return end <= top || map_more(mm, top, end);
}

static bool shrink(struct mm *mm, uint64_t start, uint64_t end)
{
	uint64_t top = slack_end(mm, end);
	if (mm->heap_shrinks < SHRINKS_BEFORE_SLACK)
		mm->heap_shrinks++;
	else if (top - start <= SLACK_MAX && is_plain(mm, start, top) && !memory_is_tight())
		return true;
	return mm_unmap(mm, start, top - start) == 0;
}

uint64_t mm_set_brk(struct mm *mm, uint64_t brk)
{
	uint64_t old = max(mm->brk, mm->image.brk_start);
	if (brk < mm->image.brk_start || brk >= GUEST_TOP)
		return old;
	uint64_t end = page_up(old), new_end = page_up(brk);
	if (new_end > end ? !grow(mm, end, new_end) : new_end < end && !shrink(mm, new_end, end))
		return old;
	mm->brk = brk;
	return brk;
}
