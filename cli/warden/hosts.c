/* Parses and prints hosts, and knows which addresses are private. */
#include "cli/warden/hosts.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>

#define LONGEST_LABEL 63
#define NAT64_PREFIX_LENGTH 96
#define SIX_TO_FOUR_PREFIX_LENGTH 16

#define V4(a, b, c, d)                                     \
	{                                                  \
		.bytes = { [10] = 0xff, 0xff, a, b, c, d } \
	}

struct block {
	struct ip_address first;
	uint8_t prefix_length;
};

static const struct block nat64 = { { .bytes = { 0, 0x64, 0xff, 0x9b } }, NAT64_PREFIX_LENGTH };
static const struct block six_to_four = { { .bytes = { 0x20, 0x02 } }, SIX_TO_FOUR_PREFIX_LENGTH };

static const struct block private_blocks[] = {
	{ V4(0, 0, 0, 0), 8 }, /* Linux takes 0.0.0.0 for itself */
	{ V4(10, 0, 0, 0), 8 },
	{ V4(100, 64, 0, 0), 10 }, /* behind a carrier's NAT, and in overlay networks */
	{ V4(127, 0, 0, 0), 8 },
	{ V4(168, 63, 129, 16), 32 }, /* Azure's service for its machines */
	{ V4(169, 254, 0, 0), 16 },
	{ V4(172, 16, 0, 0), 12 },
	{ V4(192, 0, 0, 0), 24 },
	{ V4(192, 168, 0, 0), 16 },
	{ V4(198, 18, 0, 0), 15 },
	{ V4(224, 0, 0, 0), 3 },
	/* Of IPv6 only 2000::/3 is public, and in it Teredo leads anywhere. */
	{ { .bytes = { 0x00 } }, 3 },
	{ { .bytes = { 0x20, 0x01 } }, 32 },
	{ { .bytes = { 0x40 } }, 2 },
	{ { .bytes = { 0x80 } }, 1 },
};

static bool is_number(const char *label)
{
	return strncmp(label, "0x", 2) == 0 ? !label[2 + strspn(label + 2, "0123456789abcdef")]
					    : !label[strspn(label, "0123456789")];
}

bool name_parse(struct cursor text, char name[HOST_SIZE])
{
	size_t length = text.left - (text.left && text.pos[text.left - 1] == '.'), label = 0;
	if (length >= HOST_SIZE)
		return false;
	for (size_t i = 0; i < length; i++) {
		uint8_t byte = text.pos[i];
		if (byte == '.' ? i == label : !(isalnum(byte) || byte == '-' || byte == '_'))
			return false;
		if (byte == '.')
			label = i + 1;
		else if (i - label == LONGEST_LABEL)
			return false;
		name[i] = (char)tolower(byte);
	}
	name[length] = '\0';
	return !is_number(name + label);
}

bool address_parse(struct cursor text, struct ip_address *address)
{
	char copy[INET6_ADDRSTRLEN] = "";
	uint8_t bytes[sizeof(*address)];
	if (text.left > 2 && text.pos[0] == '[' && text.pos[text.left - 1] == ']')
		text = (struct cursor){ text.pos + 1, text.left - 2 };
	size_t length = text.left;
	if (length >= sizeof(copy) || !cursor_read(&text, copy, length) || strlen(copy) != length)
		return false;
	int family = strchr(copy, ':') ? AF_INET6 : AF_INET;
	if (inet_pton(family, copy, bytes) != 1)
		return false;
	*address = ip_from_wire(family, bytes);
	return true;
}

bool decimal_parse(struct cursor text, uint64_t highest, uint64_t *number)
{
	uint64_t sum = 0;
	for (size_t i = 0; i < text.left; i++)
		if (!isdigit(text.pos[i]) || __builtin_mul_overflow(sum, 10, &sum) ||
		    __builtin_add_overflow(sum, text.pos[i] - '0', &sum))
			return false;
	*number = sum;
	return text.left && sum <= highest;
}

bool host_split(struct cursor text, struct cursor *host, struct cursor *port)
{
	const uint8_t *colon = text.left ? memrchr(text.pos, ':', text.left) : NULL;
	size_t length = colon ? (size_t)(colon - text.pos) : 0;
	*host = text;
	*port = (struct cursor){ 0 };
	if (!colon ||
	    (memchr(text.pos, ':', length) && !memchr(text.pos, ']', length) && !memchr(text.pos, '/', length)))
		return false;
	host->left = length;
	*port = (struct cursor){ colon + 1, text.left - length - 1 };
	return true;
}

struct host_text address_text(struct ip_address address)
{
	struct host_text out = { "" };
	inet_ntop(ip_family(address), ip_wire_bytes(&address), out.text, sizeof(out.text));
	return out;
}

struct host_text host_port_text(const char *host, uint16_t port)
{
	struct host_text out;
	snprintf(out.text, sizeof(out.text), strchr(host, ':') ? "[%.*s]:%u" : "%.*s:%u", HOST_SIZE - 1, host, port);
	return out;
}

static bool lies_in(struct ip_address first, uint8_t prefix_length, const struct block *block)
{
	return prefix_length >= block->prefix_length && ip_in_prefix(first, block->first, block->prefix_length);
}

/* The block of IPv4 addresses that it leads to, or itself. */
static struct block block_behind(struct ip_address first, uint8_t prefix_length)
{
	const struct block *way = lies_in(first, prefix_length, &nat64)		? &nat64
				  : lies_in(first, prefix_length, &six_to_four) ? &six_to_four
										: NULL;
	if (!way)
		return (struct block){ first, prefix_length };
	struct ip_address inner = ip_from_wire(AF_INET, first.bytes + way->prefix_length / 8);
	return (struct block){ inner, (uint8_t)min(prefix_length - way->prefix_length, (int)ip_full_length(inner)) };
}

struct ip_address address_behind(struct ip_address address)
{
	return block_behind(address, ip_full_length(address)).first;
}

bool block_is_private(struct ip_address first, uint8_t prefix_length)
{
	struct block block = block_behind(first, prefix_length);
	for (size_t i = 0; i < ARRAY_SIZE(private_blocks); i++)
		if (lies_in(block.first, block.prefix_length, &private_blocks[i]))
			return true;
	return false;
}
