/* Copies an address space. Small private mappings are copied at once, which is cheaper than the
 * faults that parent and child would take; large ones are shared until either side writes. */
#include <string.h>

#include "sentry/mm/internal.h"

#define COPY_ALL_MAX 1024 /* frames in the whole space */
#define COPY_ONE_MAX PAGES(64) /* the size of a mapping */

static int copy_frames(struct mm *child, pte_t *to, frame_t from, uint32_t *count)
{
	frame_t copy = frames_new(count, false);
	if (!copy)
		return -ENOMEM;
	memcpy(frame_bytes(copy), frame_bytes(from), PAGES(*count));
	ptes_fill(child, to, copy, *count);
	return 0;
}

/* A frame of the parent's own has other references only while a host call reads or writes it.
 * Sharing it could leave that call with the wrong side's copy. */
static bool is_pinned(pte_t pte, uint32_t count)
{
	for (uint32_t i = 0; !(pte & PTE_COW) && i < count; i++)
		if (frame_refs((pte & PTE_FRAME) + i) > 1)
			return true;
	return false;
}

static int inherit_span(struct mm *child, const struct pte_span *span, bool copy)
{
	for (uint32_t i = 0, count; i < span->count; i += count) {
		pte_t *from = &span->ptes[i];
		frame_t frame = *from & PTE_FRAME;
		count = pte_run(from, span->count - i);
		if (!frame)
			continue;
		uint64_t addr = span->start + PAGES(i);
		if (ptes_reserve(child, addr, addr + PAGES(count)) < 0)
			return -ENOMEM;
		if ((copy && !(*from & PTE_COW)) || is_pinned(*from, count)) {
			if (copy_frames(child, pte_find(child, addr), frame, &count) < 0)
				return -ENOMEM;
			continue;
		}
		frames_ref(frame, count);
		ptes_fill(child, pte_find(child, addr), frame | PTE_COW, count);
		for (uint32_t j = 0; j < count; j++)
			from[j] |= PTE_COW;
	}
	return 0;
}

static int inherit_pages(struct mm *child, struct vma *vma)
{
	struct mm *parent = vma->mm;
	/* Other threads would go on writing while pages are copied, but stop at a protected one. */
	bool copy =
		(vma->prot & PROT_WRITE) && parent->users == 1 &&
		(parent->frames <= COPY_ALL_MAX || vma_length(vma) <= COPY_ONE_MAX || (vma->flags & VMA_GROWS_DOWN));
	int err = 0;
	for_each_pte_span(parent, span, vma_start(vma), vma->end)
		err = err ?: inherit_span(child, &span, copy);
	if (vma->prot & PROT_WRITE)
		shadow_present(vma, vma_start(vma), vma->end, false);
	return err;
}

static int inherit(struct mm *child, struct vma *vma)
{
	struct vma *copy = vma_new(child, vma, vma_start(vma), vma->end, vma->offset);
	if (!copy)
		return -ENOMEM;
	copy->flags &= ~(uint32_t)VMA_LOCKED;
	vma_insert(copy);
	if (!(vma->flags & (VMA_SHARED | VMA_WIPED_ON_FORK)) && inherit_pages(child, vma) < 0)
		return -ENOMEM;
	if (!vma_is_anonymous(copy) && !(copy->prot & PROT_WRITE))
		vma_mark_fresh(copy);
	return 0;
}

int mm_fork(struct mm *parent, struct mm **out)
{
	AUTO(mm) *child = NULL;
	int err = mm_create(&parent->image, true, &child);
	if (err < 0)
		return err;
	child->brk = parent->brk;
	child->barriers = parent->barriers;
	child->never_patch = parent->never_patch;
	for_each_vma(parent, vma, 0, GUEST_TOP)
		if (err == 0 && !(vma->flags & VMA_NOT_INHERITED))
			err = inherit(child, vma);
	/* Before the child can run, and before any other call can change the parent's memory. */
	shadow_commit_now(parent);
	if (err == 0)
		*out = TAKE(child);
	return err;
}
