/* The virtual machine's physical memory: the memory file, and windows onto the host files that guests map.
 * Both are plugged in a region at a time, when first needed. The sentry's own memory never is. */
#pragma once

#include "platform/base/memfile.h"

/* Where the memory file starts: above the addresses that KVM keeps for devices. */
#define PHYSICAL_FRAMES (4 * GIB)

/* Makes `bytes` of the sentry's address space appear in the machine. */
typedef int physical_plug(uint32_t slot, uint64_t physical, uint64_t bytes, void *host);

/* `bits` is the width of a physical address. -ERANGE if the memory file does not fit. */
MUST_USE int physical_init(unsigned bits, physical_plug *plug);

/* The address of part of a file, or 0. Cuts `*length` to what is consecutive, and holds each of those pages. */
MUST_USE uint64_t physical_hold(int fd, uint64_t offset, uint64_t *length);
/* No TLB may have the page any more. */
void physical_release(uint64_t page);

bool physical_is_file(uint64_t page);
/* Whether the host can supply such a page. */
bool physical_file_has(uint64_t page, bool write);

/* Zeroed frames for the platform itself, or NULL. Free them with frames_unref(). */
MUST_USE void *physical_new(uint32_t frames);
/* A change of mappings has no way to fail, so at the memory limit it draws on a reserve. This fills that up again. */
void physical_refill(void);

static inline uint64_t physical_address(const void *in_frames)
{
	return PHYSICAL_FRAMES + (uint64_t)((const uint8_t *)in_frames - memfile_base);
}

static inline void *physical_bytes(uint64_t in_frames)
{
	return memfile_base + (in_frames - PHYSICAL_FRAMES);
}
