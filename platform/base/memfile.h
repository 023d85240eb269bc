/* The memory file: one memfd that holds every guest page and every changed file's data.
 * A frame is a page of it, with a reference count. Frames in use are charged. */
#pragma once

#include "platform/base/base.h"

/* Frame 0 is never handed out, so it means "none". */
typedef uint32_t frame_t;

extern int memfile_fd;
extern uint8_t *memfile_base;

/* Sized from the charge limit, so set that first. */
MUST_USE int memfile_init(void);

/* In a restored sandbox, the pages of its image follow as frames. Those can only be read, always count as shared,
 * and cost nothing, since they lie in the host's cache. Call this before memfile_init(); it takes `fd`. */
void memfile_use_image(int fd, uint64_t bytes);
extern frame_t first_image_frame;
extern int image_fd;
/* Above every frame of either kind. */
frame_t memfile_frame_limit(void);

static inline bool frame_is_in_image(frame_t frame)
{
	return frame >= first_image_frame;
}

/* A copy of a frame of the image, for which the caller has been charged already; 0 if the file is full. */
MUST_USE frame_t frame_copy_prepaid(frame_t frame);

/* Consecutive frames, each with one reference: at least one and at most `*count`, which is set to
 * how many. Returns the first, or 0 at the limit. Without `zero` they hold stale guest data. */
MUST_USE frame_t frames_new(uint32_t *count, bool zero);
void frames_ref(frame_t first, uint32_t count);
void frames_unref(frame_t first, uint32_t count);
uint32_t frame_refs(frame_t frame);
bool frame_is_zero(frame_t frame);

static inline uint8_t *frame_bytes(frame_t frame)
{
	return memfile_base + ((uint64_t)frame << PAGE_BITS);
}

static inline frame_t frame_of(const void *bytes)
{
	return (frame_t)(((const uint8_t *)bytes - memfile_base) >> PAGE_BITS);
}

/* Exactly `count` consecutive frames, zeroed, or 0. For the platform's few small structures. */
MUST_USE frame_t frames_new_exact(uint32_t count);

/* Frame numbers fit in this many bits. */
#define FRAME_BITS 28
