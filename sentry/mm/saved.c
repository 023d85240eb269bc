/* The saved form of an address space: its mappings, and the pages that are its own. Patched text is left out,
 * since a restored space can patch again. */
#include <string.h>

#include "platform/base/saved/engine.h"
#include "sentry/mm/internal.h"
#include "sentry/patch/patch.h"
#include "sentry/saved.h"
#include "sentry/vdso.h"

static const char *const labels[] = { "[stack]", "[vvar]", "[vdso]", heap_label };

static const struct {
	const char *name;
	uint32_t flag;
} flag_names[] = {
	{ "shared", VMA_SHARED },
	{ "grows-down", VMA_GROWS_DOWN },
	{ "never-writable", VMA_NEVER_WRITABLE },
	{ "never-executable", VMA_NEVER_EXECUTABLE },
	{ "not-inherited", VMA_NOT_INHERITED },
	{ "wiped-on-fork", VMA_WIPED_ON_FORK },
	{ "not-dumped", VMA_NOT_DUMPED },
	{ "locked", VMA_LOCKED },
	{ "sealed", VMA_SEALED },
};

static const struct saved_member mm_members[] = {
	SAVED_NUMBER("id", struct mm, id),
	SAVED_NUMBER("code-start", struct mm, image.code_start),
	SAVED_NUMBER("code-end", struct mm, image.code_end),
	SAVED_NUMBER("data-start", struct mm, image.data_start),
	SAVED_NUMBER("data-end", struct mm, image.data_end),
	SAVED_BOUNDED("brk-start", struct mm, image.brk_start, GUEST_TOP),
	SAVED_NUMBER("stack-start", struct mm, image.stack_start),
	SAVED_NUMBER("arguments-start", struct mm, image.arg_start),
	SAVED_NUMBER("arguments-end", struct mm, image.arg_end),
	SAVED_NUMBER("environment-start", struct mm, image.env_start),
	SAVED_NUMBER("environment-end", struct mm, image.env_end),
	SAVED_BYTES("auxv", struct mm, image.auxv),
	SAVED_NUMBER("dumpable", struct mm, image.dumpable),
	SAVED_BOUNDED("brk", struct mm, brk, GUEST_TOP),
	SAVED_NUMBER("peak-mapped", struct mm, peak_mapped),
	SAVED_NUMBER("peak-pages", struct mm, peak_frames),
	SAVED_NUMBER("lock-future", struct mm, lock_future),
	SAVED_NUMBER("never-patch", struct mm, never_patch),
	SAVED_NUMBER("barriers", struct mm, barriers),
	{ 0 },
};

/* Whether the mapping would come by the same bytes without this frame. */
static bool goes_without_saying(const struct vma *vma, uint64_t addr, frame_t frame)
{
	if (vma->pages)
		return frame == pageset_frame(vma->pages, vma_offset_of(vma, addr) >> PAGE_BITS);
	if (!vma->host)
		return frame_is_zero(frame);
	const struct patched_text *text = patched_text_of(vma->host);
	return text && frame - text->first < text->page_count;
}

static void save_own_pages(struct vma *vma)
{
	struct page_run run = { 0 };
	for_each_pte_span(vma->mm, span, vma_start(vma), vma->end) {
		for (uint32_t i = 0; i < span.count; i++) {
			frame_t frame = span.ptes[i] & PTE_FRAME;
			uint64_t addr = span.start + PAGES(i);
			if (frame && !goes_without_saying(vma, addr, frame))
				save_page(&run, (addr - vma_start(vma)) >> PAGE_BITS, frame);
		}
	}
	save_pages_end(&run);
}

static void save_vma(struct vma *vma)
{
	save_begin("mapping");
	save_uint("start", vma_start(vma));
	save_uint("end", vma->end);
	save_uint("offset", vma_is_anonymous(vma) ? 0 : vma->offset);
	save_uint("protection", (uint64_t)vma->prot);
	for (size_t i = 0; i < ARRAY_SIZE(flag_names); i++)
		if (vma->flags & flag_names[i].flag)
			save_uint(flag_names[i].name, true);
	save_string("label", vma->label);
	save_file_link("file", vma->file);
	if (vma->host)
		save_uint("of-host", true);
	else if (vma->pages == vdso_pages() && vma->pages && vma->offset == 0 && vma_length(vma) == PAGE_BYTES)
		save_uint("of-clock", true);
	else
		save_link("contents", &saved_pageset, vma->pages);
	if (!(vma->flags & VMA_SHARED))
		save_own_pages(vma);
	save_end();
}

static void save_mm(void *object)
{
	struct mm *mm = object;
	save_members(mm_members, mm);
	save_file("program", mm->image.exe);
	for_each_vma(mm, vma, 0, GUEST_TOP)
		if (!vma_is_trampolines(vma))
			save_vma(vma);
}

