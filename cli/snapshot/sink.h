/* The two parts of a snapshot as files: written with a checksum, and perhaps compressed, and read back. */
#pragma once

#include "cli/util.h"

enum {
	PART_STATE,
	PART_PAGES,
	SNAPSHOT_PARTS
};

struct sink {
	int fd;
	struct ZSTD_CCtx_s *packer; /* or NULL */
	uint64_t size; /* of what it has been given */
	uint64_t stored_size;
	uint32_t crc; /* of what is stored */
};

/* It does not own `fd`. */
struct sink sink_for(int fd, bool compresses);
/* A sink into a new file in memory. */
struct sink sink_in_memory(void);
/* Seals that file, and returns a descriptor that can only read it. */
int sink_seal(struct sink *sink);

/* These return why they failed, or NULL. */

const char *sink_write(struct sink *sink, const void *bytes, size_t length);
const char *sink_finish(struct sink *sink);
const char *file_checksum(int fd, uint32_t *crc);
/* Unpacks a compressed file, which must hold exactly `size` bytes. */
const char *file_unpack(int fd, uint64_t size, struct sink *sink);
