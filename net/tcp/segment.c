/* Reading and writing TCP headers. */
#include "net/tcp/segment.h"

#include <endian.h>

#define WORD 4
#define OPTION_HEAD 2

struct wire_header {
	uint16_t source_port, destination_port;
	uint32_t seq, ack;
	uint8_t words, flags; /* the count of words is in the high half */
	uint16_t window, checksum, urgent;
};
_Static_assert(sizeof(struct wire_header) == TCP_HEADER_MIN, "TCP header");

static bool read_pair(struct cursor *value, uint32_t *first, uint32_t *second)
{
	uint32_t words[2];
	if (!cursor_read(value, words, sizeof(words)))
		return false;
	*first = be32toh(words[0]);
	*second = be32toh(words[1]);
	return true;
}

static void read_sacks(struct cursor value, struct tcp_segment *segment)
{
	struct seq_range block;
	if (value.left % sizeof(block))
		return;
	while (segment->sack_count < TCP_SACK_BLOCKS_MAX && read_pair(&value, &block.start, &block.end))
		segment->sacks[segment->sack_count++] = block;
}

static void read_option(uint8_t kind, struct cursor value, struct tcp_segment *segment)
{
	size_t length = OPTION_HEAD + value.left;
	uint16_t mss;
	if (kind == TCPOPT_TIMESTAMP && length == TCPOLEN_TIMESTAMP)
		segment->has_timestamp = read_pair(&value, &segment->timestamp, &segment->echo);
	else if (kind == TCPOPT_SACK)
		read_sacks(value, segment);
	else if (kind == TCPOPT_MAXSEG && length == TCPOLEN_MAXSEG && cursor_read(&value, &mss, sizeof(mss)))
		segment->mss = be16toh(mss);
	else if (kind == TCPOPT_WINDOW && length == TCPOLEN_WINDOW)
		segment->has_scale = cursor_read(&value, &segment->scale, 1);
	else if (kind == TCPOPT_SACK_PERMITTED && length == TCPOLEN_SACK_PERMITTED)
		segment->sack_permitted = true;
}

static void read_options(struct cursor options, struct tcp_segment *segment)
{
	uint8_t kind, length;
	struct cursor value;
	while (cursor_read(&options, &kind, 1) && kind != TCPOPT_EOL) {
		if (kind == TCPOPT_NOP)
			continue;
		if (!cursor_read(&options, &length, 1) || length < OPTION_HEAD ||
		    !cursor_take(&options, length - OPTION_HEAD, &value))
			return;
		read_option(kind, value, segment);
	}
}

bool tcp_segment_parse(struct cursor bytes, struct tcp_segment *out)
{
	struct wire_header header;
	struct cursor options;
	if (!cursor_read(&bytes, &header, sizeof(header)))
		return false;
	size_t length = (size_t)(header.words >> 4) * WORD;
	if (length < sizeof(header) || !cursor_take(&bytes, length - sizeof(header), &options))
		return false;
	*out = (struct tcp_segment){
		.source_port = header.source_port,
		.destination_port = header.destination_port,
		.seq = be32toh(header.seq),
		.ack = be32toh(header.ack),
		.window = be16toh(header.window),
		.urgent = be16toh(header.urgent),
		.flags = header.flags,
		.length = (uint32_t)bytes.left,
		.data = bytes.pos,
	};
	read_options(options, out);
	return true;
}

/* Pads in front, so that each option ends on a word. */
static uint8_t *put_option(uint8_t *at, uint8_t kind, const void *value, size_t length)
{
	for (size_t padded = OPTION_HEAD + length; padded % WORD; padded++)
		*at++ = TCPOPT_NOP;
	*at++ = kind;
	*at++ = (uint8_t)(OPTION_HEAD + length);
	return mempcpy(at, value, length);
}

static uint8_t *put_options(uint8_t *at, const struct tcp_segment *segment)
{
	uint16_t mss = htobe16(segment->mss);
	uint32_t stamps[] = { htobe32(segment->timestamp), htobe32(segment->echo) };
	struct seq_range sacks[TCP_SACK_BLOCKS_MAX];
	for (int i = 0; i < segment->sack_count; i++)
		sacks[i] = (struct seq_range){ htobe32(segment->sacks[i].start), htobe32(segment->sacks[i].end) };
	if (mss)
		at = put_option(at, TCPOPT_MAXSEG, &mss, sizeof(mss));
	if (segment->sack_permitted)
		at = put_option(at, TCPOPT_SACK_PERMITTED, "", 0);
	if (segment->has_timestamp)
		at = put_option(at, TCPOPT_TIMESTAMP, stamps, sizeof(stamps));
	if (segment->has_scale)
		at = put_option(at, TCPOPT_WINDOW, &segment->scale, 1);
	if (segment->sack_count)
		at = put_option(at, TCPOPT_SACK, sacks, segment->sack_count * sizeof(sacks[0]));
	return at;
}

size_t tcp_segment_format(const struct tcp_segment *segment, uint8_t header[TCP_HEADER_MAX])
{
	size_t length = put_options(header + TCP_HEADER_MIN, segment) - header;
	struct wire_header fixed = {
		.source_port = segment->source_port,
		.destination_port = segment->destination_port,
		.seq = htobe32(segment->seq),
		.ack = htobe32(segment->ack),
		.words = (uint8_t)(length / WORD << 4),
		.flags = segment->flags,
		.window = htobe16(segment->window),
		.urgent = htobe16(segment->urgent),
	};
	memcpy(header, &fixed, sizeof(fixed));
	return length;
}

struct tcp_segment tcp_segment_refusal(const struct tcp_segment *segment)
{
	bool has_ack = segment->flags & TH_ACK;
	return (struct tcp_segment){
		.source_port = segment->destination_port,
		.destination_port = segment->source_port,
		.seq = has_ack ? segment->ack : 0,
		.ack = has_ack ? 0 : tcp_segment_end(segment),
		.flags = has_ack ? TH_RST : TH_RST | TH_ACK,
	};
}
