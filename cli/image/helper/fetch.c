/* The first step: downloads an image's blobs into the store. A blob gets its name only once its digest is right,
 * and until then is a partial file that a later pull goes on with. */
#include <stdio.h>
#include <sys/file.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "cli/image/helper/digest.h"
#include "cli/image/helper/helper.h"
#include "cli/image/helper/registry.h"
#include "cli/oci/files.h"
#include "platform/base/host.h"

static struct document load_manifest(const struct blob *blob, void *registry)
{
	return registry_get(registry, format_string("manifests/%s", blob->digest), NULL).body;
}

static bool has_blob(int store, const struct blob *blob)
{
	AUTO_CLOSE int fd = openat(store, blob->file, O_RDONLY | O_CLOEXEC);
	return fd >= 0 && strcmp(digest_of_file(blob->digest, fd), blob->digest) == 0;
}

/* Waits for any other pull that is writing it, and has the file that now has the name. */
static int lock_partial(int store, const char *name, uint64_t *length)
{
	for (;;) {
		int fd = openat(store, name, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, STORE_FILE_MODE);
		if (fd < 0)
			die_writing(name);
		store_lock(fd, LOCK_EX);
		struct stat held, there;
		must(fstat(fd, &held), "examine a blob");
		*length = (uint64_t)held.st_size;
		if (fstatat(store, name, &there, 0) == 0 && held.st_ino == there.st_ino)
			return fd;
		close(fd);
	}
}

static void check_room(int store, uint64_t bytes)
{
	struct statvfs disk;
	if (fstatvfs(store, &disk) == 0 && disk.f_blocks && bytes > (uint64_t)disk.f_bfree * disk.f_frsize) {
		errno = ENOSPC;
		die_writing("a layer");
	}
}

/* Returns the digest of what the file then holds. */
static const char *complete(struct registry *registry, const struct blob *blob, struct download *download)
{
	if (download->length < blob->size)
		registry_get(registry, format_string("blobs/%s", blob->digest), download);
	return digest_of_file(blob->digest, download->fd);
}

static void fetch_blob(struct registry *registry, int store, const struct blob *blob, uint64_t progress)
{
	if (has_blob(store, blob))
		return;
	const char *partial = format_string("%s.partial", blob->file);
	struct download download = { .expected = blob->size, .progress = progress };
	AUTO_CLOSE int fd = download.fd = lock_partial(store, partial, &download.length);
	if (has_blob(store, blob)) {
		unlinkat(store, partial, 0);
		return;
	}
	check_room(store, blob->size - min(download.length, blob->size));
	bool is_resumed = download.length > 0;
	const char *found = complete(registry, blob, &download);
	if (is_resumed && strcmp(found, blob->digest) != 0) {
		download.length = (uint64_t)must(ftruncate(fd, 0), "empty a blob");
		found = complete(registry, blob, &download);
	}
	if (strcmp(found, blob->digest) != 0)
		unlinkat(store, partial, 0);
	digest_check(found, blob->digest, "a blob from the registry");
	if (renameat(store, partial, store, blob->file) < 0)
		die_writing(blob->file);
}

static void fetch_blobs(const struct job *job, struct registry *registry, const struct manifest *manifest)
{
	uint64_t total = manifest->config.size, done = manifest->config.size;
	for (uint32_t i = 0; i < manifest->layer_count; i++)
		total += manifest->layers[i].size;
	report_start("downloading", total);

	fetch_blob(registry, job->store.fd, &manifest->config, 0);
	struct document config;
	if (!(config.text = read_file(job->store.fd, manifest->config.file, &config.length)))
		die("cannot read its configuration: %m");
	config_check(document_fields(config, NULL, "its configuration"), manifest->layer_count);
	if (is_stored(job, digest_of_bytes(SHA256_PREFIX, config.text, config.length)))
		return;
	for (uint32_t i = 0; i < manifest->layer_count; i++) {
		fetch_blob(registry, job->store.fd, &manifest->layers[i], done);
		report_progress(done += manifest->layers[i].size);
	}
}

void fetch(const struct job *job)
{
	struct registry registry = registry_open(&job->ref, credentials_find(job->ref.host));
	confine_for_fetch(job);

	const char *version = job->ref.version;
	struct response response = registry_get(&registry, format_string("manifests/%s", version), NULL);
	const char *digest = is_digest(version) ? version : response.digest;
	if (!digest || !is_digest(digest))
		digest = digest_of_bytes(SHA256_PREFIX, response.body.text, response.body.length);
	struct field fields =
		manifest_find(document_fields(response.body, digest, "its manifest"), load_manifest, &registry);
	struct manifest manifest = manifest_parse(fields);
	fetch_blobs(job, &registry, &manifest);

	struct json_object *fetched = json_object_new_object();
	put_text(fetched, "digest", digest);
	put_field(fetched, "manifest", fields);
	const char *text = json_text(fetched, false);
	write_file(FETCHED_FILE, text, strlen(text));
}
