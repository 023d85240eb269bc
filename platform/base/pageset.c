/* Pagesets: a tree of small arrays of frames. Bytes past the size are kept zero. */
#include "platform/base/pageset.h"

#include <string.h>

#include "platform/base/alloc.h"

#define LEAF_PAGES 64

struct leaf {
	struct tree_node node; /* keyed by its first page */
	uint32_t count;
	frame_t frames[LEAF_PAGES];
};

static struct leaf *leaf_from(const struct pageset *set, uint64_t page)
{
	return tree_entry(tree_at_least(&set->leaves, align_down(page, LEAF_PAGES)), struct leaf, node);
}

static struct leaf *leaf_of(const struct pageset *set, uint64_t page)
{
	return tree_entry(tree_find(&set->leaves, align_down(page, LEAF_PAGES)), struct leaf, node);
}

static struct leaf *leaf_next(const struct leaf *leaf)
{
	return tree_entry(tree_next(&leaf->node), struct leaf, node);
}

static void leaf_free_if_empty(struct pageset *set, struct leaf *leaf)
{
	if (leaf->count == 0) {
		tree_remove(&set->leaves, &leaf->node);
		kfree(leaf);
	}
}

/* The frame of `page`, and in `*count` how many pages up to that many go on alike: consecutive
 * frames, or holes. The run ends with its leaf. */
static frame_t run_at(const struct pageset *set, uint64_t page, uint64_t *count)
{
	const struct leaf *leaf = leaf_of(set, page);
	uint64_t index = page % LEAF_PAGES, most = min(*count, LEAF_PAGES - index), length = 1;
	if (!leaf) {
		*count = most;
		return 0;
	}
	frame_t first = leaf->frames[index];
	while (length < most && leaf->frames[index + length] == (first ? first + length : 0))
		length++;
	*count = length;
	return first;
}

static uint64_t pages_to_be_had(const struct pageset *set)
{
	uint64_t room = charge_headroom_for_files() >> PAGE_BITS;
	const struct page_quota *quota = set->quota;
	return quota ? min(room, quota->limit - min(quota->used, quota->limit)) : room;
}

static struct leaf *leaf_get(struct pageset *set, uint64_t page)
{
	struct leaf *leaf = leaf_of(set, page);
	if (!leaf && (leaf = kalloc(sizeof(*leaf))))
		tree_insert(&set->leaves, &leaf->node, align_down(page, LEAF_PAGES));
	return leaf;
}

static void enter_frames(struct pageset *set, struct leaf *leaf, uint64_t page, frame_t first, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++)
		leaf->frames[page % LEAF_PAGES + i] = first + i;
	leaf->count += count;
	set->pages += count;
	if (set->quota)
		set->quota->used += count;
}

/* Fills the start of a hole that run_at() found, and cuts `*count` to what it filled. */
static frame_t fill_hole(struct pageset *set, uint64_t page, uint64_t *count, bool zero)
{
	uint32_t length = (uint32_t)min(*count, pages_to_be_had(set));
	struct leaf *leaf = length ? leaf_get(set, page) : NULL;
	if (!leaf)
		return 0;
	frame_t first = frames_new(&length, zero);
	if (!first) {
		leaf_free_if_empty(set, leaf);
		return 0;
	}
	enter_frames(set, leaf, page, first, length);
	*count = length;
	return first;
}

static void drop_pages(struct pageset *set, uint64_t first, uint64_t end)
{
	if (first >= end)
		return;
	list_for_each(&set->users, struct pageset_user, user, node)
		user->revoke(user, first, end);
	for (struct leaf *leaf = leaf_from(set, first), *next; leaf && leaf->node.key < end; leaf = next) {
		uint64_t stop = min(end, leaf->node.key + LEAF_PAGES);
		for (uint64_t page = max(first, leaf->node.key), count; page < stop; page += count) {
			count = stop - page;
			frame_t frame = run_at(set, page, &count);
			if (!frame)
				continue;
			frames_unref(frame, (uint32_t)count);
			if (frame_is_in_image(frame))
				uncharge(count << PAGE_BITS);
			memset(&leaf->frames[page % LEAF_PAGES], 0, count * sizeof(frame_t));
			leaf->count -= (uint32_t)count;
			set->pages -= count;
			if (set->quota)
				set->quota->used -= count;
		}
		next = leaf_next(leaf);
		leaf_free_if_empty(set, leaf);
	}
}

