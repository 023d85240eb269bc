/* Brings an image into the store. All parsing and all traffic is left to kordon-image, which runs as
 *     kordon-image fetch|unpack STORE NAME LIMIT
 * in a draft folder of the store. `fetch` downloads blobs; `unpack` makes DRAFT_IMAGE of them, or of a local image.
 * LIMIT is the bytes that it may unpack, or 0 for the default. It prints lines of progress, and one that says why it
 * failed. */
#pragma once

#include "cli/image/store.h"

#define DRAFT_IMAGE "image"
#define PROGRESS_MARK "progress " /* then the percentage, and what is being done */
#define LIMIT_VARIABLE "KORDON_IMAGE_LIMIT"

/* Returns the image's id, and holds it. Unless `afresh`, what the store has under that name will do. */
const char *pull_image(const struct store *store, const struct image_ref *ref, bool afresh);
