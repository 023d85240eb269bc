/* Ethernet, which every link speaks: loopback's frames have it too, with zeroes for addresses. */
#pragma once

#include <linux/if_ether.h>

#include "net/inet/packet.h"
#include "net/link/frame.h"

struct ethernet_header {
	struct mac_address destination, source;
	uint16_t type;
};
_Static_assert(sizeof(struct ethernet_header) == ETH_HLEN, "ethhdr");

extern const struct mac_address mac_broadcast;

static inline bool mac_is_group(struct mac_address mac)
{
	return mac.bytes[0] & 1;
}

static inline bool mac_equal(struct mac_address a, struct mac_address b)
{
	return !memcmp(&a, &b, sizeof(a));
}

struct mac_address mac_of_multicast(struct ip_address group);

/* A frame as a link received it. Its bytes are hostile, and must not change during the call. */
struct frame_in {
	struct interface *interface;
	struct cursor bytes;
	bool checksum_trusted;
	uint32_t segment_bytes; /* if it stands for several segments or datagrams, their size */
};

/* Where all input starts. A link that has several frames at hand puts an IP_BATCH round them. */
void ethernet_input(const struct frame_in *frame, nanos now);
MUST_USE int ethernet_transmit(struct interface *interface, struct mac_address destination, struct frame *frame);

/* In arp.c. */

void arp_input(struct interface *interface, struct cursor bytes, nanos now);
void arp_ask(struct interface *interface, struct ip_address source, struct ip_address target);
