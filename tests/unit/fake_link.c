/* The fake link, and the frames of its peer. */
#include "tests/unit/fake_link.h"

#include <linux/rtnetlink.h>
#include <net/if.h>
#include <stdlib.h>

#include "net/inet/checksum.h"

struct interface *fake_link;
const struct mac_address peer_mac = { { 2, 0, 0, 0, 0, HOST_PEER } };

static void (*observer)(struct cursor frame);

struct ip_address host_address(int family, uint8_t host)
{
	if (family == AF_INET)
		return ip_from_wire(family, (uint8_t[]){ 192, 0, 2, host });
	return (struct ip_address){ .bytes = { 0x20, 0x01, 0x0d, 0xb8, [15] = host } };
}

static int transmit(UNUSED struct interface *interface, const struct frame *frame)
{
	uint8_t bytes[ETH_HLEN + FAKE_MTU];
	ASSERT(frame_length(frame) <= sizeof(bytes) && !frame->checksum_offset && !frame->segment_bytes);
	frame_flatten(frame, bytes);
	observer((struct cursor){ bytes, frame_length(frame) });
	return 0;
}

static void configure(int family, uint8_t prefix_length)
{
	struct interface_address address = { .address = host_address(family, HOST_OURS),
					     .prefix_length = prefix_length };
	struct route route = { .destination = ip_any(family),
			       .gateway = host_address(family, HOST_PEER),
			       .type = RTN_UNICAST };
	ASSERT(interface_add_address(fake_link, &address) == 0 && route_add(&route, ROUTE_EXCLUSIVE) == 0);
}

void fake_link_init(void (*sent)(struct cursor frame))
{
	static const struct link_ops ops = { transmit };
	observer = sent;
	ASSERT(loopback_init() == 0);
	fake_link = interface_add(&(struct interface){
		.ops = &ops,
		.index = LOOPBACK_INDEX + 1,
		.name = "fake0",
		.flags = IFF_UP,
		.mtu = FAKE_MTU,
		.mtu_max = FAKE_MTU,
		.mac = { { 2, 0, 0, 0, 0, HOST_OURS } },
	});
	configure(AF_INET, 24);
	configure(AF_INET6, 64);
}

void feed_frame(struct cursor bytes, bool checksum_trusted, nanos now)
{
	uint8_t *copy = malloc(bytes.left ?: 1);
	ASSERT(copy);
	memcpy(copy, bytes.pos, bytes.left);
	ethernet_input(&(struct frame_in){ fake_link, { copy, bytes.left }, checksum_trusted, 0 }, now);
	free(copy);
}

struct cursor build_frame(const struct envelope *envelope, struct cursor payload, uint8_t *bytes)
{
	struct iovec piece = { (void *)payload.pos, payload.left };
	struct frame frame = { .payload = &piece, .pieces = 1, .payload_bytes = payload.left };
	ip_prepend_header(&frame, envelope, payload.left);
	struct ethernet_header header = { fake_link->mac, peer_mac, htons(frame.ethertype) };
	frame_prepend(&frame, &header, sizeof(header));
	frame_flatten(&frame, bytes);
	return (struct cursor){ bytes, frame_length(&frame) };
}

void fix_checksum(const struct envelope *envelope, uint8_t *payload, size_t length, size_t offset)
{
	uint16_t value = 0;
	memcpy(payload + offset, &value, sizeof(value));
	struct checksum sum = checksum_begin(envelope->source, envelope->destination, envelope->protocol, length);
	checksum_add(&sum, payload, length);
	value = checksum_finish(sum);
	memcpy(payload + offset, &value, sizeof(value));
}
