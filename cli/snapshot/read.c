/* Opens a snapshot, and makes sure that it is whole. Anybody may have made the folder. */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "cli/budget.h"
#include "cli/oci/files.h"
#include "cli/snapshot/folder.h"
#include "cli/snapshot/ledger.h"
#include "platform/base/host.h"

static _Noreturn void refuse(const char *path, const char *name, const char *cause)
{
	die("the snapshot %s is damaged: %s %s; copy or make it again", path, name, cause);
}

static int open_regular(int folder, const char *path, const char *name, uint64_t *size)
{
	struct stat status;
	int fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (fd < 0 && errno == ENOENT && strcmp(name, MANIFEST) == 0)
		die("%s holds no snapshot, since " MANIFEST " is missing; give the --image-path of a checkpoint", path);
	if (fd < 0 && errno == ENOENT)
		refuse(path, name, "is missing");
	if (fd < 0 || fstat(fd, &status) < 0)
		die("cannot open %s/%s: %m", path, name);
	if (!S_ISREG(status.st_mode))
		refuse(path, name, "is not a regular file");
	*size = (uint64_t)status.st_size;
	return fd;
}

/* A newer one may be laid out otherwise, so this comes before all other checks. */
static void check_format(const char *path, const char *text)
{
	struct json_object *json = json_tokener_parse(text), *format;
	if (!json_object_object_get_ex(json, "format", &format))
		refuse(path, MANIFEST, "is truncated or corrupt");
	if (json_object_get_int64(format) > SNAPSHOT_FORMAT)
		die("the snapshot %s has format version %s, newer than this Kordon's %d; upgrade Kordon", path,
		    json_text(format, false), SNAPSHOT_FORMAT);
	json_object_put(json);
}

/* Returns its digest. */
static const char *read_manifest(int folder, const char *path, struct snapshot *snapshot)
{
	uint64_t size;
	size_t length;
	AUTO_CLOSE int fd = open_regular(folder, path, MANIFEST, &size);
	const char *text = read_to_end(fd, &length);
	if (!text)
		die("cannot read %s/" MANIFEST ": %m", path);
	check_format(path, text);
	const char *trailer = strstr(text, MANIFEST_TRAILER_START);
	const char *digest = digest_of(text, trailer ? (size_t)(trailer - text) : 0);
	if (!trailer || !starts_with(trailer + strlen(MANIFEST_TRAILER_START), digest))
		refuse(path, MANIFEST, "is corrupt, by its checksum");
	snapshot->manifest = field_parse(text, length, format_string("%s/" MANIFEST, path));
	/* Nothing may follow that the checksum leaves out. */
	const char *seal = field_string(field_of(snapshot->manifest, "seal"), ""), *own = ledger_seal(digest, false);
	if (strcmp(trailer, format_string(MANIFEST_TRAILER, digest, seal)) != 0)
		refuse(path, MANIFEST, "is corrupt at its end");
	snapshot->is_own = own && strcmp(seal, own) == 0;
	return digest;
}

static const char *file_name(struct field part)
{
	struct field file = field_required(field_of(part, "file"));
	if (strchr(field_string(file, ""), '/'))
		field_fault(file, "must be a file in the snapshot's own folder");
	return field_string(file, "");
}

static int open_part(int folder, const char *path, struct field part)
{
	uint64_t size, expected = field_unsigned(field_of(part, "storedSize"), INT64_MAX);
	int fd = open_regular(folder, path, file_name(part), &size);
	if (size != expected)
		refuse(path, file_name(part),
		       format_string("is %s, with %" PRIu64 " bytes in place of %" PRIu64,
				     size < expected ? "truncated" : "too long", size, expected));
	return fd;
}

static void verify_part(int fd, const char *path, struct field part)
{
	uint32_t crc;
	const char *failure = file_checksum(fd, &crc);
	if (failure)
		die("cannot read %s/%s: %s", path, file_name(part), failure);
	if (crc != field_unsigned(field_of(part, "crc32"), UINT32_MAX))
		refuse(path, file_name(part), "is corrupt, by its checksum");
}

static int unpack_part(int fd, const char *path, struct field part)
{
	uint64_t size = field_unsigned(field_of(part, "size"), INT64_MAX);
	if (size > budget_all_memory() / 2)
		die("%s/%s unpacks to more than half of this host's memory; use a snapshot that is not compressed",
		    path, file_name(part));
	struct sink sink = sink_in_memory();
	const char *failure = file_unpack(fd, size, &sink);
	if (failure)
		die("cannot unpack %s/%s: %s", path, file_name(part), failure);
	close(fd);
	return sink_seal(&sink);
}

struct snapshot snapshot_open(const char *path)
{
	static const char *const compressions[] = { "none", "zstd" };
	struct snapshot snapshot = { 0 };
	AUTO_CLOSE int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (folder < 0)
		die("cannot open the snapshot %s: %m", path);
	flock(folder, LOCK_SH);
	const char *digest = read_manifest(folder, path, &snapshot);
	struct field parts[SNAPSHOT_PARTS];
	for (int part = 0; part < SNAPSHOT_PARTS; part++) {
		parts[part] = field_of(snapshot.manifest, part_names[part]);
		snapshot.files[part] = open_part(folder, path, parts[part]);
	}

	const char *stamp = ledger_stamp(digest, snapshot.files);
	if (!ledger_has(stamp)) {
		for (int part = 0; part < SNAPSHOT_PARTS; part++)
			verify_part(snapshot.files[part], path, parts[part]);
		ledger_add(stamp);
	}
	if (field_choice(field_of(snapshot.manifest, "compression"), compressions, ARRAY_SIZE(compressions)) > 0)
		for (int part = 0; part < SNAPSHOT_PARTS; part++)
			snapshot.files[part] = unpack_part(snapshot.files[part], path, parts[part]);
	return snapshot;
}
