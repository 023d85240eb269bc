/* A sparse array of bytes in frames: the data of a tmp file, a memfd or a shared anonymous mapping.
 * Address spaces map the same frames, so reads, writes and mappings always agree. Nothing sleeps. */
#pragma once

#include "platform/base/iter.h"
#include "platform/base/list.h"
#include "platform/base/ref.h"
#include "platform/base/tree.h"

/* Space that several pagesets share, such as the sandbox's disk limit. It must outlive them. */
struct page_quota {
	uint64_t limit, used; /* in pages */
};

/* One mapping of a pageset. `revoke` must forget the pages from `first` up to `end`. */
struct pageset_user {
	struct list node;
	void (*revoke)(struct pageset_user *user, uint64_t first, uint64_t end);
};

struct pageset {
	struct ref ref;
	uint64_t size; /* in bytes; change it with pageset_resize() */
	uint64_t pages; /* frames held */
	bool has_image_pages;
	uint32_t writable_mappings; /* shared mappings that are or may become writable */
	struct page_quota *quota;
	struct list users;
	struct tree leaves;
};

/* `quota` may be NULL. */
MUST_USE struct pageset *pageset_new(struct page_quota *quota);
struct pageset *pageset_ref(struct pageset *set);
void pageset_unref(struct pageset *set);
DEFINE_AUTO(pageset, pageset_unref)

/* Stops at the size. Holes read as zeroes. */
MUST_USE int64_t pageset_read(struct pageset *set, uint64_t offset, struct iter *to);
/* Grows the size. -ENOSPC at the quota or the memory limit. The end must not pass INT64_MAX. */
MUST_USE int64_t pageset_write(struct pageset *set, uint64_t offset, struct iter *from);
void pageset_resize(struct pageset *set, uint64_t size);
/* Neither of these two changes the size. */
void pageset_punch(struct pageset *set, uint64_t offset, uint64_t length);
MUST_USE int pageset_allocate(struct pageset *set, uint64_t offset, uint64_t length);
/* The next data or hole at or after `offset`, as lseek() finds it, or -ENXIO. */
MUST_USE int64_t pageset_seek(const struct pageset *set, uint64_t offset, bool data);

/* The frame of a page, borrowed, or 0 for a hole. */
frame_t pageset_frame(const struct pageset *set, uint64_t page);
/* Moves `*page` on to the next one that has a frame. False if there is none. */
bool pageset_find_frame(const struct pageset *set, uint64_t *page);

/* For a restored set. Pages of the image are charged as any other, so their first change cannot fail for that. */
MUST_USE int pageset_add_image_pages(struct pageset *set, uint64_t page, frame_t first, uint32_t count);
void pageset_set_quota(struct pageset *set, struct page_quota *quota);
/* Gives the range's pages of the image frames that can be written. */
MUST_USE int pageset_make_writable(struct pageset *set, uint64_t offset, uint64_t length);
