/* An address space's life, and what it reports about itself. */
#include "platform/base/caller.h"
#include "platform/base/events.h"
#include "platform/base/random.h"
#include "platform/base/worker.h"
#include "sentry/mm/internal.h"

#define PIE_BASE ((uint64_t)0x555555554000)
#define STACK_SPREAD (16 * GIB)
#define STACK_ROOM (16 * GIB)
#define MMAP_SPREAD (512 * GIB)
#define PIE_SPREAD (1024 * GIB)
#define BRK_SPREAD (32 * MIB)
/* A new space's mappings go out with its first batch, up to so many changes. */
#define FIRST_BATCH_MAX 200
/* Husks hold memory and keep host files open, so they go once no space has died for this long. */
#define HUSK_IDLE_TIME SECOND
#define WORKER_RETRY_TIME MILLISECOND

/* Taking a space from the guest takes a while, so a worker does it off the dying task's path. */
static struct list dead;
static unsigned being_freed;
static struct waitq freed;

static struct mm_layout layout;
uint64_t last_mm_id;

static uint64_t random_below(uint64_t bound)
{
	return page_down(random_u64() % bound);
}

void mm_set_layout(const struct mm_layout *restored)
{
	layout = *restored;
}

const struct mm_layout *mm_layout(void)
{
	if (!layout.stack_top) {
		layout.stack_top = GUEST_TOP - STACK_GUARD_GAP - random_below(STACK_SPREAD);
		layout.mmap_top = GUEST_TOP - STACK_SPREAD - STACK_ROOM - random_below(MMAP_SPREAD);
		layout.pie_base = PIE_BASE + random_below(PIE_SPREAD);
		layout.brk_gap = random_below(BRK_SPREAD);
	}
	return &layout;
}

int mm_create(const struct mm_image *image, bool forked, struct mm **out)
{
	struct mm *mm = kalloc(sizeof(*mm));
	if (!mm)
		return -ENOMEM;
	int err = file_deny_writes(image->exe);
	if (err < 0) {
		kfree(mm);
		return err;
	}
	ref_init(&mm->ref);
	mm->id = ++last_mm_id;
	mm->image = *image;
	file_ref(mm->image.exe);
	mm->search_from = mm_layout()->mmap_top;
	mm->unborn = true;
	mm->kind = (uint64_t)image->exe->inode | forked;
	mm->husk = husk_take(mm->kind);
	if (mm->husk)
		mm->space = TAKE(mm->husk->space);
	else
		err = space_new(&mm->space);
	if (err < 0) {
		mm_unref(mm);
		return err;
	}
	*out = mm;
	return 0;
}

int mm_new(struct file *exe, struct mm **out)
{
	return mm_create(&(struct mm_image){ .exe = exe }, false, out);
}

/* For a space that the platform no longer has. */
static void free_tables(struct mm *mm)
{
	if (!mm)
		return;
	mm->unborn = mm->never_patch = true;
	mm->committed = mm->queued;
	retired_release_all(mm);
	remove_range(mm, 0, GUEST_TOP);
	uncharge(mm->mappings_cost);
	kfree(mm);
}

static void destroy(struct mm *mm)
{
	if (mm->space)
		space_free(mm->space);
	free_tables(mm->husk);
	free_tables(mm);
}

static void free_husks(void *unused UNUSED)
{
	for (struct mm *husk; (husk = husk_take_oldest());)
		destroy(husk);
}

static void husks_are_idle(struct timer *timer UNUSED)
{
	UNUSED int err = worker_start(free_husks, NULL);
}

static void bury(struct mm *mm)
{
	static struct timer idle = { .fire = husks_are_idle };
	being_freed++;
	if (husk_keep(mm))
		timer_start(&idle, deadline_after(HUSK_IDLE_TIME));
	else
		destroy(mm);
	for (struct mm *husk; memory_is_tight() && (husk = husk_take_oldest());)
		destroy(husk);
	being_freed--;
	waitq_wake(&freed, ANY_EVENT);
}

static void free_dead(void *unused UNUSED)
{
	for (struct mm *mm; (mm = list_first(&dead, struct mm, node));) {
		list_remove(&mm->node);
		bury(mm);
	}
}

/* There may be no room for a worker just when the dead are what fills the memory. The dying task's is soon free. */
static void hand_over_dead(struct timer *retry)
{
	if (!list_empty(&dead) && worker_start(free_dead, NULL) < 0)
		timer_start(retry, deadline_after(WORKER_RETRY_TIME));
}