struct pageset *pageset_new(struct page_quota *quota)
{
	struct pageset *set = kalloc(sizeof(*set));
	if (set) {
		ref_init(&set->ref);
		set->quota = quota;
	}
	return set;
}

struct pageset *pageset_ref(struct pageset *set)
{
	if (set)
		ref_get(&set->ref);
	return set;
}

void pageset_unref(struct pageset *set)
{
	if (!set || !ref_put(&set->ref))
		return;
	drop_pages(set, 0, UINT64_MAX);
	kfree(set);
}

frame_t pageset_frame(const struct pageset *set, uint64_t page)
{
	const struct leaf *leaf = leaf_of(set, page);
	return leaf ? leaf->frames[page % LEAF_PAGES] : 0;
}

static uint64_t pages_touched(uint64_t offset, uint64_t length)
{
	return page_up(offset % PAGE_BYTES + length) >> PAGE_BITS;
}

bool pageset_find_frame(const struct pageset *set, uint64_t *page)
{
	for (const struct leaf *leaf = leaf_from(set, *page); leaf; leaf = leaf_next(leaf))
		for (*page = max(*page, leaf->node.key); *page < leaf->node.key + LEAF_PAGES; ++*page)
			if (leaf->frames[*page % LEAF_PAGES])
				return true;
	return false;
}

int pageset_add_image_pages(struct pageset *set, uint64_t page, frame_t first, uint32_t count)
{
	set->has_image_pages = true;
	for (uint32_t done = 0, step; done < count; done += step) {
		step = min(count - done, LEAF_PAGES - (uint32_t)((page + done) % LEAF_PAGES));
		struct leaf *leaf = leaf_get(set, page + done);
		if (!leaf || !charge((uint64_t)step << PAGE_BITS))
			return -ENOMEM;
		enter_frames(set, leaf, page + done, first + done, step);
	}
	return 0;
}

void pageset_set_quota(struct pageset *set, struct page_quota *quota)
{
	if (set->quota)
		set->quota->used -= set->pages;
	set->quota = quota;
	if (quota)
		quota->used += set->pages;
}

int pageset_make_writable(struct pageset *set, uint64_t offset, uint64_t length)
{
	if (likely(!set->has_image_pages) || length == 0)
		return 0;
	uint64_t page = offset >> PAGE_BITS, end = page + pages_touched(offset, length);
	for (bool revoked = false; pageset_find_frame(set, &page) && page < end; page++) {
		frame_t *frame = &leaf_of(set, page)->frames[page % LEAF_PAGES];
		if (!frame_is_in_image(*frame))
			continue;
		if (!revoked)
			list_for_each(&set->users, struct pageset_user, user, node)
				user->revoke(user, page, end);
		revoked = true;
		frame_t copy = frame_copy_prepaid(*frame);
		if (!copy)
			return -ENOSPC;
		*frame = copy;
	}
	return 0;
}

int64_t pageset_read(struct pageset *set, uint64_t offset, struct iter *to)
{
	uint64_t length = offset < set->size ? min(set->size - offset, to->left) : 0, done = 0;
	while (done < length) {
		uint64_t at = offset + done, skip = at % PAGE_BYTES, count = pages_touched(at, length - done);
		frame_t frame = run_at(set, at >> PAGE_BITS, &count);
		uint64_t piece = min((count << PAGE_BITS) - skip, length - done);
		int64_t put = frame ? iter_put(to, frame_bytes(frame) + skip, piece) : iter_put_zeroes(to, piece);
		if (put < 0)
			return done ? (int64_t)done : put;
		done += (uint64_t)put;
	}
	return (int64_t)done;
}

