/* IP addresses of both versions in one type. IPv4 addresses are kept mapped (::ffff:a.b.c.d), so
 * `::` stands for any address at all and ::ffff:0.0.0.0 for any IPv4 address. */
#pragma once

#include <netinet/in.h>
#include <string.h>

#include "platform/base/base.h"

/* What a mapped address adds to the length of an IPv4 prefix. */
#define IP_MAPPED_BITS 96
#define IP_ADDRESS_BITS 128

/* In network order. Zeroed is `::`. */
struct ip_address {
	union {
		uint8_t bytes[16];
		uint32_t words[4];
	};
};

/* The two ends of a conversation, as we see it. Ports are in host order. It has no padding. */
struct ip_flow {
	struct ip_address local, remote;
	uint16_t local_port, remote_port;
};

static inline struct ip_address ip_from_v4(uint32_t network_order)
{
	return (struct ip_address){ .words = { 0, 0, htonl(0xffff), network_order } };
}

static inline uint32_t ip_to_v4(struct ip_address address)
{
	return address.words[3];
}

static inline bool ip_is_v4(struct ip_address address)
{
	return !address.words[0] && !address.words[1] && address.words[2] == htonl(0xffff);
}

static inline int ip_family(struct ip_address address)
{
	return ip_is_v4(address) ? AF_INET : AF_INET6;
}

static inline bool ip_equal(struct ip_address a, struct ip_address b)
{
	return !memcmp(&a, &b, sizeof(a));
}

static inline struct ip_address ip_any(int family)
{
	return family == AF_INET ? ip_from_v4(INADDR_ANY) : (struct ip_address){ .words = { 0 } };
}

static inline struct ip_address ip_loopback(int family)
{
	return family == AF_INET ? ip_from_v4(htonl(INADDR_LOOPBACK)) : (struct ip_address){ .bytes[15] = 1 };
}

/* ff02::1. */
static inline struct ip_address ip_all_nodes(void)
{
	return (struct ip_address){ .bytes = { 0xff, 0x02, [15] = 1 } };
}

static inline bool ip_is_any(struct ip_address address)
{
	return ip_equal(address, ip_any(ip_family(address)));
}

static inline bool ip_is_loopback(struct ip_address address)
{
	return ip_is_v4(address) ? address.bytes[12] == IN_LOOPBACKNET : ip_equal(address, ip_loopback(AF_INET6));
}

static inline bool ip_is_multicast(struct ip_address address)
{
	return ip_is_v4(address) ? IN_MULTICAST(ntohl(ip_to_v4(address))) : address.bytes[0] == 0xff;
}

/* 255.255.255.255. */
static inline bool ip_is_broadcast(struct ip_address address)
{
	return ip_equal(address, ip_from_v4(INADDR_BROADCAST));
}

/* An IPv6 address that means nothing without its interface: fe80::/10, ff01::/16 or ff02::/16. */
static inline bool ip_needs_scope(struct ip_address address)
{
	return (address.bytes[0] == 0xfe && (address.bytes[1] & 0xc0) == 0x80) ||
	       (address.bytes[0] == 0xff && (address.bytes[1] & 0x0f) <= 2);
}

/* The address as its own version has it on the wire: 4 bytes or 16. */
static inline size_t ip_wire_size(struct ip_address address)
{
	return ip_is_v4(address) ? sizeof(uint32_t) : sizeof(address);
}

static inline const uint8_t *ip_wire_bytes(const struct ip_address *address)
{
	return address->bytes + sizeof(*address) - ip_wire_size(*address);
}

/* `bytes` has 4 or 16 of them, as `family` says. */
struct ip_address ip_from_wire(int family, const void *bytes);

/* Prefix lengths are as the address's own version counts them: up to 32, or up to 128. */
static inline uint8_t ip_full_length(struct ip_address address)
{
	return ip_is_v4(address) ? IP_ADDRESS_BITS - IP_MAPPED_BITS : IP_ADDRESS_BITS;
}

/* With all bits past the prefix cleared. */
struct ip_address ip_mask(struct ip_address address, uint8_t length);
/* False if their versions differ. */
bool ip_in_prefix(struct ip_address address, struct ip_address prefix, uint8_t length);
/* How many of their 128 bits are the same, from the first on. */
uint32_t ip_common_bits(struct ip_address a, struct ip_address b);
