/* Names, addresses and ports as text. All of it may come from a guest. */
#pragma once

#include "net/inet/address.h"
#include "platform/base/cursor.h"

/* The longest DNS name, and its terminator. */
#define HOST_SIZE 254

struct host_text {
	char text[HOST_SIZE + sizeof("[]:65535")];
};

struct endpoint_address {
	struct ip_address address;
	uint16_t port;
};

static inline struct cursor cursor_of_text(const char *text)
{
	return (struct cursor){ (const uint8_t *)text, strlen(text) };
}

/* Gives the one spelling of a name: in lower case, with no dot at the end. False if it is no name, which is also
 * so for anything that some program could take for an address, such as 127.1 or 0x7f000001. */
MUST_USE bool name_parse(struct cursor text, char name[HOST_SIZE]);
/* Dotted IPv4 or IPv6, which may be in brackets. A mapped IPv4 address is the same as the plain one. */
MUST_USE bool address_parse(struct cursor text, struct ip_address *address);
/* Decimal digits and nothing else. */
MUST_USE bool decimal_parse(struct cursor text, uint64_t highest, uint64_t *number);
/* Cuts HOST[:PORT], where an IPv6 address needs brackets only if a port follows. False if there is no port. */
bool host_split(struct cursor text, struct cursor *host, struct cursor *port);

struct host_text address_text(struct ip_address address);
/* HOST:PORT, with brackets if need be. */
struct host_text host_port_text(const char *host, uint16_t port);

/* The IPv4 address that a NAT64 or 6to4 address leads to. Any other is given back. */
struct ip_address address_behind(struct ip_address address);
/* Whether the whole block is not of the public internet: private, loopback, link-local, multicast or reserved. */
bool block_is_private(struct ip_address first, uint8_t prefix_length);

static inline bool address_is_private(struct ip_address address)
{
	return block_is_private(address, ip_full_length(address));
}
