/* The numbers that an outsider must not be able to guess: where a connection's sequence numbers (RFC 6528)
 * and timestamps start, and SYN cookies (RFC 4987). */
#pragma once

#include "net/inet/address.h"
#include "net/tcp/connection.h"

/* For how long a cookie may be accepted. */
#define TCP_COOKIE_LIFETIME (128 * SECOND)

/* SipHash-2-4 of whole words. */
uint64_t siphash(const uint64_t key[2], const uint64_t *words, size_t count);

/* Sets `first_seq` and `stamp_offset`. */
void tcp_choose_numbers(struct tcp_path *path, const struct ip_flow *flow, nanos now);
/* Puts what must be remembered of `syn` in the numbers of `answer`, and takes back the options that do not fit. */
void tcp_cookie_bake(const struct ip_flow *flow, const struct tcp_segment *syn, struct tcp_segment *answer, nanos now);
/* If `ack` acknowledges a cookie, works out the SYN that it was made for. */
MUST_USE bool tcp_cookie_open(const struct ip_flow *flow, const struct tcp_segment *ack, struct tcp_segment *syn,
			      nanos now);
