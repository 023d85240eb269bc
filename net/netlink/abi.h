/* The guest's structures for netlink and the interface ioctls. */
#pragma once

#include <linux/netlink.h>
#include <linux/rtnetlink.h>

#include "platform/base/base.h"

#define NETLINK_ALIGNMENT 4
#define INTERFACE_NAME_SIZE 16

struct abi_nlmsghdr {
	uint32_t length; /* with this header, without padding */
	uint16_t type, flags;
	uint32_t sequence, port;
};
_Static_assert(sizeof(struct abi_nlmsghdr) == 16, "nlmsghdr");

struct abi_nlattr {
	uint16_t length, type;
};
_Static_assert(sizeof(struct abi_nlattr) == 4, "nlattr");

/* A sockaddr: an IPv4 address from its fifth byte on, or a hardware type and address. */
struct abi_interface_address {
	uint16_t family;
	uint8_t bytes[14];
};

struct abi_ifreq {
	char name[INTERFACE_NAME_SIZE];
	union {
		uint8_t bytes[24];
		struct abi_interface_address address;
		uint16_t flags;
		int32_t number;
	};
};
_Static_assert(sizeof(struct abi_ifreq) == 40, "ifreq");

struct abi_ifconf {
	int32_t length, padding;
	uint64_t buffer;
};
_Static_assert(sizeof(struct abi_ifconf) == 16, "ifconf");
