/* Container images as roots for sandboxes. They are unpacked once, into a store that all of a user's runs share.
 * Every call dies with the cause on failure. */
#pragma once

#include "cli/util.h"

struct image {
	const char *id; /* "sha256:" and the digest of its configuration */
	const char *root; /* a resolved host folder, to be mounted copy-on-write like that of --rootfs */
	const char *user; /* USER[:GROUP], or NULL for root */
	const char *workdir; /* absolute, or NULL if it names none */
	struct strings environment; /* each is NAME=VALUE */
	struct strings command; /* Entrypoint, then Cmd; may be empty */
};

/* `ref` is an OCI layout, a `docker save` tar, a registry name or the id of a stored image. It is fetched only if the
 * store lacks it. The root is held, as by image_hold(). */
struct image image_open(const char *ref);

/* Where to start without -w, or NULL for the current folder's place. Many images name "/" for want of a better folder,
 * so that counts only for their own command. */
static inline const char *image_workdir(const struct image *image, bool runs_own_command)
{
	return image->workdir && (runs_own_command || strcmp(image->workdir, "/") != 0) ? image->workdir : NULL;
}

/* These two take any root folder, and do nothing for NULL or one that is not an image's. They die if the image is gone.
 */

/* Keeps the root in the store until this process, and those that it forks, have ended or closed their descriptors. */
void image_hold(const char *root);
/* Keeps it for as long as `holder` exists: the file or folder of a named sandbox, kept changes or a snapshot. Make the
 * holder first. To delete the holder is to unpin. */
void image_pin(const char *root, const char *holder);
