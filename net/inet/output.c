/* Sends IP packets, and does for them what the link cannot: checksums, segments and fragments. */
#include <netinet/tcp.h>

#include "net/inet/checksum.h"
#include "net/inet/groups.h"
#include "net/inet/internal.h"
#include "net/inet/neighbour.h"
#include "platform/base/alloc.h"
#include "platform/base/random.h"

#define TCP_FLAG_CWR 0x80

/* One packet's way down. */
struct journey {
	const struct ip_path *path;
	const struct packet_out *packet;
	nanos now;
};

static int send_to_many(const struct journey *journey, struct frame *frame)
{
	const struct ip_path *path = journey->path;
	const struct ip_marks *marks = &journey->packet->marks;
	bool broadcast = path->kind == PATH_BROADCAST;
	if (broadcast || (!marks->no_loop && group_is_heard(path->interface, path->destination))) {
		struct frame copy = *frame;
		if (ethernet_transmit(interface_by_index(LOOPBACK_INDEX), (struct mac_address){ { 0 } }, &copy) < 0)
			counters_for(path->destination)->ip.out_discards++;
	}
	if (marks->host_only)
		return 0;
	return ethernet_transmit(path->interface, broadcast ? mac_broadcast : mac_of_multicast(path->destination),
				 frame);
}

static int send_frame(const struct journey *journey, struct frame *frame, struct fragment fragment)
{
	const struct ip_path *path = journey->path;
	struct envelope envelope = { path->source, path->destination, journey->packet->protocol, journey->packet->marks,
				     fragment };
	ip_prepend_header(frame, &envelope, frame_length(frame));
	if (interface_is_loopback(path->interface))
		return ethernet_transmit(path->interface, path->interface->mac, frame);
	return path->kind == PATH_REMOTE ? neighbour_transmit(path, frame, journey->now) : send_to_many(journey, frame);
}

/* The frame has only the transport's header so far. */
static void put_checksum(const struct journey *journey, struct frame *frame, bool leave_to_link)
{
	const struct packet_out *packet = journey->packet;
	if (!packet->checksum_offset)
		return;
	struct checksum sum = checksum_begin(journey->path->source, journey->path->destination, packet->protocol,
					     frame_length(frame));
	uint16_t value;
	if (leave_to_link) {
		frame->checksum_offset = packet->checksum_offset;
		value = (uint16_t)~checksum_finish(sum);
	} else {
		checksum_add(&sum, frame_head(frame), frame->head_bytes);
		for (uint32_t i = 0; i < frame->pieces; i++)
			checksum_add(&sum, frame->payload[i].iov_base, frame->payload[i].iov_len);
		value = checksum_finish(sum);
		/* To UDP, 0 means that there is none. */
		if (!value && packet->protocol == IPPROTO_UDP)
			value = UINT16_MAX;
	}
	memcpy(frame->room + FRAME_HEAD_MAX - frame->head_bytes + packet->checksum_offset, &value, sizeof(value));
}

static int send_fragments(const struct journey *journey, const struct frame *whole)
{
	struct ip_address destination = journey->path->destination;
	struct ip_counters *counters = &counters_for(destination)->ip;
	uint32_t overhead = ip_header_bytes(destination) + (ip_is_v4(destination) ? 0 : IPV6_FRAGMENT_HEADER_BYTES);
	uint32_t step = align_down(journey->path->mtu - overhead, FRAGMENT_UNIT), length = frame_length(whole);
	AUTO_FREE uint8_t *bytes = kalloc_buffer(length);
	int err = bytes ? 0 : -ENOBUFS;
	if (bytes)
		frame_flatten(whole, bytes);
	uint32_t id = (uint32_t)random_u64();
	for (uint32_t offset = 0; offset < length && !err; offset += step) {
		struct iovec piece = { bytes + offset, min(step, length - offset) };
		struct frame frame = { .payload = &piece, .pieces = 1, .payload_bytes = piece.iov_len };
		err = send_frame(journey, &frame, (struct fragment){ id, offset, offset + step < length });
		counters->fragments_sent++;
	}
	(*(err ? &counters->fragmentation_failures : &counters->fragmented))++;
	return err;
}

static bool fits(const struct journey *journey, uint32_t payload_bytes)
{
	const struct ip_path *path = journey->path;
	return ip_header_bytes(path->destination) + journey->packet->header_bytes + payload_bytes <= path->mtu;
}

static int send_packet(const struct journey *journey, struct frame *frame)
{
	const struct interface *interface = journey->path->interface;
	uint8_t protocol = journey->packet->protocol;
	bool too_large = !fits(journey, frame->segment_bytes ?: frame->payload_bytes);
	if (too_large && journey->packet->marks.dont_fragment) {
		counters_for(journey->path->destination)->ip.fragmentation_failures++;
		return -EMSGSIZE;
	}
	/* Loopback would only put the fragments together again. */
	if (too_large && !interface_is_loopback(interface)) {
		put_checksum(journey, frame, false);
		return send_fragments(journey, frame);
	}
	put_checksum(journey, frame, interface->offloads && (protocol == IPPROTO_TCP || protocol == IPPROTO_UDP));
	return send_frame(journey, frame, (struct fragment){ 0 });
}

static void adjust_segment(uint8_t *bytes, uint32_t offset, bool last)
{
	struct tcphdr header;
	memcpy(&header, bytes, sizeof(header));
	header.th_seq = htonl(ntohl(header.th_seq) + offset);
	header.th_flags &= ~((offset ? TCP_FLAG_CWR : 0) | (last ? 0 : TH_PUSH | TH_FIN));
	memcpy(bytes, &header, sizeof(header));
}

static int send_segments(const struct journey *journey, const struct frame *whole)
{
	const struct packet_out *packet = journey->packet;
	int err = 0;
	for (uint32_t offset = 0; offset < whole->payload_bytes && !err; offset += packet->segment_bytes) {
		uint32_t length = min(packet->segment_bytes, whole->payload_bytes - offset);
		struct iovec pieces[PACKET_PIECES_MAX];
		struct frame frame = { .transport_bytes = packet->header_bytes };
		frame_slice(whole, offset, length, pieces, &frame);
		adjust_segment(frame_prepend(&frame, packet->header, packet->header_bytes), offset,
			       offset + length == whole->payload_bytes);
		err = send_packet(journey, &frame);
	}
	return err;
}

static int send_whole(const struct journey *journey, struct frame *frame)
{
	const struct packet_out *packet = journey->packet;
	if (!packet->segment_bytes || packet->payload_bytes <= packet->segment_bytes)
		return send_packet(journey, frame);
	if (!journey->path->interface->offloads || !fits(journey, packet->segment_bytes))
		return send_segments(journey, frame);
	frame->segment_bytes = packet->segment_bytes;
	return send_packet(journey, frame);
}

int ip_output(const struct ip_path *path, const struct packet_out *packet, nanos now)
{
	ASSERT(packet->pieces <= PACKET_PIECES_MAX && packet->header_bytes <= TRANSPORT_HEADER_MAX);
	struct ip_counters *counters = &counters_for(path->destination)->ip;
	if (packet->payload_bytes > ip_payload_max(path->destination) - packet->header_bytes)
		return -EMSGSIZE;
	struct frame frame = {
		.payload = packet->payload,
		.pieces = packet->pieces,
		.payload_bytes = packet->payload_bytes,
		.transport_bytes = packet->header_bytes,
	};
	frame_prepend(&frame, packet->header, packet->header_bytes);
	counters->sent++;
	int err = send_whole(&(struct journey){ path, packet, now }, &frame);
	if (err == -ENOBUFS)
		counters->out_discards++;
	return err;
}
