/* What the parts of the IP layer need of each other. */
#pragma once

#include "net/link/ethernet.h"

/* Fragments start at multiples of this. */
#define FRAGMENT_UNIT 8
#define IPV6_FRAGMENT_HEADER_BYTES 8

/* Where a packet's payload belongs in a larger one. Zeroed for a whole packet. */
struct fragment {
	uint32_t id, offset;
	bool more;
};

static inline bool is_fragment(const struct fragment *fragment)
{
	return fragment->offset || fragment->more;
}

/* The most that an IP header's length field leaves for the payload. */
static inline uint32_t ip_payload_max(struct ip_address address)
{
	return IP_PACKET_MAX - (ip_is_v4(address) ? IPV4_HEADER_BYTES : 0);
}

/* header.c: both versions on the wire. */

struct envelope {
	struct ip_address source, destination;
	uint8_t protocol;
	struct ip_marks marks;
	struct fragment fragment;
};

/* `length` is that of all that follows the header. */
void ip_prepend_header(struct frame *frame, const struct envelope *envelope, uint32_t length);
/* Fills in what the header says. A `quoted` packet, from an ICMP error, may be cut short. */
MUST_USE bool ip_parse(int family, struct cursor bytes, bool quoted, struct packet_in *packet,
		       struct fragment *fragment);

/* input.c */

/* `frame` starts at the IP header. `to_many` says how the link addressed it. */
void ip_input(int family, const struct frame_in *frame, bool to_many, nanos now);

/* reassembly.c */

#define REASSEMBLY_BYTES_MAX (4 * MIB)
#define REASSEMBLY_TIME (30 * SECOND)

/* Keeps a fragment. If that completes a packet, returns it with a new header, for the caller to kfree(). */
MUST_USE uint8_t *reassemble(const struct packet_in *packet, const struct fragment *fragment, nanos now,
			     size_t *length);
size_t reassembly_count(void);
size_t reassembly_bytes(void);

/* protocols.c */

/* NULL for a protocol that we do not speak. */
const struct ip_transport *transport_for(int family, uint8_t protocol);
void transports_end_batch(void);
