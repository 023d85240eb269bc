/* The tree of a space's mappings. */
#include "sentry/mm/internal.h"

#define CROWDED_VMAS 512
/* Where MAP_32BIT puts things. */
#define LOW_START GIB
#define LOW_END (2 * GIB)

static struct vma *vma_of(struct tree_node *node)
{
	return tree_entry(node, struct vma, node);
}

struct vma *vma_next(const struct vma *vma)
{
	return vma_of(tree_next(&vma->node));
}

struct vma *vma_prev(const struct vma *vma)
{
	return vma_of(tree_prev(&vma->node));
}

struct vma *vma_at(const struct mm *mm, uint64_t addr)
{
	struct vma *vma = vma_of(tree_at_most(&mm->vmas, addr));
	return vma && addr < vma->end ? vma : NULL;
}

struct vma *vma_from(const struct mm *mm, uint64_t addr)
{
	return vma_at(mm, addr) ?: vma_of(tree_at_least(&mm->vmas, addr));
}

/* Pages are leaving the file. As on Linux, a private mapping keeps its own copies unless the file is cut short, which
 * revokes all up to the last page there can be. Patched text stays, since its call sites are still on record. */
static void revoke_pages(struct pageset_user *user, uint64_t first, uint64_t end)
{
	struct vma *vma = container_of(user, struct vma, user);
	bool drops_copies = end == UINT64_MAX && !(vma->flags & VMA_PATCHED);
	uint64_t own_first = vma->offset >> PAGE_BITS;
	first = max(first, own_first);
	end = min(end, own_first + (vma_length(vma) >> PAGE_BITS));
	if (first >= end)
		return;
	uint64_t start = vma_start(vma) + PAGES(first - own_first), stop = start + PAGES(end - first);
	shadow_withdraw(vma->mm, start, stop);
	for_each_pte_span(vma->mm, span, start, stop) {
		uint64_t page = vma_offset_of(vma, span.start) >> PAGE_BITS;
		for (uint32_t i = 0; i < span.count; i++) {
			frame_t frame = span.ptes[i] & PTE_FRAME;
			if (frame && (drops_copies || frame == pageset_frame(vma->pages, page + i)))
				shadow_discard(vma->mm, span.start + PAGES(i), span.start + PAGES(i + 1));
		}
	}
	/* They may be moving out of the image, and nobody may read the old ones once the new ones can be written. */
	if (vma->pages->has_image_pages && vma->mm->users)
		shadow_commit_now(vma->mm);
	shadow_commit_soon(vma->mm);
}

static bool may_write_pages(const struct vma *vma)
{
	return (vma->flags & (VMA_SHARED | VMA_NEVER_WRITABLE)) == VMA_SHARED;
}

struct vma *vma_new(struct mm *mm, const struct vma *model, uint64_t start, uint64_t end, uint64_t offset)
{
	struct vma *vma = mm->vma_count < MM_MAX_MAPPINGS ? kalloc_buffer(sizeof(*vma)) : NULL;
	if (!vma)
		return NULL;
	*vma = (struct vma){ .node.key = start,
			     .end = end,
			     .offset = offset,
			     .prot = model->prot,
			     .flags = model->flags,
			     .file = file_ref(model->file),
			     .pages = pageset_ref(model->pages),
			     .host = hostfile_ref(model->host),
			     .label = model->label,
			     .mm = mm,
			     .user.revoke = revoke_pages };
	if (vma->pages)
		vma->pages->writable_mappings += may_write_pages(vma);
	return vma;
}

static void account(const struct vma *vma, bool add)
{
	struct mm *mm = vma->mm;
	uint64_t change = add ? vma_length(vma) : -vma_length(vma);
	mm->mapped += change;
	mm->peak_mapped = max(mm->peak_mapped, mm->mapped);
	if (counts_as_data(vma->prot, vma->flags))
		mm->data += change;
}

void vma_insert(struct vma *vma)
{
	tree_insert(&vma->mm->vmas, &vma->node, vma_start(vma));
	vma->mm->vma_count++;
	account(vma, true);
	if (vma->pages)
		list_append(&vma->pages->users, &vma->user.node);
}

void vma_disown(struct vma *vma)
{
	list_remove(&vma->user.node);
	if (vma->pages)
		vma->pages->writable_mappings -= may_write_pages(vma);
	pageset_unref(TAKE(vma->pages));
	file_unref(TAKE(vma->file));
}

void vma_free(struct vma *vma)
{
	if (tree_linked(&vma->node)) {
		account(vma, false);
		vma->mm->vma_count--;
		tree_remove(&vma->mm->vmas, &vma->node);
	}
	list_remove(&vma->fresh_node);
	vma_disown(vma);
	hostfile_unref(vma->host);
	kfree(vma);
}

void vma_set_range(struct vma *vma, uint64_t start, uint64_t end)
{
	account(vma, false);
	vma->offset = vma_offset_of(vma, start);
	vma->node.key = start;
	vma->end = end;
	account(vma, true);
}