static void *create_mm(const struct record *record)
{
	struct mm *mm;
	int err = mm_new(load_object(record, "program", "file"), &mm);
	if (err < 0 && err != -ETXTBSY)
		load_fail("cannot make an address space: %s", strerrordesc_np(-err));
	load_must(err);
	load_members(record, mm_members, mm);
	return mm;
}

/* The caller owns the references in the result. */
static struct map_source load_backing(const struct record *group, struct vma *model)
{
	struct map_source source = { 0 };
	bool shared = model->flags & VMA_SHARED, shared_write = shared && (model->prot & PROT_WRITE);
	if (load_uint(group, "of-host", true)) {
		LOAD_CHECK(model->file && model->file->ops && model->file->ops->map);
		load_must(model->file->ops->map(model->file, shared_write, &source));
		source.never_writable |= !(model->file->mode & FILE_WRITABLE);
	} else if (load_uint(group, "of-clock", true)) {
		source = (struct map_source){ pageset_ref(vdso_pages()), .never_writable = true };
	} else {
		source.pages = pageset_ref(load_optional(group, "contents", "pageset"));
	}
	if (shared && source.never_writable)
		model->flags |= VMA_NEVER_WRITABLE;
	LOAD_CHECK(!shared || source.pages || source.host);
	LOAD_CHECK(!shared_write || !(model->flags & VMA_NEVER_WRITABLE));
	LOAD_CHECK(!(model->flags & VMA_GROWS_DOWN) || (!source.pages && !source.host));
	model->pages = source.pages;
	model->host = source.host;
	return source;
}

static void load_own_pages(const struct record *group, struct vma *vma)
{
	struct page_run run = { 0 };
	load_each(group, "pages", pages) {
		LOAD_CHECK(!(vma->flags & VMA_SHARED));
		frame_t first = load_pages(pages, vma_length(vma) >> PAGE_BITS, &run);
		uint64_t start = vma_start(vma) + PAGES(run.at), end = start + PAGES(run.count);
		load_must(ptes_reserve(vma->mm, start, end));
		for_each_pte_span(vma->mm, span, start, end)
			ptes_fill(vma->mm, span.ptes, (first + (frame_t)((span.start - start) >> PAGE_BITS)) | PTE_COW,
				  span.count);
	}
}

static void load_vma(const struct record *group, struct mm *mm)
{
	uint64_t start = load_uint(group, "start", GUEST_TOP), end = load_uint(group, "end", GUEST_TOP);
	uint64_t offset = load_uint(group, "offset", INT64_MAX);
	LOAD_CHECK(start >= GUEST_BOTTOM && start < end && (start | end | offset) % PAGE_BYTES == 0);
	LOAD_CHECK(range_is_free(mm, start, end));
	struct vma model = { .prot = (int)load_uint(group, "protection", PROT_ALL),
			     .file = load_optional(group, "file", "file") };
	for (size_t i = 0; i < ARRAY_SIZE(flag_names); i++)
		model.flags |= load_uint(group, flag_names[i].name, true) ? flag_names[i].flag : 0;
	const char *label = load_string(group, "label", PAGE_BYTES);
	for (size_t i = 0; label && i < ARRAY_SIZE(labels); i++)
		if (strcmp(label, labels[i]) == 0)
			model.label = labels[i];

	struct map_source source = load_backing(group, &model);
	struct vma *vma = load_allocated(vma_new(mm, &model, start, end, offset));
	pageset_unref(source.pages);
	hostfile_unref(source.host);
	vma_insert(vma);
	vma_mark_fresh(vma);
	load_own_pages(group, vma);
}

static void link_mm(const struct record *record, void *mm)
{
	load_each(record, "mapping", group)
		load_vma(group, mm);
}

static void release_mm(void *mm)
{
	mm_unref(mm);
}

SAVED_TYPE(saved_mm, .name = "address-space", .save = save_mm, .create = create_mm, .link = link_mm,
	   .release = release_mm);

static const struct saved_member layout_members[] = {
	SAVED_BOUNDED("stack-top", struct mm_layout, stack_top, GUEST_TOP),
	SAVED_BOUNDED("mmap-top", struct mm_layout, mmap_top, GUEST_TOP),
	SAVED_BOUNDED("pie-base", struct mm_layout, pie_base, GUEST_TOP),
	SAVED_BOUNDED("brk-gap", struct mm_layout, brk_gap, GIB),
	{ 0 },
};

void save_layout(void)
{
	save_members(layout_members, mm_layout());
	save_uint("last-space", last_mm_id);
}

void load_layout(const struct record *record)
{
	struct mm_layout layout;
	load_members(record, layout_members, &layout);
	LOAD_CHECK((layout.stack_top | layout.mmap_top | layout.pie_base | layout.brk_gap) % PAGE_BYTES == 0);
	LOAD_CHECK(layout.pie_base > GIB && layout.mmap_top > layout.pie_base && layout.stack_top > layout.mmap_top);
	mm_set_layout(&layout);
	last_mm_id = load_uint(record, "last-space", INT64_MAX);
}
