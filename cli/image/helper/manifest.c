/* Chooses an image for this host, and reads the list of its parts. */
#include "cli/image/helper/manifest.h"

#include "cli/image/config.h"
#include "cli/image/helper/digest.h"
#include "cli/image/store.h"

#define DEEPEST_INDEX 8
#define LARGEST_BLOB (KIB * GIB)
#define HOST_PLATFORM "linux/amd64"
#define IMAGE_CONFIG_TYPES "application/vnd.oci.image.config.v1+json application/vnd.docker.container.image.v1+json"

enum {
	UNSUITED,
	NEEDS_NEWER_CPU,
	UNSTATED,
	SUITED
};

static const char *field_digest(struct field field)
{
	const char *digest = field_string(field_required(field), "");
	if (!is_digest(digest))
		field_fault(field, "must be a sha256 or sha512 digest, not '%.80s'", digest);
	return digest;
}

struct blob blob_of(struct field descriptor)
{
	const char *digest = field_digest(field_of(descriptor, "digest"));
	return (struct blob){ digest, field_unsigned(field_required(field_of(descriptor, "size")), LARGEST_BLOB),
			      store_blob_file(digest) };
}

struct field document_fields(struct document document, const char *digest, const char *what)
{
	if (digest)
		digest_check(digest_of_bytes(digest, document.text, document.length), digest, what);
	return field_parse(document.text, document.length, what);
}

static char *platform_name(struct field platform)
{
	return format_string("%.20s/%.20s", field_string(field_of(platform, "os"), "linux"),
			     field_string(field_of(platform, "architecture"), "amd64"));
}

int platform_rank(struct field entry)
{
	struct field platform = field_of(entry, "platform");
	if (field_of(entry, "artifactType").value || strcmp(platform_name(platform), HOST_PLATFORM) != 0)
		return UNSUITED;
	if (!platform.value)
		return UNSTATED;
	const char *variant = field_string(field_of(platform, "variant"), "");
	return !variant[0] || strcmp(variant, "v1") == 0 ? SUITED : NEEDS_NEWER_CPU;
}

static struct blob choose_platform(struct field entries)
{
	struct field best = { 0 };
	int best_rank = UNSUITED;
	for_each_item(entry, entries) {
		int rank = platform_rank(entry);
		if (rank > best_rank) {
			best = entry;
			best_rank = rank;
		}
	}
	if (best_rank == UNSUITED)
		die("its index has no image for the platform " HOST_PLATFORM "; choose one that is built for it");
	return blob_of(best);
}

struct field manifest_find(struct field start, struct document (*load)(const struct blob *blob, void *context),
			   void *context)
{
	struct field found = start;
	for (int depth = 0; field_of(found, "manifests").value; depth++) {
		if (depth == DEEPEST_INDEX)
			die("its indexes are nested more than %d deep", DEEPEST_INDEX);
		struct blob blob = choose_platform(field_of(found, "manifests"));
		found = document_fields(load(&blob, context), blob.digest, "a manifest");
	}
	return found;
}

struct manifest manifest_parse(struct field fields)
{
	if (field_of(fields, "fsLayers").value)
		die("its manifest has Docker's obsolete schema 1; push it again with a current tool");
	struct field config = field_required(field_of(fields, "config")), layers = field_of(fields, "layers");
	const char *type = field_string(field_of(config, "mediaType"), NULL);
	if (type && !is_listed(type, IMAGE_CONFIG_TYPES))
		die("it is an artifact of type %.100s, not a container image", type);
	if (field_count(layers) > MOST_LAYERS)
		die("it has more than %d layers; build it with fewer", MOST_LAYERS);
	struct manifest manifest = { .config = blob_of(config) };
	if (manifest.config.size > LARGEST_DOCUMENT)
		field_fault(config, "is too large");
	for_each_item(layer, layers)
		APPEND(manifest.layers, manifest.layer_count) = blob_of(layer);
	return manifest;
}

struct strings config_check(struct field config, uint32_t layer_count)
{
	const char *platform = platform_name(config);
	if (strcmp(platform, HOST_PLATFORM) != 0)
		die("it is for the platform %s; choose one that is built for " HOST_PLATFORM, platform);
	/* So that what could never start is not stored. */
	image_from_config(config);

	struct field listed = field_of(field_of(config, "rootfs"), "diff_ids");
	if (field_count(listed) != layer_count)
		field_fault(listed, "has %zu digests for %u layers", field_count(listed), layer_count);
	struct strings digests = { 0 };
	for_each_item(item, listed)
		strings_add(&digests, field_digest(item));
	return digests;
}