void vma_set_prot(struct vma *vma, int prot)
{
	account(vma, false);
	vma->prot = prot;
	account(vma, true);
}

static int split_at(struct mm *mm, uint64_t addr)
{
	struct vma *vma = vma_at(mm, addr);
	if (!vma || vma_start(vma) == addr)
		return 0;
	struct vma *upper = vma_new(mm, vma, addr, vma->end, vma_offset_of(vma, addr));
	if (!upper)
		return -ENOMEM;
	vma_set_range(vma, vma_start(vma), addr);
	upper->innate = vma->innate;
	vma_insert(upper);
	if (list_linked(&vma->fresh_node))
		vma_mark_fresh(upper);
	return 0;
}

int vmas_split(struct mm *mm, uint64_t start, uint64_t end)
{
	return split_at(mm, start) ?: split_at(mm, end);
}

static bool continues(const struct vma *lower, const struct vma *upper)
{
	return lower->end == vma_start(upper) && lower->prot == upper->prot && lower->flags == upper->flags &&
	       lower->file == upper->file && lower->pages == upper->pages && lower->host == upper->host &&
	       lower->label == upper->label &&
	       (vma_is_anonymous(lower) || vma_offset_of(lower, lower->end) == upper->offset);
}

void vmas_join(struct mm *mm, uint64_t start, uint64_t end)
{
	struct vma *vma = vma_from(mm, start ? start - 1 : 0);
	for (struct vma *next; vma && vma->end <= end && (next = vma_next(vma));) {
		if (!continues(vma, next)) {
			vma = next;
			continue;
		}
		uint64_t joined_end = next->end;
		if (list_linked(&next->fresh_node))
			vma_mark_fresh(vma);
		vma->innate |= next->innate;
		vma_free(next);
		vma_set_range(vma, vma_start(vma), joined_end);
	}
}

bool vmas_cover(const struct mm *mm, uint64_t start, uint64_t end)
{
	for (struct vma *vma = vma_at(mm, start); vma && start < end && vma_start(vma) <= start; vma = vma_next(vma))
		start = vma->end;
	return start >= end;
}

static uint64_t guarded_start(const struct vma *vma)
{
	return vma_start(vma) - (vma->flags & VMA_GROWS_DOWN ? min(STACK_GUARD_GAP, vma_start(vma)) : 0);
}

bool range_is_free(const struct mm *mm, uint64_t start, uint64_t end)
{
	const struct vma *vma = vma_from(mm, start);
	return !vma || vma_start(vma) >= end;
}

/* The highest place between the bounds, or 0. */
static uint64_t search_down(const struct mm *mm, uint64_t bottom, uint64_t top, uint64_t length)
{
	for (struct vma *vma = vma_of(tree_at_most(&mm->vmas, top - 1)); top >= bottom + length; vma = vma_prev(vma)) {
		if (!vma || vma->end <= top - length)
			return top - length;
		top = min(top, guarded_start(vma));
	}
	return 0;
}

/* Small gaps would have to be passed again and again, so each class of sizes goes on where it left off. */
static uint64_t search_crowded(struct mm *mm, uint64_t length)
{
	uint64_t *from = &mm->crowded_search_from[min(63 - __builtin_clzll(length >> PAGE_BITS | 1), SIZE_CLASSES - 1)];
	uint64_t found = search_down(mm, GUEST_BOTTOM, *from ?: mm->search_from, length);
	*from = found ? found + length : 0;
	return found;
}

void note_free_range(struct mm *mm, uint64_t end)
{
	end = min(end, mm_layout()->mmap_top);
	mm->search_from = max(mm->search_from, end);
	for (uint64_t *from = mm->crowded_search_from; from < mm->crowded_search_from + SIZE_CLASSES; from++)
		*from = *from ? max(*from, end) : 0;
}

int64_t find_free_range(struct mm *mm, uint64_t hint, uint64_t length, bool low)
{
	if (hint >= GUEST_BOTTOM && range_is_valid(hint, length) && (!low || hint + length <= LOW_END)) {
		const struct vma *above = vma_from(mm, hint);
		if (!above || guarded_start(above) >= hint + length)
			return (int64_t)hint;
	}
	if (low)
		return (int64_t)search_down(mm, LOW_START, LOW_END, length) ?: -ENOMEM;

	/* Skip what is known to be full, so that many mappings do not make each new one slow. */
	for (struct vma *vma; (vma = vma_at(mm, mm->search_from - 1)) && guarded_start(vma) > GUEST_BOTTOM;)
		mm->search_from = guarded_start(vma);
	uint64_t found = mm->vma_count > CROWDED_VMAS ? search_crowded(mm, length)
						      : search_down(mm, GUEST_BOTTOM, mm->search_from, length);
	return (int64_t)(found ?: search_down(mm, GUEST_BOTTOM, GUEST_TOP, length)) ?: -ENOMEM;
}
