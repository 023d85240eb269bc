/* Socket addresses as plain data. Ports and IP addresses are in network order, as the guest has them. */
#pragma once

#include <sys/socket.h>

#include "platform/base/base.h"

#define UNIX_NAME_MAX 108
#define SOCKET_ADDRESS_MAX 128

struct abi_sockaddr_in {
	uint16_t family, port;
	uint32_t address;
	uint8_t padding[8];
};
_Static_assert(sizeof(struct abi_sockaddr_in) == 16, "sockaddr_in");

struct abi_sockaddr_in6 {
	uint16_t family, port;
	uint32_t flow;
	uint8_t address[16];
	uint32_t scope;
};
_Static_assert(sizeof(struct abi_sockaddr_in6) == 28, "sockaddr_in6");

struct abi_sockaddr_un {
	uint16_t family;
	char name[UNIX_NAME_MAX];
};
_Static_assert(sizeof(struct abi_sockaddr_un) == 110, "sockaddr_un");

struct abi_sockaddr_nl {
	uint16_t family, padding;
	uint32_t port, groups;
};
_Static_assert(sizeof(struct abi_sockaddr_nl) == 12, "sockaddr_nl");

/* Bytes past `length` are zero, so any field can be read. The protocol checks the length and family. */
struct socket_address {
	uint32_t length;
	union {
		uint8_t bytes[SOCKET_ADDRESS_MAX];
		uint16_t family;
		struct abi_sockaddr_in in;
		struct abi_sockaddr_in6 in6;
		struct abi_sockaddr_un un;
		struct abi_sockaddr_nl nl;
	};
};
