/* Tells the platform what the page table holds, in as few changes and commits as it can. */
#include <string.h>

#include "sentry/mm/internal.h"

/* The host allows a process 65,530 mappings, and one change adds at most two. */
#define CENSUS_INTERVAL_MAX 4000
#define PLATFORM_MAPPINGS_MAX 50000
/* A census takes time by the space's size, so a small one is counted more often. */
#define CENSUS_INTERVAL_MIN 128
#define CHANGES_PER_LEAF 8
#define VMAS_PER_CHANGE 4
/* What the host kernel holds for one mapping. */
#define HOST_MAPPING_COST 320

/* A change that the next run of pages may extend. */
struct change {
	uint64_t start, end, offset;
	int prot;
	int fd; /* -1 to change only the protection */
};

static struct list wanting_commit;

static void release_retired(struct mm *mm, uint64_t head)
{
	while (mm->retired_tail < head) {
		const struct retired *retired = &mm->retired[mm->retired_tail++ % RETIRED_MAX];
		frames_unref(retired->first, retired->count);
		hostfile_unref(retired->host);
	}
}

void retired_release_all(struct mm *mm)
{
	release_retired(mm, mm->retired_head);
}

/* If it fails, no guest code runs in the space again, so what was retired is free either way. */
static void commit(struct mm *mm, int (*commit_space)(struct space *space))
{
	uint64_t queued = mm->queued, retired = mm->retired_head;
	commit_space(mm->space);
	mm->committed = max(mm->committed, queued);
	release_retired(mm, retired);
}

void shadow_commit(struct mm *mm)
{
	if (mm->queued != mm->committed)
		commit(mm, space_commit);
}

void shadow_commit_now(struct mm *mm)
{
	if (mm->queued != mm->committed)
		commit(mm, space_commit_now);
}

void shadow_commit_soon(struct mm *mm)
{
	if (mm->queued != mm->committed && !list_linked(&mm->node))
		list_append(&wanting_commit, &mm->node);
}

static void retire(struct mm *mm, struct retired retired)
{
	if (mm->retired_head - mm->retired_tail == RETIRED_MAX)
		shadow_commit_now(mm);
	mm->retired[mm->retired_head++ % RETIRED_MAX] = retired;
	if (mm->queued == mm->committed)
		retired_release_all(mm);
}

void retire_frames(struct mm *mm, frame_t first, uint32_t count)
{
	retire(mm, (struct retired){ .first = first, .count = count });
}

void retire_hostfile(struct mm *mm, struct hostfile *host)
{
	retire(mm, (struct retired){ .host = host });
}

static void send_change(struct mm *mm, const struct change *change)
{
	uint64_t length = change->end - change->start;
	if (length == 0 || mm->unborn)
		return;
	/* The host maps neighbours along with a page that is read, but not with one that is written. */
	bool populate = change->fd == memfile_fd && (change->prot & PROT_WRITE);
	if (change->fd < 0)
		space_protect(mm->space, change->start, length, change->prot);
	else
		space_map(mm->space, change->start, length, change->prot, change->fd, change->offset, populate);
	mm->queued++;
}

static void add_change(struct mm *mm, struct change *last, const struct change *next)
{
	if (last->end == next->start && last->prot == next->prot && last->fd == next->fd &&
	    (next->fd < 0 || last->offset + (last->end - last->start) == next->offset)) {
		last->end = next->end;
		return;
	}
	send_change(mm, last);
	*last = *next;
}

pte_t shadow_wanted(const struct vma *vma, pte_t pte)
{
	bool has_frame = (pte & PTE_FRAME) != 0;
	if (!has_frame && !vma->host)
		return 0;
	bool own = has_frame ? !(pte & PTE_COW) : (vma->flags & VMA_SHARED) != 0;
	return own && (vma->prot & PROT_WRITE) ? PTE_PLATFORM : PTE_MAPPED;
}

static struct change change_for(const struct vma *vma, uint64_t start, uint32_t count, pte_t pte, pte_t wanted)
{
	struct change change = { .start = start, .end = start + PAGES(count), .fd = -1 };
	change.prot = PROT_READ | (vma->prot & PROT_EXEC) | (wanted & PTE_WRITABLE ? PROT_WRITE : 0);
	if (pte & PTE_MAPPED)
		return change;
	frame_t frame = pte & PTE_FRAME;
	if (!frame) {
		change.fd = vma->host->fd;
		change.offset = vma_offset_of(vma, start);
	} else {
		change.fd = frame_is_in_image(frame) ? image_fd : memfile_fd;
		change.offset = PAGES(frame_is_in_image(frame) ? frame - first_image_frame : frame);
	}
	return change;
}

