/* The requests and responses of one connection to a secret's host. It does no I/O: bytes come in, and what is to be
 * sent gathers in two buffers. */
#pragma once

#include <zlib.h>

#include "cli/warden/http.h"
#include "cli/warden/scrub.h"
#include "cli/warden/secrets.h"

/* What one call may be given. Inflated, a response's piece can grow a thousandfold. */
#define EXCHANGE_PIECE_BYTES (4 * KIB)

struct exchange {
	struct secret_route route;
	struct evbuffer *to_server, *to_guest;
	bool takes_no_more; /* from the guest */
	bool is_over; /* all that the guest will get is in its buffer */
	bool is_cut; /* in the middle of a response, so the end must not look clean */

	/* Private. */
	struct http_reader requests, responses;
	struct evbuffer *awaited; /* a byte of AWAITED_* for each request whose response has not ended */
	enum http_framing request_framing, response_framing;
	bool in_request_body, is_last_request, is_last_response, is_interim, has_sent_head;
	const char *refusal; /* why a request was refused, until the guest is told */
	struct scrubber scrubber;
	z_stream *inflater;
	bool inflater_is_whole;
};

enum {
	AWAITED_HEAD = 1,
	AWAITED_OLD = 2,
};

/* The route's host must outlast it. */
void exchange_init(struct exchange *exchange, struct secret_route route);
void exchange_free(struct exchange *exchange);

/* False while too much is under way. */
bool exchange_wants_requests(const struct exchange *exchange);
void exchange_from_guest(struct exchange *exchange, struct cursor bytes);
void exchange_guest_ended(struct exchange *exchange);
void exchange_from_server(struct exchange *exchange, struct cursor bytes);
void exchange_server_paused(struct exchange *exchange);
void exchange_server_ended(struct exchange *exchange);

/* Reports a denial of the route. */
void exchange_deny(const struct exchange *exchange, const char *what, const char *why);

/* Between its two files. */
extern const struct http_ops response_ops;
/* Ends it if no more is to come. */
void exchange_settle(struct exchange *exchange);
/* Ends it with a response of the warden's own. */
void exchange_answer(struct exchange *exchange, const char *status, const char *what, const char *why);
void exchange_stop_inflating(struct exchange *exchange);
