/* Husks: dead spaces that keep their platform mappings, and the host's page tables behind them, for
 * the next space that starts the same way. That one then sends only the difference.
 * Nothing of a husk stays visible but pages that the new space would have mapped just so. */
#include <string.h>

#include "sentry/mm/internal.h"

#define HUSKS_MAX 10
#define HUSK_FRAMES_MAX 1024
/* All husks together hold at most this part of the memory limit. */
#define LIMIT_SHARE 32
#define RECENT_KINDS 16
/* Marks an entry of the husk whose platform mapping the new space has taken over. */
#define PTE_TAKEN PTE_WRITABLE

static struct list husks;
static unsigned husk_count;
static uint64_t husk_frames;

/* Most programs run once, so only the second death of a kind leaves a husk. */
static bool kind_recurs(uint64_t kind)
{
	static uint64_t recent[RECENT_KINDS];
	static unsigned next;
	for (size_t i = 0; i < ARRAY_SIZE(recent); i++)
		if (recent[i] == kind)
			return true;
	recent[next++ % RECENT_KINDS] = kind;
	return false;
}

/* Drops what the next space will not start with, and what others could miss. */
static void trim(struct mm *mm)
{
	bool large = mm->frames > HUSK_FRAMES_MAX;
	uint64_t from = 0;
	mm->never_patch = true;
	for (struct vma *vma = vma_from(mm, 0); vma; vma = vma_next(vma)) {
		bool text = vma->host && vma->host->stable && !(vma->prot & PROT_WRITE);
		if (!vma->innate || (!text && (large || (vma->host && !vma->host->stable))))
			continue;
		remove_range(mm, from, vma_start(vma));
		from = vma->end;
	}
	remove_range(mm, from, GUEST_TOP);
}

bool husk_keep(struct mm *mm)
{
	if (!mm->space || mm->unborn || !kind_recurs(mm->kind) || memory_is_tight())
		return false;
	trim(mm);
	shadow_commit(mm);
	if (!space_park(mm->space) || husk_count >= HUSKS_MAX ||
	    PAGES(husk_frames + mm->frames) > charge_limit() / LIMIT_SHARE)
		return false;
	list_prepend(&husks, &mm->node);
	husk_frames += mm->frames;
	husk_count++;
	return true;
}

static struct mm *take(struct mm *husk)
{
	if (husk) {
		list_remove(&husk->node);
		husk_count--;
		husk_frames -= husk->frames;
	}
	return husk;
}

struct mm *husk_take_oldest(void)
{
	return take(list_last(&husks, struct mm, node));
}

struct mm *husk_take(uint64_t kind)
{
	list_for_each(&husks, struct mm, husk, node)
		if (husk->kind == kind)
			return take(husk);
	return husk_count == HUSKS_MAX ? husk_take_oldest() : NULL;
}

static bool all_unshared(pte_t pte, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++)
		if (frame_refs((pte & PTE_FRAME) + i) != 1)
			return false;
	return true;
}

/* Whether the husk's mapping of a run serves as it is, or once the new contents are copied into it. */
static bool take_run(const struct vma *vma, const struct vma *old_vma, pte_t *ptes, pte_t old, uint32_t count)
{
	frame_t frame = ptes[0] & PTE_FRAME, old_frame = old & PTE_FRAME;
	pte_t wanted = shadow_wanted(vma, ptes[0]);
	if (!wanted || wanted != (old & PTE_PLATFORM))
		return false;
	if (!frame || !old_frame)
		return frame == old_frame && vma->host == old_vma->host &&
		       vma->offset - vma_start(vma) == old_vma->offset - vma_start(old_vma);
	if (frame != old_frame) {
		if ((vma->flags & VMA_SHARED) || !all_unshared(ptes[0], count) || !all_unshared(old, count))
			return false;
		memcpy(frame_bytes(old_frame), frame_bytes(frame), PAGES(count));
		for (uint32_t i = 0; i < count; i++)
			ptes[i] = (ptes[i] & ~PTE_FRAME) | (old_frame + i);
	}
	frames_unref(frame, count);
	return true;
}

static void take_overlap(const struct vma *vma, const struct vma *old_vma)
{
	for_each_pte_span(vma->mm, span, max(vma_start(vma), vma_start(old_vma)), min(vma->end, old_vma->end)) {
		pte_t *old = pte_find(old_vma->mm, span.start);
		for (uint32_t i = 0, count; old && i < span.count; i += count) {
			count = pte_run(&old[i], pte_run(&span.ptes[i], span.count - i));
			if (!take_run(vma, old_vma, &span.ptes[i], old[i], count))
				continue;
			for (uint32_t j = i; j < i + count; j++) {
				span.ptes[j] |= old[j] & PTE_PLATFORM;
				old[j] = PTE_TAKEN;
			}
		}
	}
}

/* Unmaps all that was not taken over, with one change for each gap. */
static void unmap_the_rest(struct mm *mm, struct mm *husk)
{
	uint64_t start = 0, end = 0;
	for_each_pte_span(husk, span, 0, GUEST_TOP) {
		for (uint32_t i = 0, count; i < span.count; i += count) {
			count = pte_run(&span.ptes[i], span.count - i);
			if (span.ptes[i] & PTE_MAPPED) {
				start = start ?: span.start + PAGES(i);
				end = span.start + PAGES(i + count);
			} else if (span.ptes[i] == PTE_TAKEN && start) {
				shadow_unmap(mm, start, end);
				start = 0;
			}
		}
	}
	if (start)
		shadow_unmap(mm, start, end);
}

void husk_adopt(struct mm *mm, struct mm *husk)
{
	for_each_vma(mm, vma, 0, GUEST_TOP)
		for_each_vma(husk, old_vma, vma_start(vma), vma->end)
			if (vma->prot == old_vma->prot && vma->prot != PROT_NONE)
				take_overlap(vma, old_vma);
	unmap_the_rest(mm, husk);
	mm->mappings_cost += husk->mappings_cost;
	husk->mappings_cost = 0;
	for_each_pte_span(husk, span, 0, GUEST_TOP)
		shadow_retire_span(mm, &span);
}
