/* Writes and reads the headers of IPv4 (RFC 791) and IPv6 (RFC 8200). We send no options, and pass
 * over those that we receive, except that a packet which is routed by its source is refused. */
#include <netinet/ip.h>

#include "net/inet/checksum.h"
#include "net/inet/internal.h"
#include "platform/base/random.h"

#define IPV4_LENGTH_UNIT 4
#define EXTENSION_UNIT 8
#define EXTENSIONS_MAX 8
#define IPV6_VERSION_SHIFT 28
#define IPV6_CLASS_SHIFT 20
#define IPV6_MORE_FRAGMENTS 1
#define IPV6_OPTION_PAD1 0
/* Unless these bits of an option's type are clear, one who does not know it must drop the packet. */
#define IPV6_OPTION_ACTION 0xc0

struct ipv4_header {
	uint8_t version_and_length, traffic_class;
	uint16_t length, id, fragment;
	uint8_t hop_limit, protocol;
	uint16_t checksum;
	uint32_t source, destination;
};
_Static_assert(sizeof(struct ipv4_header) == IPV4_HEADER_BYTES, "iphdr");

struct ipv6_header {
	uint32_t version_class_flow;
	uint16_t length;
	uint8_t next, hop_limit;
	struct ip_address source, destination;
};
_Static_assert(sizeof(struct ipv6_header) == IPV6_HEADER_BYTES, "ip6_hdr");

struct ipv6_fragment_header {
	uint8_t next, reserved;
	uint16_t offset_and_more;
	uint32_t id;
};
_Static_assert(sizeof(struct ipv6_fragment_header) == IPV6_FRAGMENT_HEADER_BYTES, "ip6_frag");

static void prepend_ipv4(struct frame *frame, const struct envelope *envelope, uint32_t length)
{
	const struct fragment *fragment = &envelope->fragment;
	struct ipv4_header header = {
		.version_and_length = IPVERSION << 4 | IPV4_HEADER_BYTES / IPV4_LENGTH_UNIT,
		.traffic_class = envelope->marks.traffic_class,
		.length = htons(IPV4_HEADER_BYTES + length),
		.id = htons(fragment->id),
		.fragment = htons(fragment->offset / FRAGMENT_UNIT | (fragment->more ? IP_MF : 0)),
		.hop_limit = envelope->marks.hop_limit ?: IP_DEFAULT_HOP_LIMIT,
		.protocol = envelope->protocol,
		.source = ip_to_v4(envelope->source),
		.destination = ip_to_v4(envelope->destination),
	};
	/* What is never fragmented needs no identifier (RFC 6864). */
	if (!is_fragment(fragment) && envelope->marks.no_discovery)
		header.id = (uint16_t)random_u64();
	else if (!is_fragment(fragment))
		header.fragment = htons(IP_DF);
	header.checksum = checksum_of(&header, sizeof(header));
	frame_prepend(frame, &header, sizeof(header));
	frame->ethertype = ETH_P_IP;
}

static void prepend_ipv6(struct frame *frame, const struct envelope *envelope, uint32_t length)
{
	const struct fragment *fragment = &envelope->fragment;
	uint8_t next = envelope->protocol;
	if (is_fragment(fragment)) {
		struct ipv6_fragment_header extension = {
			.next = next,
			.offset_and_more = htons(fragment->offset | (fragment->more ? IPV6_MORE_FRAGMENTS : 0)),
			.id = htonl(fragment->id),
		};
		frame_prepend(frame, &extension, sizeof(extension));
		length += sizeof(extension);
		next = IPPROTO_FRAGMENT;
	}
	struct ipv6_header header = {
		.version_class_flow =
			htonl(6 << IPV6_VERSION_SHIFT | envelope->marks.traffic_class << IPV6_CLASS_SHIFT),
		.length = htons(length),
		.next = next,
		.hop_limit = envelope->marks.hop_limit ?: IP_DEFAULT_HOP_LIMIT,
		.source = envelope->source,
		.destination = envelope->destination,
	};
	frame_prepend(frame, &header, sizeof(header));
	frame->ethertype = ETH_P_IPV6;
}

void ip_prepend_header(struct frame *frame, const struct envelope *envelope, uint32_t length)
{
	if (ip_is_v4(envelope->destination))
		prepend_ipv4(frame, envelope, length);
	else
		prepend_ipv6(frame, envelope, length);
}

static bool take_payload(struct cursor bytes, size_t length, bool quoted, struct cursor *payload)
{
	return cursor_take(&bytes, quoted ? min(length, bytes.left) : length, payload);
}

static bool ipv4_options_ok(struct cursor options)
{
	uint8_t kind, length;
	while (cursor_read(&options, &kind, 1) && kind != IPOPT_EOL) {
		if (kind == IPOPT_NOP)
			continue;
		if (kind == IPOPT_LSRR || kind == IPOPT_SSRR || !cursor_read(&options, &length, 1) || length < 2 ||
		    !cursor_skip(&options, length - 2))
			return false;
	}
	return true;
}

