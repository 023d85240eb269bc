/* Small things that all of the server uses, and its stored records. */
#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>

#include "cli/oci/files.h"
#include "cli/oci/state.h"
#include "cli/serve/serve.h"
#include "platform/base/host.h"

#define LAST_SECOND 253402300799 /* of the year 9999 */

void *zeroed(size_t size)
{
	return memset(resize_array(NULL, 1, size), 0, size);
}

void random_text(char *text, size_t length)
{
	static const char digits[] = "abcdefghijklmnopqrstuvwxyz234567";
	must(getrandom(text, length, 0), "get random bytes");
	for (size_t i = 0; i < length; i++)
		text[i] = digits[(uint8_t)text[i] % (sizeof(digits) - 1)];
	text[length] = '\0';
}

bool thread_start(void *(*run)(void *), void *argument)
{
	pthread_t thread;
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	int error = pthread_create(&thread, &attributes, run, argument);
	pthread_attr_destroy(&attributes);
	return error == 0;
}

int ms_until(nanos deadline)
{
	if (deadline == FOREVER)
		return -1;
	return (int)min((max(deadline - host_monotonic(), 0) + MILLISECOND - 1) / MILLISECOND, INT_MAX);
}

int64_t number_member(struct json_object *object, const char *key)
{
	return json_object_get_int64(member(object, key));
}

bool bool_member(struct json_object *object, const char *key)
{
	return json_object_get_boolean(member(object, key));
}

size_t array_length(struct json_object *array)
{
	return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}

struct json_object *json_copy(struct json_object *value)
{
	struct json_object *copy = NULL;
	if (value && json_object_deep_copy(value, &copy, NULL) < 0)
		die("out of memory");
	return copy;
}

void json_merge(struct json_object *into, struct json_object *from)
{
	const char *key;
	struct json_object *value;
	for_each_member(key, value, from)
		json_object_object_add(into, key, json_copy(value));
}

void put_bytes(struct json_object *object, const char *key, const char *text)
{
	json_object_object_add(object, key, new_text(text, strlen(text)));
}

void put_date(struct json_object *object, const char *key, int64_t seconds, uint32_t nsec)
{
	struct tm parts;
	char whole[sizeof("2000-01-01T00:00:00")];
	strftime(whole, sizeof(whole), "%FT%T", gmtime_r(&(time_t){ min(max(seconds, 0), LAST_SECOND) }, &parts));
	AUTO_MEMORY char *text = format_string("%s.%09uZ", whole, nsec);
	put_text(object, key, text);
}

struct json_object *stored_load(const char *folder)
{
	AUTO_MEMORY char *path = format_string("%s/" RECORD_NAME, folder), *text = read_file(AT_FDCWD, path, NULL);
	if (!text && errno != ENOENT && errno != ENOTDIR)
		die("cannot read %s: %m", path);
	/* A crash of the host can leave an empty one. */
	if (!text || !text[0])
		return NULL;
	struct json_object *record = json_tokener_parse(text);
	if (number_member(record, "format") != RECORD_FORMAT)
		die("%s is damaged, or from another version of Kordon; use that version, or remove the folder", path);
	return record;
}

bool stored_save(const char *folder, struct json_object *record)
{
	static const char draft[] = RECORD_NAME ".new";
	put_number(record, "format", RECORD_FORMAT);
	const char *text = json_text(record, false);
	AUTO_CLOSE int place = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
	AUTO_CLOSE int fd =
		place < 0 ? -1 : openat(place, draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, STATE_FILE_MODE);
	return fd >= 0 && write_all(fd, text, strlen(text)) && renameat(place, draft, place, RECORD_NAME) == 0;
}

bool stored_flush(const char *folder)
{
	AUTO_CLOSE int place = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	AUTO_CLOSE int fd = place < 0 ? -1 : openat(place, RECORD_NAME, O_RDONLY | O_CLOEXEC);
	return fd >= 0 && fsync(fd) == 0 && fsync(place) == 0;
}

void folder_remove(const char *path)
{
	DIR *listing = opendir(path);
	if (!listing)
		return;
	for (const struct dirent *entry; (entry = readdir(listing));)
		if (entry->d_type != DT_DIR && strcmp(entry->d_name, RECORD_NAME) != 0)
			unlinkat(dirfd(listing), entry->d_name, 0);
	/* Last, so that the next server finishes what a crash has cut short. */
	unlinkat(dirfd(listing), RECORD_NAME, 0);
	closedir(listing);
	rmdir(path);
}
