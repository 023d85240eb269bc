/* How transports send and receive IP packets of either version. Output gathers from the
 * transport's own buffers, and input lends the link's, so bulk data is copied by neither. */
#pragma once

#include "net/inet/counters.h"
#include "net/inet/route.h"
#include "platform/base/cursor.h"

#define IPV4_HEADER_BYTES 20
#define IPV6_HEADER_BYTES 40
/* The largest packet, with its IP header, also when it stands for several segments. */
#define IP_PACKET_MAX 65535
#define IP_DEFAULT_HOP_LIMIT 64
#define PACKET_PIECES_MAX 32
#define TRANSPORT_HEADER_MAX 60

static inline uint32_t ip_header_bytes(struct ip_address address)
{
	return ip_is_v4(address) ? IPV4_HEADER_BYTES : IPV6_HEADER_BYTES;
}

static inline struct version_counters *counters_for(struct ip_address address)
{
	return ip_is_v4(address) ? &net_counters.v4 : &net_counters.v6;
}

/* What a socket's options put in the IP header. Zeroed gives the defaults. */
struct ip_marks {
	uint8_t hop_limit; /* 0 for the default */
	uint8_t traffic_class;
	bool dont_fragment; /* what exceeds the path's MTU fails, here or on the way */
	bool no_discovery; /* routers may fragment it */
	bool host_only; /* a multicast that must not reach the link */
	bool no_loop; /* our own sockets get no copy of a multicast */
};

struct packet_out {
	uint8_t protocol;
	struct ip_marks marks;
	const void *header; /* the transport's, of an even length */
	uint32_t header_bytes;
	uint32_t checksum_offset; /* of a zeroed field in `header`, which is filled in on the way; 0 for none */
	const struct iovec *payload;
	uint32_t pieces, payload_bytes;
	/* TCP only. If the payload is larger, it is cut into segments of this size, by the link if it can.
	 * PSH and FIN go on the last of them, and CWR on the first. */
	uint32_t segment_bytes;
};

/* Is done with the buffers when it returns, and calls no transport meanwhile. Gives -EMSGSIZE, or
 * -ENOBUFS if the packet was dropped here. The path must be current. */
MUST_USE int ip_output(const struct ip_path *path, const struct packet_out *packet, nanos now);

/* Its bytes last until the transport returns. */
struct packet_in {
	struct ip_address source, destination;
	struct interface *interface; /* for what we sent ourselves, the one that has `destination` */
	struct cursor header; /* the IP header */
	struct cursor payload; /* the transport's header and data, which may be far longer than the MTU */
	uint8_t protocol, hop_limit, traffic_class;
	bool to_many; /* broadcast or multicast */
	bool reassembled;
	bool checksum_trusted; /* it never crossed a wire, or the host has checked it */
	uint32_t segment_bytes; /* if it stands for several TCP segments, their size; else 0 */
};

/* Checks the sum over the pseudo-header and the payload, unless that is trusted. */
bool packet_checksum_ok(const struct packet_in *packet);

/* What ICMP, or a neighbour's silence, says about a packet of ours. Anyone can forge it. */
struct ip_error {
	struct ip_flow flow; /* with ports, for TCP and UDP */
	uint32_t interface;
	struct cursor quote; /* from the transport's header on: at least 8 bytes */
	int error; /* as -errno. With -EMSGSIZE, call path_lower_mtu() once you believe it. */
	bool hard; /* trying again will not help */
	uint32_t info; /* the MTU, with -EMSGSIZE */
	struct ip_address reporter;
	uint8_t type, code;
};

/* Listed in protocols.c. */
struct ip_transport {
	void (*input)(const struct packet_in *packet, nanos now);
	void (*error)(const struct ip_error *error, nanos now);
	/* Optional: a batch is over, so send what was held back in the hope of more, such as ACKs. */
	void (*batch_ended)(void);
};

/* Packets to ourselves wait until the outermost batch ends, so that no transport is entered twice.
 * Put `IP_BATCH;` first in each socket op or timer that may send: when it returns they have
 * arrived. Those sent outside any batch arrive a little later, from a timer. */
int ip_batch_begin(void);
void ip_batch_end(const int *batch);
#define IP_BATCH __attribute__((cleanup(ip_batch_end))) UNUSED const int ip_batch_ = ip_batch_begin()
