/* Walks over the pieces of a frame. */
#include "net/link/frame.h"

void frame_copy_payload(const struct frame *frame, uint8_t *to)
{
	for (uint32_t i = 0; i < frame->pieces; i++)
		if (frame->payload[i].iov_len)
			to = mempcpy(to, frame->payload[i].iov_base, frame->payload[i].iov_len);
}

void frame_flatten(const struct frame *frame, uint8_t *to)
{
	frame_copy_payload(frame, mempcpy(to, frame_head(frame), frame->head_bytes));
}

uint32_t frame_gather(const struct frame *frame, struct iovec *to)
{
	to[0] = (struct iovec){ (void *)frame_head(frame), frame->head_bytes };
	for (uint32_t i = 0; i < frame->pieces; i++)
		to[i + 1] = frame->payload[i];
	return frame->pieces + 1;
}

void frame_slice(const struct frame *whole, uint32_t offset, uint32_t length, struct iovec *pieces, struct frame *part)
{
	part->payload = pieces;
	part->pieces = 0;
	part->payload_bytes = length;
	for (const struct iovec *piece = whole->payload; length; piece++) {
		size_t skipped = min((size_t)offset, piece->iov_len);
		size_t taken = min((size_t)length, piece->iov_len - skipped);
		if (taken)
			pieces[part->pieces++] = (struct iovec){ (uint8_t *)piece->iov_base + skipped, taken };
		offset -= skipped;
		length -= taken;
	}
}
