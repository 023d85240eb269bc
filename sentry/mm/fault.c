/* Guests' page faults, and stack growth. */
#include "platform/base/stats.h"
#include "sentry/mm/internal.h"
#include "sentry/task.h"

#define STACK_STEP PAGES(32)

static bool grow_stack(struct vma *vma, uint64_t addr)
{
	const struct vma *below = vma_prev(vma);
	uint64_t floor = max(GUEST_BOTTOM, vma->end - page_down(min(caller_ops->limit(RLIMIT_STACK), vma->end)));
	if (below) {
		bool needs_gap = below->prot != PROT_NONE && !(below->flags & VMA_GROWS_DOWN);
		floor = max(floor, below->end + (needs_gap ? STACK_GUARD_GAP : 0));
	}
	uint64_t start = max(align_down(addr, STACK_STEP), floor);
	if (addr < floor || !may_expand(vma->mm, vma_start(vma) - start, false))
		return false;
	vma_set_range(vma, start, vma->end);
	return true;
}

struct vma *vma_for_access(struct mm *mm, uint64_t addr)
{
	struct vma *vma = vma_from(mm, addr);
	if (vma && addr < vma_start(vma) && !((vma->flags & VMA_GROWS_DOWN) && grow_stack(vma, addr)))
		return NULL;
	return vma;
}

static bool refuse(struct stop *stop, int signo, int code)
{
	stop->signo = signo;
	stop->code = code;
	return false;
}

bool mm_fault(struct mm *mm, struct stop *stop)
{
	bool write = (stop->error & PAGE_FAULT_WRITE) != 0;
	int needed = write ? PROT_WRITE : (stop->error & PAGE_FAULT_FETCH) ? PROT_EXEC : PROT_ALL;
	struct vma *vma = vma_for_access(mm, stop->addr);
	stats.faults++;
	if (!vma)
		return refuse(stop, SIGSEGV, SEGV_MAPERR);
	if (!(vma->prot & needed))
		return refuse(stop, SIGSEGV, SEGV_ACCERR);

	uint64_t frames = mm->frames;
	int err = populate_around(vma, stop->addr, stop->addr, write);
	if (err == -ENXIO)
		return refuse(stop, SIGBUS, BUS_ADRERR);
	if (err < 0 || (mm->frames > frames && memory_is_short()))
		memory_relieve();
	return true;
}
