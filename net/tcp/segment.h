/* A TCP segment as plain data, and its form on the wire. */
#pragma once

#include <netinet/tcp.h>

#include "platform/base/cursor.h"

#define TCP_HEADER_MIN 20
#define TCP_HEADER_MAX 60
#define TCP_CHECKSUM_OFFSET 16
#define TCP_TIMESTAMP_ROOM 12
#define TCP_SACK_BLOCKS_MAX 4

/* Sequence numbers and timestamps wrap, so they are compared by their distance. */
static inline bool seq_before(uint32_t a, uint32_t b)
{
	return (int32_t)(a - b) < 0;
}

static inline bool seq_after(uint32_t a, uint32_t b)
{
	return seq_before(b, a);
}

struct seq_range {
	uint32_t start, end;
};

struct tcp_segment {
	uint16_t source_port, destination_port; /* in network order; all else is in the host's */
	uint32_t seq, ack;
	uint16_t window, urgent;
	uint8_t flags; /* TH_* */

	uint16_t mss; /* 0 without the option */
	bool has_scale, sack_permitted, has_timestamp;
	uint8_t scale, sack_count;
	uint32_t timestamp, echo;
	struct seq_range sacks[TCP_SACK_BLOCKS_MAX];

	uint32_t length;
	const uint8_t *data; /* of a segment that arrives */
};

/* The number after the last one that it takes up. */
static inline uint32_t tcp_segment_end(const struct tcp_segment *segment)
{
	return segment->seq + segment->length + !!(segment->flags & TH_SYN) + !!(segment->flags & TH_FIN);
}

/* False for a malformed header. Options are read up to the first bad one. The checksum is not looked at. */
MUST_USE bool tcp_segment_parse(struct cursor bytes, struct tcp_segment *out);
/* Gives the header's length. The checksum is left zero. */
size_t tcp_segment_format(const struct tcp_segment *segment, uint8_t header[TCP_HEADER_MAX]);
/* The reset that answers a segment which belongs to no connection. */
struct tcp_segment tcp_segment_refusal(const struct tcp_segment *segment);
