/* Writes a capture file, one whole record at a time, so that it can be read while it grows. */
#include "net/link/pcap.h"

#include "net/inet/packet.h"
#include "platform/base/host.h"
#include "platform/base/log.h"

#define MAGIC_NANOSECONDS 0xa1b23c4d
#define LINK_TYPE_ETHERNET 1
#define SNAPSHOT_BYTES (256 * KIB)

struct file_header {
	uint32_t magic;
	uint16_t major, minor;
	uint32_t reserved[2];
	uint32_t snapshot_bytes, link_type;
};

struct record_header {
	uint32_t seconds, nanoseconds;
	uint32_t recorded_bytes, original_bytes;
};

static int capture_fd = -1;
static uint64_t room;

static int append(const struct iovec *pieces, uint32_t count, size_t length)
{
	if (length > room)
		return -EFBIG;
	room -= length;
	int64_t written = host_writev(capture_fd, pieces, count, HOST_POSITION);
	return written < 0 ? (int)written : (size_t)written < length ? -ENOSPC : 0;
}

int pcap_start(int fd, uint64_t limit)
{
	struct file_header header = { MAGIC_NANOSECONDS, 2, 4, { 0 }, SNAPSHOT_BYTES, LINK_TYPE_ETHERNET };
	capture_fd = fd;
	room = limit;
	return append(&(struct iovec){ &header, sizeof(header) }, 1, sizeof(header));
}

bool pcap_is_on(void)
{
	return capture_fd >= 0;
}

void pcap_record(const struct iovec *pieces, uint32_t count)
{
	struct record_header header;
	struct iovec all[PACKET_PIECES_MAX + 2] = { { &header, sizeof(header) } };
	uint32_t length = 0;
	ASSERT(count < ARRAY_SIZE(all));
	for (uint32_t i = 0; i < count; i++) {
		all[i + 1] = pieces[i];
		length += pieces[i].iov_len;
	}
	nanos now = clock_realtime();
	header = (struct record_header){ now / SECOND, now % SECOND, length, length };
	int err = append(all, count + 1, sizeof(header) + length);
	if (err < 0) {
		log_line("--pcap has stopped recording: %s",
			 err == -EFBIG ? "the file has reached the size that --disk allows" : strerrordesc_np(-err));
		host_close(capture_fd);
		capture_fd = -1;
	}
}
