/* Takes images out of the store, but never one that is in use. To remove, hold the store's lock exclusively. */
#pragma once

#include "cli/image/store.h"

/* What uses an image: running sandboxes, and the holders of its pins. */
struct image_use {
	bool is_running;
	struct strings holders;
};

static inline bool is_in_use(const struct image_use *use)
{
	return use->is_running || use->holders.count > 0;
}

struct image_use image_use_of(const struct store *store, const char *id);
struct strings image_names_of(const struct store *store, const char *id);

/* Removes the image with its names, unless the result says that it is in use. */
struct image_use prune_image(const struct store *store, const char *id);
/* Removes the blobs that no image came from, the pins whose holders are gone, and what interrupted pulls left. */
void prune_leftovers(const struct store *store);
