/* The memory manager's own structures.
 *
 * Mappings say what the guest asked for. The page table says which frame backs each page, and what
 * the platform was told. The platform's mappings are only a cache of that: additions wait for a
 * fault or for a batch that is due anyway, while a frame that a guest could still reach is retired,
 * and freed only after the next commit. */
#pragma once

#include "platform/base/alloc.h"
#include "platform/base/wait.h"
#include "sentry/mm/mm.h"

#define PAGES(count) ((uint64_t)(count) << PAGE_BITS)
#define PROT_ALL (PROT_READ | PROT_WRITE | PROT_EXEC)
/* Kept free below a stack. */
#define STACK_GUARD_GAP PAGES(256)

/* An entry with a frame owns a reference to it. One with only flags is a page of a host file. */
typedef uint32_t pte_t;
#define PTE_FRAME (((pte_t)1 << FRAME_BITS) - 1)
#define PTE_MAPPED ((pte_t)1 << FRAME_BITS) /* on the platform */
#define PTE_WRITABLE (PTE_MAPPED << 1) /* likewise */
#define PTE_COW (PTE_MAPPED << 2) /* others may have the frame: copy it before a write */
#define PTE_PLATFORM (PTE_MAPPED | PTE_WRITABLE)

#define LEAF_PAGES 512
#define LEAF_BYTES PAGES(LEAF_PAGES)

enum {
	VMA_SHARED = 1,
	VMA_GROWS_DOWN = 2,
	VMA_NEVER_WRITABLE = 4,
	VMA_NEVER_EXECUTABLE = 8,
	VMA_NOT_INHERITED = 16,
	VMA_WIPED_ON_FORK = 32,
	VMA_LOCKED = 64,
	VMA_PATCHED = 128,
	VMA_NOT_DUMPED = 256,
	VMA_SEALED = 0x1000,
};

/* One mapping. It holds references to its file and to one kind of backing, or is anonymous. */
struct vma {
	struct tree_node node; /* keyed by its start */
	uint64_t end, offset;
	int prot;
	uint32_t flags;
	struct file *file;
	struct pageset *pages;
	struct hostfile *host;
	const char *label;
	bool innate; /* the space had it when it first ran */
	struct mm *mm;
	struct pageset_user user;
	struct list fresh_node;
};

#define RETIRED_MAX 128
#define SIZE_CLASSES 16

struct retired {
	frame_t first;
	uint32_t count;
	struct hostfile *host; /* instead of frames: a queued change may name its descriptor */
};

struct mm {
	struct ref ref;
	struct list node; /* on the list of those that want a commit, of the dead, or of husks */
	uint64_t id;
	struct space *space;
	uint32_t users;
	/* Until a context enters, the platform hears nothing: it may still have a husk's mappings. */
	bool unborn;
	struct mm *husk;
	uint64_t kind; /* a hint: spaces of one kind start alike */
	struct mm_image image;
	uint64_t brk;
	uint32_t heap_shrinks;

	struct tree vmas;
	uint32_t vma_count;
	uint64_t mapped, peak_mapped, data; /* in bytes */
	uint64_t search_from; /* the search for free addresses goes down from here */
	uint64_t crowded_search_from[SIZE_CLASSES]; /* where it last ended among many mappings, or 0 */
	struct list fresh; /* mappings that the platform has not heard of */
	bool lock_future, never_patch;
	bool starved; /* a copy found no memory, and could not sleep to get some */
	bool sparse; /* it has left many granted pages untouched */
	uint32_t barriers; /* the MEMBARRIER_CMD_* that it has registered for */

	struct tree leaves;
	struct leaf *recent_leaves[4];
	uint64_t leaf_count, frames, peak_frames;

	uint64_t queued, committed; /* changes ever */
	uint64_t next_census, mappings_cost;
	struct retired retired[RETIRED_MAX];
	uint64_t retired_head, retired_tail;
};

static inline uint64_t vma_start(const struct vma *vma)
{
	return vma->node.key;
}

static inline uint64_t vma_length(const struct vma *vma)
{
	return vma->end - vma_start(vma);
}

static inline uint64_t vma_offset_of(const struct vma *vma, uint64_t addr)
{
	return vma->offset + (addr - vma_start(vma));
}

