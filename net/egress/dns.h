/* DNS messages (RFC 1035), as far as a server needs them that knows only of IPv4 addresses. */
#pragma once

#include "net/egress/protocol.h"
#include "platform/base/cursor.h"

#define DNS_HEADER_BYTES 12
#define DNS_NAME_BYTES_MAX 255
#define DNS_QUESTION_MAX (DNS_NAME_BYTES_MAX + 2 * sizeof(uint16_t))
#define DNS_ADDRESS_RECORD_BYTES 16
#define DNS_ANSWER_MAX (DNS_HEADER_BYTES + DNS_QUESTION_MAX + DNS_ADDRESS_RECORD_BYTES)

enum dns_type {
	DNS_A = 1,
	DNS_AAAA = 28,
};

enum dns_code {
	DNS_NO_ERROR = 0,
	DNS_SERVER_FAILURE = 2,
	DNS_NO_SUCH_NAME = 3,
};

struct dns_query {
	uint16_t id, flags, type;
	/* In lower case. A byte that has no place in a name is '?'. */
	char name[EGRESS_NAME_SIZE];
	/* As it came, since a client may check the case. */
	uint16_t question_length;
	uint8_t question[DNS_QUESTION_MAX];
};

/* False for anything but a plain query with one question. */
MUST_USE bool dns_parse_query(struct cursor bytes, struct dns_query *query);
/* Returns its length. It has no record if `address` is "any". */
size_t dns_format_answer(const struct dns_query *query, enum dns_code code, struct ip_address address,
			 uint8_t answer[DNS_ANSWER_MAX]);
