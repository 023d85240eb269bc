/* Mappings that change size or place: mremap. */
#include "sentry/mm/internal.h"

static bool may_grow(const struct vma *vma, uint64_t bytes)
{
	return may_expand(vma->mm, bytes, counts_as_data(vma->prot, vma->flags));
}

static int move_ptes(struct mm *mm, uint64_t from, uint64_t to, uint64_t length)
{
	for_each_pte_span(mm, span, from, from + length) {
		uint64_t start = to + (span.start - from);
		if (ptes_reserve(mm, start, start + PAGES(span.count)) < 0)
			return -ENOMEM;
	}
	shadow_withdraw(mm, from, from + length);
	for_each_pte_span(mm, span, from, from + length) {
		for (uint32_t i = 0; i < span.count; i++) {
			if (span.ptes[i])
				*pte_find(mm, to + (span.start - from) + PAGES(i)) = span.ptes[i];
			span.ptes[i] = 0;
		}
	}
	return 0;
}

/* The target is free, and the source lies in one mapping. A `length` of 0 maps it a second time. */
static int64_t move(struct mm *mm, uint64_t from, uint64_t length, uint64_t to, uint64_t new_length, bool keep_old)
{
	if (length && vmas_split(mm, from, from + length) < 0)
		return -ENOMEM;
	struct vma *old = vma_at(mm, from);
	text_will_change(old);
	struct vma *vma = vma_new(mm, old, to, to + new_length, vma_offset_of(old, from));
	if (!vma)
		return -ENOMEM;
	if (move_ptes(mm, from, to, length) < 0) {
		vma_free(vma);
		ptes_prune(mm, to, to + new_length);
		return -ENOMEM;
	}
	vma_insert(vma);
	vma_mark_fresh(vma);
	if (length && !keep_old)
		remove_range(mm, from, from + length);
	vmas_join(mm, to, to + new_length);
	return (int64_t)to;
}

static int check_remap(uint64_t addr, uint64_t length, uint64_t new_length, uint32_t flags, uint64_t new_addr)
{
	const uint32_t moves = MREMAP_FIXED | MREMAP_DONTUNMAP;
	if ((flags & ~(MREMAP_MAYMOVE | moves)) || ((flags & moves) && !(flags & MREMAP_MAYMOVE)) ||
	    addr % PAGE_BYTES || new_length == 0 || new_length > GUEST_TOP || length > GUEST_TOP ||
	    ((flags & MREMAP_DONTUNMAP) && length != new_length))
		return -EINVAL;
	if (!(flags & moves))
		return 0;
	if (new_addr % PAGE_BYTES || !range_is_valid(new_addr, new_length) ||
	    (addr < new_addr + new_length && new_addr < addr + length))
		return -EINVAL;
	return (flags & MREMAP_FIXED) && new_addr < GUEST_BOTTOM ? -EPERM : 0;
}

int64_t mm_remap(struct mm *mm, uint64_t addr, uint64_t length, uint64_t new_length, uint32_t flags, uint64_t new_addr)
{
	length = page_up(length);
	new_length = page_up(new_length);
	bool must_move = (flags & (MREMAP_FIXED | MREMAP_DONTUNMAP)) != 0, keep_old = (flags & MREMAP_DONTUNMAP) != 0;
	int err = check_remap(addr, length, new_length, flags, new_addr);
	if (err == 0 && !vma_at(mm, addr))
		err = -EFAULT;
	if (err == 0 && any_sealed(mm, addr, addr + PAGE_BYTES))
		err = -EPERM;
	if (err == 0 && (flags & MREMAP_FIXED))
		err = mm_unmap(mm, new_addr, new_length);
	if (err == 0 && new_length < length)
		err = mm_unmap(mm, addr + new_length, length - new_length);
	if (err < 0)
		return err;
	if (new_length <= length && !must_move)
		return (int64_t)addr;
	length = min(length, new_length);

	struct vma *vma = vma_at(mm, addr);
	if (!vma || length > vma->end - addr)
		return -EFAULT;
	if ((length == 0 && !(vma->flags & VMA_SHARED)) ||
	    (!vma_is_anonymous(vma) && vma_offset_of(vma, addr) > (uint64_t)INT64_MAX - new_length))
		return -EINVAL;
	if (!may_grow(vma, keep_old ? new_length : new_length - length))
		return -ENOMEM;
	if (!must_move && vma->end == addr + length && range_is_valid(addr, new_length) &&
	    range_is_free(mm, vma->end, addr + new_length)) {
		vma_set_range(vma, vma_start(vma), addr + new_length);
		vmas_join(mm, addr, addr + new_length);
		return (int64_t)addr;
	}
	if (!(flags & MREMAP_MAYMOVE))
		return -ENOMEM;
	int64_t to = flags & MREMAP_FIXED ? (int64_t)new_addr
					  : find_free_range(mm, keep_old ? new_addr : 0, new_length, false);
	return to < 0 ? to : move(mm, addr, length, (uint64_t)to, new_length, keep_old);
}
