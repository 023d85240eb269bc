/* Writes, checks and unpacks the files of a snapshot. */
#include "cli/snapshot/sink.h"

#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>

#include "cli/oci/files.h"

#define CHUNK_BYTES (256 * KIB)
/* The sandbox stands still meanwhile, so speed counts for more than size. */
#define ZSTD_LEVEL 1

static char stored[CHUNK_BYTES], unpacked[CHUNK_BYTES];

struct sink sink_for(int fd, bool compresses)
{
	struct sink sink = { fd, .packer = compresses ? ZSTD_createCCtx() : NULL };
	if (compresses &&
	    (!sink.packer || ZSTD_isError(ZSTD_CCtx_setParameter(sink.packer, ZSTD_c_compressionLevel, ZSTD_LEVEL))))
		die("cannot start to compress: out of memory");
	return sink;
}

struct sink sink_in_memory(void)
{
	return sink_for(must(memfd_create("kordon-snapshot", MFD_CLOEXEC | MFD_ALLOW_SEALING), "hold a snapshot"),
			false);
}

int sink_seal(struct sink *sink)
{
	must(fcntl(sink->fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL), "seal a snapshot");
	int reader = must(open(path_through(sink->fd, ""), O_RDONLY | O_CLOEXEC), "seal a snapshot");
	close(sink->fd);
	sink->fd = -1;
	return reader;
}

static const char *store(struct sink *sink, const void *bytes, size_t length)
{
	sink->stored_size += length;
	sink->crc = (uint32_t)crc32_z(sink->crc, bytes, length);
	return write_all(sink->fd, bytes, length) ? NULL : strerror(errno);
}

static const char *pack(struct sink *sink, ZSTD_inBuffer input, ZSTD_EndDirective directive)
{
	for (;;) {
		ZSTD_outBuffer output = { stored, sizeof(stored), 0 };
		size_t left = ZSTD_compressStream2(sink->packer, &output, &input, directive);
		const char *failure = ZSTD_isError(left) ? ZSTD_getErrorName(left) : store(sink, stored, output.pos);
		if (failure || (directive == ZSTD_e_end ? left == 0 : input.pos == input.size))
			return failure;
	}
}

const char *sink_write(struct sink *sink, const void *bytes, size_t length)
{
	sink->size += length;
	return sink->packer ? pack(sink, (ZSTD_inBuffer){ bytes, length, 0 }, ZSTD_e_continue)
			    : store(sink, bytes, length);
}

const char *sink_finish(struct sink *sink)
{
	const char *failure = sink->packer ? pack(sink, (ZSTD_inBuffer){ "", 0, 0 }, ZSTD_e_end) : NULL;
	ZSTD_freeCCtx(TAKE(sink->packer));
	return failure;
}

const char *file_checksum(int fd, uint32_t *crc)
{
	ssize_t length;
	*crc = 0;
	for (off_t offset = 0; (length = pread(fd, stored, sizeof(stored), offset)) > 0; offset += length)
		*crc = (uint32_t)crc32_z(*crc, (const Bytef *)stored, (size_t)length);
	return length < 0 ? strerror(errno) : NULL;
}

static const char *unpack_chunk(ZSTD_DCtx *unpacker, ZSTD_inBuffer input, uint64_t size, struct sink *sink)
{
	for (;;) {
		ZSTD_outBuffer output = { unpacked, sizeof(unpacked), 0 };
		size_t result = ZSTD_decompressStream(unpacker, &output, &input);
		if (ZSTD_isError(result))
			return ZSTD_getErrorName(result);
		if (output.pos > size - sink->size)
			return "it holds more than the manifest says";
		const char *failure = sink_write(sink, unpacked, output.pos);
		if (failure || (input.pos == input.size && output.pos < output.size))
			return failure;
	}
}

const char *file_unpack(int fd, uint64_t size, struct sink *sink)
{
	ZSTD_DCtx *unpacker = ZSTD_createDCtx();
	const char *failure = unpacker ? NULL : strerror(ENOMEM);
	ssize_t length;
	for (off_t offset = 0; !failure && (length = pread(fd, stored, sizeof(stored), offset)) != 0; offset += length)
		failure = length < 0 ? strerror(errno)
				     : unpack_chunk(unpacker, (ZSTD_inBuffer){ stored, (size_t)length, 0 }, size, sink);
	ZSTD_freeDCtx(unpacker);
	return failure ?: sink->size == size ? NULL : "it holds less than the manifest says";
}
