/* What the parts of the way out need of each other. */
#pragma once

#include "net/egress/egress.h"
#include "net/egress/names.h"
#include "net/egress/protocol.h"

/* link.c */

extern struct egress_state {
	bool is_shut_in, has_link, expects_veth;
	bool reaches_loopback[2]; /* the host's; IPv6, then IPv4 */
	const char *hostname;
} egress;

/* Fills in the name from the flow, unless it has one. False if there is no room. */
bool link_send(struct egress_message *message, struct cursor data);

/* lookups.c */

/* False if it is no DNS query. It is answered now or later. */
bool lookup_begin(const struct ip_flow *flow, struct cursor datagram, bool may_answer);
void lookup_end(const char *name, int error);
