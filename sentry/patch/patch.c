/* Decides when to patch a file, and keeps the result. */
#include "sentry/patch/patch.h"

#include <stdlib.h>

#include "platform/base/alloc.h"
#include "platform/base/log.h"
#include "platform/platform.h"
#include "sentry/patch/functions.h"

/* So many traps cost about what patching the C library does. */
#define HOT_TRAPS 1500
/* Of a larger segment, only this much around the hot site is patched. */
#define TEXT_MAX (2 * MIB)
#define TRAMPOLINES_MAX (64 * KIB)
#define ORIGINS_MAX 8192
/* Bounds the work on a crafted file whose functions overlap. */
#define PASSES_MAX 4
#define HEADROOM_SHARE 8

struct job {
	struct function_sink sink;
	struct rewrite rewrite;
	uint64_t offset, hot_offset, budget;
};

static void found_function(struct function_sink *sink, uint64_t offset, uint64_t length)
{
	struct job *job = container_of(sink, struct job, sink);
	uint64_t start = offset - job->offset;
	sink->satisfied |= job->hot_offset - offset < length;
	if (start >= job->rewrite.length || length > job->rewrite.length - start || length > job->budget)
		return;
	job->budget -= length;
	rewrite_function(&job->rewrite, (uint32_t)start, (uint32_t)length);
}

static int compare_origins(const void *a, const void *b)
{
	uint32_t left = ((const struct origin *)a)->moved, right = ((const struct origin *)b)->moved;
	return (left > right) - (left < right);
}

static bool keep_results(struct patched_text *text, const struct rewrite *rewrite)
{
	struct iter bytes = iter_of_buffer(rewrite->trampolines, rewrite->trampolines_length);
	text->trampolines = pageset_new(NULL);
	text->origins = kalloc_array(rewrite->origin_count, sizeof(*text->origins));
	if (!text->trampolines || !text->origins ||
	    pageset_write(text->trampolines, 0, &bytes) != (int64_t)rewrite->trampolines_length)
		return false;
	text->origin_count = rewrite->origin_count;
	memcpy(text->origins, rewrite->origins, text->origin_count * sizeof(*text->origins));
	qsort(text->origins, text->origin_count, sizeof(*text->origins), compare_origins);
	return true;
}

static bool rewrite_pages(struct patched_text *text, struct hostfile *file, uint64_t hot_offset, uint32_t length)
{
	uint32_t capacity = min(length, (uint32_t)TRAMPOLINES_MAX);
	AUTO_FREE uint8_t *trampolines = kalloc_buffer(capacity);
	AUTO_FREE struct origin *origins = kalloc_buffer(ORIGINS_MAX * sizeof(*origins));
	struct job job = { .sink.found = found_function,
			   .rewrite = { .code = frame_bytes(text->first),
					.length = length,
					.trampolines = trampolines,
					.trampolines_capacity = capacity,
					.origins = origins,
					.origin_capacity = ORIGINS_MAX },
			   .offset = text->offset,
			   .hot_offset = hot_offset,
			   .budget = (uint64_t)PASSES_MAX * length };
	job.rewrite.call_jump.pos = platform_call_jump(&job.rewrite.call_jump.left);
	if (!trampolines || !origins || !job.rewrite.call_jump.pos ||
	    !read_file_part(file, text->offset, job.rewrite.code, min(length, file->size - text->offset)))
		return false;
	list_functions(file, hot_offset, &job.sink);
	return job.rewrite.changed && keep_results(text, &job.rewrite);
}

static void build(struct patched_text *text, struct hostfile *file, uint64_t hot_offset)
{
	struct span segment;
	if (!find_code_segment(file, hot_offset, &segment))
		return;
	uint64_t start = page_down(segment.addr), end = page_up(min(segment.addr + segment.length, file->size));
	if (end - start > TEXT_MAX) {
		start = max(start, page_down(hot_offset - min(hot_offset, TEXT_MAX / 2)));
		end = min(end, start + TEXT_MAX);
	}
	if (start >= end || end - start > charge_headroom() / HEADROOM_SHARE)
		return;
	uint32_t page_count = (uint32_t)((end - start) >> PAGE_BITS);
	text->offset = start;
	text->first = frames_new_exact(page_count);
	if (!text->first)
		return;
	if (rewrite_pages(text, file, hot_offset, (uint32_t)(end - start)))
		text->page_count = page_count;
	else
		frames_unref(text->first, page_count);
	log_debug("patched %u pages of a hot file", text->page_count);
}

static void free_text(void *derived)
{
	struct patched_text *text = derived;
	frames_unref(text->first, text->page_count);
	pageset_unref(text->trampolines);
	kfree(text->origins);
	kfree(text);
}

void patch_note_trap(struct hostfile *file, uint64_t offset)
{
	if (!file->stable || offset >= file->size)
		return;
	if (!file->derived) {
		file->derived = kalloc(sizeof(struct patched_text));
		file->free_derived = free_text;
	}
	struct patched_text *text = file->derived;
	if (text && text->traps < HOT_TRAPS && ++text->traps == HOT_TRAPS)
		build(text, file, offset);
}

const struct patched_text *patched_text_of(const struct hostfile *file)
{
	const struct patched_text *text = file->derived;
	return text && text->page_count ? text : NULL;
}

uint64_t patch_original_position(const struct patched_text *text, uint64_t position)
{
	struct origin key = { .moved = (uint32_t)position };
	const struct origin *origin = bsearch(&key, text->origins, text->origin_count, sizeof(key), compare_origins);
	return origin && position <= UINT32_MAX ? origin->original : position;
}
