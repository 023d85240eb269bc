/* Opens the image store, and keeps its names and pins. */
#include "cli/image/store.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "cli/image/folders.h"
#include "cli/oci/files.h"
#include "cli/paths.h"
#include "cli/users.h"
#include "platform/base/host.h"

#define FORMAT_FILE "store.json"
#define SHORTEST_ID 12
#define FNV_BASIS 0xcbf29ce484222325
#define FNV_PRIME 0x100000001b3

static const char *const store_folders[] = { "blobs", "blobs/sha256", "blobs/sha512", "drafts", "roots", NAMES, PINS };

struct field store_read(const struct store *store, const char *name)
{
	size_t length = 0;
	const char *path = path_from(store->path, name);
	AUTO_CLOSE int fd = openat(store->fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	const char *text = fd < 0 ? NULL : read_to_end(fd, &length);
	if (!text && errno != ENOENT)
		die("cannot read %s: %m", path);
	return length ? field_parse(text, length, path) : (struct field){ .file = path };
}

static void write_json(const struct store *store, const char *name, struct json_object *value)
{
	const char *text = format_string("%s\n", json_text(value, false));
	if (!replace_file(store->fd, name, text, strlen(text), STORE_FILE_MODE))
		die("cannot write to the image store %s: %m", store->path);
}

static void create(const struct store *store)
{
	for (size_t i = 0; i < ARRAY_SIZE(store_folders); i++)
		if (mkdirat(store->fd, store_folders[i], STORE_FOLDER_MODE) < 0 && errno != EEXIST)
			die("cannot write to the image store %s: %m", store->path);
	struct json_object *format = json_object_new_object();
	put_number(format, "version", STORE_FORMAT);
	write_json(store, FORMAT_FILE, format);
}

static struct store open_at(const char *path)
{
	struct store store = { path, open_folder(AT_FDCWD, path) };
	struct stat status;
	if (store.fd < 0 || fstat(store.fd, &status) < 0)
		die("cannot open the image store %s: %m", path);
	if (status.st_uid != geteuid())
		die("the image store %s is another user's; set XDG_DATA_HOME to a folder of your own", path);
	if ((status.st_mode & ACCESSPERMS) != STORE_FOLDER_MODE)
		must(fchmod(store.fd, STORE_FOLDER_MODE), "make the image store private");

