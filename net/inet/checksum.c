/* Ones' complement sums, four bytes at a time. */
#include "net/inet/checksum.h"

static uint16_t fold(uint64_t sum)
{
	while (sum > UINT16_MAX)
		sum = (sum & UINT16_MAX) + (sum >> 16);
	return (uint16_t)sum;
}

void checksum_add(struct checksum *checksum, const void *bytes, size_t length)
{
	const uint8_t *at = bytes;
	uint64_t sum = 0;
	size_t done = 0;
	for (uint32_t word; length - done >= sizeof(word); done += sizeof(word)) {
		memcpy(&word, at + done, sizeof(word));
		sum += word;
	}
	for (; done < length; done++)
		sum += (uint64_t)at[done] << (done % 2 * 8);
	checksum->sum += checksum->odd ? __builtin_bswap16(fold(sum)) : sum;
	checksum->odd ^= length % 2;
}

struct checksum checksum_begin(struct ip_address source, struct ip_address destination, uint8_t protocol,
			       uint32_t length)
{
	if (protocol == IPPROTO_ICMP)
		return (struct checksum){ 0 };
	struct checksum checksum = { .sum = (uint64_t)htonl(length) + htons(protocol) };
	checksum_add(&checksum, ip_wire_bytes(&source), ip_wire_size(source));
	checksum_add(&checksum, ip_wire_bytes(&destination), ip_wire_size(destination));
	return checksum;
}

uint16_t checksum_finish(struct checksum checksum)
{
	return (uint16_t)~fold(checksum.sum);
}

uint16_t checksum_of(const void *bytes, size_t length)
{
	struct checksum checksum = { 0 };
	checksum_add(&checksum, bytes, length);
	return checksum_finish(checksum);
}
