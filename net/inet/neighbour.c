/* The neighbour table, after RFC 4861 for both versions. An entry is trusted for a while after its
 * neighbour has answered. Later it is still used, but the first use asks again. A timer runs only
 * while a question is open. */
#include "net/inet/neighbour.h"

#include <linux/neighbour.h>

#include "net/inet/icmp.h"
#include "net/inet/internal.h"
#include "platform/base/alloc.h"

#define REACHABLE_TIME (30 * SECOND)
#define PROBE_INTERVAL SECOND
#define PROBES_MAX 3
#define WAITING_BYTES_MAX (208 * KIB)

struct waiting_frame {
	struct list node;
	struct frame frame;
	struct iovec piece;
	uint8_t payload[];
};

struct list neighbours; /* oldest first */
static struct hash_table neighbours_by_address;
static uint32_t neighbour_count;

static uint64_t hash_of(const struct interface *interface, struct ip_address address)
{
	return hash_bytes(&address, sizeof(address), interface->index);
}

struct neighbour *neighbour_find(const struct interface *interface, struct ip_address address)
{
	uint64_t hash = hash_of(interface, address);
	for (struct hash_node *node = NULL; (node = hash_find(&neighbours_by_address, hash, node));) {
		struct neighbour *neighbour = container_of(node, struct neighbour, hash_node);
		if (neighbour->interface == interface && ip_equal(neighbour->address, address))
			return neighbour;
	}
	return NULL;
}

/* As on Linux, the sender learns of it through an ICMP error that we send to ourselves. */
static void report_unreachable(struct interface *interface, const struct frame *frame, nanos now)
{
	int family = frame->ethertype == ETH_P_IP ? AF_INET : AF_INET6;
	counters_for(ip_any(family))->ip.out_discards++;
	AUTO_FREE uint8_t *bytes = kalloc_buffer(frame_length(frame));
	if (!bytes)
		return;
	frame_flatten(frame, bytes);
	struct packet_in packet = { .interface = interface };
	struct fragment fragment;
	if (ip_parse(family, (struct cursor){ bytes, frame_length(frame) }, false, &packet, &fragment) &&
	    !fragment.offset && interface_with_address(packet.source))
		icmp_complain(&packet, COMPLAINT_NO_HOST, now);
}

/* Sends what has been waiting, or else drops it. */
static void release_waiting(struct neighbour *neighbour, bool send)
{
	list_for_each(&neighbour->waiting, struct waiting_frame, waiting, node) {
		if (!send || ethernet_transmit(neighbour->interface, neighbour->mac, &waiting->frame) < 0)
			counters_for(neighbour->address)->ip.out_discards++;
		list_remove(&waiting->node);
		kfree(waiting);
	}
	neighbour->waiting_bytes = 0;
}

void neighbour_remove(struct neighbour *neighbour)
{
	release_waiting(neighbour, false);
	timer_stop(&neighbour->timer);
	hash_remove(&neighbours_by_address, &neighbour->hash_node);
	list_remove(&neighbour->node);
	neighbour_count--;
	kfree(neighbour);
}

void neighbours_forget(const struct interface *interface)
{
	for_each_neighbour(neighbour)
		if (neighbour->interface == interface)
			neighbour_remove(neighbour);
}

static void probe(struct neighbour *neighbour, nanos now)
{
	const struct ip_address *source = source_for(neighbour->interface, neighbour->address);
	neighbour->probes++;
	timer_start(&neighbour->timer, now + PROBE_INTERVAL);
	if (source && ip_is_v4(*source))
		arp_ask(neighbour->interface, *source, neighbour->address);
	else if (source)
		ndp_ask(neighbour->interface, *source, neighbour->address, now);
}

static void probe_again(struct timer *timer)
{
	IP_BATCH;
	struct neighbour *neighbour = container_of(timer, struct neighbour, timer);
	nanos now = clock_monotonic();
	if (neighbour->probes < PROBES_MAX) {
		probe(neighbour, now);
		return;
	}
	/* Reports are packets too, so the entry goes before they can touch the table. */
	struct interface *interface = neighbour->interface;
	struct list lost = { 0 };
	list_for_each(&neighbour->waiting, struct waiting_frame, waiting, node) {
		list_remove(&waiting->node);
		list_append(&lost, &waiting->node);
	}
	neighbour_remove(neighbour);
	list_for_each(&lost, struct waiting_frame, waiting, node) {
		report_unreachable(interface, &waiting->frame, now);
		kfree(waiting);
	}
}