static inline bool vma_is_anonymous(const struct vma *vma)
{
	return !vma->pages && !vma->host;
}

/* Whether RLIMIT_DATA counts such a mapping. */
static inline bool counts_as_data(int prot, uint32_t flags)
{
	return (prot & PROT_WRITE) && !(flags & (VMA_SHARED | VMA_GROWS_DOWN));
}

/* vma.c: the tree of mappings. None of these touches the page table. */

/* The first mapping that ends above `addr`, and the one that holds it. */
struct vma *vma_from(const struct mm *mm, uint64_t addr);
struct vma *vma_at(const struct mm *mm, uint64_t addr);
struct vma *vma_next(const struct vma *vma);
struct vma *vma_prev(const struct vma *vma);
#define for_each_vma(mm, item, start, stop) \
	for (struct vma *item = vma_from(mm, start); (item) && vma_start(item) < (stop); (item) = vma_next(item))

/* A mapping like `model`, with references of its own, for vma_insert() or vma_free(). */
MUST_USE struct vma *vma_new(struct mm *mm, const struct vma *model, uint64_t start, uint64_t end, uint64_t offset);
void vma_insert(struct vma *vma);
/* Drops the file and the pageset. The host file stays until vma_free(). */
void vma_disown(struct vma *vma);
void vma_free(struct vma *vma);
void vma_set_range(struct vma *vma, uint64_t start, uint64_t end);
void vma_set_prot(struct vma *vma, int prot);
/* Splits so that no mapping crosses either end, and joins what can be joined again. */
MUST_USE int vmas_split(struct mm *mm, uint64_t start, uint64_t end);
void vmas_join(struct mm *mm, uint64_t start, uint64_t end);
bool vmas_cover(const struct mm *mm, uint64_t start, uint64_t end);
bool range_is_free(const struct mm *mm, uint64_t start, uint64_t end);
/* `hint` is taken if it is free. -ENOMEM if there is no room. */
MUST_USE int64_t find_free_range(struct mm *mm, uint64_t hint, uint64_t length, bool low);
void note_free_range(struct mm *mm, uint64_t end);

/* pagetable.c */

/* The entries of part of a range that lie in one leaf. */
struct pte_span {
	pte_t *ptes;
	uint64_t start;
	uint32_t count;
};

/* NULL if its leaf does not exist. */
pte_t *pte_find(struct mm *mm, uint64_t addr);
pte_t pte_get(struct mm *mm, uint64_t addr);
MUST_USE int ptes_reserve(struct mm *mm, uint64_t start, uint64_t end);
/* Moves on to the next part below `end` that has a leaf. */
bool ptes_next(struct mm *mm, struct pte_span *span, uint64_t end);
#define for_each_pte_span(mm, span, from, end) \
	for (struct pte_span span = { .start = (from) }; ptes_next(mm, &(span), end);)
/* How many entries from the first on have its flags, and the next frames or none. */
uint32_t pte_run(const pte_t *ptes, uint32_t most);
/* Stores consecutive frames, whose references the entries take, where there were none. */
void ptes_fill(struct mm *mm, pte_t *ptes, pte_t first, uint32_t count);
/* Frees the empty leaves of a range. */
void ptes_prune(struct mm *mm, uint64_t start, uint64_t end);
uint64_t ptes_count_frames(struct mm *mm, uint64_t start, uint64_t end);

/* shadow.c: keeps the platform's mappings in step with the page table. */

