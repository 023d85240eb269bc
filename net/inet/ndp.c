/* Neighbour discovery (RFC 4861): solicitations and advertisements of neighbours. Routers'
 * advertisements are ignored, since addresses and routes come from the sandbox's configuration. */
#include <netinet/icmp6.h>

#include "net/inet/icmp.h"
#include "net/inet/neighbour.h"
#include "net/link/ethernet.h"

/* No router has passed on a packet that still has it. */
#define LINK_HOP_LIMIT 255
#define OPTION_UNIT 8
/* The bytes of an address that its group repeats start here. */
#define GROUP_SUFFIX_START 13

struct option_header {
	uint8_t type, units;
};

/* What follows the ICMP header in the messages that we send. */
struct ndp_body {
	struct ip_address target;
	struct option_header option;
	struct mac_address mac;
};
_Static_assert(sizeof(struct ndp_body) == 24, "a target and one option");

struct ndp_message {
	struct ip_address target;
	bool has_mac;
	struct mac_address mac;
};

struct ip_address ndp_group_of(struct ip_address address)
{
	struct ip_address group = { .bytes = { 0xff, 0x02, [11] = 0x01, 0xff } };
	memcpy(group.bytes + GROUP_SUFFIX_START, address.bytes + GROUP_SUFFIX_START,
	       sizeof(group) - GROUP_SUFFIX_START);
	return group;
}

/* It stays on the link whatever the routes say. */
static void send_message(struct interface *interface, struct ip_address source, struct ip_address destination,
			 struct icmp_header header, struct ip_address target, nanos now)
{
	struct ip_path path = {
		source,
		destination,
		destination,
		interface,
		ip_is_multicast(destination) ? PATH_MULTICAST : PATH_REMOTE,
		IPV6_MTU_MIN,
		path_generation,
	};
	uint8_t option = header.type == ND_NEIGHBOR_SOLICIT ? ND_OPT_SOURCE_LINKADDR : ND_OPT_TARGET_LINKADDR;
	struct ndp_body body = { target, { option, 1 }, interface->mac };
	struct ip_marks marks = { .hop_limit = LINK_HOP_LIMIT, .no_loop = true };
	if (icmp_output(&path, header, &(struct iovec){ &body, sizeof(body) }, 1, marks, now) < 0)
		net_counters.v6.icmp_out.errors++;
}

void ndp_ask(struct interface *interface, struct ip_address source, struct ip_address target, nanos now)
{
	send_message(interface, source, ndp_group_of(target), (struct icmp_header){ .type = ND_NEIGHBOR_SOLICIT },
		     target, now);
}

static bool parse(struct cursor body, uint8_t mac_option, struct ndp_message *message)
{
	if (!cursor_read(&body, &message->target, sizeof(message->target)) || ip_is_v4(message->target) ||
	    ip_is_multicast(message->target))
		return false;
	while (body.left) {
		struct option_header header;
		struct cursor value;
		if (!cursor_read(&body, &header, sizeof(header)) || !header.units ||
		    !cursor_take(&body, (size_t)header.units * OPTION_UNIT - sizeof(header), &value))
			return false;
		if (header.type == mac_option)
			message->has_mac = cursor_read(&value, &message->mac, sizeof(message->mac));
	}
	return !message->has_mac || !mac_is_group(message->mac);
}

static bool take_solicitation(const struct packet_in *packet, const struct ndp_message *message, nanos now)
{
	/* One that probes for a duplicate of its address has none yet. */
	bool probing = ip_is_any(packet->source);
	if (probing && message->has_mac)
		return false;
	if (!interface_find_address(packet->interface, message->target))
		return true;
	if (message->has_mac)
		neighbour_learn(packet->interface, packet->source, message->mac, NEIGHBOUR_ASKED, now);
	struct icmp_header header = { ND_NEIGHBOR_ADVERT,
				      .info = ND_NA_FLAG_OVERRIDE | (probing ? 0 : ND_NA_FLAG_SOLICITED) };
	send_message(packet->interface, message->target, probing ? ip_all_nodes() : packet->source, header,
		     message->target, now);
	return true;
}

static bool take_advertisement(const struct packet_in *packet, uint32_t flags, const struct ndp_message *message,
			       nanos now)
{
	bool solicited = flags & ND_NA_FLAG_SOLICITED;
	if (solicited && packet->to_many)
		return false;
	const struct neighbour *known = neighbour_find(packet->interface, message->target);
	if (!known)
		return true;
	bool has_mac = !mac_equal(known->mac, (struct mac_address){ { 0 } });
	bool keeps_mac = has_mac && (!message->has_mac || mac_equal(known->mac, message->mac));
	if (keeps_mac || (message->has_mac && (!has_mac || flags & ND_NA_FLAG_OVERRIDE)))
		neighbour_learn(packet->interface, message->target, keeps_mac ? known->mac : message->mac,
				solicited ? NEIGHBOUR_ANSWERED : NEIGHBOUR_MENTIONED, now);
	return true;
}

bool ndp_input(const struct packet_in *packet, const struct icmp_header *header, struct cursor body, nanos now)
{
	bool asks = header->type == ND_NEIGHBOR_SOLICIT;
	if (!asks && header->type != ND_NEIGHBOR_ADVERT)
		return true;
	/* Fragments could hide it from a switch's filters (RFC 6980). */
	struct ndp_message message = { 0 };
	if (packet->hop_limit != LINK_HOP_LIMIT || header->code || packet->reassembled ||
	    interface_is_loopback(packet->interface) ||
	    !parse(body, asks ? ND_OPT_SOURCE_LINKADDR : ND_OPT_TARGET_LINKADDR, &message))
		return false;
	return asks ? take_solicitation(packet, &message, now)
		    : take_advertisement(packet, header->info, &message, now);
}
