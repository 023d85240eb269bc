/* Keeps the flows on which a peer has been heard, and holds outward frames against them. */
#include "cli/warden/gate_filter.h"

#include <linux/virtio_net.h>
#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>

#include "net/inet/internal.h"
#include "platform/base/hash.h"

#define ARP_BYTES 28

struct parsed {
	struct virtio_net_hdr offloads;
	uint16_t type;
	struct cursor contents; /* of the frame */
	struct packet_in packet;
	struct fragment fragment;
	struct gate_flow flow; /* without ports, if it has none */
	bool opens; /* it asks for an answer and is none */
};

static void parse_transport(struct parsed *frame, bool is_inward)
{
	const struct packet_in *packet = &frame->packet;
	struct cursor payload = packet->payload;
	struct tcphdr header = { 0 };
	uint8_t type;
	if (frame->fragment.offset)
		return;
	if (packet->protocol == IPPROTO_TCP) {
		frame->opens =
			!cursor_read(&payload, &header, sizeof(header)) || !(header.th_flags & (TH_ACK | TH_RST));
	} else if (packet->protocol == IPPROTO_UDP) {
		frame->opens = !cursor_read(&payload, &header, sizeof(struct udphdr));
	} else {
		frame->opens = !cursor_read(&payload, &type, sizeof(type)) ||
			       type == (ip_is_v4(packet->source) ? ICMP_ECHO : ICMP6_ECHO_REQUEST);
	}
	frame->flow.ends.local_port = is_inward ? header.th_dport : header.th_sport;
	frame->flow.ends.remote_port = is_inward ? header.th_sport : header.th_dport;
}

/* False for anything but IP. `type` is set all the same. */
static bool parse(struct cursor bytes, bool is_inward, struct parsed *frame)
{
	struct ethernet_header header;
	*frame = (struct parsed){ 0 };
	if (!cursor_read(&bytes, &frame->offloads, sizeof(frame->offloads)) ||
	    !cursor_read(&bytes, &header, sizeof(header)))
		return false;
	frame->type = ntohs(header.type);
	frame->contents = bytes;
	const struct packet_in *packet = &frame->packet;
	if ((frame->type != ETH_P_IP && frame->type != ETH_P_IPV6) ||
	    !ip_parse(frame->type == ETH_P_IP ? AF_INET : AF_INET6, bytes, false, &frame->packet, &frame->fragment))
		return false;
	/* Not the local address: an answer to a broadcast comes from another. */
	frame->flow =
		(struct gate_flow){ { .remote = is_inward ? packet->source : packet->destination }, packet->protocol };
	parse_transport(frame, is_inward);
	return true;
}

static struct gate_flow *set_of(struct gate_filter *filter, const struct gate_flow *flow)
{
	return filter->heard[hash_bytes(flow, sizeof(*flow), 0) % GATE_SETS];
}

/* GATE_WAYS if it is not there. */
static size_t way_of(const struct gate_flow *set, const struct gate_flow *flow)
{
	size_t way = 0;
	while (way < GATE_WAYS && memcmp(&set[way], flow, sizeof(*flow)) != 0)
		way++;
	return way;
}

static void remember(struct gate_filter *filter, const struct gate_flow *flow)
{
	struct gate_flow *set = set_of(filter, flow);
	memmove(set + 1, set, min(way_of(set, flow), (size_t)GATE_WAYS - 1) * sizeof(*set));
	set[0] = *flow;
}

static struct gate_flow icmp_flow_with(struct ip_address peer)
{
	return (struct gate_flow){ { .remote = peer }, ip_is_v4(peer) ? IPPROTO_ICMP : IPPROTO_ICMPV6 };
}

void gate_filter_note(struct gate_filter *filter, struct cursor inward_frame)
{
	struct parsed frame;
	if (!parse(inward_frame, true, &frame) || frame.fragment.offset)
		return;
	uint8_t protocol = frame.packet.protocol;
	struct gate_flow icmp = icmp_flow_with(frame.packet.source);
	if (protocol == IPPROTO_TCP || protocol == IPPROTO_UDP)
		remember(filter, &frame.flow);
	if (protocol == IPPROTO_UDP || protocol == icmp.protocol)
		remember(filter, &icmp);
}

/* The host writes a checksum wherever it is told to, which could be over an address or a port that was checked. */
static bool offloads_are_plain(const struct parsed *frame)
{
	const struct virtio_net_hdr *offloads = &frame->offloads;
	uint8_t protocol = frame->packet.protocol;
	if (offloads->gso_type != VIRTIO_NET_HDR_GSO_NONE && (protocol != IPPROTO_TCP || !offloads->flags))
		return false;
	return !offloads->flags ||
	       (offloads->flags == VIRTIO_NET_HDR_F_NEEDS_CSUM && !is_fragment(&frame->fragment) &&
		offloads->csum_start == ETH_HLEN + frame->packet.header.left &&
		((protocol == IPPROTO_TCP && offloads->csum_offset == offsetof(struct tcphdr, th_sum)) ||
		 (protocol == IPPROTO_UDP && offloads->csum_offset == offsetof(struct udphdr, uh_sum))));
}

/* No router passes these on. */
static bool is_neighbour_discovery(const struct packet_in *packet)
{
	return packet->protocol == IPPROTO_ICMPV6 && ip_needs_scope(packet->destination) && packet->payload.left &&
	       (packet->payload.pos[0] == ND_NEIGHBOR_SOLICIT || packet->payload.pos[0] == ND_NEIGHBOR_ADVERT);
}

bool gate_filter_passes(struct gate_filter *filter, struct cursor outward_frame)
{
	struct parsed frame;
	if (!parse(outward_frame, false, &frame))
		return frame.type == ETH_P_ARP && frame.contents.left == ARP_BYTES && offloads_are_plain(&frame);
	const struct packet_in *packet = &frame.packet;
	bool has_fragment_header = is_fragment(&frame.fragment) && !ip_is_v4(packet->source);
	if (!offloads_are_plain(&frame) ||
	    packet->header.left !=
		    ip_header_bytes(packet->source) + (has_fragment_header ? IPV6_FRAGMENT_HEADER_BYTES : 0))
		return false;
	/* A later piece must not overwrite the ports or flags of the first. */
	if (frame.fragment.offset)
		return frame.fragment.id == filter->fragment_id && frame.fragment.offset >= sizeof(struct tcphdr) &&
		       packet->protocol == filter->fragmented.protocol &&
		       ip_equal(packet->destination, filter->fragmented.ends.remote);
	if (is_neighbour_discovery(packet))
		return true;
	if (frame.opens || !frame.flow.protocol || way_of(set_of(filter, &frame.flow), &frame.flow) == GATE_WAYS)
		return false;
	if (frame.fragment.more) {
		filter->fragmented = frame.flow;
		filter->fragment_id = frame.fragment.id;
	}
	return true;
}