	struct field format = store_read(&store, FORMAT_FILE);
	uint64_t version = field_unsigned(field_of(format, "version"), UINT64_MAX);
	if (version > STORE_FORMAT)
		die("the image store %s has format %" PRIu64
		    ", from a newer Kordon than this; upgrade, or set XDG_DATA_HOME",
		    path, version);
	if (!format.value)
		create(&store);
	return store;
}

struct store store_open(void)
{
	const char *data = getenv("XDG_DATA_HOME");
	if (!data || data[0] != '/') {
		const char *home = user_of_caller().home;
		if (!home)
			die("there is no home to keep images in; set HOME or XDG_DATA_HOME");
		data = path_from(home, ".local/share");
	}
	const char *path = path_from(data, "kordon/images");
	const char *resolved = make_folders(path, STORE_FOLDER_MODE) ? realpath(path, NULL) : NULL;
	if (!resolved)
		die("cannot make the image store %s: %m; set XDG_DATA_HOME to a folder that you can write to", path);
	return open_at(resolved);
}

bool store_around(const char *root, struct store *store, const char **id)
{
	const char *folder = path_parent(root), *path = path_from(folder, "../..");
	*id = format_string(SHA256_PREFIX "%s", strrchr(folder, '/') + 1);
	if (!is_digest(*id) || strcmp(root, format_string("%s/%s/" IMAGE_ROOT, path, store_image_folder(*id))) != 0)
		return false;
	*store = open_at(path);
	return true;
}

bool store_lock(int fd, int operation)
{
	int result = (int)TEMP_FAILURE_RETRY(flock(fd, operation));
	if (result < 0 && errno != EWOULDBLOCK)
		die("cannot lock the image store: %m; set XDG_DATA_HOME to a folder on a local disk");
	return result == 0;
}

char *store_image_folder(const char *id)
{
	return format_string("roots/%s", id + strlen(SHA256_PREFIX));
}

char *store_blob_file(const char *digest)
{
	char *name = format_string("blobs/%s", digest);
	*strchr(name, ':') = '/';
	return name;
}

struct strings store_ids(const struct store *store)
{
	struct strings folders = list_folder(store->fd, "roots"), ids = { 0 };
	for (uint32_t i = 0; i < folders.count; i++) {
		const char *id = format_string(SHA256_PREFIX "%s", folders.items[i]);
		if (is_digest(id))
			strings_add(&ids, id);
	}
	return ids;
}

const char *store_find_id(const struct store *store, const char *text)
{
	const char *digits = text + (starts_with(text, SHA256_PREFIX) ? strlen(SHA256_PREFIX) : 0), *found = NULL;
	if (strlen(digits) < SHORTEST_ID || digits[strspn(digits, HEX_DIGITS)])
		return NULL;
	struct strings ids = store_ids(store);
	for (uint32_t i = 0; i < ids.count; i++) {
		if (!starts_with(ids.items[i] + strlen(SHA256_PREFIX), digits))
			continue;
		if (found)
			die("several images' ids start with %s; give all of one, from kordon images --json", digits);
		found = ids.items[i];
	}
	return found;
}

int store_hold(const struct store *store, const char *id)
{
	const char *folder = store_image_folder(id);
	int fd = open_folder(store->fd, folder);
	struct stat held, there;
	/* It may have been taken away while this waited for the lock. */
	if (fd >= 0 && store_lock(fd, LOCK_SH) && fstat(fd, &held) == 0 && fstatat(store->fd, folder, &there, 0) == 0 &&
	    held.st_ino == there.st_ino)
		return fd;
	host_close(fd);
	return -1;
}

/* FNV-1a, which is part of the format. A record holds its key, so one that collides is not mistaken for it. */
char *store_file_name(const char *key)
{
	uint64_t hash = FNV_BASIS;
	for (; *key; key++)
		hash = (hash ^ (uint8_t)*key) * FNV_PRIME;
	return format_string("%016" PRIx64, hash);
}

static char *record_file(const char *kind, const char *key)
{
	return format_string("%s/%s", kind, store_file_name(key));
}

static bool load_record(const struct store *store, const char *file, struct record *record)
{
	struct field fields = store_read(store, file);
	*record =
		(struct record){ field_string(field_of(fields, "key"), NULL), field_string(field_of(fields, "id"), ""),
				 field_string(field_of(fields, "source"), "") };
	return record->key && is_digest(record->id);
}

bool record_read(const struct store *store, const char *kind, const char *key, struct record *record)
{
	return load_record(store, record_file(kind, key), record) && strcmp(record->key, key) == 0;
}

void record_write(const struct store *store, const char *kind, const struct record *record)
{
	struct json_object *fields = json_object_new_object();
	put_text(fields, "key", record->key);
	put_text(fields, "id", record->id);
	if (record->source)
		put_text(fields, "source", record->source);
	write_json(store, record_file(kind, record->key), fields);
}

void record_remove(const struct store *store, const char *kind, const char *key)
{
	if (!remove_tree(store->fd, record_file(kind, key)))
		die("cannot remove %s from the image store: %m", key);
}

static int compare_records(const void *a, const void *b)
{
	return strcmp(((const struct record *)a)->key, ((const struct record *)b)->key);
}

struct record *record_list(const struct store *store, const char *kind)
{
	struct strings files = list_folder(store->fd, kind);
	struct record *records = resize_array(NULL, (size_t)files.count + 1, sizeof(*records));
	size_t count = 0;
	for (uint32_t i = 0; i < files.count; i++)
		if (!strchr(files.items[i], '.'))
			count += load_record(store, format_string("%s/%s", kind, files.items[i]), &records[count]);
	qsort(records, count, sizeof(*records), compare_records);
	records[count] = (struct record){ 0 };
	return records;
}