/* Writes into one run of frames. */
static int64_t write_run(struct pageset *set, uint64_t offset, struct iter *from)
{
	uint64_t page = offset >> PAGE_BITS, skip = offset % PAGE_BYTES, count = pages_touched(offset, from->left);
	frame_t frame = run_at(set, page, &count);
	if (frame)
		return iter_get(from, frame_bytes(frame) + skip, (count << PAGE_BITS) - skip);

	/* The source may map these very pages, and must not find stale bytes in them. */
	bool zeroed = !list_empty(&set->users);
	frame = fill_hole(set, page, &count, zeroed);
	if (!frame)
		return -ENOSPC;
	uint8_t *bytes = frame_bytes(frame);
	int64_t got = iter_get(from, bytes + skip, (count << PAGE_BITS) - skip);
	uint64_t end = skip + (uint64_t)max(got, (int64_t)0);
	if (!zeroed) {
		memset(bytes, 0, skip);
		memset(bytes + end, 0, (count << PAGE_BITS) - end);
	}
	return got;
}

int64_t pageset_write(struct pageset *set, uint64_t offset, struct iter *from)
{
	uint64_t done = 0;
	if (pageset_make_writable(set, offset, from->left) < 0)
		return -ENOSPC;
	while (from->left) {
		int64_t written = write_run(set, offset + done, from);
		if (written < 0)
			return done ? (int64_t)done : written;
		done += (uint64_t)written;
		set->size = max(set->size, offset + done);
	}
	return (int64_t)done;
}

/* The range lies within one page. */
static void zero_bytes(struct pageset *set, uint64_t offset, uint64_t end)
{
	bool writable = offset < end && pageset_make_writable(set, offset, end - offset) == 0;
	frame_t frame = writable ? pageset_frame(set, offset >> PAGE_BITS) : 0;
	if (frame)
		memset(frame_bytes(frame) + offset % PAGE_BYTES, 0, end - offset);
}

void pageset_resize(struct pageset *set, uint64_t size)
{
	uint64_t kept = min(size, set->size);
	/* A mapping can write past the end of the last page. */
	zero_bytes(set, kept, page_up(kept));
	if (size <= set->size)
		drop_pages(set, page_up(size) >> PAGE_BITS, UINT64_MAX);
	set->size = size;
}

void pageset_punch(struct pageset *set, uint64_t offset, uint64_t length)
{
	uint64_t end = offset + length;
	zero_bytes(set, offset, min(page_up(offset), end));
	zero_bytes(set, max(page_down(end), offset), end);
	drop_pages(set, page_up(offset) >> PAGE_BITS, end >> PAGE_BITS);
}

int pageset_allocate(struct pageset *set, uint64_t offset, uint64_t length)
{
	uint64_t page = offset >> PAGE_BITS, end = page + pages_touched(offset, length);
	/* Refuse a hopeless request before it takes all that is left. */
	if (end - page > pages_to_be_had(set) + set->pages)
		return -ENOSPC;
	for (uint64_t count; page < end; page += count) {
		count = end - page;
		if (!run_at(set, page, &count) && !fill_hole(set, page, &count, true))
			return -ENOSPC;
	}
	return 0;
}

int64_t pageset_seek(const struct pageset *set, uint64_t offset, bool data)
{
	if (offset >= set->size)
		return -ENXIO;
	uint64_t page = offset >> PAGE_BITS;
	while ((pageset_frame(set, page) != 0) != data) {
		const struct leaf *leaf = leaf_from(set, ++page);
		if (data && !leaf)
			return -ENXIO;
		if (data)
			page = max(page, leaf->node.key);
	}
	uint64_t found = max(offset, page << PAGE_BITS);
	return data && found >= set->size ? -ENXIO : (int64_t)min(found, set->size);
}
