/* Allocates runs of frames. Long runs matter, since each run costs a guest one host mapping.
 * A freed run stays warm: the host keeps its pages, and zeroing one is several times cheaper than
 * a fresh page. Past a bound, warm runs are given back and become cold. */
#include "platform/base/memfile.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#include "platform/base/alloc.h"
#include "platform/base/events.h"
#include "platform/base/host.h"
#include "platform/base/stats.h"

#define WARM_MAX_BYTES (256 * MIB)
/* Beyond these, warm frames that nobody needed for this long go back to the host. */
#define WARM_IDLE_FRAMES 256
#define COOLING_TIME (2 * SECOND)
/* A request takes a shorter warm run rather than a cold one, if it is at least this long. */
#define USEFUL_RUN 16
/* Room beyond the limit, so that a short exact run can be found however scattered the rest is. */
#define SPARE_FRAMES 65536

struct pool {
	frame_t by_size[FRAME_BITS + 1]; /* lists of runs, by the highest bit of their length */
	uint32_t sizes; /* which lists are not empty */
	uint32_t frames;
};

struct frame {
	uint32_t refs;
	/* On the first and last frame of a free run. */
	uint32_t length : 31, warm : 1;
	/* On the first. */
	frame_t next, prev;
};

int memfile_fd = -1;
uint8_t *memfile_base;
frame_t first_image_frame;
int image_fd = -1;
static uint64_t image_bytes;

static struct frame *frames;
static uint32_t frame_count, warm_max;
static uint32_t warm_unused; /* the fewest warm frames since cooling last started */
static struct pool warm, cold;

static int size_class(uint32_t length)
{
	return 31 - __builtin_clz(length);
}

static void pool_add(struct pool *pool, frame_t first, uint32_t length)
{
	int class = size_class(length);
	frames[first + length - 1] = (struct frame){ .length = length, .warm = pool == &warm };
	frames[first] = (struct frame){ .length = length, .warm = pool == &warm, .next = pool->by_size[class] };
	frames[pool->by_size[class]].prev = first;
	pool->by_size[class] = first;
	pool->sizes |= 1U << class;
	pool->frames += length;
}

static uint32_t pool_remove(struct pool *pool, frame_t first)
{
	struct frame run = frames[first];
	int class = size_class(run.length);
	frames[run.next].prev = run.prev;
	if (run.prev)
		frames[run.prev].next = run.next;
	else
		pool->by_size[class] = run.next;
	if (!pool->by_size[class])
		pool->sizes &= ~(1U << class);
	pool->frames -= run.length;
	return run.length;
}

static bool in_pool(const struct pool *pool, frame_t edge)
{
	return frames[edge].refs == 0 && frames[edge].warm == (pool == &warm);
}

/* The frames at both ends of the file are never free, so a run always has two neighbours. */
static void pool_merge(struct pool *pool, frame_t first, uint32_t length)
{
	if (in_pool(pool, first + length))
		length += pool_remove(pool, first + length);
	if (in_pool(pool, first - 1)) {
		first -= frames[first - 1].length;
		length += pool_remove(pool, first);
	}
	pool_add(pool, first, length);
}

/* A run of `wanted` frames, or else the longest if it has `least`. */
static frame_t pool_find(const struct pool *pool, uint32_t wanted, uint32_t least)
{
	int class = size_class(wanted);
	if (pool->by_size[class] && frames[pool->by_size[class]].length >= wanted)
		return pool->by_size[class];
	uint32_t longer = pool->sizes >> class >> 1;
	if (longer)
		return pool->by_size[class + 1 + __builtin_ctz(longer)];
	frame_t longest = pool->sizes ? pool->by_size[size_class(pool->sizes)] : 0;
	return longest && frames[longest].length >= least ? longest : 0;
}

static uint32_t pool_take(struct pool *pool, frame_t first, uint32_t wanted)
{
	uint32_t length = pool_remove(pool, first);
	if (length > wanted)
		pool_add(pool, first + wanted, length - wanted);
	return min(length, wanted);
}

static uint64_t headroom(void)
{
	return charge_headroom() >> PAGE_BITS;
}

static void cool_down_to(uint32_t bound)
{
	while (warm.frames > bound) {
		frame_t first = warm.by_size[size_class(warm.sizes)];
		uint32_t length = pool_take(&warm, first, warm.frames - bound);
		int64_t err = host_call(fallocate, memfile_fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
					(uint64_t)first << PAGE_BITS, (uint64_t)length << PAGE_BITS);
		/* Cold frames are handed out as zeroed. */
		if (unlikely(err < 0))
			memset(frame_bytes(first), 0, (uint64_t)length << PAGE_BITS);
		pool_merge(&cold, first, length);
	}
}

static void start_cooling(struct timer *timer)
{
	warm_unused = warm.frames;
	if (warm.frames > WARM_IDLE_FRAMES)
		timer_start(timer, deadline_after(COOLING_TIME));
}

static void cool_unused(struct timer *timer)
{
	cool_down_to(max(warm.frames - min(warm_unused, warm.frames), (uint32_t)WARM_IDLE_FRAMES));
	start_cooling(timer);
}

