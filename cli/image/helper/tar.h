/* Reads a tar file, plain or compressed with gzip, zstd, xz or bzip2. */
#pragma once

#include <archive.h>
#include <archive_entry.h>

#include "cli/image/helper/digest.h"

struct tar {
	const char *what; /* its name in messages */
	struct archive *stream, *entries; /* the first decompresses, and the second parses that */
	EVP_MD_CTX *digest;
	uint64_t progress; /* of the whole step, before this file */
	bool is_empty;
};

/* Sets how many bytes all tars together may unpack to. */
void tar_allow(uint64_t bytes);
/* Counts against that what takes room although it is not in the stream. */
void tar_charge(uint64_t bytes);

/* `like` gives the algorithm for the digest that tar_close() returns, which is of the decompressed bytes. */
void tar_open(struct tar *tar, int fd, const char *like);
/* NULL at the end. */
struct archive_entry *tar_next(struct tar *tar);
/* Writes the entry's contents to a new file. */
void tar_extract(struct tar *tar, struct archive_entry *entry, int fd);
char *tar_close(struct tar *tar);
