/* madvise, mlock and mseal. */
#include "sentry/mm/internal.h"

static int change_flags(struct mm *mm, uint64_t start, uint64_t end, uint32_t flags, bool set)
{
	if (vmas_split(mm, start, end) < 0)
		return -ENOMEM;
	for_each_vma(mm, vma, start, end)
		vma->flags = set ? vma->flags | flags : vma->flags & ~flags;
	vmas_join(mm, start, end);
	return 0;
}

static int fill(struct vma *vma, uint64_t start, uint64_t end, bool write)
{
	if (!(vma->prot & (write ? PROT_WRITE : PROT_READ)))
		return -EINVAL;
	/* Refuse a hopeless request before it takes all that is left. */
	if (end - start > charge_headroom() + PAGES(ptes_count_frames(vma->mm, start, end)))
		return -ENOMEM;
	int err = populate(vma, start, end, write);
	return err == -ENXIO || (err == 0 && !pte_get(vma->mm, end - PAGE_BYTES)) ? -EFAULT : err;
}

static int punch(struct vma *vma, uint64_t start, uint64_t end)
{
	if (vma_is_anonymous(vma) || (vma->flags & VMA_LOCKED))
		return -EINVAL;
	if ((vma->flags & (VMA_SHARED | VMA_NEVER_WRITABLE)) != VMA_SHARED)
		return -EACCES;
	if (!vma->pages)
		return -EOPNOTSUPP;
	pageset_punch(vma->pages, vma_offset_of(vma, start), end - start);
	return 0;
}

/* Discarding is a way to write zeroes. */
static bool seal_forbids(const struct vma *vma, int advice)
{
	return (vma->flags & VMA_SEALED) && !(vma->flags & VMA_SHARED) && !(vma->prot & PROT_WRITE) &&
	       (advice == MADV_FREE || advice == MADV_DONTNEED || advice == MADV_REMOVE || advice == MADV_DONTFORK ||
		advice == MADV_WIPEONFORK);
}

static int advise_part(struct vma *vma, uint64_t start, uint64_t end, int advice)
{
	if (seal_forbids(vma, advice))
		return -EPERM;
	switch (advice) {
	case MADV_FREE:
	case MADV_DONTNEED:
		if ((vma->flags & VMA_LOCKED) || (advice == MADV_FREE && !vma_is_anonymous(vma)))
			return -EINVAL;
		if (vma->flags & VMA_PATCHED)
			text_will_change(vma);
		shadow_discard(vma->mm, start, end);
		return 0;
	case MADV_REMOVE:
		return punch(vma, start, end);
	case MADV_POPULATE_READ:
	case MADV_POPULATE_WRITE:
		return fill(vma, start, end, advice == MADV_POPULATE_WRITE);
	case MADV_WIPEONFORK:
		return vma_is_anonymous(vma) ? 0 : -EINVAL;
	default:
		return 0;
	}
}

static bool is_known(int advice)
{
	return (advice >= MADV_NORMAL && advice <= MADV_DONTNEED) || (advice >= MADV_FREE && advice <= MADV_DOFORK) ||
	       (advice >= MADV_HUGEPAGE && advice <= MADV_POPULATE_WRITE);
}

int mm_advise(struct mm *mm, uint64_t start, uint64_t end, int advice)
{
	if (!is_known(advice))
		return -EINVAL;
	if (start == end)
		return 0;
	int err = 0;
	for_each_vma(mm, vma, start, end) {
		err = advise_part(vma, max(start, vma_start(vma)), min(end, vma->end), advice);
		if (err < 0)
			return err;
	}
	if (advice == MADV_DONTFORK || advice == MADV_DOFORK)
		err = change_flags(mm, start, end, VMA_NOT_INHERITED, advice == MADV_DONTFORK);
	if (advice == MADV_WIPEONFORK || advice == MADV_KEEPONFORK)
		err = change_flags(mm, start, end, VMA_WIPED_ON_FORK, advice == MADV_WIPEONFORK);
	if (advice == MADV_DONTDUMP || advice == MADV_DODUMP)
		err = change_flags(mm, start, end, VMA_NOT_DUMPED, advice == MADV_DONTDUMP);
	return err < 0 || vmas_cover(mm, start, end) ? err : -ENOMEM;
}

int mm_lock(struct mm *mm, uint64_t start, uint64_t end, bool lock, bool fill_now)
{
	int err = change_flags(mm, start, end, VMA_LOCKED, lock);
	if (err < 0 || !fill_now)
		return err;
	for_each_vma(mm, vma, start, end) {
		bool write = counts_as_data(vma->prot, vma->flags) || vma->prot == PROT_WRITE;
		if (fill(vma, max(start, vma_start(vma)), min(end, vma->end), write) == -ENOMEM)
			return -EAGAIN;
	}
	return 0;
}

int mm_seal(struct mm *mm, uint64_t start, uint64_t end)
{
	return vmas_cover(mm, start, end) ? change_flags(mm, start, end, VMA_SEALED, true) : -ENOMEM;
}

bool any_sealed(const struct mm *mm, uint64_t start, uint64_t end)
{
	for_each_vma(mm, vma, start, end)
		if (vma->flags & VMA_SEALED)
			return true;
	return false;
}
