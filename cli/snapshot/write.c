/* Writes a snapshot beside any earlier one, and swaps it in. */
#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/random.h>
#include <unistd.h>

#include "cli/oci/files.h"
#include "cli/oci/state.h"
#include "cli/snapshot/folder.h"
#include "cli/snapshot/ledger.h"
#include "platform/base/host.h"

#define ID_DIGITS 16
#define MANIFEST_DRAFT MANIFEST ".new"
#define PACKED_SUFFIX ".zst"

const char *const part_names[SNAPSHOT_PARTS] = { "state", "pages" };

static bool is_part_name(const char *name)
{
	for (int part = 0; part < SNAPSHOT_PARTS; part++) {
		if (!starts_with(name, part_names[part]))
			continue;
		const char *id = name + strlen(part_names[part]);
		if (*id++ == '-' && strspn(id, "0123456789abcdef") == ID_DIGITS)
			return !id[ID_DIGITS] || strcmp(id + ID_DIGITS, PACKED_SUFFIX) == 0;
	}
	return false;
}

/* Removes the parts that the manifest does not name: an earlier snapshot's, and those of one that failed. */
static void sweep(int folder)
{
	const char *manifest = read_file(folder, MANIFEST, NULL);
	if (!manifest && errno != ENOENT)
		return;
	DIR *listing = fdopendir(openat(folder, ".", O_RDONLY | O_CLOEXEC));
	for (const struct dirent *entry; listing && (entry = readdir(listing));)
		if (is_part_name(entry->d_name) && !(manifest && strstr(manifest, entry->d_name)))
			unlinkat(folder, entry->d_name, 0);
	if (listing)
		closedir(listing);
	unlinkat(folder, MANIFEST_DRAFT, 0);
}

static int create(const struct snapshot_draft *draft, const char *name)
{
	return openat(draft->folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, STATE_FILE_MODE);
}

const char *snapshot_begin(struct snapshot_draft *draft, const char *path, bool compresses)
{
	uint64_t id;
	*draft = (struct snapshot_draft){ path, -1, access(path, F_OK) < 0, compresses,
					  .sinks = { { .fd = -1 }, { .fd = -1 } } };
	if (!make_folders(path, STATE_FOLDER_MODE) || getrandom(&id, sizeof(id), 0) < 0)
		return strerror(errno);
	draft->folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (draft->folder < 0 || flock(draft->folder, LOCK_EX) < 0)
		return strerror(errno);
	sweep(draft->folder);
	for (int part = 0; part < SNAPSHOT_PARTS; part++) {
		draft->names[part] = format_string("%s-%0*" PRIx64 "%s", part_names[part], ID_DIGITS, id,
						   compresses ? PACKED_SUFFIX : "");
		int fd = create(draft, draft->names[part]);
		if (fd < 0)
			return strerror(errno);
		draft->sinks[part] = sink_for(fd, compresses);
	}
	return NULL;
}

static void describe_parts(const struct snapshot_draft *draft, struct json_object *manifest)
{
	put_text(manifest, "compression", draft->is_compressed ? "zstd" : "none");
	for (int part = 0; part < SNAPSHOT_PARTS; part++) {
		struct json_object *object = put_object(manifest, part_names[part]);
		put_text(object, "file", draft->names[part]);
		put_number(object, "size", draft->sinks[part].size);
		put_number(object, "storedSize", draft->sinks[part].stored_size);
		put_number(object, "crc32", draft->sinks[part].crc);
	}
}

const char *snapshot_commit(struct snapshot_draft *draft, struct json_object *manifest)
{
	const int files[SNAPSHOT_PARTS] = { draft->sinks[PART_STATE].fd, draft->sinks[PART_PAGES].fd };
	describe_parts(draft, manifest);
	const char *body = json_text(manifest, true);
	size_t length = strlen(body) - strlen("\n}");
	const char *digest = digest_of(body, length);
	const char *text =
		format_string("%.*s" MANIFEST_TRAILER, (int)length, body, digest, ledger_seal(digest, true) ?: "");
	json_object_put(manifest);

	AUTO_CLOSE int fd = create(draft, MANIFEST_DRAFT);
	if (fd < 0 || !write_all(fd, text, strlen(text)) || fsync(files[PART_STATE]) < 0 ||
	    fsync(files[PART_PAGES]) < 0 || fsync(fd) < 0 ||
	    renameat(draft->folder, MANIFEST_DRAFT, draft->folder, MANIFEST) < 0 || fsync(draft->folder) < 0)
		return strerror(errno);
	ledger_add(ledger_stamp(digest, files));
	return NULL;
}

void snapshot_end(struct snapshot_draft *draft)
{
	for (int part = 0; part < SNAPSHOT_PARTS; part++)
		host_close(draft->sinks[part].fd);
	if (draft->folder >= 0)
		sweep(draft->folder);
	/* That takes only an empty one. */
	if (draft->made_folder)
		rmdir(draft->path);
	host_close(draft->folder);
}
