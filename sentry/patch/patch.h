/* The patched text of a host file. It is built once, when the file's call sites have trapped often
 * enough to pay for it, and never changes afterwards. The file owns it. */
#pragma once

#include "platform/base/hostfile.h"
#include "platform/base/pageset.h"
#include "sentry/patch/rewrite.h"

struct patched_text {
	uint32_t traps;
	uint64_t offset; /* of the first page, in the file */
	frame_t first;
	uint32_t page_count; /* 0 until it is built, and if nothing could be patched */
	struct pageset *trampolines; /* no longer than the text */
	struct origin *origins; /* sorted */
	uint32_t origin_count;
};

/* Counts a trap at this position in the file, and may build the patched text. */
void patch_note_trap(struct hostfile *file, uint64_t offset);
/* NULL if the file has none. */
const struct patched_text *patched_text_of(const struct hostfile *file);
/* Where a guest is that stopped at `position`, both counted from the text's first page. */
uint64_t patch_original_position(const struct patched_text *text, uint64_t position);
