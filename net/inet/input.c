/* Decides whether an IP packet is for us, and hands it to its transport. We forward nothing. */
#include "net/inet/checksum.h"
#include "net/inet/groups.h"
#include "net/inet/icmp.h"
#include "net/inet/internal.h"
#include "platform/base/alloc.h"

struct net_counters net_counters;

bool packet_checksum_ok(const struct packet_in *packet)
{
	if (packet->checksum_trusted)
		return true;
	struct checksum sum =
		checksum_begin(packet->source, packet->destination, packet->protocol, packet->payload.left);
	checksum_add(&sum, packet->payload.pos, packet->payload.left);
	return checksum_finish(sum) == 0;
}

/* Programs trust what comes from our own addresses, so no link may claim one. */
static bool source_is_credible(const struct packet_in *packet)
{
	struct ip_address source = packet->source;
	if (interface_is_loopback(packet->interface))
		return true;
	if (ip_is_any(source))
		return packet->to_many;
	if (ip_needs_scope(source) && !ip_is_multicast(source))
		return !interface_find_address(packet->interface, source);
	return !ip_is_multicast(source) && !ip_is_loopback(source) && !interface_with_address(source) &&
	       !interface_has_broadcast(packet->interface, source);
}

/* Also settles `to_many`, and the interface of what we sent to ourselves. */
static bool is_for_us(struct packet_in *packet, bool link_to_many)
{
	struct ip_address destination = packet->destination;
	bool looped = interface_is_loopback(packet->interface);
	packet->to_many = ip_is_multicast(destination) || interface_has_broadcast(NULL, destination);
	if (!source_is_credible(packet) || (link_to_many && !packet->to_many) ||
	    (!looped && ip_is_loopback(destination)))
		return false;
	if (looped)
		packet->interface =
			interface_with_address(packet->to_many ? packet->source : destination) ?: packet->interface;
	if (packet->to_many)
		return !ip_is_multicast(destination) || group_is_heard(packet->interface, destination);
	if (ip_needs_scope(destination))
		return interface_find_address(packet->interface, destination);
	return interface_with_address(destination);
}

static void deliver(const struct packet_in *packet, nanos now)
{
	struct ip_counters *counters = &counters_for(packet->destination)->ip;
	const struct ip_transport *transport = transport_for(ip_family(packet->destination), packet->protocol);
	if (transport) {
		counters->delivered++;
		transport->input(packet, now);
	} else if (packet->protocol != IPPROTO_NONE) {
		counters->unknown_protocols++;
		icmp_complain(packet, COMPLAINT_NO_PROTOCOL, now);
	}
}

static void take_fragment(const struct packet_in *part, const struct fragment *fragment, nanos now)
{
	size_t length;
	AUTO_FREE uint8_t *bytes = reassemble(part, fragment, now, &length);
	if (!bytes)
		return;
	struct packet_in whole = { .interface = part->interface, .to_many = part->to_many };
	struct fragment nested;
	if (ip_parse(ip_family(part->source), (struct cursor){ bytes, length }, false, &whole, &nested) &&
	    !is_fragment(&nested)) {
		whole.reassembled = true;
		deliver(&whole, now);
	} else {
		counters_for(part->source)->ip.header_errors++;
	}
}

void ip_input(int family, const struct frame_in *frame, bool to_many, nanos now)
{
	struct ip_counters *counters = &counters_for(ip_any(family))->ip;
	struct packet_in packet = {
		.interface = frame->interface,
		.checksum_trusted = frame->checksum_trusted,
		.segment_bytes = frame->segment_bytes,
	};
	struct fragment fragment;
	counters->received++;
	if (!ip_parse(family, frame->bytes, false, &packet, &fragment))
		counters->header_errors++;
	else if (!is_for_us(&packet, to_many))
		counters->address_errors++;
	else if (is_fragment(&fragment))
		take_fragment(&packet, &fragment, now);
	else
		deliver(&packet, now);
}
