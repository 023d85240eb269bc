/* Runs a whole save or load. An image is a stream of records and a file of pages. */
#pragma once

#include "platform/base/saved.h"

/* Writes the one object of the type `root` and all that it leads to. Returns why it failed, or NULL. */
const char *save_all(const struct saved_type *root, int state_fd, int pages_fd);

/* Reads the records, and returns the root's. `bytes` must last until load_all() returns. `fail` gets the cause of a
 * failure, from now on, and must not return. */
const struct record *load_open(const void *bytes, size_t length, void (*fail)(const char *message));
/* Makes every object, the root first: it may need nothing. It may block, but no timer or host event may run meanwhile.
 */
void load_all(const struct saved_type *root);

/* Pages. A list of "pages" groups, each a run of them at consecutive places of their owner. */

/* Zeroed is empty. */
struct page_run {
	uint64_t at;
	uint32_t from, count;
};

/* `at` counts pages and must rise. End the list with save_pages_end(). */
void save_page(struct page_run *run, uint64_t at, frame_t frame);
void save_pages_end(struct page_run *run);
/* Reads the group that follows `*run`, and returns its first frame. It ends at or before the page `end`. */
frame_t load_pages(const struct record *group, uint64_t end, struct page_run *run);
