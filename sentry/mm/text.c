/* Puts a file's patched text into the spaces that run it, and takes it out where it would be wrong.
 * Its pages enter a private mapping as if they were shared with a parent. */
#include "sentry/mm/internal.h"
#include "sentry/patch/patch.h"

#define SYSCALL_LENGTH 2

static const char trampolines_label[] = "[trampolines]";

bool vma_is_trampolines(const struct vma *vma)
{
	return vma->label == trampolines_label;
}

/* Where the text's first page is, or would be, by this mapping of the file. */
static uint64_t text_address(const struct vma *vma, const struct patched_text *text)
{
	return vma_start(vma) + (text->offset - vma->offset);
}

static bool map_trampolines(struct mm *mm, const struct patched_text *text, uint64_t addr)
{
	uint64_t length = page_up(text->trampolines->size);
	const struct vma *there = vma_at(mm, addr);
	/* Text that was unmapped leaves its trampolines, since a thread could still be in one. */
	if (there)
		return there->pages == text->trampolines && there->offset == 0 && vma_start(there) == addr &&
		       vma_length(there) == length && there->prot == (PROT_READ | PROT_EXEC);
	struct map_request request = { .addr = addr,
				       .length = length,
				       .prot = PROT_READ | PROT_EXEC,
				       .flags = MAP_SHARED | MAP_FIXED_NOREPLACE,
				       .pages = text->trampolines,
				       .label = trampolines_label };
	return mm_map(mm, &request) >= 0;
}

void text_patch(struct vma *vma)
{
	const struct patched_text *text = vma->host ? patched_text_of(vma->host) : NULL;
	struct mm *mm = vma->mm;
	if (!text || mm->never_patch || vma->prot != (PROT_READ | PROT_EXEC) ||
	    (vma->flags & (VMA_SHARED | VMA_PATCHED | VMA_NOT_INHERITED)))
		return;
	uint64_t start = text_address(vma, text), end = start + PAGES(text->page_count);
	/* A page with a frame was written by the guest. */
	if (text->offset < vma->offset || end > vma->end || ptes_count_frames(mm, start, end) ||
	    ptes_reserve(mm, start, end) < 0 || !map_trampolines(mm, text, start + TRAMPOLINE_DISTANCE))
		return;
	vma->flags |= VMA_PATCHED;
	frames_ref(text->first, text->page_count);
	for_each_pte_span(mm, span, start, end)
		ptes_fill(mm, span.ptes, (text->first + (frame_t)((span.start - start) >> PAGE_BITS)) | PTE_COW,
			  span.count);
	shadow_present(vma, start, end, false);
}

static void unpatch(struct vma *vma)
{
	if (!(vma->flags & VMA_PATCHED))
		return;
	const struct patched_text *text = patched_text_of(vma->host);
	uint64_t start = text_address(vma, text), end = start + PAGES(text->page_count);
	vma->flags &= ~(uint32_t)VMA_PATCHED;
	if (max(start, vma_start(vma)) < min(end, vma->end))
		shadow_discard(vma->mm, max(start, vma_start(vma)), min(end, vma->end));
}

static void never_patch(struct mm *mm)
{
	mm->never_patch = true;
	for_each_vma(mm, vma, 0, GUEST_TOP)
		unpatch(vma);
}

void mm_stop_patching(struct mm *mm)
{
	if (mm->never_patch)
		return;
	never_patch(mm);
	if (mm->users)
		shadow_commit_soon(mm);
}

void text_will_change(struct vma *vma)
{
	if ((vma->flags & VMA_PATCHED) || vma->label == trampolines_label)
		never_patch(vma->mm);
}

void text_will_go(struct vma *vma)
{
	if (vma->label == trampolines_label && !vma->mm->never_patch)
		never_patch(vma->mm);
}

static uint64_t original_address(const struct mm *mm, uint64_t addr)
{
	const struct vma *vma = vma_at(mm, addr);
	if (vma && vma->label == trampolines_label)
		vma = vma_at(mm, addr - TRAMPOLINE_DISTANCE);
	const struct patched_text *text = vma && vma->host ? patched_text_of(vma->host) : NULL;
	return text ? text_address(vma, text) + patch_original_position(text, addr - text_address(vma, text)) : addr;
}

void mm_after_stop(struct mm *mm, struct regs *regs, const struct stop *stop)
{
	if (stop->kind != STOP_SYSCALL) {
		regs->rip = original_address(mm, regs->rip);
		return;
	}
	uint64_t site = regs->rip - SYSCALL_LENGTH;
	struct vma *vma = stop->trapped && !mm->never_patch ? vma_at(mm, site) : NULL;
	if (vma && vma->host && !(vma->flags & VMA_PATCHED)) {
		patch_note_trap(vma->host, vma_offset_of(vma, site));
		text_patch(vma);
	}
}

void mm_before_run(struct mm *mm, const struct regs *regs)
{
	if (unlikely(regs->gs_base) && !mm->never_patch)
		never_patch(mm);
	if (unlikely(mm->starved)) {
		mm->starved = false;
		memory_relieve();
	}
	mm_sync(mm);
}
