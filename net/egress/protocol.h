/* The link between the sentry and the warden: a socket that carries one message in each packet.
 * The warden believes nothing that it is sent, and checks each request against its rules.
 *
 * A connection's bytes do not pass here. The warden sends one end of a new stream socket, and relays at the other.
 * That has no way to carry a reset, so the side that resets says so here before it closes, and the side that finds
 * the end of a stream looks here before it passes the end on. */
#pragma once

#include "net/inet/address.h"

#define EGRESS_NAME_SIZE 256
#define EGRESS_DATAGRAM_MAX 65535

/* From 198.18.0.0/15, which no real network uses. The addresses that stand for names are the /16 at the last. */
#define EGRESS_GATEWAY 0xc6120001
#define EGRESS_GUEST 0xc6120002
#define EGRESS_NAMES 0xc6130000

enum egress_kind {
	/* Each of these is answered with the same message, and `error`. */
	EGRESS_LOOKUP = 1, /* -ENOENT if the name is not allowed or does not exist */
	EGRESS_CONNECT, /* success brings a socket and its `stream` */

	/* Either side sends these. */
	EGRESS_DATAGRAM, /* its bytes follow, unless the warden reports an `error` */
	EGRESS_RESET, /* of `stream` */

	/* Only the warden sends these. */
	EGRESS_INBOUND, /* a socket and its `stream`, for the guest's listener at `flow.local_port` */
	EGRESS_LOOPBACK, /* `flow.remote` is loopback if the rules list the host's, and "any" if not; one for each
			    version */
};

struct egress_message {
	uint64_t stream; /* never 0 */
	uint32_t kind;
	int32_t error; /* 0 or -errno */
	struct ip_flow flow; /* as the guest sees it */
	char name[EGRESS_NAME_SIZE]; /* that `flow.remote` stands for, or empty */
	uint32_t padding;
};

static inline struct ip_address egress_address(uint32_t host_order)
{
	return ip_from_v4(htonl(host_order));
}
