/* ICMP and ICMPv6, and the neighbour discovery that the latter carries. */
#pragma once

#include "net/inet/packet.h"

/* What all their messages start with. */
struct icmp_header {
	uint8_t type, code;
	uint16_t checksum;
	union {
		struct {
			uint16_t id, sequence;
		};
		uint32_t info;
	};
};
_Static_assert(sizeof(struct icmp_header) == 8, "icmphdr");

extern const struct ip_transport icmp_transport;

static inline uint8_t icmp_protocol(int family)
{
	return family == AF_INET ? IPPROTO_ICMP : IPPROTO_ICMPV6;
}

uint8_t icmp_echo_request_type(int family);

/* Sends a message, with its checksum, and counts it. */
MUST_USE int icmp_output(const struct ip_path *path, struct icmp_header header, const struct iovec *body,
			 uint32_t pieces, struct ip_marks marks, nanos now);

enum complaint {
	COMPLAINT_NO_HOST,
	COMPLAINT_NO_PROTOCOL,
	COMPLAINT_NO_PORT,
};

/* Tells the sender of `packet`, unless the rules or the rate limit forbid it. */
void icmp_complain(const struct packet_in *packet, enum complaint complaint, nanos now);

/* In ndp.c. */

/* `body` follows the header. False if it is malformed. */
MUST_USE bool ndp_input(const struct packet_in *packet, const struct icmp_header *header, struct cursor body,
			nanos now);
void ndp_ask(struct interface *interface, struct ip_address source, struct ip_address target, nanos now);
/* The group in which neighbours ask for this address. */
struct ip_address ndp_group_of(struct ip_address address);
