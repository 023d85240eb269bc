/* Gives a sandbox its image, and keeps that in the store. */
#include "cli/image/image.h"

#include <stdlib.h>
#include <unistd.h>

#include "cli/image/config.h"
#include "cli/image/pull.h"
#include "cli/paths.h"

static void hold(const struct store *store, const char *id)
{
	if (store_hold(store, id) < 0)
		die("the image %s is not in the store %s; kordon pull brings it back by its name", id, store->path);
}

struct image image_open(const char *ref)
{
	struct store store = store_open();
	const char *id = store_find_id(&store, ref) ?: is_digest(ref) ? ref : NULL;
	if (id) {
		hold(&store, id);
	} else {
		struct image_ref parsed = ref_parse(ref);
		id = pull_image(&store, &parsed, false);
	}
	const char *folder = store_image_folder(id);
	struct image image = image_from_config(store_read(&store, format_string("%s/" IMAGE_CONFIG, folder)));
	image.id = id;
	image.root = format_string("%s/%s/" IMAGE_ROOT, store.path, folder);
	close(store.fd);
	return image;
}

void image_hold(const char *root)
{
	struct store store;
	const char *id;
	if (!root || !store_around(root, &store, &id))
		return;
	hold(&store, id);
	close(store.fd);
}

void image_pin(const char *root, const char *holder)
{
	struct store store;
	struct record pin = { 0 };
	if (!root || !store_around(root, &store, &pin.id))
		return;
	hold(&store, pin.id);
	pin.key = realpath(holder, NULL);
	if (!pin.key)
		die("cannot keep the image for %s: %m", holder);
	record_write(&store, PINS, &pin);
	close(store.fd);
}
