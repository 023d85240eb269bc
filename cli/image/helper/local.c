/* Finds an image in an OCI layout, or in the folder that Docker saved before version 25. */
#include "cli/image/helper/local.h"

#include <unistd.h>

#include "cli/image/ref.h"
#include "cli/oci/files.h"
#include "cli/users.h"
#include "platform/base/host.h"

#define LAYOUT_INDEX "index.json"
#define DOCKER_INDEX "manifest.json"

int local_open(int folder, const char *name, uint64_t *size)
{
	/* It is examined before it is opened, since to open a device is to use it. */
	AUTO_CLOSE int place = open_in_root(folder, name, O_PATH);
	struct stat status;
	if (place >= 0 && (fstat(place, &status) < 0 || !S_ISREG(status.st_mode)))
		die("its %.200s is not a regular file", name);
	int fd = place < 0 ? place : open_in_root(folder, name, O_RDONLY | O_NONBLOCK | O_NOCTTY);
	if (fd < 0)
		die("cannot read its %.200s: %s; get a complete copy", name, strerror(-fd));
	*size = (uint64_t)status.st_size;
	return fd;
}

struct document local_read(int folder, const char *name)
{
	uint64_t size;
	AUTO_CLOSE int fd = local_open(folder, name, &size);
	struct document document;
	errno = EFBIG;
	if (size > LARGEST_DOCUMENT || !(document.text = read_to_end(fd, &document.length)))
		die("cannot read its %.200s: %m", name);
	return document;
}

static struct document load_blob(const struct blob *blob, void *folder)
{
	return local_read(*(const int *)folder, blob->file);
}

/* One of the images in the folder. */
struct choice {
	struct field entry;
	const char *identity;
	struct strings names;
};

/* "app:1" answers to "1", to "app:1" and to "docker.io/library/app:1". */
static bool name_matches(const char *name, const char *version)
{
	struct image_ref full, wanted;
	if (strcmp(name, version) == 0)
		return true;
	if (!strchr(name, ':') || ref_parse_name(name, &full))
		return false;
	return strcmp(full.version, version) == 0 ||
	       (!ref_parse_name(version, &wanted) && strcmp(full.name, wanted.name) == 0);
}

static bool is_wanted(const struct choice *choice, const char *version)
{
	for (uint32_t i = 0; version && i < choice->names.count; i++)
		if (name_matches(choice->names.items[i], version))
			return true;
	return !version || strcmp(choice->identity, version) == 0;
}

static const char *label_of(const struct choice *choice)
{
	return choice->names.count ? choice->names.items[0] : choice->identity;
}

/* Entries of one name that differ in their platform are one image. */
static bool are_rivals(const struct choice *a, const struct choice *b)
{
	if (strcmp(a->identity, b->identity) == 0 || !platform_rank(a->entry) || !platform_rank(b->entry))
		return false;
	bool same_name = a->names.count && b->names.count ? strcmp(label_of(a), label_of(b)) == 0
							  : a->names.count == b->names.count;
	return !same_name || platform_rank(a->entry) == platform_rank(b->entry);
}

static struct field choose(const struct choice *choices, size_t count, const char *version)
{
	const struct choice *best = NULL;
	for (const struct choice *choice = choices; choice && choice < choices + count; choice++) {
		if (!is_wanted(choice, version))
			continue;
		if (best && are_rivals(best, choice))
			die("it holds several images, such as %.200s and %.200s; choose one with PATH:NAME",
			    label_of(best), label_of(choice));
		if (!best || platform_rank(choice->entry) > platform_rank(best->entry))
			best = choice;
	}
	if (!best && count)
		die("it holds no image of that name; it has %.200s%s", label_of(choices),
		    count > 1 ? " and others" : "");
	if (!best)
		die("it holds no image");
	return best->entry;
}

static struct manifest from_layout(int folder, const char *version)
{
	static const char *const name_keys[] = { "io.containerd.image.name", "org.opencontainers.image.ref.name" };
	struct field index = document_fields(local_read(folder, LAYOUT_INDEX), NULL, LAYOUT_INDEX);
	struct choice *choices = NULL;
	size_t count = 0;
	for_each_item(entry, field_of(index, "manifests")) {
		struct choice choice = { entry, .identity = blob_of(entry).digest };
		for (size_t i = 0; i < ARRAY_SIZE(name_keys); i++) {
			const char *name = field_string(field_of(field_of(entry, "annotations"), name_keys[i]), NULL);
			if (name)
				strings_add(&choice.names, name);
		}
		APPEND(choices, count) = choice;
	}
	const char *chosen = json_text(choose(choices, count, version).value, false);
	const char *narrowed = format_string("{\"manifests\": [%s]}", chosen);
	return manifest_parse(manifest_find(field_parse(narrowed, strlen(narrowed), LAYOUT_INDEX), load_blob, &folder));
}

/* Its file is named for its digest. */
static struct blob saved_config(const char *file)
{
	const char *name = strrchr(file, '/') ? strrchr(file, '/') + 1 : file;
	const char *digest = format_string(SHA256_PREFIX "%.*s", (int)strcspn(name, "."), name);
	return (struct blob){ .digest = is_digest(digest) ? digest : NULL, .file = file };
}

static struct manifest from_docker_save(int folder, const char *version)
{
	const char *wrapped = format_string("{\"images\": %s}", local_read(folder, DOCKER_INDEX).text);
	struct choice *choices = NULL;
	size_t count = 0;
	for_each_item(entry, field_of(field_parse(wrapped, strlen(wrapped), DOCKER_INDEX), "images"))
		APPEND(choices, count) =
			(struct choice){ entry, field_string(field_required(field_of(entry, "Config")), ""),
					 field_strings(field_of(entry, "RepoTags")) };
	struct field image = choose(choices, count, version);
	struct manifest manifest = { .config = saved_config(field_string(field_of(image, "Config"), "")) };
	struct strings layers = field_strings(field_of(image, "Layers"));
	if (layers.count > MOST_LAYERS)
		die("it has more than %d layers; build it with fewer", MOST_LAYERS);
	for (uint32_t i = 0; i < layers.count; i++)
		APPEND(manifest.layers, manifest.layer_count) = (struct blob){ .file = layers.items[i] };
	return manifest;
}

struct manifest local_manifest(int folder, const char *version)
{
	if (faccessat(folder, LAYOUT_INDEX, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
		return from_layout(folder, version);
	if (faccessat(folder, DOCKER_INDEX, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
		return from_docker_save(folder, version);
	die("it has no " LAYOUT_INDEX " or " DOCKER_INDEX
	    "; give an OCI layout or a tar from docker save, or use --rootfs for a root folder");
}
