/* Gives pages their frames. A fault costs as much as some fifty ready pages, so pages are granted
 * in windows, which grow while the guest works through memory in order. */
#include <elf.h>
#include <string.h>

#include "sentry/mm/internal.h"

#define WINDOW_MIN PAGES(16)
#define WINDOW_MAX PAGES(512)
/* A window takes at most this part of what the limit has left. */
#define HEADROOM_SHARE 64
/* What a fault maps of a host file, which costs no frames. */
#define FILE_WINDOW (32 * MIB)

/* Fresh mappings up to these sizes are filled, copied or mapped before they are touched. */
#define FRESH_GRANT_MAX PAGES(33)
#define FRESH_COPY_MAX PAGES(64)
#define FRESH_MAP_MAX (256 * MIB)
#define FRESH_BATCH_MAX 256

/* The end of the part of a mapping that its file covers. */
static uint64_t backed_end(const struct vma *vma)
{
	if (vma_is_anonymous(vma))
		return vma->end;
	uint64_t size = page_up(vma->pages ? vma->pages->size : hostfile_size(vma->host));
	return vma_start(vma) + min(size - min(size, vma->offset), vma_length(vma));
}

static int grant_zeroed(struct mm *mm, uint64_t start, uint64_t end)
{
	for_each_pte_span(mm, span, start, end) {
		for (uint32_t i = 0, count; i < span.count; i += count) {
			count = pte_run(&span.ptes[i], span.count - i);
			if (span.ptes[i])
				continue;
			frame_t first = frames_new(&count, true);
			if (!first)
				return -ENOMEM;
			ptes_fill(mm, &span.ptes[i], first, count);
		}
	}
	return 0;
}

/* Enters the frames that a pageset has. */
static void attach_pages(struct vma *vma, uint64_t start, uint64_t end)
{
	for_each_pte_span(vma->mm, span, start, end) {
		uint64_t page = vma_offset_of(vma, span.start) >> PAGE_BITS;
		for (uint32_t i = 0; i < span.count; i++) {
			frame_t frame = span.ptes[i] ? 0 : pageset_frame(vma->pages, page + i);
			if (frame) {
				frames_ref(frame, 1);
				bool in_place = (vma->flags & VMA_SHARED) && !frame_is_in_image(frame);
				ptes_fill(vma->mm, &span.ptes[i], frame | (in_place ? 0 : PTE_COW), 1);
			}
		}
	}
}

static int grant_from_pageset(struct vma *vma, uint64_t start, uint64_t end, bool write)
{
	uint64_t offset = vma_offset_of(vma, start);
	int err = write && (vma->flags & VMA_SHARED) ? pageset_make_writable(vma->pages, offset, end - start) : 0;
	err = err ?: pageset_allocate(vma->pages, offset, end - start);
	attach_pages(vma, start, end);
	const struct page_quota *quota = vma->pages->quota;
	if (err < 0)
		return quota && quota->used >= quota->limit ? -ENXIO : -ENOMEM;
	return 0;
}

/* Replaces the start of a run with private copies, and cuts `*count` to what it replaced. */
static int copy_run(struct vma *vma, uint64_t addr, pte_t *ptes, uint32_t *count)
{
	frame_t old = ptes[0] & PTE_FRAME, copy = frames_new(count, false);
	if (!copy)
		return -ENOMEM;
	uint64_t bytes = PAGES(*count);
	if (old) {
		memcpy(frame_bytes(copy), frame_bytes(old), bytes);
		vma->mm->frames -= *count;
	} else {
		const uint8_t *last = hostfile_view(vma->host, vma_offset_of(vma, addr) + bytes - 1, false);
		if (!last || !guarded_copy(frame_bytes(copy), last + 1 - bytes, bytes)) {
			frames_unref(copy, *count);
			return -ENXIO;
		}
	}
	ptes_fill(vma->mm, ptes, copy, *count);
	shadow_present(vma, addr, addr + bytes, false);
	if (old)
		retire_frames(vma->mm, old, *count);
	return 0;
}

/* Takes over the frames that nobody else has any more. */
static void claim_unshared(struct mm *mm, uint64_t start, uint64_t end)
{
	for_each_pte_span(mm, span, start, end)
		for (uint32_t i = 0; i < span.count; i++)
			if ((span.ptes[i] & PTE_COW) && frame_refs(span.ptes[i] & PTE_FRAME) == 1)
				span.ptes[i] &= ~PTE_COW;
}

static bool is_own(pte_t pte)
{
	return (pte & PTE_FRAME) && !(pte & PTE_COW);
}

static int make_private(struct vma *vma, uint64_t start, uint64_t end)
{
	claim_unshared(vma->mm, start, end);
	for_each_pte_span(vma->mm, span, start, end) {
		for (uint32_t i = 0, count; i < span.count; i += count) {
			count = pte_run(&span.ptes[i], span.count - i);
			int err =
				is_own(span.ptes[i]) ? 0 : copy_run(vma, span.start + PAGES(i), &span.ptes[i], &count);
			if (err < 0)
				return err;
		}
	}
	return 0;
}

