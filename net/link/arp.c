/* ARP (RFC 826). We answer for any of our addresses, and learn only of neighbours that we have asked
 * about or that ask about us, so that a stranger's chatter does not fill the table. */
#include <net/if_arp.h>

#include "net/inet/neighbour.h"
#include "net/link/ethernet.h"

struct arp_message {
	uint16_t hardware, protocol;
	uint8_t hardware_bytes, protocol_bytes;
	uint16_t operation;
	struct mac_address sender_mac;
	uint32_t sender;
	struct mac_address target_mac;
	uint32_t target;
} __attribute__((packed));
_Static_assert(sizeof(struct arp_message) == 28, "ether_arp");

/* A request has no `target_mac`, and goes to all. */
static void send_message(struct interface *interface, struct ip_address source, struct ip_address target,
			 const struct mac_address *target_mac)
{
	struct arp_message message = {
		.hardware = htons(ARPHRD_ETHER),
		.protocol = htons(ETH_P_IP),
		.hardware_bytes = sizeof(struct mac_address),
		.protocol_bytes = sizeof(uint32_t),
		.operation = htons(target_mac ? ARPOP_REPLY : ARPOP_REQUEST),
		.sender_mac = interface->mac,
		.sender = ip_to_v4(source),
		.target_mac = target_mac ? *target_mac : (struct mac_address){ { 0 } },
		.target = ip_to_v4(target),
	};
	struct frame frame = { .ethertype = ETH_P_ARP };
	frame_prepend(&frame, &message, sizeof(message));
	if (ethernet_transmit(interface, target_mac ? *target_mac : mac_broadcast, &frame) < 0)
		net_counters.v4.ip.out_discards++;
}

void arp_ask(struct interface *interface, struct ip_address source, struct ip_address target)
{
	send_message(interface, source, target, NULL);
}

static bool is_well_formed(const struct arp_message *message)
{
	uint16_t operation = ntohs(message->operation);
	struct ip_address sender = ip_from_v4(message->sender);
	return message->hardware == htons(ARPHRD_ETHER) && message->protocol == htons(ETH_P_IP) &&
	       message->hardware_bytes == sizeof(struct mac_address) && message->protocol_bytes == sizeof(uint32_t) &&
	       (operation == ARPOP_REQUEST || operation == ARPOP_REPLY) && !mac_is_group(message->sender_mac) &&
	       !ip_is_multicast(sender) && !ip_is_broadcast(sender) && !interface_with_address(sender);
}

void arp_input(struct interface *interface, struct cursor bytes, nanos now)
{
	struct arp_message message;
	if (!cursor_read(&bytes, &message, sizeof(message)) || !is_well_formed(&message)) {
		interface->received.errors++;
		return;
	}
	struct ip_address sender = ip_from_v4(message.sender), target = ip_from_v4(message.target);
	struct mac_address sender_mac = message.sender_mac;
	bool for_us = !ip_is_loopback(target) && interface_with_address(target);
	bool asks = message.operation == htons(ARPOP_REQUEST);
	if (for_us && asks)
		send_message(interface, target, sender, &sender_mac);
	/* One that probes for a duplicate of its address has none yet. */
	if (!ip_is_any(sender))
		neighbour_learn(interface, sender, sender_mac,
				!for_us ? NEIGHBOUR_MENTIONED
				: asks	? NEIGHBOUR_ASKED
					: NEIGHBOUR_ANSWERED,
				now);
}
