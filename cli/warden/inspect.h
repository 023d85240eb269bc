/* Follows what a guest sends on a connection, and finds each host that it names: a TLS hello's server name, or the Host
 * of every HTTP request. Any other protocol passes unread, and is never held up. It does no I/O. */
#pragma once

#include "cli/warden/hosts.h"

/* The most that may have to be seen before any of it can be passed on. */
#define INSPECTION_WINDOW (64 * KIB)

enum inspection_state {
	INSPECT_OPENING, /* of any protocol */
	INSPECT_LONG_OPENING, /* a first line that the window cannot hold */
	INSPECT_HEAD,
	INSPECT_BODY,
	INSPECT_CHUNK_SIZE,
	INSPECT_CHUNK,
	INSPECT_CHUNK_END,
	INSPECT_TRAILER,
	INSPECT_DONE,
};

/* Zeroed, with `judge` set, is ready. */
struct inspector {
	/* False refuses the host. It is empty for a TLS hello that names none. */
	bool (*judge)(struct inspector *inspector, struct cursor host);
	enum inspection_state state;
	enum inspection_state after_body;
	uint64_t left; /* of the body or chunk */
};

enum verdict {
	VERDICT_HOLD, /* what is left must wait for more */
	VERDICT_PASS, /* what is left may go too, but must be shown again with what follows */
	VERDICT_REFUSED, /* by the judge */
	VERDICT_MALFORMED,
};

/* Whether a datagram opens a QUIC connection, whose server name cannot be read here. */
bool is_quic_opening(struct cursor datagram);

/* Takes from `bytes` what may be passed on and need not be seen again. */
enum verdict inspect(struct inspector *inspector, struct cursor *bytes);
