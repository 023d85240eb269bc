/* `kordon pull`, and `kordon images` with its `rm` and `prune`. */
#include "cli/image/commands.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "cli/globals.h"
#include "cli/image/progress.h"
#include "cli/image/prune.h"
#include "cli/image/pull.h"

#define SHORT_ID_DIGITS 12
#define DATE_LENGTH 10 /* of the start of an RFC 3339 time */
#define NO_NAME "<none>"
#define ROW "%-*s   %-12.12s   %-10s   %-10s   %s\n"

static const char pull_usage[] =
	"Usage: kordon pull REF...\n\n"
	"Brings images into the store, or up to date. REF is a name in a registry, an OCI layout\n"
	"or a tar from docker save.\n";

static const char images_usage[] =
	"Usage: kordon images [--json]\n"
	"       kordon images rm REF|ID...\n"
	"       kordon images prune [--dangling]\n\n"
	"Lists the stored images, removes some, or prunes all that are not in use. An image is in\n"
	"use while a sandbox runs on it, and while kept changes or a snapshot need it.\n";

static bool as_json, only_dangling;

static const struct flag images_flags[] = {
	{ "json", 0, FLAG_SWITCH, NULL, "list them as JSON", .on = &as_json },
	{ "dangling", 0, FLAG_SWITCH, NULL, "prune only those that have lost their names", .on = &only_dangling },
	{ 0 },
};

static const char *digits_of(const char *id)
{
	return id + strlen(SHA256_PREFIX);
}

int pull_command(UNUSED int argc, char **argv)
{
	char **refs = command_flags(argv + 1, "kordon pull", NULL, pull_usage);
	if (!refs[0])
		die("no image to pull; write kordon pull REF");
	struct store store = store_open();
	for (; *refs; refs++) {
		struct image_ref ref = ref_parse(*refs);
		const char *id = pull_image(&store, &ref, true);
		if (isatty(STDERR_FILENO))
			say("%s is image %.*s", ref.name, SHORT_ID_DIGITS, digits_of(id));
	}
	return EXIT_SUCCESS;
}

struct listed_image {
	const char *id, *created;
	uint64_t size;
	struct strings names;
	struct image_use use;
};

static struct listed_image describe(const struct store *store, const char *id)
{
	struct field facts = store_read(store, format_string("%s/" IMAGE_FACTS, store_image_folder(id)));
	return (struct listed_image){ id, field_string(field_of(facts, "created"), ""),
				      field_unsigned(field_of(facts, "size"), UINT64_MAX), image_names_of(store, id),
				      image_use_of(store, id) };
}

static void print_json(const struct listed_image *images, uint32_t count)
{
	struct json_object *list = json_object_new_array();
	for (const struct listed_image *image = images; image < images + count; image++) {
		struct json_object *item = json_object_new_object();
		put_text(item, "id", image->id);
		put_strings(item, "names", image->names);
		put_text(item, "created", printable(image->created, strlen(image->created)));
		put_number(item, "size", image->size);
		json_object_object_add(item, "running", json_object_new_boolean(image->use.is_running));
		put_strings(item, "kept_for", image->use.holders);
		json_object_array_add(list, item);
	}
	puts(json_text(list, count > 0));
}

struct row {
	const char *name;
	const struct listed_image *image;
};

static int compare_rows(const void *a, const void *b)
{
	return strcmp(((const struct row *)a)->name, ((const struct row *)b)->name);
}

static void print_table(const struct listed_image *images, uint32_t count)
{
	struct row *rows = NULL;
	size_t row_count = 0, width = strlen("NAME");
	for (const struct listed_image *image = images; image < images + count; image++) {
		for (uint32_t i = 0; i < max(image->names.count, 1U); i++) {
			const char *name = image->names.count ? image->names.items[i] : NO_NAME;
			name = printable(name, strlen(name));
			APPEND(rows, row_count) = (struct row){ name, image };
			width = max(width, strlen(name));
		}
	}
	if (rows)
		qsort(rows, row_count, sizeof(*rows), compare_rows);
	printf(ROW, (int)width, "NAME", "ID", "CREATED", "SIZE", "IN USE");
	for (size_t i = 0; i < row_count; i++) {
		const struct listed_image *image = rows[i].image;
		const char *date = printable(image->created, strnlen(image->created, DATE_LENGTH));
		printf(ROW, (int)width, rows[i].name, digits_of(image->id), date[0] ? date : "-",
		       describe_size(image->size),
		       image->use.is_running	  ? "running"
		       : image->use.holders.count ? "kept"
						  : "no");
	}
}

static void list(const struct store *store)
{
	struct strings ids = store_ids(store);
	struct listed_image *images = resize_array(NULL, (size_t)ids.count + 1, sizeof(*images));
	for (uint32_t i = 0; i < ids.count; i++)
		images[i] = describe(store, ids.items[i]);
	(as_json ? print_json : print_table)(images, ids.count);
}

/* The name as it is listed comes first, since a local image's file may be gone. */
static struct record find_name(const struct store *store, const char *text)
{
	struct record name;
	if (!record_read(store, NAMES, text, &name) && !record_read(store, NAMES, ref_parse(text).name, &name))
		die("there is no image %s in the store; kordon images lists them", text);
	return name;
}

static void remove_one(const struct store *store, const char *text)
{
	const char *id = store_find_id(store, text);
	if (!id) {
		struct record name = find_name(store, text);
		id = name.id;
		if (image_names_of(store, id).count > 1) {
			record_remove(store, NAMES, name.key);
			return;
		}
	}
	struct image_use use = prune_image(store, id);
	if (use.is_running)
		die("a sandbox is running on the image %s; end it first", text);
	if (use.holders.count)
		die("the image %s is kept for %s; delete that sandbox or snapshot first", text, use.holders.items[0]);
}

static void prune(const struct store *store)
{
	struct strings ids = store_ids(store);
	uint32_t removed = 0;
	for (uint32_t i = 0; i < ids.count; i++) {
		if (only_dangling && image_names_of(store, ids.items[i]).count > 0)
			continue;
		struct image_use use = prune_image(store, ids.items[i]);
		removed += !is_in_use(&use);
	}
	if (isatty(STDERR_FILENO))
		say("removed %u of %u images", removed, ids.count);
}

int images_command(UNUSED int argc, char **argv)
{
	char **words = command_flags(argv + 1, "kordon images", images_flags, images_usage);
	const char *action = words[0] ?: "ls";
	if (!is_listed(action, "ls list rm prune"))
		die("unknown action '%s'; write kordon images, kordon images rm REF or kordon images prune", action);
	if (words[0])
		words = command_flags(words + 1, "kordon images", images_flags, images_usage);
	bool takes_images = is_listed(action, "rm");
	if (takes_images != (words[0] != NULL))
		die("kordon images %s %s; see kordon images --help", action,
		    takes_images ? "needs an image" : "takes no image");

	struct store store = store_open();
	if (is_listed(action, "ls list")) {
		list(&store);
		return EXIT_SUCCESS;
	}
	/* Pulls share this lock, so their drafts and blobs are safe. */
	store_lock(store.fd, LOCK_EX);
	if (!takes_images)
		prune(&store);
	for (; *words; words++)
		remove_one(&store, *words);
	prune_leftovers(&store);
	return EXIT_SUCCESS;
}
