/* Frames keep their order, from PHYSICAL_FRAMES up. The regions for host files come from the top down. Each of those
 * is a reservation in the sentry's address space, into which windows are mapped, so only a new region needs KVM. */
#include "platform/kvm/physical.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include "platform/base/alloc.h"
#include "platform/base/host.h"
#include "platform/base/ref.h"
#include "platform/base/tree.h"

#define REGION_BYTES (128 * MIB)
#define WINDOW_BITS 22
#define WINDOW_BYTES ((uint64_t)1 << WINDOW_BITS)
#define WINDOWS_PER_REGION (REGION_BYTES / WINDOW_BYTES)
/* Half of the mappings that the host allows a process. */
#define FILE_REGIONS_MAX (32768 / WINDOWS_PER_REGION)
#define FRAME_REGIONS_MAX ((PAGE_BYTES << FRAME_BITS) / REGION_BYTES)
/* Keeps the number of a region below KVM's limit on slots. */
#define ADDRESS_BITS_MAX 41
#define OFFSET_BITS 63

/* For each page of a region, KVM has a nested page table entry, and at worst a reverse map and a tracking count. */
#define REGION_COST (REGION_BYTES / PAGE_BYTES * (8 + 8 + 2))
/* The sentry's own page tables for it, and its mapping. */
#define WINDOW_COST (WINDOW_BYTES / PAGE_BYTES * 8 + KIB)
#define RESERVE_BYTES (REGION_COST + 192 * KIB)

#define POPULATE_READ 22 /* for madvise, since Linux 5.14 */
#define POPULATE_WRITE 23

struct window {
	struct tree_node node; /* keyed by descriptor and offset */
	struct window *next_unused;
	uint8_t *host;
	uint64_t physical;
	uint64_t pages_held;
};

static physical_plug *plug;
static uint64_t memfile_bytes, top, files_bottom, reserve;
static bool frames_plugged[FRAME_REGIONS_MAX];
static struct window *file_regions[FILE_REGIONS_MAX], *unused_windows;
static struct tree windows;

int physical_init(unsigned bits, physical_plug *plug_region)
{
	struct stat status = { 0 };
	int err = (int)host_fstat(memfile_fd, &status);
	plug = plug_region;
	memfile_bytes = (uint64_t)status.st_size;
	files_bottom = top = (uint64_t)1 << min(bits, (unsigned)ADDRESS_BITS_MAX);
	physical_refill();
	return err ?: PHYSICAL_FRAMES + memfile_bytes + 2 * REGION_BYTES <= top ? 0 : -ERANGE;
}

void physical_refill(void)
{
	uint64_t part = likely(reserve == RESERVE_BYTES) ? 0 : min(RESERVE_BYTES - reserve, charge_headroom());
	if (part && charge(part))
		reserve += part;
}

static void make_room(uint64_t bytes)
{
	uint64_t part = min(bytes - min(bytes, charge_headroom()), reserve);
	reserve -= part;
	uncharge(part);
}

static bool plug_region(uint64_t physical, uint64_t bytes, void *host)
{
	make_room(REGION_COST);
	if (!charge(REGION_COST))
		return false;
	if (plug((uint32_t)(physical / REGION_BYTES), physical, bytes, host) == 0)
		return true;
	uncharge(REGION_COST);
	return false;
}

static bool plug_frames(uint64_t offset)
{
	uint64_t start = align_down(offset, REGION_BYTES);
	bool *plugged = &frames_plugged[offset / REGION_BYTES];
	if (unlikely(!*plugged))
		*plugged = plug_region(PHYSICAL_FRAMES + start, min(REGION_BYTES, memfile_bytes - start),
				       memfile_base + start);
	return *plugged;
}

void *physical_new(uint32_t frames)
{
	make_room(frames * PAGE_BYTES);
	frame_t first = frames_new_exact(frames);
	if (!first)
		return NULL;
	if (plug_frames(first * PAGE_BYTES) && plug_frames((first + frames - 1) * PAGE_BYTES))
		return frame_bytes(first);
	frames_unref(first, frames);
	return NULL;
}

static int64_t reserve_addresses(void *at, uint64_t bytes)
{
	return host_call(mmap, at, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (at ? MAP_FIXED : 0),
			 -1, 0);
}