void shadow_present(struct vma *vma, uint64_t start, uint64_t end, bool reprotect)
{
	struct change last = { 0 };
	if (vma->prot == PROT_NONE) {
		shadow_withdraw(vma->mm, start, end);
		return;
	}
	for_each_pte_span(vma->mm, span, start, end) {
		for (uint32_t i = 0, count; i < span.count; i += count) {
			pte_t pte = span.ptes[i], wanted = shadow_wanted(vma, pte);
			count = pte_run(&span.ptes[i], span.count - i);
			if (!wanted || (wanted == (pte & PTE_PLATFORM) && !reprotect))
				continue;
			struct change change = change_for(vma, span.start + PAGES(i), count, pte, wanted);
			add_change(vma->mm, &last, &change);
			for (uint32_t j = i; j < i + count; j++)
				span.ptes[j] = (span.ptes[j] & ~PTE_PLATFORM) | wanted;
		}
	}
	send_change(vma->mm, &last);
}

void shadow_unmap(struct mm *mm, uint64_t start, uint64_t end)
{
	space_unmap(mm->space, start, end - start);
	mm->queued++;
}

void shadow_withdraw(struct mm *mm, uint64_t start, uint64_t end)
{
	pte_t seen = 0;
	for_each_pte_span(mm, span, start, end) {
		for (uint32_t i = 0; i < span.count; i++) {
			seen |= span.ptes[i];
			span.ptes[i] &= ~PTE_PLATFORM;
		}
	}
	if ((seen & PTE_MAPPED) && !mm->unborn)
		shadow_unmap(mm, start, end);
}

uint32_t shadow_retire_span(struct mm *mm, const struct pte_span *span)
{
	uint32_t frames = 0;
	for (uint32_t i = 0, count; i < span->count; i += count) {
		count = pte_run(&span->ptes[i], span->count - i);
		if (span->ptes[i] & PTE_FRAME) {
			retire_frames(mm, span->ptes[i] & PTE_FRAME, count);
			frames += count;
		}
	}
	memset(span->ptes, 0, span->count * sizeof(pte_t));
	return frames;
}

void shadow_discard(struct mm *mm, uint64_t start, uint64_t end)
{
	shadow_withdraw(mm, start, end);
	for_each_pte_span(mm, span, start, end)
		mm->frames -= shadow_retire_span(mm, &span);
}

static bool charge_mappings(struct mm *mm, uint64_t count)
{
	uint64_t cost = count * HOST_MAPPING_COST;
	if (cost > mm->mappings_cost && !charge(cost - mm->mappings_cost))
		return false;
	uncharge(mm->mappings_cost - min(cost, mm->mappings_cost));
	mm->mappings_cost = cost;
	return true;
}

/* Empties the platform's cache of mappings before it overflows, or outgrows the memory limit. Faults bring back what is
 * used. */
static void take_census(struct mm *mm)
{
	uint64_t mappings = 0;
	for_each_vma(mm, vma, 0, GUEST_TOP) {
		for_each_pte_span(mm, span, vma_start(vma), vma->end)
			for (uint32_t i = 0; i < span.count; i += pte_run(&span.ptes[i], span.count - i))
				mappings += (span.ptes[i] & PTE_MAPPED) != 0;
	}
	uint64_t interval = CENSUS_INTERVAL_MIN + mm->leaf_count * CHANGES_PER_LEAF + mm->vma_count / VMAS_PER_CHANGE;
	if (mappings > PLATFORM_MAPPINGS_MAX || !charge_mappings(mm, mappings)) {
		shadow_withdraw(mm, 0, GUEST_TOP);
		charge_mappings(mm, 0);
	}
	mm->next_census = mm->queued + min(interval, (uint64_t)CENSUS_INTERVAL_MAX);
}

void mm_sync(struct mm *mm)
{
	for (struct mm *other; unlikely(other = list_first(&wanting_commit, struct mm, node));) {
		list_remove(&other->node);
		AUTO(mm) *held = mm_ref(other);
		shadow_commit(held);
	}
	if (likely(mm->queued == mm->committed))
		return;
	populate_fresh(mm);
	if (mm->queued > max(mm->next_census, (uint64_t)CENSUS_INTERVAL_MIN))
		take_census(mm);
	shadow_commit(mm);
}
