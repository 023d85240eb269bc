/* Reads either kind of data as a series of the pages that are not all zeroes. */
#include "cli/review/contents.h"

#include <stdlib.h>
#include <unistd.h>

#include "platform/base/host.h"

#define RUN_BYTES (128 * KIB)

struct reader {
	uint64_t size;
	int fd; /* of a host file, or -1 */
	struct cursor records;
	struct cursor run; /* data that starts at `run_offset` */
	uint64_t run_offset;
	uint8_t buffer[RUN_BYTES];

	/* The page that reader_next() has found, with zeroes past the end of the file. */
	uint64_t offset;
	size_t length;
	uint8_t page[PAGE_BYTES];
};

static void reader_close(struct reader *reader)
{
	if (reader)
		host_close(reader->fd);
	free(reader);
}
DEFINE_AUTO(reader, reader_close)

static int reader_open(struct layer *layer, const struct version *version, struct reader **out)
{
	int fd = version->node ? -1 : place_open_file(&layer->host, version->source);
	if (!version->node && fd < 0)
		return fd;
	struct reader *reader = resize_array(NULL, 1, sizeof(*reader));
	reader->size = version->size;
	reader->fd = fd;
	reader->records = version->node ? version->node->contents : (struct cursor){ 0 };
	reader->run = (struct cursor){ 0 };
	reader->run_offset = 0;
	*out = reader;
	return 0;
}

/* Leaves the run empty at the end. */
static int next_run(struct reader *reader)
{
	if (reader->fd < 0) {
		bool found = record_take_if(&reader->records, RECORD_DATA, &reader->run);
		return !found || cursor_read(&reader->run, &reader->run_offset, sizeof(uint64_t)) ? 0 : -EBADMSG;
	}
	int64_t start = host_call(lseek, reader->fd, reader->run_offset, SEEK_DATA);
	if (start == -ENXIO)
		return 0;
	reader->run_offset = max(reader->run_offset, page_down((uint64_t)max(start, (int64_t)0)));
	int64_t length = host_call(pread64, reader->fd, reader->buffer, RUN_BYTES, reader->run_offset);
	reader->run = (struct cursor){ reader->buffer, (size_t)max(length, (int64_t)0) };
	return (int)min(length, 0);
}

/* 1 for a page, 0 at the end. */
static int reader_next(struct reader *reader)
{
	static const uint8_t zeroes[PAGE_BYTES];
	do {
		int err = reader->run.left || reader->run_offset >= reader->size ? 0 : next_run(reader);
		if (err < 0 || !reader->run.left || reader->run_offset >= reader->size)
			return err;
		reader->offset = reader->run_offset;
		reader->length = min(min(reader->run.left, PAGE_BYTES), reader->size - reader->offset);
		if (!cursor_read(&reader->run, reader->page, reader->length))
			return -EBADMSG;
		memset(reader->page + reader->length, 0, PAGE_BYTES - reader->length);
		reader->run_offset += PAGE_BYTES;
	} while (memcmp(reader->page, zeroes, PAGE_BYTES) == 0);
	return 1;
}

static int load_target(struct layer *layer, const struct version *version, char *bytes)
{
	if (version->node) {
		memcpy(bytes, version->node->target, version->size);
		return 0;
	}
	int fd = place_enter(&layer->host, version->source->parent);
	int64_t length = fd < 0 ? fd : host_call(readlinkat, fd, version->source->trail.name, bytes, version->size + 1);
	return length < 0 ? (int)length : (uint64_t)length == version->size ? 0 : -ESTALE;
}

static int load_file(struct layer *layer, const struct version *version, char *bytes)
{
	AUTO(reader) *reader = NULL;
	int result = reader_open(layer, version, &reader);
	while (result >= 0 && (result = reader_next(reader)) > 0)
		memcpy(bytes + reader->offset, reader->page, reader->length);
	return result;
}

int contents_load(struct layer *layer, const struct version *version, char **bytes)
{
	char *loaded = calloc(version->size + 1, 1);
	int err = !loaded		   ? -ENOMEM
		  : S_ISLNK(version->mode) ? load_target(layer, version, loaded)
		  : S_ISREG(version->mode) ? load_file(layer, version, loaded)
					   : 0;
	if (err < 0)
		free(loaded);
	else
		*bytes = loaded;
	return err;
}

static int targets_equal(struct layer *layer, const struct version *a, const struct version *b)
{
	char *first = NULL, *second = NULL;
	int result = contents_load(layer, a, &first) ?: contents_load(layer, b, &second) ?: strcmp(first, second) == 0;
	free(first);
	free(second);
	return result;
}

static int has_digest(struct reader *reader, uint64_t key, uint64_t wanted)
{
	uint64_t digest = 0;
	int result;
	while ((result = reader_next(reader)) > 0)
		digest = digest_add(digest, key, reader->offset, reader->page);
	return result ?: digest == wanted;
}

int contents_equal(struct layer *layer, const struct version *a, const struct version *b)
{
	if (a->size != b->size)
		return 0;
	if (!a->node && !b->node && a->source == b->source)
		return 1;
	if (S_ISLNK(a->mode))
		return targets_equal(layer, a, b);
	AUTO(reader) *first = NULL;
	AUTO(reader) *second = NULL;
	int err = reader_open(layer, a, &first) ?: reader_open(layer, b, &second);
	if (err < 0)
		return err;
	if (b->node && b->node->has_digest)
		return has_digest(first, layer->digest_key, b->node->digest);
	for (;;) {
		int in_first = reader_next(first), in_second = reader_next(second);
		if (in_first <= 0 || in_second <= 0)
			return min(min(in_first, in_second), 0) ?: in_first == in_second;
		if (first->offset != second->offset || memcmp(first->page, second->page, PAGE_BYTES) != 0)
			return 0;
	}
}

static int write_run(int fd, const uint8_t *bytes, size_t length, uint64_t offset)
{
	return lseek(fd, (off_t)offset, SEEK_SET) >= 0 && write_all(fd, bytes, length) ? 0 : -errno;
}

int contents_write(struct layer *layer, const struct version *version, int fd)
{
	static uint8_t run[RUN_BYTES];
	uint64_t start = 0;
	size_t length = 0;
	AUTO(reader) *reader = NULL;
	int result = reader_open(layer, version, &reader) ?: (int)host_call(ftruncate, fd, version->size);
	while (result >= 0 && (result = reader_next(reader)) > 0) {
		if (reader->offset != start + length || length == RUN_BYTES) {
			result = write_run(fd, run, length, start);
			start = reader->offset;
			length = 0;
		}
		memcpy(run + length, reader->page, reader->length);
		length += reader->length;
	}
	return result ?: write_run(fd, run, length, start);
}