static void keep_unused(struct window *window)
{
	window->next_unused = unused_windows;
	unused_windows = window;
}

static bool add_file_region(void)
{
	uint64_t number = (top - files_bottom) / REGION_BYTES, physical = files_bottom - REGION_BYTES;
	if (number == FILE_REGIONS_MAX || physical < PHYSICAL_FRAMES + memfile_bytes)
		return false;
	make_room(PAGE_BYTES);
	struct window *region = kalloc_array(WINDOWS_PER_REGION, sizeof(*region));
	int64_t host = region ? reserve_addresses(NULL, REGION_BYTES) : -ENOMEM;
	if (host < 0 || !plug_region(physical, REGION_BYTES, (void *)host)) {
		if (host >= 0)
			host_call(munmap, host, REGION_BYTES);
		kfree(region);
		return false;
	}
	for (uint64_t i = 0; i < WINDOWS_PER_REGION; i++) {
		region[i].host = (uint8_t *)host + i * WINDOW_BYTES;
		region[i].physical = physical + i * WINDOW_BYTES;
		keep_unused(&region[i]);
	}
	file_regions[number] = region;
	files_bottom = physical;
	return true;
}

/* With as much access as the descriptor gives. What a guest may do is in its page tables. */
static bool map_window(const struct window *window, int fd, uint64_t offset)
{
	const int flags = MAP_SHARED | MAP_FIXED;
	if (host_call(mmap, window->host, WINDOW_BYTES, PROT_READ | PROT_WRITE, flags, fd, offset) >= 0 ||
	    host_call(mmap, window->host, WINDOW_BYTES, PROT_READ, flags, fd, offset) >= 0)
		return true;
	/* A failed attempt may leave a hole, which the sentry's own memory must not fill. */
	reserve_addresses(window->host, WINDOW_BYTES);
	return false;
}

static struct window *window_for(int fd, uint64_t offset)
{
	uint64_t key = (uint64_t)fd << (OFFSET_BITS - WINDOW_BITS) | offset >> WINDOW_BITS;
	struct window *window = tree_entry(tree_find(&windows, key), struct window, node);
	if (offset >> OFFSET_BITS)
		return NULL;
	if (window || (!unused_windows && !add_file_region()))
		return window;
	make_room(WINDOW_COST);
	if (!charge(WINDOW_COST))
		return NULL;
	window = unused_windows;
	if (!map_window(window, fd, align_down(offset, WINDOW_BYTES))) {
		uncharge(WINDOW_COST);
		return NULL;
	}
	unused_windows = window->next_unused;
	tree_insert(&windows, &window->node, key);
	return window;
}

uint64_t physical_hold(int fd, uint64_t offset, uint64_t *length)
{
	if (fd == memfile_fd) {
		*length = min(*length, REGION_BYTES - offset % REGION_BYTES);
		return plug_frames(offset) ? PHYSICAL_FRAMES + offset : 0;
	}
	struct window *window = window_for(fd, offset);
	if (!window)
		return 0;
	*length = min(*length, WINDOW_BYTES - offset % WINDOW_BYTES);
	ASSERT(!__builtin_add_overflow(window->pages_held, *length >> PAGE_BITS, &window->pages_held));
	return window->physical + offset % WINDOW_BYTES;
}

bool physical_is_file(uint64_t page)
{
	return page >= files_bottom;
}

static struct window *window_at(uint64_t page)
{
	return &file_regions[(top - 1 - page) / REGION_BYTES][page % REGION_BYTES / WINDOW_BYTES];
}

/* A window goes with its last page, since the descriptor may then be closed and its number used again. */
void physical_release(uint64_t page)
{
	struct window *window = physical_is_file(page) ? window_at(page) : NULL;
	if (!window || COUNT_DOWN(window->pages_held))
		return;
	tree_remove(&windows, &window->node);
	reserve_addresses(window->host, WINDOW_BYTES);
	uncharge(WINDOW_COST);
	keep_unused(window);
}

bool physical_file_has(uint64_t page, bool write)
{
	return host_call(madvise, window_at(page)->host + page % WINDOW_BYTES, PAGE_BYTES,
			 write ? POPULATE_WRITE : POPULATE_READ) != -EFAULT;
}