bool mm_collect(void)
{
	uint64_t before = charge_used();
	bool any = !list_empty(&dead) || being_freed;
	free_dead(NULL);
	free_husks(NULL);
	if (being_freed) {
		UNUSED int err = waitq_wait(&freed, ANY_EVENT, FOREVER);
	}
	return any || charge_used() < before;
}

struct mm *mm_ref(struct mm *mm)
{
	if (mm)
		ref_get(&mm->ref);
	return mm;
}

void mm_unref(struct mm *mm)
{
	if (!mm || !ref_put(&mm->ref))
		return;
	list_remove(&mm->node);
	/* What other processes can observe ends now. */
	for_each_vma(mm, vma, 0, GUEST_TOP)
		list_remove(&vma->user.node);
	for_each_vma(mm, vma, 0, GUEST_TOP)
		vma_disown(vma);
	file_allow_writes(mm->image.exe);
	file_unref(TAKE(mm->image.exe));
	list_append(&dead, &mm->node);
	static struct timer retry = { .fire = hand_over_dead };
	hand_over_dead(&retry);
}

uint64_t mm_id(const struct mm *mm)
{
	return mm->id;
}

struct mm_image *mm_image(struct mm *mm)
{
	return &mm->image;
}

static void give_birth(struct mm *mm)
{
	populate_fresh(mm);
	shadow_withdraw(mm, 0, GUEST_TOP);
	mm->unborn = false;
	if (mm->husk)
		husk_adopt(mm, mm->husk);
	free_tables(TAKE(mm->husk));
	for_each_vma(mm, vma, 0, GUEST_TOP) {
		vma->innate = true;
		if (mm->queued < FIRST_BATCH_MAX && (vma->host || vma_length(vma) <= 2 * LEAF_BYTES))
			shadow_present(vma, vma_start(vma), vma->end, false);
	}
}

bool mm_has_room(const struct mm *mm)
{
	return space_has_room(mm->space);
}

void mm_enter(struct mm *mm, struct context *context)
{
	COUNT_UP(mm->users);
	context_set_space(context, mm->space);
	if (mm->unborn)
		give_birth(mm);
}

void mm_leave(struct mm *mm, struct context *context)
{
	COUNT_DOWN(mm->users);
	context_set_space(context, NULL);
}

uint32_t mm_users(const struct mm *mm)
{
	return mm->users;
}

uint64_t mm_peak_resident(const struct mm *mm)
{
	return PAGES(mm->peak_frames);
}

/* Pages of host files lie in the host's cache, which the sandbox neither holds nor pays for. */
struct mm_usage mm_usage(struct mm *mm)
{
	struct mm_usage usage = { .mapped = mm->mapped,
				  .peak_mapped = mm->peak_mapped,
				  .resident = PAGES(mm->frames),
				  .peak_resident = mm_peak_resident(mm),
				  .data = mm->data,
				  .tables = PAGES(mm->leaf_count) };
	for_each_vma(mm, vma, 0, GUEST_TOP) {
		if (vma->flags & VMA_SHARED)
			usage.shared += PAGES(ptes_count_frames(mm, vma_start(vma), vma->end));
		if (vma->flags & VMA_LOCKED)
			usage.locked += vma_length(vma);
		if (vma->flags & VMA_GROWS_DOWN)
			usage.stack += vma_length(vma);
		if ((vma->prot & (PROT_EXEC | PROT_WRITE)) == PROT_EXEC)
			usage.code += vma_length(vma);
	}
	usage.anonymous = usage.resident - usage.shared;
	return usage;
}

bool mm_next_mapping(struct mm *mm, uint64_t addr, struct mapping_info *info)
{
	const struct vma *vma = vma_from(mm, addr);
	if (!vma)
		return false;
	*info = (struct mapping_info){ .start = vma_start(vma),
				       .end = vma->end,
				       .offset = vma->file ? vma->offset : 0,
				       .resident = PAGES(ptes_count_frames(mm, vma_start(vma), vma->end)),
				       .prot = vma->prot,
				       .shared = (vma->flags & VMA_SHARED) != 0,
				       .locked = (vma->flags & VMA_LOCKED) != 0,
				       .not_dumped = (vma->flags & VMA_NOT_DUMPED) != 0,
				       .file = vma->file,
				       .label = vma->label };
	return true;
}
