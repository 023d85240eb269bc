/* A frame on its way out. Each layer puts its header in front; the payload stays where it is. */
#pragma once

#include <string.h>
#include <sys/uio.h>

#include "platform/base/base.h"

/* Room for the Ethernet, IPv6, fragment and transport headers. */
#define FRAME_HEAD_MAX 128

struct frame {
	uint8_t room[FRAME_HEAD_MAX]; /* the headers are its last `head_bytes` */
	uint32_t head_bytes;
	const struct iovec *payload; /* borrowed */
	uint32_t pieces, payload_bytes;
	uint16_t ethertype;

	/* Work that is left to a link with offloads. */
	uint32_t transport_bytes; /* of the last header */
	uint32_t checksum_offset; /* in it, of a field that has only the pseudo-header's sum; or 0 */
	uint32_t segment_bytes; /* to cut a TCP payload into; or 0 */
};

static inline const uint8_t *frame_head(const struct frame *frame)
{
	return frame->room + FRAME_HEAD_MAX - frame->head_bytes;
}

static inline uint32_t frame_length(const struct frame *frame)
{
	return frame->head_bytes + frame->payload_bytes;
}

/* Returns where the copy is. */
static inline uint8_t *frame_prepend(struct frame *frame, const void *header, uint32_t length)
{
	ASSERT(length <= FRAME_HEAD_MAX - frame->head_bytes);
	frame->head_bytes += length;
	uint8_t *head = frame->room + FRAME_HEAD_MAX - frame->head_bytes;
	return length ? memcpy(head, header, length) : head;
}

void frame_copy_payload(const struct frame *frame, uint8_t *to);
/* `to` has room for frame_length() bytes. */
void frame_flatten(const struct frame *frame, uint8_t *to);
/* Lists the headers and the payload for writev(), and returns how many entries that took. */
uint32_t frame_gather(const struct frame *frame, struct iovec *to);
/* Gives `part` a range of the payload of `whole`. `pieces` has room for as many as that has. */
void frame_slice(const struct frame *whole, uint32_t offset, uint32_t length, struct iovec *pieces, struct frame *part);
