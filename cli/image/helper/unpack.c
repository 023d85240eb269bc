/* The second step: makes an image's folder in the draft. Each layer is checked against the digest that the
 * configuration has for it, so the configuration's own digest stands for the whole root. */
#include <unistd.h>

#include "cli/image/helper/helper.h"
#include "cli/image/helper/layer.h"
#include "cli/image/helper/local.h"
#include "platform/base/host.h"

/* Real images grow about threefold. A stream of zeroes grows a thousandfold under gzip. */
#define MOST_GROWTH 100
#define ALWAYS_ALLOWED GIB
#define ARCHIVE_FOLDER "archive"

struct source {
	int folder;
	struct manifest manifest;
	const char *digest; /* of a registry's image */
	uint64_t archive_size; /* of the tar that the folder came from, or 0 */
};

static void allow_for(const struct job *job, uint64_t packed_size)
{
	tar_allow(job->limit ?: ALWAYS_ALLOWED + MOST_GROWTH * packed_size);
}

static int extract_archive(const struct job *job, int fd, uint64_t size)
{
	allow_for(job, size);
	report_start("reading", size);
	struct rootfs rootfs = rootfs_new(ARCHIVE_FOLDER);
	struct tar tar = { .what = "the file" };
	tar_open(&tar, fd, SHA256_PREFIX);
	layer_apply(&rootfs, &tar);
	tar_close(&tar);
	return rootfs.fd;
}

static struct source open_source(const struct job *job)
{
	if (!job->ref.path) {
		struct field fetched = field_load(FETCHED_FILE);
		return (struct source){ job->store.fd, manifest_parse(field_of(fetched, "manifest")),
					.digest = field_string(field_of(fetched, "digest"), "") };
	}
	struct stat status;
	must(stat(job->ref.path, &status), "read it");
	if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
		die("it is neither a folder nor a regular file; save it to a file first");
	struct source source = { .folder = must(open(job->ref.path, O_RDONLY | O_CLOEXEC), "read it") };
	if (S_ISREG(status.st_mode)) {
		source.archive_size = (uint64_t)status.st_size;
		source.folder = extract_archive(job, source.folder, source.archive_size);
	}
	source.manifest = local_manifest(source.folder, job->ref.version);
	return source;
}

/* Gives each layer the size that its file really has. A file that is listed again earns no more room. */
static uint64_t measure_layers(const struct job *job, const struct source *source)
{
	struct blob *layers = source->manifest.layers;
	uint64_t total = 0, distinct = 0;
	for (uint32_t i = 0; i < source->manifest.layer_count; i++) {
		close(local_open(source->folder, layers[i].file, &layers[i].size));
		uint32_t first = 0;
		while (strcmp(layers[first].file, layers[i].file) != 0)
			first++;
		total += layers[i].size;
		distinct += first == i ? layers[i].size : 0;
	}
	if (!source->archive_size)
		allow_for(job, distinct);
	return total;
}

static uint64_t make_root(const struct job *job, const struct source *source, struct strings contents)
{
	report_start("unpacking", measure_layers(job, source));
	struct rootfs rootfs = rootfs_new(DRAFT_IMAGE "/" IMAGE_ROOT);
	uint64_t done = 0, size = 0;
	for (uint32_t i = 0; i < contents.count; i++) {
		struct blob *layer = &source->manifest.layers[i];
		struct tar tar = { .what = format_string("layer %u", i + 1), .progress = done };
		AUTO_CLOSE int fd = local_open(source->folder, layer->file, &layer->size);
		/* The first step has checked a registry's. */
		if (layer->digest && job->ref.path)
			digest_check(digest_of_file(layer->digest, fd), layer->digest, tar.what);
		tar_open(&tar, fd, contents.items[i]);
		size += layer_apply(&rootfs, &tar);
		digest_check(tar_close(&tar), contents.items[i], format_string("what is in %s", tar.what));
		report_progress(done += layer->size);
	}
	rootfs_finish(&rootfs);
	return size;
}

static void put_origin(struct json_object *facts, const struct source *source)
{
	struct strings blobs = strings_of(&source->manifest.config.digest, 1);
	for (uint32_t i = 0; i < source->manifest.layer_count; i++)
		strings_add(&blobs, source->manifest.layers[i].digest);
	put_strings(facts, "blobs", blobs);
	put_text(facts, "digest", source->digest);
}

void unpack(const struct job *job)
{
	confine_for_unpack(job);
	struct source source = open_source(job);
	struct document document = local_read(source.folder, source.manifest.config.file);
	struct field config = document_fields(document, source.manifest.config.digest, "its configuration");
	struct strings contents = config_check(config, source.manifest.layer_count);
	const char *id = digest_of_bytes(SHA256_PREFIX, document.text, document.length);

	struct json_object *facts = json_object_new_object();
	put_text(facts, "id", id);
	put_text(facts, "created", field_string(field_of(config, "created"), ""));
	if (source.digest)
		put_origin(facts, &source);
	if (mkdir(DRAFT_IMAGE, STORE_FOLDER_MODE) < 0)
		die_writing(DRAFT_IMAGE);
	if (job->ref.path || !is_stored(job, id))
		put_number(facts, "size", make_root(job, &source, contents));
	const char *text = format_string("%s\n", json_text(facts, false));
	write_file(DRAFT_IMAGE "/" IMAGE_CONFIG, document.text, document.length);
	write_file(DRAFT_IMAGE "/" IMAGE_FACTS, text, strlen(text));
}