/* Those that have answered us lately are the last to go. */
static void make_room(void)
{
	struct neighbour *victim = NULL;
	for_each_neighbour(neighbour)
		if (neighbour->state != NUD_PERMANENT && (!victim || neighbour->confirmed < victim->confirmed))
			victim = neighbour;
	if (victim)
		neighbour_remove(victim);
}

static struct neighbour *add(struct interface *interface, struct ip_address address)
{
	if (neighbour_count == NEIGHBOURS_MAX)
		make_room();
	struct neighbour *neighbour = neighbour_count < NEIGHBOURS_MAX ? kalloc(sizeof(*neighbour)) : NULL;
	if (!neighbour)
		return NULL;
	neighbour->address = address;
	neighbour->interface = interface;
	neighbour->state = NUD_INCOMPLETE;
	neighbour->timer.fire = probe_again;
	hash_insert(&neighbours_by_address, &neighbour->hash_node, hash_of(interface, address));
	list_append(&neighbours, &neighbour->node);
	neighbour_count++;
	return neighbour;
}

static void settle(struct neighbour *neighbour, struct mac_address mac, uint8_t state)
{
	neighbour->mac = mac;
	neighbour->state = state;
	neighbour->probes = 0;
	timer_stop(&neighbour->timer);
	release_waiting(neighbour, true);
}

int neighbour_set(struct interface *interface, struct ip_address address, struct mac_address mac, bool permanent)
{
	struct neighbour *neighbour = neighbour_find(interface, address) ?: add(interface, address);
	if (!neighbour)
		return -ENOBUFS;
	settle(neighbour, mac, permanent ? NUD_PERMANENT : NUD_STALE);
	return 0;
}

void neighbour_learn(struct interface *interface, struct ip_address address, struct mac_address mac,
		     enum neighbour_news news, nanos now)
{
	struct neighbour *neighbour = neighbour_find(interface, address);
	if (!neighbour && news == NEIGHBOUR_ASKED)
		neighbour = add(interface, address);
	if (!neighbour || neighbour->state == NUD_PERMANENT)
		return;
	if (news == NEIGHBOUR_ANSWERED) {
		neighbour->confirmed = now;
		settle(neighbour, mac, NUD_REACHABLE);
	} else if (neighbour->state == NUD_INCOMPLETE || !mac_equal(neighbour->mac, mac)) {
		settle(neighbour, mac, NUD_STALE);
	}
}

static int hold(struct neighbour *neighbour, const struct frame *frame)
{
	size_t size = sizeof(struct waiting_frame) + frame->payload_bytes;
	struct waiting_frame *waiting = neighbour->waiting_bytes < WAITING_BYTES_MAX ? kalloc_buffer(size) : NULL;
	if (!waiting)
		return -ENOBUFS;
	frame_copy_payload(frame, waiting->payload);
	waiting->piece = (struct iovec){ waiting->payload, frame->payload_bytes };
	waiting->frame = *frame;
	waiting->frame.payload = &waiting->piece;
	waiting->frame.pieces = 1;
	list_append(&neighbour->waiting, &waiting->node);
	neighbour->waiting_bytes += size;
	return 0;
}

int neighbour_transmit(const struct ip_path *path, struct frame *frame, nanos now)
{
	struct neighbour *neighbour =
		neighbour_find(path->interface, path->next_hop) ?: add(path->interface, path->next_hop);
	if (!neighbour)
		return -ENOBUFS;
	if (neighbour->state == NUD_STALE ||
	    (neighbour->state == NUD_REACHABLE && now - neighbour->confirmed > REACHABLE_TIME))
		neighbour->state = NUD_PROBE;
	if (neighbour->state & (NUD_INCOMPLETE | NUD_PROBE) && !neighbour->probes)
		probe(neighbour, now);
	if (neighbour->state == NUD_INCOMPLETE)
		return hold(neighbour, frame);
	return ethernet_transmit(path->interface, neighbour->mac, frame);
}