int populate(struct vma *vma, uint64_t start, uint64_t end, bool write)
{
	end = min(end, backed_end(vma));
	if (start >= end)
		return -ENXIO;
	int err = ptes_reserve(vma->mm, start, end);
	if (err < 0)
		return err;
	if (vma->pages)
		err = grant_from_pageset(vma, start, end, write);
	else if (!vma->host)
		err = grant_zeroed(vma->mm, start, end);
	if (err == 0 && write && !(vma->flags & VMA_SHARED))
		err = make_private(vma, start, end);
	shadow_present(vma, start, end, false);
	return err;
}

/* How far the guest's own pages go on from `addr` in steps of `step`, up to `most` bytes. */
static uint64_t streak(struct mm *mm, uint64_t addr, uint64_t step, uint64_t most)
{
	uint64_t length = 0;
	for (; length < most && is_own(pte_get(mm, addr)); addr += step)
		length += WINDOW_MIN;
	return length;
}

static struct span window_around(const struct vma *vma, uint64_t page)
{
	uint64_t most = min(WINDOW_MAX, page_down(charge_headroom() / HEADROOM_SHARE));
	if (most < WINDOW_MIN || (vma->mm->sparse && memory_is_tight()))
		return (struct span){ page, PAGE_BYTES };
	uint64_t start = max(align_down(page, WINDOW_MIN), vma_start(vma));
	uint64_t end = min(align_down(page, WINDOW_MIN) + WINDOW_MIN, vma->end);
	uint64_t below = streak(vma->mm, page - PAGE_BYTES, -WINDOW_MIN, min(most, page - vma_start(vma)));
	if (below)
		end += min(min(2 * below, most), vma->end - end);
	else
		start -= min(streak(vma->mm, end, WINDOW_MIN, min(most, vma->end - end)), start - vma_start(vma));
	return (struct span){ start, end - start };
}

/* Maps what is to be had around a page without taking any frame. */
static void present_neighbours(struct vma *vma, uint64_t page, bool write)
{
	uint64_t reach = vma->host ? FILE_WINDOW : LEAF_BYTES;
	uint64_t start = max(align_down(page, reach), vma_start(vma));
	uint64_t end = min(align_down(page, reach) + reach, vma->end);
	if (ptes_reserve(vma->mm, start, end) < 0)
		return;
	if (vma->pages)
		attach_pages(vma, start, min(end, backed_end(vma)));
	if (write)
		claim_unshared(vma->mm, start, end);
	shadow_present(vma, start, end, false);
}

static bool allows(pte_t pte, bool write)
{
	return (pte & (write ? PTE_WRITABLE : PTE_MAPPED)) != 0;
}

int populate_around(struct vma *vma, uint64_t addr, uint64_t end, bool write)
{
	uint64_t page = page_down(addr);
	present_neighbours(vma, page, write);
	if (allows(pte_get(vma->mm, page), write))
		return 0;
	struct span window = window_around(vma, page);
	end = max(window.addr + window.length, min(page_up(min(end, page + WINDOW_MAX)), vma->end));
	if (populate(vma, window.addr, end, write) == 0 && allows(pte_get(vma->mm, page), write))
		return 0;
	return populate(vma, page, page + PAGE_BYTES, write);
}

void vma_mark_fresh(struct vma *vma)
{
	if (!list_linked(&vma->fresh_node))
		list_append(&vma->mm->fresh, &vma->fresh_node);
}

/* A static program that maps another's text, as valgrind does, may mean to translate it.
 * There the text is patched only once it has trapped. */
static bool runs_what_it_maps(const struct mm *mm)
{
	for (size_t i = 0; !mm->unborn && i < MM_AUXV_WORDS; i += 2)
		if (mm->image.auxv[i] == AT_BASE)
			return mm->image.auxv[i + 1] != 0;
	return mm->unborn;
}

/* Failure is left for a fault to find. */
static void prepare(struct vma *vma)
{
	uint64_t start = vma_start(vma), length = vma_length(vma);
	if (vma->prot == PROT_NONE || length > (vma->host ? FRESH_MAP_MAX : 2 * LEAF_BYTES))
		return;
	bool small = length <= (vma_is_anonymous(vma) ? FRESH_GRANT_MAX : FRESH_COPY_MAX) &&
		     length <= charge_headroom() / HEADROOM_SHARE;
	if (small && counts_as_data(vma->prot, vma->flags) && populate(vma, start, vma->end, true) == 0)
		return;
	if (!vma_is_anonymous(vma) && ptes_reserve(vma->mm, start, vma->end) < 0)
		return;
	if (runs_what_it_maps(vma->mm))
		text_patch(vma);
	if (vma->pages)
		attach_pages(vma, start, backed_end(vma));
	shadow_present(vma, start, vma->end, false);
}

void populate_fresh(struct mm *mm)
{
	unsigned count = 0;
	for (struct vma *vma; (vma = list_first(&mm->fresh, struct vma, fresh_node));) {
		list_remove(&vma->fresh_node);
		if (count++ < FRESH_BATCH_MAX)
			prepare(vma);
	}
}
