/* The Internet checksum (RFC 1071). Sums and results are in the order of the bytes on the wire. */
#pragma once

#include "net/inet/address.h"

/* Zeroed is the sum of nothing. */
struct checksum {
	uint64_t sum;
	bool odd; /* the next byte is the second of its pair */
};

void checksum_add(struct checksum *checksum, const void *bytes, size_t length);
/* The sum of the pseudo-header. ICMP over IPv4 has none. */
struct checksum checksum_begin(struct ip_address source, struct ip_address destination, uint8_t protocol,
			       uint32_t length);
/* What goes in the field; 0 for bytes that hold their right checksum already. */
uint16_t checksum_finish(struct checksum checksum);
uint16_t checksum_of(const void *bytes, size_t length);
