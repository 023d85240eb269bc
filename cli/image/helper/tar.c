/* Decompresses, hashes and parses a tar in one pass, and stops a decompression bomb. */
#include "cli/image/helper/tar.h"

#include <unistd.h>

#include "cli/image/helper/helper.h"
#include "cli/image/progress.h"

#define READ_BYTES (256 * KIB)

static uint64_t allowed, charged;

void tar_allow(uint64_t bytes)
{
	allowed = bytes;
}

static void check_room(uint64_t bytes)
{
	if (bytes > allowed - charged)
		die("it unpacks to more than %s, like a decompression bomb; if you trust it, set " LIMIT_VARIABLE
		    " to a larger size",
		    describe_size(allowed));
}

void tar_charge(uint64_t bytes)
{
	check_room(bytes);
	charged += bytes;
}

/* A warning is about a name that the C locale cannot show, and such a name is kept byte for byte. */
static bool has_more(const struct tar *tar, struct archive *archive, int result)
{
	if (result != ARCHIVE_OK && result != ARCHIVE_WARN && result != ARCHIVE_EOF)
		die("%s is damaged or is no tar (%.200s); get a good copy", tar->what,
		    archive_error_string(archive) ?: "it ends too soon");
	return result != ARCHIVE_EOF;
}

static la_ssize_t decompress(UNUSED struct archive *entries, void *context, const void **bytes)
{
	struct tar *tar = context;
	size_t length = 0;
	la_int64_t offset;
	if (tar->is_empty || !has_more(tar, tar->stream, archive_read_data_block(tar->stream, bytes, &length, &offset)))
		return 0;
	tar_charge(length);
	digest_add(tar->digest, *bytes, length);
	report_progress(tar->progress + (uint64_t)archive_filter_bytes(tar->stream, -1));
	return (la_ssize_t)length;
}

void tar_open(struct tar *tar, int fd, const char *like)
{
	tar->digest = digest_start(like);
	tar->stream = archive_read_new();
	tar->entries = archive_read_new();
	if (!tar->stream || !tar->entries)
		die("out of memory");
	archive_read_support_filter_gzip(tar->stream);
	archive_read_support_filter_zstd(tar->stream);
	archive_read_support_filter_xz(tar->stream);
	archive_read_support_filter_bzip2(tar->stream);
	archive_read_support_format_raw(tar->stream);
	archive_read_support_format_empty(tar->stream);
	archive_read_support_format_tar(tar->entries);
	archive_read_support_format_empty(tar->entries);

	struct archive_entry *whole;
	has_more(tar, tar->stream, archive_read_open_fd(tar->stream, fd, READ_BYTES));
	tar->is_empty = !has_more(tar, tar->stream, archive_read_next_header(tar->stream, &whole));
	has_more(tar, tar->entries, archive_read_open(tar->entries, tar, NULL, decompress, NULL));
}

struct archive_entry *tar_next(struct tar *tar)
{
	struct archive_entry *entry;
	return has_more(tar, tar->entries, archive_read_next_header(tar->entries, &entry)) ? entry : NULL;
}

void tar_extract(struct tar *tar, struct archive_entry *entry, int fd)
{
	const char *name = archive_entry_pathname(entry);
	la_int64_t size = archive_entry_size(entry), offset, end = 0;
	const void *bytes;
	size_t length;
	check_room((uint64_t)size);
	while (has_more(tar, tar->entries, archive_read_data_block(tar->entries, &bytes, &length, &offset))) {
		/* A sparse file skips its holes. */
		if ((offset != end && lseek(fd, offset, SEEK_SET) < 0) || !write_all(fd, bytes, length))
			die_writing(name);
		if (offset != end)
			tar_charge(PAGE_BYTES);
		end = offset + (la_int64_t)length;
	}
	if (end != size && ftruncate(fd, size) < 0)
		die_writing(name);
}

char *tar_close(struct tar *tar)
{
	/* The digest covers the padding after the last entry too. */
	const void *bytes;
	while (decompress(NULL, tar, &bytes) > 0)
		;
	archive_read_free(tar->entries);
	archive_read_free(tar->stream);
	return digest_finish(tar->digest);
}