/* The PTE_PLATFORM flags that an entry should have. */
pte_t shadow_wanted(const struct vma *vma, pte_t pte);
/* Maps whatever the range has. With `reprotect`, the mapping's protection has changed. */
void shadow_present(struct vma *vma, uint64_t start, uint64_t end, bool reprotect);
/* Unmaps the range and keeps its frames. */
void shadow_withdraw(struct mm *mm, uint64_t start, uint64_t end);
/* Unmaps the range and retires its frames. */
void shadow_discard(struct mm *mm, uint64_t start, uint64_t end);
/* The two halves of that, for entries that are not the space's own. The second returns how many frames. */
void shadow_unmap(struct mm *mm, uint64_t start, uint64_t end);
uint32_t shadow_retire_span(struct mm *mm, const struct pte_span *span);
/* Each takes a reference. Queue the change that takes the thing from the guest first. */
void retire_frames(struct mm *mm, frame_t first, uint32_t count);
void retire_hostfile(struct mm *mm, struct hostfile *host);
/* Frees all that is retired, once the platform's space is gone. */
void retired_release_all(struct mm *mm);
/* Commits what the guest must see. Blocks if there is any. */
void mm_sync(struct mm *mm);
/* Its own changes only: the first blocks, and the second keeps the kernel lock. */
void shadow_commit(struct mm *mm);
void shadow_commit_now(struct mm *mm);
/* For changes to a space whose own tasks may never stop: the current task will commit them. */
void shadow_commit_soon(struct mm *mm);

/* populate.c: gives pages their frames. */

/* Makes the range accessible and presents it. It may do part and then fail, with -ENOMEM, or with
 * -ENXIO if the first page lies past the end of its file. */
MUST_USE int populate(struct vma *vma, uint64_t start, uint64_t end, bool write);
/* The same for the page of `addr`, and for as many around it as seem worth it, or lie below `end`. */
MUST_USE int populate_around(struct vma *vma, uint64_t addr, uint64_t end, bool write);
/* Prepares the fresh mappings, as a batch is due anyway. */
void populate_fresh(struct mm *mm);
void vma_mark_fresh(struct vma *vma);

/* Whether memory should not be spent on speed. */
static inline bool memory_is_tight(void)
{
	return charge_headroom() < charge_limit() / 2;
}

/* text.c */

/* Swaps in the patched text of the mapping's file, if there is any and it fits. */
void text_patch(struct vma *vma);
/* Call before a mapping moves or changes its protection, and before it is removed. */
void text_will_change(struct vma *vma);
void text_will_go(struct vma *vma);
bool vma_is_trampolines(const struct vma *vma);

/* shortage.c */

bool memory_is_short(void);
/* For the current task, which then tries again if it lives. Sleeps. */
void memory_relieve(void);

/* fault.c */

/* The mapping at `addr`, after growing a stack down to it if need be. */
struct vma *vma_for_access(struct mm *mm, uint64_t addr);

/* mapping.c, remap.c, heap.c and advise.c: with mm.h, the work of the system calls. */

static inline bool range_is_valid(uint64_t start, uint64_t length)
{
	return length <= GUEST_TOP && start <= GUEST_TOP - length;
}

/* Checks RLIMIT_AS and RLIMIT_DATA for so many more bytes. */
bool may_expand(const struct mm *mm, uint64_t bytes, bool data);
/* Removes the mappings of a range that vmas_split() has prepared. */
void remove_range(struct mm *mm, uint64_t start, uint64_t end);
MUST_USE int64_t mm_remap(struct mm *mm, uint64_t addr, uint64_t length, uint64_t new_length, uint32_t flags,
			  uint64_t new_addr);
extern const char heap_label[];
uint64_t mm_set_brk(struct mm *mm, uint64_t brk);
MUST_USE int mm_advise(struct mm *mm, uint64_t start, uint64_t end, int advice);
MUST_USE int mm_seal(struct mm *mm, uint64_t start, uint64_t end);
bool any_sealed(const struct mm *mm, uint64_t start, uint64_t end);
MUST_USE int mm_lock(struct mm *mm, uint64_t start, uint64_t end, bool lock, bool fill_now);

/* husk.c */

/* Keeps a dead space if that seems worth it. Blocks. */
MUST_USE bool husk_keep(struct mm *mm);
/* Each gives NULL if there is none to be had. */
struct mm *husk_take(uint64_t kind);
struct mm *husk_take_oldest(void);
/* Takes over the mappings that fit, for a space that has none yet, and empties the husk's page table. */
void husk_adopt(struct mm *mm, struct mm *husk);

/* mm.c */

extern uint64_t last_mm_id;
void mm_set_layout(const struct mm_layout *restored);
/* An empty space with the same program as `image`. Blocks. */
MUST_USE int mm_create(const struct mm_image *image, bool forked, struct mm **out);
/* Frees the spaces that have died, and husks. Blocks; returns whether there were any. */
bool mm_collect(void);