static bool parse_ipv4(struct cursor bytes, bool quoted, struct packet_in *packet, struct fragment *fragment)
{
	struct ipv4_header header;
	struct cursor rest = bytes, options;
	if (!cursor_read(&rest, &header, sizeof(header)) || header.version_and_length >> 4 != IPVERSION)
		return false;
	size_t header_bytes = (size_t)(header.version_and_length & 0xf) * IPV4_LENGTH_UNIT,
	       length = ntohs(header.length);
	if (header_bytes < sizeof(header) || length < header_bytes ||
	    !cursor_take(&rest, header_bytes - sizeof(header), &options) ||
	    !cursor_take(&bytes, header_bytes, &packet->header) ||
	    !take_payload(rest, length - header_bytes, quoted, &packet->payload))
		return false;
	if (!quoted && (checksum_of(packet->header.pos, header_bytes) || !ipv4_options_ok(options)))
		return false;
	packet->source = ip_from_v4(header.source);
	packet->destination = ip_from_v4(header.destination);
	packet->protocol = header.protocol;
	packet->hop_limit = header.hop_limit;
	packet->traffic_class = header.traffic_class;
	uint16_t bits = ntohs(header.fragment);
	*fragment = (struct fragment){ ntohs(header.id), (bits & IP_OFFMASK) * FRAGMENT_UNIT, bits & IP_MF };
	return true;
}

static bool ipv6_options_ok(struct cursor options)
{
	uint8_t kind, length;
	while (cursor_read(&options, &kind, 1))
		if (kind != IPV6_OPTION_PAD1 &&
		    (kind & IPV6_OPTION_ACTION || !cursor_read(&options, &length, 1) || !cursor_skip(&options, length)))
			return false;
	return true;
}

static bool take_fragment_header(struct packet_in *packet, struct fragment *fragment)
{
	struct ipv6_fragment_header header;
	if (!cursor_read(&packet->payload, &header, sizeof(header)))
		return false;
	uint16_t bits = ntohs(header.offset_and_more);
	*fragment = (struct fragment){ ntohl(header.id), align_down(bits, FRAGMENT_UNIT), bits & IPV6_MORE_FRAGMENTS };
	packet->protocol = header.next;
	return true;
}

static bool take_extension(struct packet_in *packet)
{
	struct {
		uint8_t next, units;
	} header;
	struct {
		uint8_t type, segments_left;
	} routing;
	struct cursor body;
	uint8_t kind = packet->protocol;
	if (!cursor_read(&packet->payload, &header, sizeof(header)) ||
	    !cursor_take(&packet->payload, (size_t)(header.units + 1) * EXTENSION_UNIT - sizeof(header), &body))
		return false;
	packet->protocol = header.next;
	if (kind != IPPROTO_ROUTING)
		return ipv6_options_ok(body);
	return cursor_read(&body, &routing, sizeof(routing)) && !routing.segments_left;
}

/* Stops at the transport's header, or after that of a fragment. */
static bool take_extensions(struct packet_in *packet, struct fragment *fragment)
{
	for (int count = 0; count < EXTENSIONS_MAX; count++) {
		uint8_t kind = packet->protocol;
		if (is_fragment(fragment) || (kind != IPPROTO_HOPOPTS && kind != IPPROTO_DSTOPTS &&
					      kind != IPPROTO_ROUTING && kind != IPPROTO_FRAGMENT))
			return true;
		if (kind == IPPROTO_HOPOPTS && count)
			return false;
		if (!(kind == IPPROTO_FRAGMENT ? take_fragment_header(packet, fragment) : take_extension(packet)))
			return false;
	}
	return false;
}

static bool parse_ipv6(struct cursor bytes, bool quoted, struct packet_in *packet, struct fragment *fragment)
{
	struct ipv6_header header;
	struct cursor rest = bytes;
	if (!cursor_read(&rest, &header, sizeof(header)) ||
	    ntohl(header.version_class_flow) >> IPV6_VERSION_SHIFT != 6 ||
	    !take_payload(rest, ntohs(header.length), quoted, &packet->payload))
		return false;
	/* A mapped address would pass for IPv4 from here on. */
	if (ip_is_v4(header.source) || ip_is_v4(header.destination))
		return false;
	packet->source = header.source;
	packet->destination = header.destination;
	packet->protocol = header.next;
	packet->hop_limit = header.hop_limit;
	packet->traffic_class = (uint8_t)(ntohl(header.version_class_flow) >> IPV6_CLASS_SHIFT);
	*fragment = (struct fragment){ 0 };
	return take_extensions(packet, fragment) &&
	       cursor_take(&bytes, packet->payload.pos - bytes.pos, &packet->header);
}

bool ip_parse(int family, struct cursor bytes, bool quoted, struct packet_in *packet, struct fragment *fragment)
{
	return family == AF_INET ? parse_ipv4(bytes, quoted, packet, fragment)
				 : parse_ipv6(bytes, quoted, packet, fragment);
}
