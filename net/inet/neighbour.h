/* The hardware addresses of neighbours, learnt through ARP and neighbour discovery. The table is
 * bounded, and so are the packets that wait in it for an answer. */
#pragma once

#include "net/inet/route.h"
#include "platform/base/events.h"
#include "platform/base/hash.h"

#define NEIGHBOURS_MAX 1024

struct neighbour {
	struct list node;
	struct ip_address address;
	struct interface *interface;
	struct mac_address mac;
	uint8_t state; /* NUD_INCOMPLETE, NUD_REACHABLE, NUD_STALE, NUD_PROBE or NUD_PERMANENT */
	/* Private to neighbour.c. */
	uint8_t probes;
	nanos confirmed;
	struct hash_node hash_node;
	struct timer timer;
	struct list waiting;
	size_t waiting_bytes;
};

extern struct list neighbours;
#define for_each_neighbour(entry) list_for_each(&neighbours, struct neighbour, entry, node)

struct neighbour *neighbour_find(const struct interface *interface, struct ip_address address);
/* Adds or replaces an entry, as an administrator does. -ENOBUFS. */
MUST_USE int neighbour_set(struct interface *interface, struct ip_address address, struct mac_address mac,
			   bool permanent);
void neighbour_remove(struct neighbour *neighbour);

/* For the rest of the stack. */

enum neighbour_news {
	NEIGHBOUR_MENTIONED, /* in passing: updates an entry, but makes none */
	NEIGHBOUR_ASKED, /* for one of our addresses, so we will need it */
	NEIGHBOUR_ANSWERED, /* our question */
};

void neighbour_learn(struct interface *interface, struct ip_address address, struct mac_address mac,
		     enum neighbour_news news, nanos now);
void neighbours_forget(const struct interface *interface);
/* Sends an IP packet to the path's next hop, now or once that is known. */
MUST_USE int neighbour_transmit(const struct ip_path *path, struct frame *frame, nanos now);
