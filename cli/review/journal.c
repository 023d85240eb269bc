/* Reads and appends notes. One that is lost in a crash can only make `apply` refuse a file. */
#include "cli/review/journal.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "cli/oci/files.h"
#include "fs/tmp/changes_format.h"

#define JOURNAL_MODE 0600
/* A million notes. With many more, a manifest would be too large to read. */
#define LARGEST_CARRIED (16 * MIB)

static const struct changes_header own_header = { JOURNAL_MAGIC, JOURNAL_VERSION };

static int compare_keys(const void *a, const void *b)
{
	const struct journal_note *first = a, *second = b;
	return (first->key > second->key) - (first->key < second->key);
}

static int compare_notes(const void *a, const void *b)
{
	const struct journal_note *first = a, *second = b;
	return compare_keys(a, b) ?: (first->stamp > second->stamp) - (first->stamp < second->stamp);
}

/* Returns how many bytes of the file are whole. */
static size_t read_notes(struct journal *journal)
{
	struct stat status;
	struct changes_header header;
	must(fstat(journal->fd, &status), "read the list of what was applied");
	if (read(journal->fd, &header, sizeof(header)) != sizeof(header) ||
	    memcmp(header.magic, own_header.magic, sizeof(header.magic)) != 0)
		return 0;
	if (header.version != JOURNAL_VERSION)
		die("the list of what was applied has format %" PRIu64 ", which needs a newer Kordon", header.version);
	size_t size = sizeof(struct journal_note), count = (size_t)status.st_size / size;
	journal->notes = resize_array(NULL, count + 1, size);
	journal->count = (size_t)max(read(journal->fd, journal->notes, count * size), 0L) / size;
	qsort(journal->notes, journal->count, size, compare_notes);
	return sizeof(header) + journal->count * size;
}

static void append(const struct journal *journal, const void *bytes, size_t length)
{
	if (!write_all(journal->fd, bytes, length))
		die("cannot note what was applied in the sandbox's folder: %m; make room and run apply again");
}

struct journal journal_open(int folder, bool for_writing)
{
	int flags = O_CLOEXEC | (for_writing ? O_RDWR | O_CREAT | O_APPEND : O_RDONLY);
	struct journal journal = { .takes_notes = for_writing,
				   .fd = openat(folder, JOURNAL_FILE, flags, JOURNAL_MODE) };
	if (journal.fd < 0 && errno == ENOENT && !for_writing)
		return journal;
	must(journal.fd, "open the list of what was applied");
	if (for_writing)
		flock(journal.fd, LOCK_EX);
	size_t length = read_notes(&journal);
	if (for_writing && must(ftruncate(journal.fd, (off_t)length), "write the list of what was applied") == 0 &&
	    !length)
		append(&journal, &own_header, sizeof(own_header));
	return journal;
}

bool journal_has(const struct journal *journal, const struct place *place, uint64_t stamp)
{
	struct journal_note note = { place->key, stamp };
	return journal->count && bsearch(&note, journal->notes, journal->count, sizeof(note), compare_notes);
}

bool journal_knows(const struct journal *journal, const struct place *place)
{
	struct journal_note note = { .key = place->key };
	return journal->count && bsearch(&note, journal->notes, journal->count, sizeof(note), compare_keys);
}

void journal_add(struct journal *journal, const struct place *place, uint64_t stamp)
{
	if (journal->takes_notes && !journal_has(journal, place, stamp))
		append(journal, &(struct journal_note){ place->key, stamp }, sizeof(struct journal_note));
}

const char *journal_to_text(int folder)
{
	size_t length;
	char *bytes = read_file(folder, JOURNAL_FILE, &length);
	if (!bytes || length > LARGEST_CARRIED) {
		free(bytes);
		return NULL;
	}
	char *text = resize_array(NULL, 2 * length + 1, 1);
	text[0] = '\0';
	for (size_t i = 0; i < length; i++)
		snprintf(text + 2 * i, sizeof("ff"), "%02x", (uint8_t)bytes[i]);
	free(bytes);
	return text;
}

void journal_from_text(int folder, const char *text)
{
	size_t length = strlen(text) / 2;
	if (!length)
		return;
	uint8_t *bytes = resize_array(NULL, length, 1);
	for (size_t i = 0; i < length; i++)
		bytes[i] = (uint8_t)strtoul((char[]){ text[2 * i], text[2 * i + 1], '\0' }, NULL, 16);
	replace_file(folder, JOURNAL_FILE, bytes, length, JOURNAL_MODE);
	free(bytes);
}
