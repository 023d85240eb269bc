/* Which of a container's frames may leave by its veth: those that find neighbours, and answers to peers that have
 * spoken first. Frames start with a virtio header, as on the packet socket. It does no I/O. */
#pragma once

#include "net/inet/address.h"
#include "platform/base/cursor.h"

#define GATE_SETS 8192
#define GATE_WAYS 4

struct gate_flow {
	struct ip_flow ends;
	uint32_t protocol;
};

/* Zeroed is ready. In each set, the flow that was heard last comes first. */
struct gate_filter {
	struct gate_flow heard[GATE_SETS][GATE_WAYS];
	struct gate_flow fragmented; /* the last packet to leave in pieces */
	uint32_t fragment_id;
};

void gate_filter_note(struct gate_filter *filter, struct cursor inward_frame);
bool gate_filter_passes(struct gate_filter *filter, struct cursor outward_frame);
