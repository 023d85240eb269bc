/* Arithmetic on addresses and prefixes. */
#include "net/inet/address.h"

#define WORD_BITS 32

struct ip_address ip_from_wire(int family, const void *bytes)
{
	struct ip_address address = ip_any(family);
	size_t size = ip_wire_size(address);
	memcpy(address.bytes + sizeof(address) - size, bytes, size);
	return address;
}

static uint32_t bits_of(struct ip_address address, uint8_t length)
{
	return length + (ip_is_v4(address) ? IP_MAPPED_BITS : 0);
}

struct ip_address ip_mask(struct ip_address address, uint8_t length)
{
	uint32_t bits = bits_of(address, length);
	for (size_t i = 0; i < ARRAY_SIZE(address.words); i++) {
		uint32_t kept = min(bits, (uint32_t)WORD_BITS);
		address.words[i] &= htonl((uint32_t) ~((uint64_t)UINT32_MAX >> kept));
		bits -= kept;
	}
	return address;
}

uint32_t ip_common_bits(struct ip_address a, struct ip_address b)
{
	for (uint32_t i = 0; i < ARRAY_SIZE(a.words); i++)
		if (a.words[i] != b.words[i])
			return i * WORD_BITS + __builtin_clz(ntohl(a.words[i] ^ b.words[i]));
	return IP_ADDRESS_BITS;
}

bool ip_in_prefix(struct ip_address address, struct ip_address prefix, uint8_t length)
{
	return ip_is_v4(address) == ip_is_v4(prefix) && ip_common_bits(address, prefix) >= bits_of(prefix, length);
}