/* Warm frames are not charged, so they must also fit in what the limit has left. */
static void trim_warm(void)
{
	static struct timer cooling = { .fire = cool_unused };
	uint32_t bound = (uint32_t)min((uint64_t)warm_max, headroom());
	if (unlikely(warm.frames > bound))
		cool_down_to(bound - bound / 4);
	charge_note_idle((uint64_t)warm.frames << PAGE_BITS, trim_warm);
	if (!timer_started(&cooling))
		start_cooling(&cooling);
}

void memfile_use_image(int fd, uint64_t bytes)
{
	image_fd = fd;
	image_bytes = page_down(bytes);
}

frame_t memfile_frame_limit(void)
{
	return first_image_frame + (frame_t)(image_bytes >> PAGE_BITS);
}

int memfile_init(void)
{
	uint64_t limit = charge_limit() >> PAGE_BITS, most = ((uint64_t)1 << FRAME_BITS) - 1;
	if (image_bytes >> PAGE_BITS > most / 2)
		return -EFBIG;
	first_image_frame = frame_count = (uint32_t)min(limit + SPARE_FRAMES, most - (image_bytes >> PAGE_BITS));
	warm_max = (uint32_t)min(limit / 4, WARM_MAX_BYTES >> PAGE_BITS);

	uint64_t bytes = (uint64_t)frame_count << PAGE_BITS;
	memfile_fd = (int)host_call(memfd_create, "kordon-memory", MFD_CLOEXEC);
	int64_t err = memfile_fd < 0 ? memfile_fd : host_call(ftruncate, memfile_fd, bytes);
	if (err < 0)
		return (int)err;
	int64_t base = host_call(mmap, NULL, bytes + image_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, memfile_fd, 0);
	if (base >= 0 && image_bytes &&
	    host_call(mmap, (uint64_t)base + bytes, image_bytes, PROT_READ, MAP_SHARED | MAP_FIXED, image_fd, 0) < 0)
		return -EBADF;
	int64_t table = host_call(mmap, NULL, frame_count * sizeof(*frames), PROT_READ | PROT_WRITE,
				  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (base < 0 || table < 0)
		return -ENOMEM;
	memfile_base = (uint8_t *)base;
	frames = (struct frame *)table;
	frames[0].refs = frames[frame_count - 1].refs = 1;
	pool_add(&cold, 1, frame_count - 2);
	return 0;
}

static frame_t allocate(uint32_t *count, uint32_t least, bool zero)
{
	uint32_t wanted = (uint32_t)max(min((uint64_t)*count, headroom()), (uint64_t)least);
	struct pool *pool = &warm;
	frame_t first = pool_find(pool, wanted, max(least, min(wanted, (uint32_t)USEFUL_RUN)));
	if (!first) {
		pool = &cold;
		first = pool_find(pool, wanted, least);
	}
	if (!first || !charge((uint64_t)min(wanted, (uint32_t)frames[first].length) << PAGE_BITS))
		return 0;

	*count = pool_take(pool, first, wanted);
	warm_unused = min(warm_unused, warm.frames);
	for (uint32_t i = 0; i < *count; i++)
		frames[first + i].refs = 1;
	uint64_t bytes = (uint64_t)*count << PAGE_BITS;
	if (pool == &cold) {
		stats.cold_frames += *count;
		/* One call is cheaper than a fault for each page. */
		host_call(madvise, frame_bytes(first), bytes, MADV_POPULATE_WRITE);
		trim_warm();
	} else if (zero) {
		memset(frame_bytes(first), 0, bytes);
	}
	return first;
}

frame_t frames_new(uint32_t *count, bool zero)
{
	return allocate(count, 1, zero);
}

frame_t frames_new_exact(uint32_t count)
{
	return allocate(&count, count, true);
}

frame_t frame_copy_prepaid(frame_t frame)
{
	struct pool *pool = warm.frames ? &warm : &cold;
	frame_t copy = pool_find(pool, 1, 1);
	if (!copy)
		return 0;
	pool_take(pool, copy, 1);
	warm_unused = min(warm_unused, warm.frames);
	frames[copy].refs = 1;
	memcpy(frame_bytes(copy), frame_bytes(frame), PAGE_BYTES);
	return copy;
}

void frames_ref(frame_t first, uint32_t count)
{
	if (unlikely(frame_is_in_image(first)))
		return;
	for (struct frame *frame = &frames[first]; count--; frame++) {
		ASSERT(frame->refs > 0 && frame->refs < UINT32_MAX);
		frame->refs++;
	}
}

void frames_unref(frame_t first, uint32_t count)
{
	if (unlikely(frame_is_in_image(first)))
		return;
	for (frame_t at = first, end = first + count; at < end;) {
		ASSERT(at && frames[at].refs > 0);
		if (frames[at].refs > 1) {
			frames[at++].refs--;
			continue;
		}
		frame_t start = at;
		while (at < end && frames[at].refs == 1)
			frames[at++].refs = 0;
		uncharge((uint64_t)(at - start) << PAGE_BITS);
		pool_merge(&warm, start, at - start);
	}
	trim_warm();
}

uint32_t frame_refs(frame_t frame)
{
	return unlikely(frame_is_in_image(frame)) ? UINT32_MAX : frames[frame].refs;
}

bool frame_is_zero(frame_t frame)
{
	const uint8_t *bytes = frame_bytes(frame);
	return bytes[0] == 0 && memcmp(bytes, bytes + 1, PAGE_BYTES - 1) == 0;
}
