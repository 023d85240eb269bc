/* Finds out what is in use, and removes what is not. */
#include "cli/image/prune.h"

#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "cli/image/folders.h"
#include "cli/paths.h"
#include "platform/base/host.h"

#define DISCARDED "drafts/discarded"

/* One that cannot be reached just now may still be there. */
static bool holder_exists(const struct record *pin)
{
	return access(pin->key, F_OK) == 0 || (errno != ENOENT && errno != ENOTDIR);
}

/* If no sandbox runs on it, this leaves `folder` locked, so that none can start or pin it. */
static struct image_use lock_and_examine(const struct store *store, const char *id, int folder)
{
	struct image_use use = { .is_running = folder >= 0 && !store_lock(folder, LOCK_EX | LOCK_NB) };
	for (const struct record *pin = record_list(store, PINS); pin->key; pin++)
		if (strcmp(pin->id, id) == 0 && holder_exists(pin))
			strings_add(&use.holders, pin->key);
	return use;
}

struct image_use image_use_of(const struct store *store, const char *id)
{
	AUTO_CLOSE int folder = open_folder(store->fd, store_image_folder(id));
	return lock_and_examine(store, id, folder);
}

struct strings image_names_of(const struct store *store, const char *id)
{
	struct strings names = { 0 };
	for (const struct record *name = record_list(store, NAMES); name->key; name++)
		if (strcmp(name->id, id) == 0)
			strings_add(&names, name->key);
	return names;
}

static void discard(const struct store *store, const char *name)
{
	if (!remove_tree(store->fd, name))
		die("cannot remove %s: %m", path_from(store->path, name));
}

struct image_use prune_image(const struct store *store, const char *id)
{
	const char *name = store_image_folder(id);
	AUTO_CLOSE int folder = open_folder(store->fd, name);
	struct image_use use = lock_and_examine(store, id, folder);
	if (is_in_use(&use))
		return use;
	/* It goes at one stroke, so that no run can find half of it. */
	discard(store, DISCARDED);
	if (renameat(store->fd, name, store->fd, DISCARDED) < 0 && errno != ENOENT)
		die("cannot remove %s: %m", path_from(store->path, name));
	struct strings names = image_names_of(store, id);
	for (uint32_t i = 0; i < names.count; i++)
		record_remove(store, NAMES, names.items[i]);
	discard(store, DISCARDED);
	return use;
}

static struct strings blobs_in_use(const struct store *store)
{
	struct strings ids = store_ids(store), files = { 0 };
	for (uint32_t i = 0; i < ids.count; i++) {
		struct field facts =
			store_read(store, format_string("%s/" IMAGE_FACTS, store_image_folder(ids.items[i])));
		struct strings blobs = field_strings(field_of(facts, "blobs"));
		for (uint32_t k = 0; k < blobs.count; k++)
			if (is_digest(blobs.items[k]))
				strings_add(&files, store_blob_file(blobs.items[k]));
	}
	return files;
}

static void clear_except(const struct store *store, const char *folder, struct strings kept)
{
	struct strings names = list_folder(store->fd, folder);
	for (uint32_t i = 0; i < names.count; i++) {
		const char *file = format_string("%s/%s", folder, names.items[i]);
		uint32_t k = 0;
		while (k < kept.count && strcmp(kept.items[k], file) != 0)
			k++;
		if (k == kept.count)
			discard(store, file);
	}
}

void prune_leftovers(const struct store *store)
{
	struct strings blobs = blobs_in_use(store);
	clear_except(store, "blobs/sha256", blobs);
	clear_except(store, "blobs/sha512", blobs);
	clear_except(store, "drafts", (struct strings){ 0 });
	for (const struct record *pin = record_list(store, PINS); pin->key; pin++)
		if (!holder_exists(pin))
			record_remove(store, PINS, pin->key);
}
