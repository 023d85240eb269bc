/* Host files that guests map, and host I/O on iterators. */
#include "platform/base/hostfile.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "platform/base/alloc.h"
#include "platform/base/host.h"
#include "platform/base/lock.h"

/* From the host's cache, a transfer of this size takes less time than others could use. */
#define SMALL_TRANSFER (16 * KIB)
/* Bounds the frames that one call pins. */
#define WINDOW_MAX (4 * MIB)
#define BOUNCE_BYTES (16 * KIB)
#define VIEW_STEP MIB
/* What one of the host's page tables covers. */
#define REGION_BITS 21
#define REGIONS_MAX 256

/* The host keeps page tables for each region of a view that has been touched. They are not charged, so once
 * REGIONS_MAX have been, their views are mapped afresh. `recent` spares most regions a second entry. */
static struct hostfile *touched[REGIONS_MAX];
static unsigned touched_count;
static struct region {
	uint64_t file_id, number;
} recent[REGIONS_MAX];

struct hostfile *hostfile_new(int fd, uint64_t size, bool stable)
{
	static uint64_t last_id;
	struct hostfile *file = kalloc(sizeof(*file));
	if (!file) {
		host_close(fd);
		return NULL;
	}
	*file = (struct hostfile){ .fd = fd, .id = ++last_id, .stable = stable, .size = size };
	ref_init(&file->ref);
	return file;
}

struct hostfile *hostfile_ref(struct hostfile *file)
{
	if (file)
		ref_get(&file->ref);
	return file;
}

static void forget_touches(const struct hostfile *file)
{
	for (unsigned i = 0; i < touched_count; i++)
		if (touched[i] == file)
			touched[i] = NULL;
}

static void drop_view(struct hostfile *file)
{
	if (!file->view)
		return;
	host_call(munmap, file->view, file->view_size);
	forget_touches(file);
}

static int64_t map_view(const struct hostfile *file, uint8_t *place, uint64_t size, bool write)
{
	return host_call(mmap, place, size, PROT_READ | (write ? PROT_WRITE : 0), MAP_SHARED | (place ? MAP_FIXED : 0),
			 file->fd, 0);
}

static void renew_views(void)
{
	for (unsigned i = 0; i < touched_count; i++) {
		const struct hostfile *file = touched[i];
		if (file) {
			map_view(file, file->view, file->view_size, file->view_writable);
			forget_touches(file);
		}
	}
	touched_count = 0;
	memset(recent, 0, sizeof(recent));
}

static uint8_t *touch(struct hostfile *file, uint64_t offset)
{
	struct region region = { file->id, (uintptr_t)(file->view + offset) >> REGION_BITS };
	struct region *slot = &recent[(region.file_id + region.number) % REGIONS_MAX];
	if (unlikely(slot->file_id != region.file_id || slot->number != region.number)) {
		if (touched_count == REGIONS_MAX)
			renew_views();
		touched[touched_count++] = file;
		*slot = region;
	}
	return file->view + offset;
}

void hostfile_unref(struct hostfile *file)
{
	if (!file || !ref_put(&file->ref))
		return;
	if (file->derived)
		file->free_derived(file->derived);
	drop_view(file);
	host_close(file->fd);
	kfree(file);
}

uint64_t hostfile_size(struct hostfile *file)
{
	struct stat status = { 0 };
	if (!file->stable && host_fstat(file->fd, &status) == 0)
		file->size = (uint64_t)status.st_size;
	return file->size;
}

uint8_t *hostfile_view(struct hostfile *file, uint64_t offset, bool write)
{
	if (likely(offset < file->view_size && (file->view_writable || !write)))
		return touch(file, offset);
	uint64_t size = align_up(hostfile_size(file), VIEW_STEP);
	write |= file->view_writable;
	int64_t view = offset < size ? map_view(file, NULL, size, write) : -ENXIO;
	if (view < 0)
		return NULL;
	drop_view(file);
	file->view = (uint8_t *)view;
	file->view_size = size;
	file->view_writable = write;
	return touch(file, offset);
}

static int64_t vector_call(int fd, int64_t offset, const struct iovec *vec, int count, bool write)
{
	return write ? host_writev(fd, vec, count, offset) : host_readv(fd, vec, count, offset);
}

static int64_t window_call(int fd, int64_t offset, const struct iter_window *window, bool write)
{
	if (offset >= 0 && window->bytes <= SMALL_TRANSFER)
		return vector_call(fd, offset, window->vec, window->count, write);
	return UNLOCKED(vector_call(fd, offset, window->vec, window->count, write));
}

/* For memory that is not in frames, or is bad. `*asked` is set to the size of the host call. */
static int64_t transfer_bounced(int fd, int64_t offset, struct iter *iter, bool write, size_t *asked)
{
	NOT_ZEROED uint8_t buffer[BOUNCE_BYTES];
	struct iter probe = *iter;
	/* Reading the destination first finds most bad addresses before a stream's bytes are consumed. */
	int64_t length = iter_get(&probe, buffer, sizeof(buffer));
	if (length < 0)
		return length;
	*asked = (size_t)length;
	struct iter_window window = { .vec = { { buffer, *asked } }, .count = 1, .bytes = *asked };
	int64_t done = window_call(fd, offset, &window, write);
	if (done <= 0)
		return done;
	if (!write)
		return iter_put(iter, buffer, (size_t)done);
	iter_skip(iter, (size_t)done);
	return done;
}

static int64_t transfer_once(int fd, int64_t offset, struct iter *iter, bool write, size_t *asked)
{
	struct iter_window window;
	if (!iter_pin(iter, WINDOW_MAX, !write, &window))
		return transfer_bounced(fd, offset, iter, write, asked);
	*asked = window.bytes;
	int64_t done = window_call(fd, offset, &window, write);
	iter_unpin(iter, &window, (size_t)max(done, (int64_t)0));
	return done;
}

static int64_t transfer(int fd, int64_t offset, struct iter *iter, bool write)
{
	int64_t total = 0;
	while (iter->left) {
		size_t asked = 0;
		int64_t done = transfer_once(fd, offset < 0 ? offset : offset + total, iter, write, &asked);
		if (done < 0)
			return total ?: done;
		total += done;
		/* A second read of a stream could wait for bytes that never come. */
		if ((size_t)done < asked || (offset < 0 && !write))
			break;
	}
	return total;
}

int64_t host_read_iter(int fd, int64_t offset, struct iter *to)
{
	return transfer(fd, offset, to, false);
}

int64_t host_write_iter(int fd, int64_t offset, struct iter *from)
{
	return transfer(fd, offset, from, true);
}
