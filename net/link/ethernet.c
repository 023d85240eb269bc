/* Puts on and takes off the Ethernet header, and keeps each interface's counts. */
#include "net/link/ethernet.h"

#include "net/inet/internal.h"
#include "net/link/pcap.h"

const struct mac_address mac_broadcast = { { 0xff, 0xff, 0xff, 0xff, 0xff, 0xff } };

/* RFC 1112 and RFC 2464. */
struct mac_address mac_of_multicast(struct ip_address group)
{
	const uint8_t *low = &group.bytes[12];
	if (ip_is_v4(group))
		return (struct mac_address){ { 0x01, 0x00, 0x5e, low[1] & 0x7f, low[2], low[3] } };
	return (struct mac_address){ { 0x33, 0x33, low[0], low[1], low[2], low[3] } };
}

void ethernet_input(const struct frame_in *frame, nanos now)
{
	IP_BATCH;
	struct interface *interface = frame->interface;
	struct frame_in inner = *frame;
	struct ethernet_header header;
	interface->received.packets++;
	interface->received.bytes += frame->bytes.left;
	if (unlikely(pcap_is_on()) && !interface_is_loopback(interface))
		pcap_record(&(struct iovec){ (void *)frame->bytes.pos, frame->bytes.left }, 1);

	if (!cursor_read(&inner.bytes, &header, sizeof(header))) {
		interface->received.errors++;
		return;
	}
	bool to_many = mac_is_group(header.destination);
	bool wanted = interface_is_up(interface) && (to_many || mac_equal(header.destination, interface->mac));
	uint16_t type = ntohs(header.type);
	if (wanted && (type == ETH_P_IP || type == ETH_P_IPV6))
		ip_input(type == ETH_P_IP ? AF_INET : AF_INET6, &inner, to_many, now);
	else if (wanted && type == ETH_P_ARP)
		arp_input(interface, inner.bytes, now);
	else
		interface->received.dropped++;
}

int ethernet_transmit(struct interface *interface, struct mac_address destination, struct frame *frame)
{
	struct ethernet_header header = { destination, interface->mac, htons(frame->ethertype) };
	frame_prepend(frame, &header, sizeof(header));
	if (unlikely(pcap_is_on())) {
		struct iovec pieces[PACKET_PIECES_MAX + 1];
		pcap_record(pieces, frame_gather(frame, pieces));
	}
	int err = interface->ops->transmit(interface, frame);
	if (err < 0) {
		interface->sent.dropped++;
		return err;
	}
	interface->sent.packets++;
	interface->sent.bytes += frame_length(frame);
	return 0;
}
